"""Traits of tips, kept as the raw table until they meet a tree."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..errors import InputError
from ..runtime import PathLike, Saveable, write_csv
from .cells import cell_text, cell_texts, several
from .files import naming
from .numbers import as_floats, read_numbers, refuse_stand_ins
from .rows import Rows, settle
from .states import MAX_STATES, LabelLookup, alternatives, is_missing, misspelt
from .table import Table, table_of
from .table_files import read_table
from .tree import Tree
from .wording import counted, quoted

if TYPE_CHECKING:
    import pandas as pd

Column = str | int


@dataclass(frozen=True)
class Recoding:
    old: tuple[str, ...]
    new: tuple[str, ...]

    def apply(self, cells: list[str], decimal: str | None) -> list[str]:
        lookup = LabelLookup(self.old, cells)

        def recoded(cell: str) -> str:
            if (found := lookup.find(cell)) is not None:
                return self.new[found]
            return _either(map(recoded, alternatives(cell))) if "|" in cell else cell

        if len(cells) <= MAX_STATES:
            self._refuse_slips(lookup, {part for cell in cells for part in alternatives(cell)})
        return list(map(recoded, cells))

    def _refuse_slips(self, lookup: LabelLookup, states: set[str]) -> None:
        """A slip in an old name would leave the state that was meant as one more of the model."""
        found = {state: lookup.find(state) for state in sorted(states)}
        left = [state for state, at in found.items() if at is None and state not in self.new]
        for at in sorted(set(range(len(self.old))) - set(found.values())):
            if meant := misspelt(self.old[at], left):
                raise InputError(
                    f"No tip has the value {self.old[at]!r}, which is to be recoded or taken as unknown. Did "
                    f"you mean {meant!r}? If not, leave it out."
                )


@dataclass(frozen=True)
class Binning:
    edges: tuple[float, ...]
    labels: tuple[str, ...]

    def apply(self, cells: list[str], decimal: str | None) -> list[str]:
        parts = [part for cell in cells for part in alternatives(cell) if not is_missing(part)]
        values = numbers_of(_core.Texts(parts), decimal)
        if (outside := np.flatnonzero((values < self.edges[0]) | (values > self.edges[-1]))).size:
            raise InputError(
                f"Some values lie outside the bins from {self.edges[0]:g} to {self.edges[-1]:g}: "
                f"{quoted(parts[index] for index in outside)}. Widen the outer edges, or leave them out."
            )
        bins = np.searchsorted(self.edges[1:-1], values).tolist()
        labels = {part: self.labels[index] for part, index in zip(parts, bins, strict=True)}
        return [
            labels.get(cell) or _either(labels.get(part, "") for part in alternatives(cell)) for cell in cells
        ]


def _either(states: Iterable[str]) -> str:
    """One cell for these alternatives. If one is unknown, so is the whole."""
    distinct = dict.fromkeys(states)
    return "" if "" in distinct else "|".join(distinct)


def numbers_of(cells: _core.Texts, decimal: str | None) -> NDArray[np.float64]:
    """NaN where the value is missing. Any other text is refused."""
    values = read_numbers(cells, decimal)
    if bad := [cell for cell in cells.take(np.flatnonzero(~np.isfinite(values))) if not is_missing(cell)]:
        raise InputError(
            f"The trait must be a finite number, unlike {quoted(bad)}. Mend such values, or list them in "
            "unknown=."
        )
    refuse_stand_ins(values)
    return values


@dataclass(frozen=True, eq=False, repr=False)
class Traits(Saveable):
    """One or more traits by tip name. Make them with `read_traits`, or `Traits.from_object`."""

    table: Table
    columns: tuple[Column, ...] = ()
    tip_column: Column | None = None
    unknown: tuple[str, ...] = ()
    decimal: str | None = None
    steps: tuple[Recoding | Binning, ...] = ()
    source: str = ""
    """The file, for messages."""

    @classmethod
    def from_object(
        cls,
        source: Any,
        column: Column | Sequence[Column] | None = None,
        unknown: Iterable[object] = (),
        *,
        tip_column: Column | None = None,
        decimal: str | None = None,
    ) -> Traits:
        """Traits from a dict, a Series, or a frame of pandas or Polars, with `read_traits`'s options."""
        if decimal not in {None, ".", ","}:
            raise InputError(f'decimal is "." or ",", not {decimal!r}.')
        table = source if isinstance(source, Table) else table_of(source)
        marks = tuple(map(cell_text, several(unknown)))
        return cls(table, () if column is None else several(column), tip_column, marks, decimal)

    @classmethod
    def from_codes(cls, tree: Tree, codes: ArrayLike, labels: Sequence[str]) -> Traits:
        """The state `labels[code]` for each tip in order. A code outside the labels is unknown."""
        numbers = np.asarray(codes).astype(np.int64)
        numbers[(numbers < 0) | (numbers >= len(labels))] = len(labels)
        return cls(Table((tree.core.names(), _core.Texts([*labels, ""]).take(numbers)), ("tip", "state")))

    def select(self, column: Column | Sequence[Column]) -> Traits:
        """Another column of the same table, or several."""
        return replace(self, columns=several(column))

    def recode(self, groups: Mapping[Any, Any]) -> Traits:
        """Renames or merges states, as in `{"woody": ["tree", "shrub"]}`. The new state `None` is unknown.

        States that are not listed stay as they are, and so do unknown values. An ambiguous value is recoded
        part by part.
        """
        if not hasattr(groups, "items"):
            raise InputError(f"recode takes a dict from each new state to its old ones, not {groups!r}.")
        pairs = {
            (cell_text(old), cell_text(new)): None for new, olds in groups.items() for old in several(olds)
        }
        old, new = (tuple(pair[side] for pair in pairs) for side in (0, 1))
        if len(set(old)) < len(old):
            twice = sorted({state for state in old if old.count(state) > 1})
            raise InputError(f"{quoted(twice)} would get two new states. List each old state once.")
        return replace(self, steps=(*self.steps, Recoding(old, new)))

    def cut(self, edges: ArrayLike, labels: Sequence[object]) -> Traits:
        """Bins a continuous trait. A value on an edge falls in the lower bin, as in pandas and R.

        Args:
            edges: The rising edges between the bins, one fewer than the labels; or with both outer edges too.
        """
        if not isinstance(labels, Iterable):
            raise InputError(f"labels must be a list with a name for each bin, not {labels!r}.")
        names = tuple(map(cell_text, labels))
        bounds = tuple(as_floats(edges, "The edges").ravel().tolist())
        if len(bounds) == len(names) - 1:
            bounds = (-np.inf, *bounds, np.inf)
        if (
            not names
            or len(bounds) != len(names) + 1
            or not all(low < high for low, high in pairwise(bounds))
        ):
            raise InputError(
                f"{counted(len(names), 'label')} need {len(names) - 1} rising edges between the bins, or "
                f"{len(names) + 1} with the outer ones. Got {edges!r}."
            )
        return replace(self, steps=(*self.steps, Binning(bounds, names)))

    def settle(self, tree: Tree) -> Rows:
        """The table with its header found, and the tip of each row."""
        rows = settle(tree, self.table, self.columns, self.tip_column)
        rows.refuse_unclear_names()
        return rows

    def cells(
        self, rows: Rows, column: int, which: NDArray[np.int64]
    ) -> tuple[list[str], NDArray[np.uint32]]:
        """The distinct cells of some rows after recoding, and the position of each row's cell among them."""
        texts = rows.table.columns[column]
        distinct, codes = (texts if len(which) == len(texts) else texts.take(which)).factorize()
        cells = list(distinct)
        if self.unknown:
            cells = Recoding(self.unknown, ("",) * len(self.unknown)).apply(cells, self.decimal)
        for step in self.steps:
            cells = step.apply(cells, self.decimal)
        return cells, codes

    def to_frame(self, tree: Tree | None = None) -> pd.DataFrame:
        """The traits as text, by tip name and in the tree's order. Only a file or frame needs `tree`."""
        import pandas as pd

        with naming(self.source):
            rows = self.settle(tree or self._star())
            which = rows.on_tree
            columns = {}
            for title, column in zip(rows.titles, rows.columns, strict=True):
                cells, codes = self.cells(rows, column, which)
                states = [None if is_missing(cell) else cell for cell in cells]
                columns[title] = np.array(states, dtype=object)[codes]
        # By number first, since pandas takes seconds to index millions of names, deaf to Ctrl-C.
        frame = pd.DataFrame(columns, index=rows.tips[which])
        if frame.index.has_duplicates:
            frame = frame[~frame.reset_index(allow_duplicates=True).duplicated().to_numpy()]
        if not frame.index.has_duplicates:
            frame = frame.reindex(pd.RangeIndex(rows.tree.n_tips))
        names = rows.tree.core.names().take(frame.index.to_numpy(np.int64))
        return frame.set_axis(pd.Index(list(names), name="tip"))

    def to_series(self, tree: Tree | None = None) -> pd.Series[str]:
        """As `to_frame`, for one trait."""
        frame = self.to_frame(tree)
        if frame.shape[1] != 1:
            raise InputError(
                f"There are several traits: {quoted(frame.columns)}. Choose one with .select(column)."
            )
        return frame.iloc[:, 0]

    def write(self, path: PathLike, tree: Tree | None = None) -> None:
        """Writes `to_frame` as CSV, which `read_traits` reads back."""
        frame = self.to_frame(tree)
        for title, column in frame.items():
            codes, distinct = column.factorize(use_na_sentinel=False)
            cells = cell_texts(distinct)
            numbers = cells.numbers()
            if (numbers % 1 > 0).any() and cell_texts(numbers) == cells:
                frame[title] = numbers.astype(object)[codes]  # So that Python spells them, as above.
        write_csv(frame, path)

    def _star(self) -> Tree:
        """A stand-in for the tree, where the column of names is already known."""
        if "tip" not in (self.table.header or ()):
            raise InputError("The column of names is the one that matches the tree, so give the tree.")
        names = self.table.columns[self.table.find_column("tip")]
        parents = np.append(np.full(len(names), len(names)), -1)
        return Tree.from_arrays(parents, lengths=np.zeros(len(parents)), names=names)

    def __repr__(self) -> str:
        chosen = f", column {quoted(map(str, self.columns))}" if self.columns else ""
        origin = f" from {self.source}" if self.source else ""
        first = self.table.header or self.table.row(0)
        size = counted(self.table.n_rows, "row" if self.table.header else "line")
        return f"<Traits{origin}: {size} of {quoted(first, 8)}{chosen}>"


