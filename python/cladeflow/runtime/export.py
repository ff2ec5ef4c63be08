"""Tables as CSV files in which names stay text."""

from __future__ import annotations

import csv
import re
from typing import TYPE_CHECKING, Any

from .files import PathLike, atomic_write

if TYPE_CHECKING:
    import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:t|e|y|ch|il|ust|r?uary|t?ember|o?ber)?"
_ALTERED_BY_A_SPREADSHEET = re.compile(
    rf"""(?!(?:0|-?[1-9]\d{{0,10}})\Z)                # A short whole number shows as it was written.
    (?: \s*[=+\-@] | [\t\r]                           # a formula
      | [\s$(.]*\d[\d\s.,:/%)-]*(?:e[+-]?\d+|[ap]m)?$ # 007, 1e5, 1-2, 12:30
      | {_MONTH}[\s/-]?\d+$ | \d+[\s/-]?{_MONTH}(?:[\s/-]?\d+)?$
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _ALTERED_BY_A_SPREADSHEET.match(cell) else cell


def without_text_mark(cell: str) -> str:
    """A cell as it was before `write_csv` protected it."""
    return cell[1:] if cell.startswith("'") and _as_text(cell[1:]) == cell else cell


def text_cell(text: str) -> str:
    """One cell of text, as `write_csv` writes it."""
    return '"{}"'.format(_as_text(text).replace('"', '""'))


def write_csv(table: pd.DataFrame | pd.Series[Any], path: PathLike) -> None:
    """Writes a table in UTF-8, with every digit of its numbers.

    Text that a spreadsheet would run as a formula, or turn into a number or a date, gets a leading
    apostrophe. The index is written unless it only counts the rows.
    """
    import pandas as pd

    frame = pd.DataFrame(table)
    if frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(allow_duplicates=True)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            frame.isetitem(position, frame.iloc[:, position].astype(object).map(_as_text).to_numpy())
    frame = frame.rename(columns=_as_text)
    with atomic_write(path) as file:
        # Without the byte-order mark, Excel garbles accents.
        frame.to_csv(file, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC)
