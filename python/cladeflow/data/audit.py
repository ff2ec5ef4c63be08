"""Every fault in a tree and a table at once, and every repair that an analysis would make."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from .. import _core
from ..errors import InputError
from ..runtime import PathLike
from .dating import as_commented
from .files import naming
from .matching import match_rows, state_counts, values_of_rows
from .numbers import as_number
from .rows import Rows, settle
from .states import LabelLookup, group_spellings, likely_slips
from .traits import Traits, read_traits
from .tree import Tree
from .tree_files import open_trees
from .weights import has_column_per_state
from .wording import counted, listed, quoted

_TREES_DESCRIBED = 3
_SLIPS_SHOWN = 20


@dataclass
class Audit:
    """What was found, as it is gathered. A fault stops an analysis; a repair or a note does not."""

    contents: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    counts: dict[str, Any] = field(default_factory=dict)

    @contextmanager
    def noting_fault(self, source: object = "") -> Iterator[None]:
        try:
            with naming(source):
                yield
        except InputError as error:
            self.faults.append(str(error))

    def __str__(self) -> str:
        sections = {"Faults": self.faults, "Repairs": self.repairs, "Notes": self.notes}
        lists = ["\n- ".join([f"{title}:", *items]) for title, items in sections.items() if items]
        verdict = f"{counted(len(self.faults), 'fault')} to mend." if self.faults else "No faults."
        return "\n\n".join(filter(None, ["\n".join(self.contents), *lists, verdict]))


def audit_files(
    tree_path: PathLike,
    table_path: PathLike | None = None,
    *,
    states: Sequence[str] = (),
    fossils: bool = False,
    living: Iterable[str] | None = None,
    youngest_age: float | None = None,
    ancestor_nodes: bool = False,
    recode: Mapping[str, Sequence[str]] | None = None,
    **table_options: Any,
) -> Audit:
    """Checks every tree of a file, and a table against the first. The options are those of the readers."""
    audit, tree = Audit(), None
    dating = _Dating(fossils, living, youngest_age, ancestor_nodes)
    with audit.noting_fault():
        file = open_trees(tree_path)
        with audit.noting_fault(tree_path):
            tree = _audit_tree(audit, file, 0, dating)
        audit.counts["trees"] = len(file)
        if len(file) > 1:
            audit.contents.insert(0, f"The file holds {len(file):,} trees. The first is described.")
            _audit_later_trees(audit, file, dating, tree)
    if table_path is not None:
        with audit.noting_fault():
            traits = read_traits(table_path, **table_options)
            traits = traits.recode(recode) if recode else traits
            if tree is None:
                audit.notes.append("The table can be matched once the tree can be read.")
            else:
                with naming(table_path):
                    _audit_table(audit, _without_duplicates(tree), traits, tuple(states))
    return audit


@dataclass(frozen=True)
class _Dating:
    fossils: bool
    living: Iterable[str] | None
    youngest_age: float | None
    ancestor_nodes: bool


def _audit_tree(audit: Audit, file: _core.TreeFile, index: int, dating: _Dating) -> Tree:
    core, faults, comment = file.read(index)
    tree = Tree(core) if faults else as_commented(Tree(core), comment)
    tree = tree.ancestors_as_tips() if dating.ancestor_nodes and not faults else tree
    audit.faults += faults
    audit.counts["tips"] = tree.n_tips
    children = tree.daughter_counts()
    audit.contents.append(f"Tree: {counted(tree.n_tips, 'tip')}")
    if polytomies := int(np.count_nonzero(children > 2)):
        audit.notes.append(
            f"{counted(polytomies, 'node')} with more than two children, up to {children.max():,}."
        )
    if single := int(np.count_nonzero(children == 1)):
        audit.notes.append(f"{counted(single, 'node')} with one child.")
    if any("branch length" in fault.partition(":")[0] for fault in faults):
        audit.notes.append("Dates can be checked once the branch lengths are mended.")
        return tree
    audit.counts["root_age"] = tree.root_age
    audit.contents[-1] += f", root age {tree.root_age:.7g}"
    if zeros := int(np.count_nonzero(tree.lengths[:-1] == 0)):
        audit.notes.append(f"{counted(zeros, 'edge')} of length 0.")
    audit.notes += tree.notes()
    with audit.noting_fault():
        _audit_dates(audit, tree, dating)
    return tree


def _audit_dates(audit: Audit, tree: Tree, dating: _Dating) -> None:
    anchored = tree.with_present(living=dating.living, youngest_age=dating.youngest_age)
    try:
        dated = anchored.dated(dating.fossils)
    except InputError:
        with suppress(InputError):
            n_fossils = len(anchored.fossil_names())
            audit.notes.append(
                f"A model with fossils would take {counted(n_fossils, 'tip')} as fossil, and "
                f"{tree.n_tips - n_fossils:,} as living; check that with --fossils. Mk needs no dates."
            )
        raise
    living = dated.tip_ages == 0
    audit.counts["fossils"] = n_fossils = tree.n_tips - int(living.sum())
    if n_fossils:
        audit.contents[-1] += f", {counted(n_fossils, 'fossil')}"
    gaps = tree.tip_ages[living]
    if moved := int(np.count_nonzero(gaps > 1e-12 * tree.root_age)):
        audit.repairs.append(
            f"Rounding is repaired: {counted(moved, 'living tip')} moved to the present, by at most "
            f"{gaps.max():.2g} ({gaps.max() / tree.root_age:.1e} of the root age)."
        )


def _audit_later_trees(audit: Audit, file: _core.TreeFile, dating: _Dating, first: Tree | None) -> None:
    faulty, differing, repaired = [], [], 0
    for index in range(1, len(file)):
        own = Audit()
        with own.noting_fault():
            tree = _audit_tree(own, file, index, dating)
            if first and (tree.n_tips != first.n_tips or (first.find(tree.core.names()) == -1).any()):
                differing.append(index + 1)
        repaired += bool(own.repairs)
        if own.faults:
            faulty.append(index + 1)
            if len(faulty) <= _TREES_DESCRIBED:
                audit.faults += [f"Tree number {index + 1}: {fault}" for fault in own.faults]
    if more := faulty[_TREES_DESCRIBED:]:
        audit.faults.append(f"There are faults in {counted(len(more), 'more tree')}: number {listed(more)}.")
    if repaired:
        audit.repairs.append(f"Rounding is repaired in {counted(repaired, 'later tree')}.")
    if differing:
        audit.notes.append(
            f"The tips differ from the first tree's in {counted(len(differing), 'tree')}: "
            f"{listed(differing)}."
        )


def _without_duplicates(tree: Tree) -> Tree:
    """One tip of each name, so that a fault of the tree does not come back as one of the table."""
    _, first = np.unique(tree.core.names().factorize()[1], return_index=True)
    return (
        Tree(tree.core.keep_tips(np.isin(np.arange(tree.n_tips), first)))
        if 1 < len(first) < tree.n_tips
        else tree
    )


def _audit_table(audit: Audit, tree: Tree, traits: Traits, states: tuple[str, ...]) -> None:
    rows = settle(tree, traits.table, traits.columns, traits.tip_column)
    with audit.noting_fault():
        rows.refuse_unclear_names()
    _audit_names(audit, tree, rows)
    if states and (len(traits.columns) > 1 or has_column_per_state(rows, states)):
        audit.contents.append(f"States: {replace(match_rows(tree, traits, rows, states), match=None)}")
        return
    if len(rows.columns) > 1 and not traits.columns:
        audit.notes.append(
            f"To check a trait's values, choose with --column among {quoted(rows.titles, 20)}."
        )
        return
    audit.counts["traits"] = {}
    for column in rows.columns:
        with audit.noting_fault(f"Column {rows.table.title(column)!r}"):
            _audit_column(audit, tree, traits, replace(rows, columns=(column,)), states)


def _audit_names(audit: Audit, tree: Tree, rows: Rows) -> None:
    match, which = rows.match, rows.on_tree
    audit.counts |= {
        "rows": match.n_rows,
        "tips_without_row": match.tips_without_row,
        "rows_without_tip": match.rows_without_tip,
    }
    names_column = rows.table.title(rows.tip_column)
    audit.contents.append(f"Table: {counted(match.n_rows, 'row')}, names in column {names_column!r}. {match}")
    pairs = zip(
        rows.names.take(which), tree.core.names().take(rows.tips[which].astype(np.int64)), strict=True
    )
    if respelt := [(name, tip) for name, tip in pairs if name != tip]:
        audit.repairs.append(
            f"Case, spaces or underscores are ignored to match {counted(len(respelt), 'name')}: "
            f"{listed((f'{name!r} as {tip!r}' for name, tip in respelt), 3)}."
        )
    if repeats := len(which) - (match.n_tips - match.tips_without_row):
        audit.repairs.append(f"Rows for one tip are merged where they agree: {counted(repeats, 'repeat')}.")
    if (lone := np.setdiff1d(np.arange(tree.n_tips), rows.tips)).size:
        audit.repairs.append(
            f"The state is taken as unknown for {counted(lone.size, 'tip')} without a row: "
            f"{listed(map(tree.tip_name, lone))}."
        )
    if (lone := np.flatnonzero(rows.tips == -1)).size:
        audit.repairs.append(
            f"Left out for matching no tip: {counted(lone.size, 'row')}, {listed(map(rows.describe, lone))}."
        )


def _audit_column(audit: Audit, tree: Tree, traits: Traits, rows: Rows, states: tuple[str, ...]) -> None:
    title, counts = rows.titles[0], state_counts(traits, rows, rows.columns[0])
    numbers = [number for number in map(as_number, counts) if number is not None]
    if not states and 2 * len(numbers) > len(counts) and (len(numbers) > 64 or any(x % 1 for x in numbers)):
        values = values_of_rows(tree, traits, rows)
        unknown = int(np.isnan(values).sum())
        audit.counts["traits"][title] = {"states": None, "ambiguous": 0, "unknown": unknown}
        audit.contents.append(
            f"Trait {title!r}: continuous, from {np.nanmin(values):g} to {np.nanmax(values):g}, "
            f"unknown: {unknown:,}"
        )
        return
    if not states:
        audit.faults += islice(likely_slips(counts), _SLIPS_SHOWN)
        states = tuple(group_spellings(counts))
    lookup = LabelLookup(states, counts)
    found = {cell: lookup.find(cell) for cell in counts}
    if respelt := [
        f"{cell!r} as {states[at]!r}" for cell, at in found.items() if at is not None and cell != states[at]
    ]:
        audit.repairs.append(f"In column {title!r}, these are read alike: {listed(respelt)}.")
    if strangers := [cell for cell, at in found.items() if at is None]:
        with audit.noting_fault(f"Column {title!r}"):
            match_rows(tree, traits, rows, states)
        traits = replace(traits, unknown=(*traits.unknown, *strangers))
    data = match_rows(tree, traits, rows, states)
    audit.counts["traits"][title] = {
        "states": data.counts,
        "ambiguous": data.n_ambiguous,
        "unknown": data.n_unknown,
    }
    audit.contents.append(f"Trait {title!r}: {replace(data, match=None)}")
