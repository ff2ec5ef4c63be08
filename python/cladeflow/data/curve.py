"""A quantity measured through time, such as past temperature."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..errors import InputError
from ..runtime import PathLike, Saveable
from .cells import cell_text, several
from .files import naming
from .numbers import as_number, read_numbers, refuse_stand_ins
from .states import LabelLookup, is_missing
from .table import Table, is_title
from .table_files import read_table
from .wording import counted, quoted

_UNIT = "ma|mya|myr|ka|kya|kyr|yr|bp"
_WORD = "ages?|times?|years?"
_OF_TIME = rf"\b(?:{_WORD}|{_UNIT})\b"
# Ever weaker signs that a heading, as `_words` gives it, is that of the ages.
_SIGNS = (f"(?:{_WORD})(?: (?:{_UNIT}))*$", _OF_TIME, r".*\bages?\b")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Curve(Saveable):
    """Values at rising ages, with straight lines between. Values given for one age are averaged."""

    ages: NDArray[np.float64]
    values: NDArray[np.float64]

    def __init__(self, ages: ArrayLike, values: ArrayLike) -> None:
        try:
            times, measured = np.array([ages, values], dtype=np.float64).reshape(2, -1)
        except (TypeError, ValueError):
            raise InputError("A curve needs as many ages as values, and all must be numbers.") from None
        known = ~(np.isnan(times) | np.isnan(measured))
        distinct, position = np.unique(times[known], return_inverse=True)
        means = np.bincount(position, measured[known]) / np.bincount(position)
        if distinct.size < 2 or not (np.isfinite(distinct).all() and np.isfinite(means).all()):
            raise InputError("A curve needs finite values at two or more finite ages.")
        if distinct[0] < 0 and -distinct[0] >= distinct[-1]:
            raise InputError(
                f"Ages run from {distinct[0]:g}. Give them as positive times before the present."
            )
        for name, array in (("ages", distinct), ("values", means)):
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __call__(self, ages: ArrayLike) -> NDArray[np.float64]:
        """The values at these ages, and NaN outside the measured span."""
        return np.asarray(np.interp(np.asarray(ages, float), self.ages, self.values, np.nan, np.nan))

    def __repr__(self) -> str:
        return (
            f"<Curve at {counted(self.ages.size, 'age')} from {self.ages[0]:g} to {self.ages[-1]:g}, "
            f"with values from {self.values.min():g} to {self.values.max():g}>"
        )


def read_curve(
    path: PathLike,
    column: str | int | None = None,
    *,
    age_column: str | int | None = None,
    unknown: Iterable[object] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> Curve:
    """A curve from a table of ages and values, in any order. Rows that lack either are skipped.

    Args:
        column: The values, by name or by position from 1, if there are more than two columns.
        age_column: The ages. By default it is the column headed age or time, or else the first.
        unknown: As in `read_traits`. So are `decimal` and `sheet`.
    """
    table = read_table(path, sheet)
    with naming(path):
        table = _below_header(table)
        header = table.header or ()
        others = [at for at, cells in enumerate(table.columns) if any(map(_is_number, cells))]
        # An unnamed column beside named ones holds the numbers of the rows.
        others = [at for at in others if header[at] or not any(header)]
        if column is not None:
            others = [at for at in others if at != table.find_column(column)]
        if not others:
            raise InputError("The table needs a column of ages beside that of values.")
        ages = _age_column(table, others, column) if age_column is None else table.find_column(age_column)
        values = [at for at in others if at != ages] if column is None else [table.find_column(column)]
        if len(values) != 1:
            raise InputError(f"Choose the values with column=, among {quoted(map(table.title, values), 20)}.")
        marks = LabelLookup([cell_text(mark) for mark in several(unknown)])
        return Curve(_numbers(table, ages, decimal, marks), _numbers(table, values[0], decimal, marks))


def _words(heading: str) -> str:
    """`MidAge_(Ma)` is `mid age ma`."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading))).lower()


def _names_ages(heading: str) -> bool:
    return any(re.match(sign, _words(heading)) for sign in _SIGNS)


def _age_column(table: Table, candidates: list[int], column: str | int | None) -> int:
    """The one that its heading names, or else the first, if nothing speaks for another."""
    headings, first = list(map(_words, table.header or ())), candidates[0]
    by_sign = ([at for at in candidates if re.match(sign, headings[at])] for sign in _SIGNS)
    found = next(filter(None, by_sign), candidates)
    if not _names_ages(headings[found[0]]):
        chosen = None if column is None else table.find_column(column)
        hinted = [at for at, words in enumerate(headings) if at != chosen and re.search(_OF_TIME, words)]
        rivals = hinted or [at for at in candidates if _is_in_order(table.columns[at].numbers())]
        if not any(headings) or rivals == [first] or (chosen is None and first in (rivals or [first])):
            return first
    if len(found) > 1:
        raise InputError(
            f"It is unclear which of {quoted(map(table.title, found), 20)} holds the ages. "
            "Choose with age_column=, by name or by position, or head that column 'age'."
        )
    return found[0]


def _is_in_order(numbers: NDArray[np.float64]) -> bool:
    steps = np.diff(numbers[np.isfinite(numbers)])
    return bool(steps.size and ((steps >= 0).all() or (steps <= 0).all()))


def _is_comment(cell: str) -> bool:
    """Unlike a spreadsheet's error, such as #DIV/0!, or a number, such as #12."""
    return cell.startswith("#") and re.fullmatch(r"#(?!\d).*(?<![!?])", cell) is not None


def _is_number(cell: str) -> bool:
    return as_number(cell) is not None


def _below_header(table: Table) -> Table:
    """The data begin with the first run of rows that hold numbers, if one of those holds two."""
    header = start = None
    for index, row in enumerate(table.top_rows()):
        numbers = sum(map(_is_number, row))
        if numbers and start is None and (header is not None or not is_title(row)):
            start = index
        if numbers > 1:
            body = table.split_at(index if start is None else start, header)
            if header is not None and table.row(header)[0] and body.header and not body.header[0]:
                _refuse_split_numbers(body)
            return body
        if not numbers and sum(map(bool, row)) > 1:
            start = None
            if header is None or not any(map(_names_ages, table.row(header))):
                header = index
    raise InputError(f"Expected an age and a value in each row, but the table begins {quoted(table.row(0))}.")


def _refuse_split_numbers(table: Table) -> None:
    """Rows longer than the header begin with R's row numbers, or else were split at a decimal comma."""
    counts_rows = np.array_equal(table.columns[0].numbers(), np.arange(table.n_rows) + 1)
    if not counts_rows and all(cell.isdecimal() for cell in table.columns[-1] if cell):
        raise InputError(
            "The rows have more cells than the header. Name each column, and put quotes around any number "
            "with a decimal comma."
        )


def _numbers(table: Table, column: int, decimal: str | None, unknown: LabelLookup) -> NDArray[np.float64]:
    rows = zip(table.columns[0], table.columns[column], strict=True)
    cells = _core.Texts(
        "" if _is_comment(first) or unknown.find(cell) is not None else cell for first, cell in rows
    )
    numbers = read_numbers(cells, decimal)
    if bad := [row for row in np.flatnonzero(~np.isfinite(numbers)) if not is_missing(cells[row])]:
        raise InputError(
            f"Column {table.title(column)!r} must hold numbers, but {table.place(bad[0])} has "
            f"{quoted([cells[bad[0]]])}. Mend it, or list it in unknown=."
        )
    refuse_stand_ins(numbers)
    return numbers
