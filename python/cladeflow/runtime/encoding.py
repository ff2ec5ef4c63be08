"""Values as JSON and arrays, and back, with nothing in between that could name code to run.

Numbers, text and lists stand for themselves. Anything else is an entry `[kind, *parts]` of a table of
objects, referred to as `{"ref": number}`, so a tree that a hundred fits share is held once.
"""

from __future__ import annotations

import dataclasses
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import PurePath
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from ..errors import InputError
from .kinds import KINDS, class_of_kind, name_of_kind

SCALARS = frozenset({type(None), bool, int, float, str})
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


@dataclasses.dataclass(frozen=True)
class MissingFunction:
    """Stands in a loaded result where the user's function was."""

    name: str

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"This needs the Python function {self.name}, and a saved file holds no code. "
            f"To evaluate the model again: cf.load(path, functions={{{self.name!r}: your_function}})."
        )


class UnknownKindError(ValueError):
    """The file holds something that this version has no name for."""


def is_record(cls: type) -> bool:
    """Whether this is a class of ours that comes apart into named fields."""
    record = dataclasses.is_dataclass(cls) or issubclass(cls, Enum) or hasattr(cls, "_fields")
    return cls.__module__.startswith("cladeflow.") and (record or hasattr(cls, "_from_state"))


def state_of(value: Any) -> dict[str, Any]:
    if hasattr(value, "_from_state"):
        return dict(value._to_state())
    if isinstance(value, Enum):
        return {"name": value.name}
    names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
    return {name: getattr(value, name) for name in names}


def _from_state(cls: Any, state: dict[str, Any]) -> Any:
    if hasattr(cls, "_from_state"):
        return cls._from_state(state)
    if issubclass(cls, Enum):
        return cls[state["name"]]
    if issubclass(cls, tuple):
        return cls(**state)
    # Constructors take what users type, not what fields hold, so they are passed by as pickle does.
    value = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name in state:
            content = state[field.name]
        elif field.default is not dataclasses.MISSING:
            content = field.default
        elif field.default_factory is not dataclasses.MISSING:
            content = field.default_factory()
        else:
            raise ValueError(f"{cls.__name__} lacks its {field.name}")
        object.__setattr__(value, field.name, content)
    return value


class Encoder:
    def __init__(self) -> None:
        self.objects: list[list[Any]] = []
        self.arrays: list[np.ndarray] = []
        # Each value is kept beside its number, so that its id cannot pass to another.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._function_names: Counter[str] = Counter()

    def encode(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        if isinstance(value, np.generic):
            return self.encode(value.item())
        if type(value) is list:
            return value if SCALARS.issuperset(map(type, value)) else [self.encode(part) for part in value]
        if id(value) not in self._seen:
            self.objects.append(self.encode(self.take_apart(value)))
            self._seen[id(value)] = len(self.objects) - 1, value
        return {"ref": self._seen[id(value)][0]}

    def take_apart(self, value: Any) -> list[Any]:
        cls = type(value)
        if is_record(cls):
            state = state_of(value)
            return ["object", self.name_of(cls), list(state), list(state.values())]
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return ["objects", value.ravel().tolist(), list(value.shape)]
            self.arrays.append(value)
            return ["array", len(self.arrays) - 1, value.flags.writeable]
        if isinstance(value, bytes):
            return ["bytes", np.frombuffer(value, np.uint8)]
        if isinstance(value, Mapping):
            return ["view" if cls is MappingProxyType else "dict", list(value), list(value.values())]
        if isinstance(value, tuple | range):
            return ["tuple", list(value)]
        if isinstance(value, set | frozenset):
            return [cls.__name__, sorted(value, key=repr)]
        if isinstance(value, PurePath | str):
            return ["text", str(value)]
        if "pandas" in sys.modules:
            from . import frames

            if isinstance(value, frames.TYPES):
                return ["pandas", *frames.take_apart(value)]
        return self.take_apart_foreign(value)

    def name_of(self, cls: type) -> str:
        if name := name_of_kind(cls):
            return name
        raise TypeError(f"{cls.__module__}.{cls.__name__} cannot be saved: runtime/kinds.py lacks it.")

    def take_apart_foreign(self, value: Any) -> list[Any]:
        if not callable(value):
            raise TypeError(f"A {type(value).__module__}.{type(value).__qualname__} cannot be saved.")
        name = getattr(value, "__name__", type(value).__name__)
        self._function_names[name] += 1
        count = self._function_names[name]
        return ["function", name if count == 1 else f"{name} {count}"]


class Decoder:
    """Objects refer only to earlier ones, so the table is built in one pass."""

    def __init__(self, read_array: Callable[[int], np.ndarray], functions: Mapping[str, Any]) -> None:
        self._read_array, self._functions = read_array, functions
        self._objects: list[Any] = []
        self.function_names: set[str] = set()

    def add(self, entry: list[Any]) -> None:
        value = self._put_together(self.decode(entry))
        if isinstance(value, MissingFunction):
            self.function_names.add(value.name)
            value = self._functions.get(value.name, value)
        self._objects.append(value)

    def decode(self, value: Any) -> Any:
        if type(value) is dict:
            return self._objects[value["ref"]]
        if type(value) is list and not SCALARS.issuperset(map(type, value)):
            return [self.decode(part) for part in value]
        return value

    def _put_together(self, entry: list[Any]) -> Any:
        match entry:
            case ["object", name, fields, values] if name in KINDS:
                return _from_state(class_of_kind(name), dict(zip(fields, values, strict=True)))
            case ["array", number, writeable]:
                array = self._read_array(number)
                array.flags.writeable = writeable
                return array
            case ["objects", values, shape]:
                return np.fromiter(values, object, len(values)).reshape(shape)
            case ["bytes", array]:
                return array.tobytes()
            case ["dict", keys, values]:
                return dict(zip(keys, values, strict=True))
            case ["view", keys, values]:
                return MappingProxyType(dict(zip(keys, values, strict=True)))
            case ["tuple" | "set" | "frozenset" as kind, values]:
                return _COLLECTIONS[kind](values)
            case ["text", text]:
                return text
            case ["pandas", kind, parts]:
                from . import frames

                return frames.put_together(kind, parts)
            case ["function", name]:
                return MissingFunction(name)
        raise UnknownKindError(entry[1] if entry[0] == "object" else entry[0])
