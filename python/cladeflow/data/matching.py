"""From traits to what a likelihood needs of each tip."""

from __future__ import annotations

import difflib
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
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
    Vocabulary,
    alternatives,
    distinct_states,
    is_missing,
    join_labels,
    split_labels,
    too_many_states,
)
from .traits import Traits, as_traits, numbers_of
from .tree import Tree
from .wording import counted, listed, quoted


@dataclass(frozen=True, eq=False)
class TipData:
    """What was observed at each tip. Tips with the same observation share a kind."""

    labels: tuple[str, ...]
    kinds: NDArray[np.uint32]
    """One for each tip."""
    weights: NDArray[np.float64]
    """Kinds by labels: 1 where the label is possible and 0 where not, or the tip likelihoods that were given."""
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
    names = observed_states(tree, traits) if labels is None else tuple(map(cell_text, labels))
    if len(names) > MAX_STATES:
        raise InputError(too_many_states(len(names)))
    if isinstance(traits, TipData):
        return _passed_through(tree, traits, names)
    if traits is None:
        raise InputError(f"A model with the states {quoted(names)} needs traits. Give them after the tree.")
    traits = as_traits(traits)
    with naming(traits.source):
        rows = traits.settle(tree)
        which = np.flatnonzero(rows.tips >= 0)
        if columns := _likelihood_columns(traits, rows, names):
            weights, unknown, codes = _given_weights(traits, rows, which, columns)
        else:
            weights, unknown, codes = _state_weights(traits, rows, which, names)
        # Kind 0 is the unknown one, which tips without a row get too.
        table = np.vstack([np.ones(len(names) + 1), np.column_stack([weights, unknown])])
        table[table[:, -1] > 0] = 1.0
        distinct, kinds = np.unique(table, axis=0, return_inverse=True)
        per_tip = _by_tip(tree, rows, which, kinds[1:][codes], kinds[0])
    used = np.bincount(per_tip, minlength=len(distinct)) > 0
    distinct, renumbered = distinct[used], (np.cumsum(used) - 1).astype(np.uint32)
    return TipData(names, renumbered[per_tip], distinct[:, :-1].copy(), distinct[:, -1] > 0, rows.match)


def match_values(tree: Tree, traits: Any) -> NDArray[np.float64]:
    """A continuous trait for each tip, with NaN where it is unknown."""
    traits = as_traits(traits)
    with naming(traits.source):
        rows = traits.settle(tree)
        if len(rows.columns) > 1:
            raise InputError(_choose_a_column(rows))
        which = np.flatnonzero(rows.tips >= 0)
        cells, codes = traits.cells(rows, rows.columns[0], which)
        values, kinds = np.unique(
            np.append(np.nan, numbers_of(_core.Texts(cells), traits.decimal)), return_inverse=True
        )
        return values[_by_tip(tree, rows, which, kinds[1:][codes], kinds[0])]


def trait_states(tree: Tree, traits: Any) -> dict[str, tuple[str, ...]]:
    """The states that each trait shows on this tree. A likely misspelling is refused."""
    traits = as_traits(traits)
    with naming(traits.source):
        rows = traits.settle(tree)
        if len(rows.columns) > 1 and not traits.columns:
            raise InputError(_choose_a_column(rows))
        states = {}
        for title, column in zip(rows.titles, rows.columns, strict=True):
            cells, codes = traits.cells(rows, column, np.flatnonzero(rows.tips >= 0))
            counts: Counter[str] = Counter()
            for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
                counts.update({state: count for state in alternatives(cell) if not is_missing(state)})
            if not counts:
                raise InputError(
                    f"No tip of the tree has a known state in column {title!r}. Check the column."
                )
            states[title] = distinct_states(counts)
    return states


def observed_states(tree: Tree, traits: Any) -> tuple[str, ...]:
    """The labels for a model of these traits. Several traits give every combination, as in `01` or `wet_tall`."""
    if isinstance(traits, TipData):
        return traits.labels
    states = list(trait_states(tree, traits).values())
    if (count := math.prod(map(len, states))) > MAX_STATES:
        raise InputError(too_many_states(count))
    return states[0] if len(states) == 1 else join_labels(list(product(*states)))


def _passed_through(tree: Tree, data: TipData, labels: tuple[str, ...]) -> TipData:
    if len(data.kinds) != tree.n_tips or set(data.labels) != set(labels):
        raise InputError(
            f"These data are for {counted(len(data.kinds), 'tip')} and the states {quoted(data.labels)}, not for "
            f"{tree.n_tips:,} and {quoted(labels)}. Give the traits themselves."
        )
    if data.labels == labels:
        return data
    weights = np.ascontiguousarray(data.weights[:, [data.labels.index(label) for label in labels]])
    return TipData(labels, data.kinds, weights, data.unknown, data.match)


def _choose_a_column(rows: Rows) -> str:
    return f"The table has several columns besides the names: {quoted(rows.titles, 20)}. Choose with column=."


def _by_tip(
    tree: Tree, rows: Rows, which: NDArray[np.intp], kinds: NDArray[np.intp], unknown: int
) -> NDArray[np.intp]:
    """The kind of each tip, from that of each row. Rows for one tip must agree, unless one says nothing."""
    known = kinds != unknown
    if not known.all():
        which, kinds = which[known], kinds[known]
    tips = rows.tips[which]
    per_tip = np.full(tree.n_tips, unknown)
    per_tip[tips] = kinds
    if (clashing := np.unique(tips[per_tip[tips] != kinds])).size:
        examples = (" against ".join(map(rows.describe, which[tips == tip][:4])) for tip in clashing)
        raise InputError(
            f"Duplicate rows conflict for {counted(clashing.size, 'tip')}: {listed(examples, 3)}. Keep one row "
            "for each, with a|b if it can be either state."
        )
    return per_tip