def as_traits(source: Any) -> Traits:
    """Whatever serves as traits."""
    if isinstance(source, str | os.PathLike):
        raise InputError(
            f"Expected traits, not the name of a file. Use cf.read_traits({str(source)[:200]!r})."
        )
    return source if isinstance(source, Traits) else Traits.from_object(source)


def read_traits(
    path: PathLike,
    column: Column | Sequence[Column] | None = None,
    unknown: Iterable[object] = (),
    *,
    tip_column: Column | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Traits:
    """Traits from delimited text, an .xlsx workbook or a NEXUS matrix, plain or compressed.

    Empty cells, `NA` and `?` are unknown, and `a|b` is either state.

    Args:
        column: The trait's column, by name or by position from 1. A list gives several traits.
        unknown: Further values that mean unknown.
        tip_column: The column of names. By default it is the one that matches the tree.
        decimal: The decimal mark, "." or ",", where numbers such as 1,234 leave it open.
        sheet: The sheet of a workbook that has several.
    """
    table = read_table(path, sheet)
    traits = Traits.from_object(table, column, unknown, tip_column=tip_column, decimal=decimal)
    with naming(path):
        for name in traits.columns:
            if table.header is not None or (table.row_naming([name]) is None and not str(name).isdecimal()):
                table.find_column(name)
    return replace(traits, source=str(path))
