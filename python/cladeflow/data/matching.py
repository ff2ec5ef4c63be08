"""From traits to what a likelihood needs of each tip."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..errors import InputError
from .cells import cell_text
from .files import naming
from .rows import NameMatch, Rows
from .states import (
    MAX_STATES,
    alternatives,
    group_spellings,
    is_missing,
    join_labels,
    likely_slips,
    refuse_measurements,
    too_many_states,
)
from .traits import Traits, as_traits, numbers_of
from .tree import Tree
from .weights import choose_a_column, weights_of
from .wording import counted, listed, quoted


@dataclass(frozen=True, eq=False)
class TipData:
    """What was observed at each tip. Tips with the same observation share a kind."""

    labels: tuple[str, ...]
    kinds: NDArray[np.uint32]
    """One for each tip."""
    weights: NDArray[np.float64]
    """Kinds by labels: 1 where the label is possible and 0 where not, or the given tip likelihoods."""
    unknown: NDArray[np.bool_]
    """One for each kind. An unknown kind has weight 1 for every label."""
    match: NameMatch | None = None

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer[Any]], labels: Sequence[str]) -> TipData:
        """The state `labels[code]` for each tip. A code outside the labels is unknown."""
        count = len(labels)
        kinds = np.where((codes < 0) | (codes >= count), count, codes).astype(np.uint32)
        weights = np.vstack([np.eye(count), np.ones(count)])
        return cls(tuple(labels), kinds, weights, np.arange(count + 1) == count)

    @property
    def kind_counts(self) -> NDArray[np.intp]:
        return np.bincount(self.kinds, minlength=len(self.weights))

    @property
    def counts(self) -> dict[str, int]:
        """The number of tips that are certainly in each state."""
        possible = self.weights > 0
        certain = (possible.sum(axis=1) == 1) & ~self.unknown
        return dict(zip(self.labels, (self.kind_counts[certain] @ possible[certain]).tolist(), strict=True))

    @property
    def n_unknown(self) -> int:
        return int(self.kind_counts[self.unknown].sum())

    @property
    def n_ambiguous(self) -> int:
        return len(self.kinds) - self.n_unknown - sum(self.counts.values())

    def __str__(self) -> str:
        others = {"ambiguous": self.n_ambiguous, "unknown": self.n_unknown}
        counts = [*self.counts.items(), *(pair for pair in others.items() if pair[1])]
        text = ", ".join(f"{name}: {count:,}" for name, count in counts)
        missed = self.match and (self.match.tips_without_row or self.match.rows_without_tip)
        return f"{text}. {self.match}" if missed else text


def match_traits(tree: Tree, traits: Any, labels: Iterable[object] | None = None) -> TipData:
    """Each tip's state among `labels`, which by default are those of `observed_states`."""
    tree = Tree.from_object(tree)
    if traits is not None and not isinstance(traits, TipData):
        traits = as_traits(traits)
    names = observed_states(tree, traits) if labels is None else tuple(map(cell_text, labels))
    if len(names) > MAX_STATES:
        raise InputError(too_many_states(len(names)))
    if isinstance(traits, TipData):
        return _passed_through(tree, traits, names)
    if traits is None:
        raise InputError(f"A model with the states {quoted(names)} needs traits. Give them after the tree.")
    with naming(traits.source):
        return match_rows(tree, traits, traits.settle(tree), names)


def match_rows(tree: Tree, traits: Traits, rows: Rows, names: tuple[str, ...]) -> TipData:
    """As `match_traits`, for a table that is settled."""
    weights, unknown, codes = weights_of(traits, rows, names)
    # Kind 0 is the unknown one, which tips without a row get too.
    table = np.vstack([np.ones(len(names) + 1), np.column_stack([weights, unknown])])
    table[table[:, -1] > 0] = 1.0
    distinct, kinds = np.unique(table, axis=0, return_inverse=True)
    per_tip = _by_tip(tree, rows, kinds[1:][codes], kinds[0])
    used = np.bincount(per_tip, minlength=len(distinct)) > 0
    distinct, renumbered = distinct[used], (np.cumsum(used) - 1).astype(np.uint32)
    return TipData(names, renumbered[per_tip], distinct[:, :-1].copy(), distinct[:, -1] > 0, rows.match)


