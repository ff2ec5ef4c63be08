"""A digest of data and settings that is the same in every process."""

from __future__ import annotations

import hashlib
import json
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .encoding import Encoder
from .kinds import name_of_kind


def fingerprint(value: Any) -> str:
    """Equal for equal contents, whichever parts are the same object. A function counts by its code."""
    return str(_Digests().encode((value,)))


class _Digests(Encoder):
    """Encodes each object as the digest of its parts."""

    def __init__(self) -> None:
        super().__init__()
        self._digests: dict[int, tuple[str, Any]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) or type(value) in (type(None), bool, int, float, str, list):
            return super().encode(value)
        if id(value) not in self._digests:
            self._digests[id(value)] = "itself", value  # What a recursive function finds.
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                digest = hashlib.sha256(f"{value.dtype.str}{value.shape}".encode())
                digest.update(np.ascontiguousarray(value).tobytes())
            else:
                digest = hashlib.sha256(json.dumps(self.encode(self.take_apart(value))).encode())
            self._digests[id(value)] = digest.hexdigest(), value
        return self._digests[id(value)][0]

    def name_of(self, cls: type) -> str:
        # Results hold digests, which must outlast a renaming of the class.
        return name_of_kind(cls) or cls.__name__

    def take_apart_foreign(self, value: Any) -> list[Any]:
        if isinstance(value, CodeType):
            return [value.co_code, list(value.co_consts), value.co_names]
        if isinstance(value, FunctionType) and not str(value.__module__).startswith("cladeflow."):
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, _globals_read(value)]
        if isinstance(value, FunctionType | ModuleType | type):
            return [value.__name__]
        try:
            reduced = value.__reduce_ex__(4)
        except TypeError:  # A lock or an open file says nothing about the data.
            return [type(value).__name__]
        return [reduced] if isinstance(reduced, str) else list(reduced[:3])


def _globals_read(function: FunctionType) -> dict[str, Any]:
    """The constants and helpers of the user's own script that a function names."""
    names: set[str] = set()
    codes = [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
    found = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    return {
        name: value.__name__
        if isinstance(value, FunctionType) and value.__module__ != function.__module__
        else value
        for name, value in found.items()
    }
