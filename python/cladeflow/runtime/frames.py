"""pandas objects as plain values and arrays, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

TYPES = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def take_apart(value: Any) -> tuple[str, list[Any]]:
    match value:
        case pd.DataFrame():
            return "frame", [value.index, value.columns, [_values(column) for _, column in value.items()]]
        case pd.Series():
            return "series", [value.index, value.name, _values(value)]
        case pd.RangeIndex():
            return "range", [value.start, value.stop, value.step, value.name]
        case pd.MultiIndex():
            return "levels", [list(value.levels), list(value.codes), list(value.names)]
        case pd.Index():
            return "index", [_values(value), value.name]
        case pd.Categorical():
            return "categories", [value.codes, value.categories, value.ordered]
    return "column", [value.to_numpy(dtype=object, na_value=None).tolist(), str(value.dtype)]


def put_together(kind: str, parts: list[Any]) -> Any:
    match kind, parts:
        case "frame", [index, names, columns]:
            series = {at: pd.Series(column, dtype=column.dtype) for at, column in enumerate(columns)}
            frame = pd.DataFrame(series, index=pd.RangeIndex(len(index)))
            return frame.set_axis(index).set_axis(names, axis="columns")
        case "series", [index, name, values]:
            return pd.Series(values, index=index, name=name, dtype=values.dtype)
        case "range", [start, stop, step, name]:
            return pd.RangeIndex(start, stop, step, name=name)
        case "levels", [levels, codes, names]:
            return pd.MultiIndex(levels, codes, names=names)
        case "index", [values, name]:
            return pd.Index(values, name=name, dtype=values.dtype, tupleize_cols=False)
        case "categories", [codes, categories, ordered]:
            return pd.Categorical.from_codes(codes, categories, ordered=ordered)
        case "column", [values, dtype]:
            # Before pandas 3, "str" would turn a missing value into the text "None".
            return pd.Series(values, dtype=None if dtype == "str" and any(values) else dtype).array
    raise ValueError(f"unknown kind of table {kind!r}")
