"""The saved file: a zip archive of one JSON manifest and NumPy arrays."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from .._core import __version__
from ..errors import InputError
from .encoding import Decoder, Encoder, UnknownKindError
from .files import PathLike, as_path, atomic_write

FORMAT = 1
_MANIFEST = "cladeflow.json"
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, MemoryError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError, ImportError),
)

Functions = Mapping[str, Callable[..., Any]]


class Saveable:
    """Gives `save` to a frozen dataclass of plain values, arrays, frames and other dataclasses of ours.

    Any other class defines `_to_state` and `_from_state`, as in `Rebuilt`. Each is listed in `kinds`.
    """

    __slots__ = ()

    def save(self, path: PathLike) -> None:
        """Writes one file that `cladeflow.load` reads. An older file is replaced whole or not at all."""
        with atomic_write(path) as file:
            write_archive(self, file)


def load(path: PathLike, *, functions: Functions | None = None) -> Any:
    """Reads what `save` wrote. No code in or named by the file is run.

    Args:
        functions: The user's Python functions that the model held, by name. Without them every number
            still loads, and evaluating the model says which it needs.
    """
    try:
        file = as_path(path).open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        return read_archive(file, str(path), functions or {})


def is_saved(path: PathLike) -> bool:
    """Whether `save` wrote this file. A user's tree may come in a zip archive too."""
    return zipfile.is_zipfile(path) and zipfile.Path(path, _MANIFEST).exists()


def write_archive(value: Any, file: BinaryIO) -> None:
    encoder = Encoder()
    root = encoder.encode(value)
    manifest = {"format": FORMAT, "version": __version__, "value": root, "objects": encoder.objects}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, separators=(",", ":")))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(file: BinaryIO, name: str, functions: Functions) -> Any:
    try:
        with zipfile.ZipFile(file) as archive:
            return _read(archive, name, functions)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{name} is not a file saved by cladeflow, or is damaged ({error}).") from error


def _read(archive: zipfile.ZipFile, name: str, functions: Functions) -> Any:
    def read_array(number: int) -> np.ndarray:
        with archive.open(f"{number}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    # Nothing is compressed, so a small file cannot unpack to a large one.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is compressed")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{name} was saved by cladeflow {manifest['version']}, in a format newer than {__version__} "
            "reads. Upgrade cladeflow."
        )
    decoder = Decoder(read_array, functions)
    try:
        for entry in manifest["objects"]:
            decoder.add(entry)
    except UnknownKindError as kind:
        raise InputError(
            f"{name} holds a {kind}, which cladeflow {__version__} does not know. It was saved by cladeflow "
            f"{manifest['version']}. Upgrade cladeflow."
        ) from None
    if unused := sorted(set(functions) - decoder.function_names):
        held = ", ".join(sorted(decoder.function_names)) or "none"
        raise InputError(f"{name} uses no function called {unused[0]}. Its functions: {held}.")
    return decoder.decode(manifest["value"])
