"""Tables as CSV files in which names stay text."""

from __future__ import annotations

import re
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .files import PathLike, atomic_write

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1 << 16
_EMPTY = '""'
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:t|e|y|ch|il|ust|r?uary|t?ember|o?ber)?"
_ALTERED_BY_A_SPREADSHEET = re.compile(
    rf"""(?!(?:0|-?[1-9]\d{{0,10}})\Z)                # A short whole number shows as it was written.
    (?: \s*[=+\-@] | [\t\r]                           # a formula
      | [\s$(.]*\d[\d\s.,:/%)-]*(?:e[+-]?\d+|[ap]m)?$ # 007, 1e5, 1-2, 12:30
      | {_MONTH}[\s/-]?\d+$ | \d+[\s/-]?{_MONTH}(?:[\s/-]?\d+)?$
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def _as_text(cell: str) -> str:
    return f"'{cell}" if _ALTERED_BY_A_SPREADSHEET.match(cell) else cell


def without_text_mark(cell: str) -> str:
    """A cell as it was before `write_csv` protected it."""
    return cell[1:] if cell.startswith("'") and _as_text(cell[1:]) == cell else cell


def text_cell(text: str) -> str:
    """One cell of text, as `write_csv` writes it."""
    return '"' + _as_text(text).replace('"', '""') + '"'


def write_csv(table: pd.DataFrame | pd.Series[Any], path: PathLike) -> None:
    """Writes a table in UTF-8, with every digit of its numbers.

    Text that a spreadsheet would run as a formula, or turn into a number or a date, gets a leading
    apostrophe. The index is written unless it only counts the rows.
    """
    import pandas as pd

    frame = pd.DataFrame(table)
    if frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(allow_duplicates=True)
    header = ",".join(map(_cell, frame.columns))
    with atomic_write(path) as file:
        file.write(f"{header}\n".encode("utf-8-sig"))  # Without the byte-order mark, Excel garbles accents.
        for first in range(0, len(frame), _ROWS_AT_ONCE):
            rows = frame.iloc[first : first + _ROWS_AT_ONCE]
            file.write(_core.join_table([_column(column) for _, column in rows.items()]))


def _cell(value: Any) -> str:
    return str(value) if isinstance(value, Real | np.bool_) else text_cell(str(value))


def _column(column: pd.Series[Any]) -> NDArray[Any] | _core.Texts:
    """Numbers, or else the cells as they are to stand in the file."""
    import pandas as pd

    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fi":
        return column.to_numpy(np.float64 if column.dtype.kind == "f" else np.int64)
    if pd.api.types.infer_dtype(column) not in ("string", "categorical"):  # 1, 1.0 and True are all equal.
        pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
        return _core.Texts(_EMPTY if is_missing else _cell(value) for value, is_missing in pairs)
    codes, distinct = column.factorize()
    cells = [text_cell(value) if type(value) is str else _cell(value) for value in distinct.tolist()]
    return _core.Texts([_EMPTY, *cells]).take(codes.astype(np.int64) + 1)
