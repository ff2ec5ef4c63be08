"""Sampling, as fractions or as counts of species."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..data import TipData
from ..data.cells import cell_text
from ..data.wording import listed
from ..errors import InputError
from . import checks
from .family import NO_TRAIT


@dataclass(frozen=True)
class Richness:
    """How many living species there are, in the tree or not: one count, or a dict by observed state.

    The sampling fraction is then the number of living tips over the count. Tips of unknown state are shared
    among the states like the known ones, unless the model has reveal fractions.
    """

    species: Any

    def __post_init__(self) -> None:
        if hasattr(self.species, "items"):
            counts: Any = {
                cell_text(state): checks.whole_number(count, f"The richness of {state}", 1)
                for state, count in self.species.items()
            }
        else:
            counts = checks.whole_number(self.species, "The richness", 1)
        object.__setattr__(self, "species", counts)

    def __repr__(self) -> str:
        return f"Richness({self.species})"


Sampling: TypeAlias = Richness | tuple[float, ...]
"""Fractions are by label."""

NO_DEFAULT = (
    "sampling has no default, since a wrong value biases every rate. Give the share of living species that "
    "are in the tree (1 if all are), or a count: cf.Richness(367)."
)


def by_label(values: Any, what: str, labels: Sequence[str]) -> list[Any]:
    """From one value, a list in the order of the labels, or a dict."""
    if hasattr(values, "items"):
        given = {cell_text(label): value for label, value in values.items()}
        if labels == NO_TRAIT and list(given) != list(labels):
            raise InputError(f"This model has no observed trait, so {what} must be one number.")
        if set(given) != set(labels):
            raise InputError(f"{what} names {listed(given)}, but needs exactly {listed(labels)}.")
        return [given[label] for label in labels]
    if not isinstance(values, list | tuple) and np.ndim(values) == 0:
        return [values] * len(labels)
    if len(values) != len(labels):
        raise InputError(f"{what} has {len(values)} values, for the states {listed(labels)}.")
    return list(values)


def fractions(values: Any, what: str, labels: Sequence[str]) -> tuple[float, ...]:
    return tuple(checks.number(value, what, 0, 1) for value in by_label(values, what, labels))


def checked_sampling(sampling: Any, labels: Sequence[str]) -> Sampling:
    if sampling is None:
        raise InputError(NO_DEFAULT)
    if isinstance(sampling, Richness):
        by_label(sampling.species, "Richness", labels)
        return sampling
    try:
        return fractions(sampling, "sampling", labels)
    except InputError as error:
        raise InputError(f"{error} It is a fraction; give counts of species as cf.Richness(...).") from None


def tips_by_label(data: TipData, chosen: np.ndarray, reveal: Sequence[float] | None) -> np.ndarray:
    """Two rows: how many of the chosen tips are certainly in each state, and how many are expected to be."""
    counts = np.bincount(data.kinds[chosen], minlength=len(data.weights))
    weights, known = data.weights[~data.unknown], counts[~data.unknown]
    plain = (weights > 0).sum(axis=1) == 1
    certain = known[plain] @ (weights[plain] > 0)
    shares = weights * (certain + 1e-9)
    expected = known @ (shares / shares.sum(axis=1, keepdims=True)) + 1e-12
    if reveal is not None:
        expected /= np.maximum(reveal, 1e-12)
    return np.array([certain, expected * counts.sum() / expected.sum()])


def counted_fractions(
    richness: Richness, tips: np.ndarray, elsewhere: np.ndarray, labels: Sequence[str], where: str
) -> np.ndarray:
    """Sampling fractions by label.

    Args:
        tips: As `tips_by_label` gives them.
        elsewhere: By label, the species within the count that lie in clades with their own sampling.
    """
    certain, expected = tips
    total = round(expected.sum())
    by_state = isinstance(richness.species, Mapping)
    counts = np.array(by_label(richness.species, "Richness", labels), float)
    species = counts - elsewhere if by_state else counts[:1] - elsewhere.sum()
    if total > species.sum() + 1e-6 or (by_state and (certain > species + 1e-6).any()):
        states = f" ({listed([f'{n:.0f} in {s}' for n, s in zip(certain, labels, strict=True)])})"
        raise InputError(
            f"{richness} leaves {species.sum():.0f} species for {where}, which has {total:,} living tips"
            f"{states if by_state else ''}. Count all species, those in the tree and in its clades included."
        )
    if not by_state:
        return np.full(len(labels), min(total / max(species[0], 1e-12), 1.0))
    # Unknown tips that a state has no room for must belong to the others.
    room = np.maximum(species - expected, 0.0)
    surplus = np.maximum(expected - species, 0.0).sum()
    expected = np.minimum(expected, species) + room * (surplus / room.sum() if room.any() else 0.0)
    return np.asarray(np.clip(expected / np.maximum(species, 1e-12), 0.0, 1.0))
