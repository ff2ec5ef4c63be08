"""A table of text, as it was found in a file or a frame."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..errors import InputError
from ..runtime import Rebuilt
from .cells import as_list, cell_text, cell_texts
from .states import alternatives, is_missing
from .wording import quoted

# A header is looked for among this many rows.
_TOP_ROWS = 100
_NAME_HEADING = re.compile("species|spp?|taxon|taxa|tips?|names?|label|id|binomial")


@dataclass(frozen=True, eq=False)
class Table(Rebuilt):
    """Columns of equal length. In a file the header, and any title above it, are still among the rows."""

    columns: tuple[_core.Texts, ...]
    header: tuple[str, ...] | None = None
    """The names of the columns, once they are known."""
    lines: NDArray[np.uint32] | None = None
    """The line of the file that holds each row."""
    nested: bool = False
    """Whether each tip came with a list or a dict of values."""

    def __post_init__(self) -> None:
        if not self.columns or not self.n_rows:
            raise InputError("The table is empty.")

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])

    def row(self, index: int) -> list[str]:
        return [column[index] for column in self.columns]

    def top_rows(self) -> list[list[str]]:
        return [self.row(index) for index in range(min(self.n_rows, _TOP_ROWS))]

    def place(self, row: int | np.integer[Any]) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def title(self, column: int) -> str:
        return (self.header and self.header[column]) or str(column + 1)

    def split_at(self, start: int, header_row: int | None) -> Table:
        """The rows from `start` on, with their columns named."""
        if start >= self.n_rows:
            raise InputError("The table has a header, but no rows.")
        rows = np.arange(start, self.n_rows)
        columns = tuple(column.take(rows) for column in self.columns) if start else self.columns
        body = Table(columns, ("",) * len(columns), None if self.lines is None else self.lines[start:])
        return body if header_row is None else body._named(self.row(header_row))

    def _named(self, names: list[str]) -> Table:
        named = max(index for index, name in enumerate(names) if name) + 1
        if named < len(names):
            filled = np.array([bool(cell) for cell in self.columns[named]])
            # R's write.table leaves the column of row names out of the header.
            has_row_names = not is_name_heading(names[0]) or all(map(str.isdecimal, self.columns[0]))
            if named == len(names) - 1 and names[0] and has_row_names and filled.mean() > 0.5:
                names = ["", *names[:-1]]
            elif filled.any():
                raise InputError(
                    f"The header names {named} columns, but {self.place(filled.argmax())} has more. Name "
                    "each column, and put quotes around any cell that holds the separator, such as a decimal "
                    "comma."
                )
        return Table(self.columns, tuple(names), self.lines)

    def find_column(self, wanted: str | int) -> int:
        """By name, or by position from 1."""
        names = self.header or ()
        for fold in (str, _folded):
            found = [index for index, name in enumerate(names) if name and fold(name) == fold(str(wanted))]
            if len(found) > 1:
                raise InputError(
                    f"{len(found)} columns are named {wanted!r}. Rename one, or give its position."
                )
            if found:
                return found[0]
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return int(wanted) - 1
        if any(names):
            raise InputError(
                f"There is no column {wanted!r}. The columns are {quoted(filter(None, names), 20)}."
            )
        raise InputError(
            f"There is no column {wanted!r}. The first row is {quoted(self.row(0), 20)}. Give one of the "
            f"header's names, or a position from 1 to {len(self.columns)}."
        )

    def row_naming(self, wanted: Iterable[str | int]) -> int | None:
        """The first row that holds one of these column names, and more than a title does."""
        names = {_folded(name) for name in map(str, wanted) if not name.isdecimal()}
        rows = (index for index, row in enumerate(self.top_rows()) if names.intersection(map(_folded, row)))
        found = list(rows)
        return next((index for index in found if not is_title(self.row(index))), found[0] if found else None)

    def _to_state(self) -> dict[str, Any]:
        columns = [column.to_state() for column in self.columns]
        return {"columns": columns, "header": self.header, "lines": self.lines, "nested": self.nested}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Table:
        return cls(**{**state, "columns": tuple(map(_core.Texts.from_state, state["columns"]))})


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def is_title(row: Sequence[str]) -> bool:
    return not any(row[1:]) or row[0].startswith("#")


def is_name_heading(text: str) -> bool:
    return any(map(_NAME_HEADING.fullmatch, _folded(text.replace(".", " ")).split()))


def table_of(source: Any) -> Table:
    """A frame of pandas or Polars, a Series, or a mapping from tip names."""
    if hasattr(type(source), "columns"):  # A Series would index all its names to look among them.
        names = list(map(str, source.columns))
        if not hasattr(source, "index"):
            return Table(tuple(cell_texts(source[name]) for name in names), tuple(names))
        columns = [cell_texts(column) for _, column in source.items()]
        levels = [cell_texts(source.index.get_level_values(level)) for level in range(source.index.nlevels)]
        return Table((*columns, *levels), (*names, *(str(name or "") for name in source.index.names)))
    if hasattr(source, "index") and hasattr(source, "iloc"):
        return _keyed(as_list(source.index), as_list(source))
    if isinstance(source, Mapping):
        return _keyed(list(source), list(source.values()))
    raise InputError(
        f"Expected traits, not {type(source).__name__}. Use cf.read_traits(path), or give a dict or Series "
        "from tip name to state, or a frame."
    )


def _keyed(tips: list[Any], values: list[Any]) -> Table:
    types = set(map(type, values))
    several = [kind for kind in types if issubclass(kind, Mapping | list | tuple | np.ndarray)]
    if not several:
        return Table((cell_texts(tips), cell_texts(values)), ("tip", "state"))
    by_name = any(issubclass(kind, Mapping) for kind in several)

    def as_row(value: Any) -> Mapping[str, Any]:
        if isinstance(value, Mapping):
            return {cell_text(key): item for key, item in value.items()}
        if type(value) in several and not by_name:
            return {str(key): item for key, item in enumerate(value)}
        if type(value) not in several and is_missing(cell_text(value)):
            return {}
        if type(value) not in several and by_name:
            return dict.fromkeys(alternatives(cell_text(value)), 1)
        raise InputError("Only some tips have a list of values. Give all in one form, and None if unknown.")

    rows = list(map(as_row, values))
    if not by_name and len({len(row) for row in rows if row}) > 1:
        raise InputError(
            "The tips' lists differ in length. Give each tip one value for every state or trait."
        )
    keys = list({key: None for row in rows for key in row})
    columns = [cell_texts([row.get(key) for row in rows]) for key in keys]
    return Table(
        (cell_texts(tips), *columns), ("tip", *(key if by_name else "" for key in keys)), nested=True
    )
