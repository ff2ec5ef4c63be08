"""A quantity measured through time, such as past temperature."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..runtime import PathLike, Saveable
from .files import naming
from .numbers import as_number, read_numbers
from .states import is_missing
from .table import Table, is_title
from .table_files import read_table
from .wording import counted, quoted

_AGE_HEADING = re.compile(r"(ages?|times?|ma|mya|myr|ka|kyr)(?![a-z])", re.IGNORECASE)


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
    decimal: str | None = None,
    sheet: str | None = None,
) -> Curve:
    """A curve from a table of ages and values, in any order. Rows that lack either are skipped.

    Args:
        column: The values, by name or by position from 1, if there are more than two columns.
        age_column: The ages. By default it is the column headed age or time, or else the first.
        decimal: As in `read_traits`. So is `sheet`.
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
        headed = [at for at in others if _AGE_HEADING.match(header[at])]
        ages = (headed or others)[0] if age_column is None else table.find_column(age_column)
        values = [at for at in others if at != ages] if column is None else [table.find_column(column)]
        if len(values) != 1:
            raise InputError(f"Choose the values with column=, among {quoted(map(table.title, values), 20)}.")
        return Curve(_numbers(table, ages, decimal), _numbers(table, values[0], decimal))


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
            return table.split_at(index if start is None else start, header)
        if not numbers and sum(map(bool, row)) > 1:
            start = None
            if header is None or not any(map(_AGE_HEADING.match, table.row(header))):
                header = index
    raise InputError(f"Expected an age and a value in each row, but the table begins {quoted(table.row(0))}.")


def _numbers(table: Table, column: int, decimal: str | None) -> NDArray[np.float64]:
    cells = table.columns[column]
    numbers = read_numbers(cells, decimal)
    if bad := [row for row in np.flatnonzero(~np.isfinite(numbers)) if not is_missing(cells[row])]:
        raise InputError(
            f"Column {table.title(column)!r} must hold numbers, but {table.place(bad[0])} has "
            f"{quoted([cells[bad[0]]])}. Mend it, or leave the cell empty."
        )
    return numbers