def match_values(tree: Tree, traits: Any) -> NDArray[np.float64]:
    """A continuous trait for each tip, with NaN where it is unknown."""
    tree, traits = Tree.from_object(tree), as_traits(traits)
    with naming(traits.source):
        return values_of_rows(tree, traits, traits.settle(tree))


def values_of_rows(tree: Tree, traits: Traits, rows: Rows) -> NDArray[np.float64]:
    """As `match_values`, for a table that is settled."""
    if len(rows.columns) > 1:
        raise InputError(choose_a_column(rows))
    cells, codes = traits.cells(rows, rows.columns[0], rows.on_tree)
    numbers = numbers_of(_core.Texts(cells), traits.decimal)
    values, kinds = np.unique(np.append(np.nan, numbers), return_inverse=True)
    return values[_by_tip(tree, rows, kinds[1:][codes], kinds[0])]


def trait_states(tree: Tree, traits: Any) -> dict[str, tuple[str, ...]]:
    """The states that each trait shows on this tree. A likely misspelling is refused."""
    tree, traits = Tree.from_object(tree), as_traits(traits)
    with naming(traits.source):
        rows = traits.settle(tree)
        if len(rows.columns) > 1 and not traits.columns:
            raise InputError(choose_a_column(rows))
        states = {}
        for title, column in zip(rows.titles, rows.columns, strict=True):
            counts = state_counts(traits, rows, column)
            refuse_measurements(counts)
            if slips := list(islice(likely_slips(counts), 5)):
                raise InputError("\n".join(slips))
            states[title] = tuple(group_spellings(counts))
    return states


def state_counts(traits: Traits, rows: Rows, column: int) -> Counter[str]:
    """How many rows on the tree name each state, as it is spelt there."""
    cells, codes = traits.cells(rows, column, rows.on_tree)
    counts: Counter[str] = Counter()
    for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
        counts.update({state: count for state in alternatives(cell) if not is_missing(state)})
    if not counts:
        title = rows.table.title(column)
        raise InputError(f"No tip of the tree has a known state in column {title!r}. Check the column.")
    return counts


def observed_states(tree: Tree, traits: Any) -> tuple[str, ...]:
    """The labels for a model of these traits. Several give every combination, as in `01` or `wet_tall`."""
    if isinstance(traits, TipData):
        return traits.labels
    states = list(trait_states(tree, traits).values())
    if (count := math.prod(map(len, states))) > MAX_STATES:
        raise InputError(too_many_states(count))
    return states[0] if len(states) == 1 else join_labels(list(product(*states)))


def _passed_through(tree: Tree, data: TipData, labels: tuple[str, ...]) -> TipData:
    if len(data.kinds) != tree.n_tips or set(data.labels) != set(labels):
        raise InputError(
            f"These data are for {counted(len(data.kinds), 'tip')} and the states {quoted(data.labels)}, not "
            f"for {tree.n_tips:,} and {quoted(labels)}. Give the traits themselves."
        )
    if data.labels == labels:
        return data
    weights = np.ascontiguousarray(data.weights[:, [data.labels.index(label) for label in labels]])
    return TipData(labels, data.kinds, weights, data.unknown, data.match)


def _by_tip(tree: Tree, rows: Rows, kinds: NDArray[np.intp], unknown: int) -> NDArray[np.intp]:
    """The kind of each tip, from that of each row. Rows for one tip must agree, unless one says nothing."""
    which, known = rows.on_tree, kinds != unknown
    if not known.all():
        which, kinds = which[known], kinds[known]
    tips = rows.tips[which]
    per_tip = np.full(tree.n_tips, unknown)
    per_tip[tips] = kinds
    if (clashing := np.unique(tips[per_tip[tips] != kinds])).size:
        examples = (" against ".join(map(rows.describe, which[tips == tip][:4])) for tip in clashing)
        raise InputError(
            f"Duplicate rows conflict for {counted(clashing.size, 'tip')}: {listed(examples, 3)}. Keep one "
            "row for each, with a|b if it can be either state."
        )
    return per_tip
