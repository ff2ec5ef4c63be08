"""From the cells of a table to the likelihood of each row under each state."""

from __future__ import annotations

import difflib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..errors import InputError
from .rows import Rows
from .states import MAX_STATES, LabelLookup, alternatives, is_missing, split_labels, too_many_states
from .traits import Traits, numbers_of
from .wording import counted, listed, quoted

Weights = tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.integer[Any]]]
"""The weights of each distinct observation, whether it is unknown, and the observation of each row."""


def weights_of(traits: Traits, rows: Rows, labels: tuple[str, ...]) -> Weights:
    """For the rows on the tree, whether they give states, tip likelihoods, or presence in regions."""
    which = rows.on_tree
    columns = _likelihood_columns(rows, labels)
    if columns is None:
        return _state_weights(traits, rows, which, labels)
    numbers = np.full((len(which), len(columns)), np.nan)
    for label, column in enumerate(columns):
        if column >= 0:
            cells, codes = traits.cells(rows, column, which)
            cells = [{"false": "0", "true": "1"}.get(cell.casefold(), cell) for cell in cells]
            numbers[:, label] = numbers_of(_core.Texts(cells), traits.decimal)[codes]
    unknown = np.asarray(np.isnan(numbers).all(axis=1))
    weights = np.nan_to_num(numbers)
    given = {label for label, column in zip(labels, columns, strict=True) if column >= 0}
    ranges = [label for label in labels if "+" in label]
    if ranges and given.isdisjoint(ranges) and not rows.table.nested and np.isin(weights, (0, 1)).all():
        weights = _range_weights(numbers, labels)
    if (bad := which[~unknown & ((weights < 0).any(axis=1) | ~weights.any(axis=1))]).size:
        raise InputError(
            f"The numbers of {listed(map(rows.describe, bad))} are negative, or allow none of the states "
            f"{quoted(labels, 20)}. Leave a tip's cells empty if its state is unknown."
        )
    return weights, unknown, np.arange(len(which))


def has_column_per_state(rows: Rows, labels: tuple[str, ...]) -> bool:
    return _likelihood_columns(rows, labels) is not None


def choose_a_column(rows: Rows) -> str:
    return f"The table has several columns besides the names: {quoted(rows.titles, 20)}. Choose with column=."


def _range_weights(presence: NDArray[np.float64], labels: tuple[str, ...]) -> NDArray[np.float64]:
    """1 for each range that agrees with what is known of a tip's presence in each region."""
    holds = np.array([[region in label.split("+") for label in labels] for region in labels], dtype=float)
    disagreements = (presence == 1) @ (1 - holds) + (presence == 0) @ holds
    return np.asarray(disagreements == 0, dtype=np.float64)


def _state_weights(traits: Traits, rows: Rows, which: NDArray[np.intp], labels: tuple[str, ...]) -> Weights:
    parts = (
        [(label,) for label in labels] if len(rows.columns) == 1 else split_labels(labels, len(rows.columns))
    )
    if parts is None and not traits.columns:
        raise InputError(choose_a_column(rows))
    if parts is None:
        raise InputError(
            f"With {len(rows.columns)} traits, each state of the model joins one value of each, as in '01' "
            f"or 'wet_tall'. Its states are {quoted(labels)}."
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
    if (lacking := which[(weights.max(axis=1) == 0)[codes]]).size:
        raise InputError(
            f"No state of the model has the combination of traits of {listed(map(rows.describe, lacking))}. "
            f"Its states are {quoted(labels, 20)}."
        )
    return weights, unknown, codes


def _allowed_states(
    cells: list[str], states: list[str], rows: Rows, which: NDArray[np.intp], codes: NDArray[np.uint32]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    if len(cells) > 16 * MAX_STATES:
        raise InputError(too_many_states(len(cells)))
    lookup = LabelLookup(states, cells)
    allowed, missing = np.zeros((len(cells), len(states)), dtype=bool), np.zeros(len(cells), dtype=bool)
    strangers: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        for part in (cell,) if cell in states else alternatives(cell):
            found = lookup.find(part) if part else None
            if found is not None and is_missing(part) and rows.table.lines is not None:
                raise InputError(
                    f"{part!r} marks an unknown value in a file, but is also a state of the model. Give the "
                    "state another name, with traits.recode."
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
            f"The model has the states {quoted(states, 20)}, but lacks {listed(map(describe, strangers))}. "
            "Mend the spelling, add the state to the model, merge it with traits.recode, or list it in "
            "unknown=."
        )
    return allowed, missing


def _likelihood_columns(rows: Rows, labels: tuple[str, ...]) -> list[int] | None:
    """The column for each label, or -1, if the table has a column per state."""
    titles = [(rows.table.header or ())[column] for column in rows.columns]
    if rows.table.nested and not any(titles) and len(titles) == len(labels) > 1:
        return list(rows.columns)
    lookup = LabelLookup(labels, titles)
    found = [lookup.find(title) for title in titles]
    if None in found or len(set(found)) < len(found) or (len(found) == 1 and not rows.table.nested):
        return None
    return [rows.columns[found.index(label)] if label in found else -1 for label in range(len(labels))]
