"""Writing a file whole or not at all."""

from __future__ import annotations

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import InputError

PathLike = str | os.PathLike[str]
_STRETCH = 2 << 20


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the name of a file, not {type(path).__name__}. Give it as text or a Path."
        )
    return Path(path).expanduser()


class _Draft(io.FileIO):
    """Starts each stretch on its way to the disk at once, so that the last wait, deaf to Ctrl-C, is short."""

    _sent = 0

    def write(self, content: Any, /) -> int:
        written = super().write(memoryview(content)[:_STRETCH])
        unsent = self.tell() - self._sent
        if sys.platform == "linux" and unsent >= _STRETCH:
            # Pages that are still to be written stay in the cache.
            os.posix_fadvise(self.fileno(), self._sent, unsent, os.POSIX_FADV_DONTNEED)
            self._sent += unsent
        return written


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once it is complete and on disk."""
    target = as_path(path)
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        file = io.BufferedWriter(_Draft(draft, "xb"))
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Check the folder {target.parent}."
        ) from None
    try:
        with file:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and not error.filename:  # A full disk does not say which file it stopped.
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
