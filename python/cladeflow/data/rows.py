"""Settling a table against a tree: the column of names, the header, and the tip of each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..errors import InputError
from .numbers import as_number
from .states import is_missing
from .table import Table, is_name_heading, is_title
from .tree import AMBIGUOUS, Tree
from .wording import counted, listed, quoted

_SUGGESTIONS = 10
_SAMPLED_ROWS = 2000
_PLAIN_HEADINGS = {"", "species", "taxon", "tip", "name"}


@dataclass(frozen=True)
class NameMatch:
    """How the names in a table met those in a tree."""

    n_tips: int
    n_rows: int
    tips_without_row: int = 0
    rows_without_tip: int = 0
    near_matches: tuple[tuple[str, str], ...] = ()
    """Some unmatched names of the table, each with an unmatched tip that is spelt almost alike."""

    def __str__(self) -> str:
        matched = self.n_tips - self.tips_without_row
        text = f"{matched:,} of {counted(self.n_tips, 'tip')} have a row"
        if self.tips_without_row:
            text += f"; {self.tips_without_row:,} without one, taken as unknown"
        if self.rows_without_tip:
            text += f"; {counted(self.rows_without_tip, 'row')} not on the tree"
        return f"{text}. {_suggest(self.near_matches)}".strip()


@dataclass(frozen=True)
class Rows:
    """A table with its header settled, and the tip of each row."""

    table: Table
    tip_column: int
    columns: tuple[int, ...]
    """Those that were chosen, or else all that could hold a trait."""
    tips: NDArray[np.int32]
    """Negative for a row that is not on the tree."""
    tree: Tree

    @cached_property
    def match(self) -> NameMatch:
        return _count(self.tree, self.names, self.tips)

    @property
    def names(self) -> _core.Texts:
        return self.table.columns[self.tip_column]

    @property
    def titles(self) -> list[str]:
        return [self.table.title(column) for column in self.columns]

    @property
    def on_tree(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.tips >= 0)

    def refuse_unclear_names(self) -> None:
        if (unclear := np.flatnonzero(self.tips == AMBIGUOUS)).size:
            raise InputError(
                f"Several tips, which differ only in case or spacing, match {counted(unclear.size, 'name')} "
                f"in the table: {listed(map(self.describe, unclear))}. Spell each exactly as the tree does."
            )

    def describe(self, row: int | np.intp) -> str:
        return f"{self.names[row]!r}" + ("" if self.table.lines is None else f" ({self.table.place(row)})")


def settle(tree: Tree, table: Table, chosen: Sequence[str | int], tip_column: str | int | None) -> Rows:
    if table.header is None and (row := table.row_naming([*chosen, tip_column or 0])) is not None:
        table = table.split_at(row + 1, row)
    if table.header is not None:
        columns = [table.find_column(name) for name in chosen]
    else:
        columns = [int(name) - 1 for name in chosen if str(name).isdecimal()]
    if tip_column is None:
        at, tips = _best_column(tree, table, [at for at in range(len(table.columns)) if at not in columns])
    else:
        at, tips = _best_column(tree, table, [table.find_column(tip_column)])
    if table.header is None:
        start, row = _find_header(table, at, tips)
        table, tips = table.split_at(start, row), tips[start:]
        columns = [table.find_column(name) for name in chosen]
    if at in columns:
        raise InputError(
            f"Column {table.title(at)!r} holds the names of the tips. Choose the trait's column."
        )
    columns = columns or [
        other for other in range(len(table.columns)) if other != at and _holds_data(table, other)
    ]
    if not columns:
        raise InputError(
            "The table has names but no states. Separate the columns by commas, tabs or semicolons."
        )
    _refuse_row_numbers(tree, table.columns[at], tips)
    return Rows(table, at, tuple(columns), tips, tree)


def _refuse_row_numbers(tree: Tree, names: _core.Texts, tips: NDArray[np.int32]) -> None:
    """pandas counts rows from 0. Against tips numbered from 1, each state would go to the wrong tip."""
    count = len(names)
    is_shifted = names[0] == "0" and tips[0] < 0 and tree.find([str(count)])[0] >= 0
    if is_shifted and np.array_equal(names.numbers(), np.arange(count)):
        raise InputError(
            f"The rows are numbered from 0 to {count - 1}, but the tips from 1, so these are positions and "
            "not names. Index the table by the names of the tips."
        )


def _best_column(tree: Tree, table: Table, candidates: Sequence[int]) -> tuple[int, NDArray[np.int32]]:
    if not candidates:
        raise InputError("The table has no column for the names of the tips. Add one.")
    if (
        table.header
        and table.header.count("tip") == 1
        and table.lines is None
        and table.header.index("tip") in candidates
    ):
        candidates = [table.header.index("tip")]
    if len(candidates) > 1 and table.n_rows > _SAMPLED_ROWS:
        sample = np.linspace(0, table.n_rows - 1, _SAMPLED_ROWS).astype(np.int64)
        likely = [at for at in candidates if (tree.find(table.columns[at].take(sample)) >= 0).any()]
        candidates = likely or candidates
    found = {at: tree.find(table.columns[at]) for at in candidates}
    scores = {at: np.count_nonzero(np.bincount(tips[tips >= 0])) for at, tips in found.items()}
    best = max(scores, key=scores.__getitem__)
    if not scores[best] and not (found[best] == AMBIGUOUS).any():
        raise InputError(_no_match(tree, table, candidates))
    rivals = [at for at in candidates if scores[at] == scores[best]]
    # Where tips are named by numbers, the numbers of the rows match too.
    rivals = [at for at in rivals if not _counts_rows(table, at)] or rivals
    if any(not np.array_equal(found[at], found[rivals[0]]) for at in rivals):
        along_a_row = " If the names run along a row, transpose the table." if scores[best] == 1 else ""
        raise InputError(
            f"Columns {quoted(map(table.title, rivals))} match the tree's names equally well, but "
            f"differently. Choose with tip_column=, or remove the others.{along_a_row}"
        )
    return rivals[0], found[rivals[0]]


def _no_match(tree: Tree, table: Table, candidates: Sequence[int]) -> str:
    near = [pair for at in candidates[:10] for pair in table.columns[at].near_matches(tree.core.names())]
    rows = "; ".join(quoted(table.row(row), 3) for row in range(min(table.n_rows, 3)))
    return (
        f"No name in the table matches a tip of the tree. The tree has {quoted(tree.core.names(), 3)}, and "
        f"the table begins {rows}. Check that the files belong together, that both spell names in the same "
        f"form, and that commas, tabs or semicolons separate the columns. {_suggest(near)}"
    ).strip()


def _find_header(table: Table, tip_column: int, tips: NDArray[np.int32]) -> tuple[int, int | None]:
    """Where the data begin, and which row is the header. Neither can come after a row that matches."""
    top = table.top_rows()[: int(np.argmax(tips != -1))]
    others = [at for at in range(len(table.columns)) if at != tip_column]

    def is_unlike_data(index: int, at: int) -> bool:
        cell, column = top[index][at], table.columns[at]
        if is_missing(cell) or as_number(cell) is not None:
            return False
        return all(column[row] != cell for row in range(index + 1, min(table.n_rows, _SAMPLED_ROWS)))

    candidates = []
    for index, row in enumerate(top):
        if is_title(row):
            continue
        if not (
            is_name_heading(row[tip_column]) or all(is_unlike_data(index, at) for at in others if row[at])
        ):
            break
        candidates.append(index)
    if candidates:
        # A title may hold the separator too, but a header fills its row, and often says what the names are.
        header = max(
            candidates,
            key=lambda index: (
                top[index][tip_column].casefold() in _PLAIN_HEADINGS,
                sum(map(bool, top[index])),
            ),
        )
        return header + 1, header
    start = next((index for index, row in enumerate(top) if not is_title(row)), len(top))
    return start, None


def _counts_rows(table: Table, at: int) -> bool:
    numbers = table.columns[at].numbers()[table.header is None :]
    return bool(numbers.size and numbers[0] in {0, 1, 2} and (np.diff(numbers) == 1).all())


def _holds_data(table: Table, at: int) -> bool:
    """Leaves out empty columns, and the unnamed row numbers that R and pandas add."""
    header = table.header or ()
    if header[at]:
        return True
    is_index = any(header[1:]) and at in {0, len(header) - 1} and len(header) > 2
    if is_index and any(header[1:-1]) and not np.isnan(table.columns[at].numbers()).any():
        return False
    return any(table.columns[at])


def _count(tree: Tree, names: _core.Texts, tips: NDArray[np.int32]) -> NameMatch:
    has_row = np.zeros(tree.n_tips, dtype=bool)
    has_row[tips[tips >= 0]] = True
    lone_tips, lone_rows = np.flatnonzero(~has_row), np.flatnonzero(tips < 0)
    near = []
    if lone_tips.size and lone_rows.size:
        near = names.take(lone_rows).near_matches(tree.core.names().take(lone_tips))
    return NameMatch(tree.n_tips, len(tips), lone_tips.size, lone_rows.size, tuple(near[:_SUGGESTIONS]))


def _suggest(near: Sequence[tuple[str, str]]) -> str:
    pairs = listed((f"{row!r} for {tip!r}" for row, tip in near), 3)
    return f"Near matches in the table: {pairs}." if near else ""