Weights = tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.integer[Any]]]
"""The weights of each distinct observation, whether it is unknown, and the observation of each row."""


def _state_weights(traits: Traits, rows: Rows, which: NDArray[np.intp], labels: tuple[str, ...]) -> Weights:
    parts = (
        [(label,) for label in labels] if len(rows.columns) == 1 else split_labels(labels, len(rows.columns))
    )
    if parts is None and not traits.columns:
        raise InputError(_choose_a_column(rows))
    if parts is None:
        raise InputError(
            f"With {len(rows.columns)} traits, each state of the model joins one value of each, as in '01' or "
            f"'wet_tall'. Its states are {quoted(labels)}."
        )
    weights, unknown = np.ones((1, len(labels))), np.ones(1, dtype=bool)
    codes: NDArray[np.integer[Any]] = np.zeros(len(which), dtype=np.uint32)
    for trait, column in enumerate(rows.columns):
        states = list(dict.fromkeys(label[trait] for label in parts))
        cells, own = traits.cells(rows, column, which)
        if len(set(cells)) < len(cells):
            merged, positions = _core.Texts(cells).factorize()
            cells, own = list(merged), positions[own]
        allowed, missing = _allowed_states(cells, states, rows, which, own)
        allowed = allowed[:, [states.index(label[trait]) for label in parts]]
        pairs = np.arange(len(cells))
        if trait:
            pairs, codes = np.unique(codes.astype(np.int64) * len(cells) + own, return_inverse=True)
        else:
            codes = own
        before, cell = np.divmod(pairs, len(cells))
        weights, unknown = weights[before] * allowed[cell], unknown[before] & missing[cell]
    if (lacking := which[~weights.any(axis=1)[codes]]).size:
        raise InputError(
            f"No state of the model has the combination of traits of {listed(map(rows.describe, lacking))}. Its "
            f"states are {quoted(labels, 20)}."
        )
    return weights, unknown, codes


def _allowed_states(
    cells: list[str], states: list[str], rows: Rows, which: NDArray[np.intp], codes: NDArray[np.uint32]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    if len(cells) > 16 * MAX_STATES:
        raise InputError(too_many_states(len(cells)))
    vocabulary = Vocabulary(states, cells)
    allowed, missing = np.zeros((len(cells), len(states)), dtype=bool), np.zeros(len(cells), dtype=bool)
    strangers: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        for part in (cell,) if cell in states else alternatives(cell):
            found = vocabulary.find(part) if part else None
            if found is not None and is_missing(part) and rows.table.lines is not None:
                raise InputError(
                    f"{part!r} marks an unknown value in a file, but is also a state of the model. Give the state "
                    f"another name, with traits.recode({{new_name: [{part!r}]}})."
                )
            if found is not None:
                allowed[index, found] = True
            elif is_missing(part):
                allowed[index], missing[index] = True, True
            else:
                strangers.setdefault(part, []).append(index)
    if strangers:

        def describe(state: str) -> str:
            holders = which[np.isin(codes, strangers[state])]
            alike = difflib.get_close_matches(state[:100], states, 1)
            hint = f"; is it {alike[0]!r}?" if alike else ""
            return (
                f"{quoted([state])} [{counted(holders.size, 'tip')}, first {rows.describe(holders[0])}{hint}]"
            )

        raise InputError(
            f"The model has the states {quoted(states, 20)}, but lacks {listed(map(describe, strangers))}. Mend "
            "the spelling, add the state to the model, merge it with traits.recode, or list it in unknown=."
        )
    return allowed, missing


def _likelihood_columns(traits: Traits, rows: Rows, labels: tuple[str, ...]) -> list[int] | None:
    """The column for each label, if the table gives tip likelihoods in place of states."""
    titles = [(rows.table.header or ())[column] for column in rows.columns]
    if not any(titles) and rows.table.lines is None and len(titles) == len(labels) > 1:
        return list(rows.columns)
    vocabulary = Vocabulary(labels, titles)
    found = [vocabulary.find(title) for title in titles]
    if None in found or len(set(found)) < len(found) or (len(found) == 1 and rows.table.lines is not None):
        return None
    return [rows.columns[found.index(label)] if label in found else -1 for label in range(len(labels))]


def _given_weights(traits: Traits, rows: Rows, which: NDArray[np.intp], columns: list[int]) -> Weights:
    weights = np.full((len(which), len(columns)), np.nan)
    for label, column in enumerate(columns):
        if column >= 0:
            cells, codes = traits.cells(rows, column, which)
            weights[:, label] = numbers_of(_core.Texts(cells), traits.decimal)[codes]
    unknown = np.isnan(weights).all(axis=1)
    weights = np.nan_to_num(weights)
    if (bad := which[~unknown & ((weights < 0).any(axis=1) | ~weights.any(axis=1))]).size:
        raise InputError(
            f"Tip likelihoods must be 0 or more, and not all 0, unlike those of {listed(map(rows.describe, bad))}. "
            "Leave a tip's cells empty if its state is unknown."
        )
    return weights, np.asarray(unknown), np.arange(len(which))
