"""Python values as the text of a table's cells."""

from __future__ import annotations

import math
from collections.abc import Iterable, Set
from typing import Any

import numpy as np

from .. import _core

_PART = 1 << 16

_FLOATS = (float, np.floating)


def cell_text(value: object) -> str:
    """Missing values are empty, and a set is any one of its members."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, _FLOATS):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    if value is None or type(value).__name__ in {"NAType", "NaTType"}:
        return ""
    if isinstance(value, Set):
        return "|".join(sorted(map(cell_text, value)))
    return str(value)


def as_list(values: Any) -> list[Any]:
    """An array's values come in parts, between which Ctrl-C is heard."""
    if not hasattr(values, "tolist"):
        return list(values)
    rows, found = getattr(values, "iloc", values), []
    for start in range(0, len(values), _PART):
        found += rows[start : start + _PART].tolist()
    return found


def cell_texts(values: Any) -> _core.Texts:
    """The cells of a list, an array, or a column of pandas or Polars."""
    values = as_list(values)
    types = set(map(type, values))
    if types <= {int, bool}:
        return _core.Texts(values)
    return _core.Texts(map(str.strip if types == {str} else cell_text, values))


def several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
