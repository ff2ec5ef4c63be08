"""Reading a file, plain or compressed, within a limit on its size."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from ..errors import InputError
from ..runtime import PathLike, as_path

MAX_FILE_BYTES = 2 << 30
_CHUNK = 4 << 20
_KEPT_BEFORE_MEASURING = 128 << 20
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError)


def read_bytes(path: PathLike) -> memoryview:
    """The content of a file, decompressed if it is gzip, bzip2, xz, or a zip of one file."""
    place = as_path(path)
    with naming(path):
        try:
            with place.open("rb") as file:
                source = file if file.seekable() else io.BytesIO(_read_pipe(file))
                with _unpacked(source) as stream:
                    if stream is not source:
                        return _inflate(stream)
                    check_size(size := stream.seek(0, io.SEEK_END))
                    return _read_again(stream, size)
        except _DAMAGE as error:
            reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise InputError(f"Cannot read the file: {reason}.") from None


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"The content is larger than the limit of {MAX_FILE_BYTES / 2**30:g} GiB. Split or thin the file."
        )


def is_workbook(content: memoryview) -> bool:
    return bytes(content[:4]) == b"PK\x03\x04"


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts the name of the file before any complaint about it."""
    try:
        yield
    except InputError as error:
        if not source:
            raise
        name = str(source)
        raise InputError(f"{name if len(name) < 300 else name[:60] + '...'}: {error}") from None


def _read_pipe(file: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        content.write(chunk)
        check_size(content.tell())
    return content.getvalue()


def _unpacked(file: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    start = file.read(10)
    file.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(file)
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        return bz2.BZ2File(file)
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        check_size(sum(member.file_size for member in archive.infolist()))
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
        if "[Content_Types].xml" in names:  # A workbook is read as it is.
            return file
        if len(names) != 1:
            raise InputError(f"This archive holds {len(names)} files. Unpack it, and name one of them.")
        return archive.open(names[0])
    return file


def _inflate(stream: IO[bytes] | gzip.GzipFile) -> memoryview:
    """Large content is measured before it is kept, so refusing it takes little memory."""
    content = stream.read(_KEPT_BEFORE_MEASURING)
    size = len(content)
    if size < _KEPT_BEFORE_MEASURING:
        return memoryview(content)
    del content
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        check_size(size)
    return _read_again(stream, size)


def _read_again(stream: Any, size: int) -> memoryview:
    """In chunks, between which Ctrl-C is heard. NumPy's memory comes in huge pages, which fill faster."""
    content, filled = np.empty(size, np.uint8).data, 0
    stream.seek(0)
    while count := stream.readinto(content[filled : filled + _CHUNK]):
        filled += count
    return content[:filled].toreadonly()
