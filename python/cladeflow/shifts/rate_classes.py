"""The birth-death-shift model, as a process whose states are classes of rates."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from statistics import NormalDist, median
from typing import Any

import numpy as np

from ..data import Tree
from ..data.preorder import Preorder
from ..errors import InputError
from ..likelihood.root import Root
from ..models import checks
from ..models.clades import Clade
from ..models.family import NO_TRAIT
from ..models.process import Process
from .sampling import Sampling, branch_fractions

ROOT = Root("equal", "herr_als")
RATES = ("birth", "death", "shift_rate")
LEVELS, MOST_LEVELS = 6, 16
SPREAD = 0.587
"""With this, 95% of the lognormal law of a rate spans a factor of 10."""


@dataclass(frozen=True)
class RateClasses:
    """Speciation and extinction each take `levels` quantiles of a lognormal law. Each pair is a class.

    Args:
        birth: The median of the law of speciation.
        death: The median of the law of extinction.
        shift_rate: The rate at which a lineage leaves its class, for any of the others.
        spread: The standard deviation of the logarithm of each rate.
        listed: The speciation and extinction of each class, in place of the quantiles.
    """

    birth: float
    death: float
    shift_rate: float
    levels: int = LEVELS
    spread: float = SPREAD
    listed: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        checks.positive(self.birth, "birth")
        checks.number(self.death, "death", 0)
        checks.number(self.shift_rate, "shift_rate", 0)
        checks.number(self.spread, "spread", 0.001, 3)
        object.__setattr__(self, "levels", checks.whole_number(self.levels, "levels", 2, MOST_LEVELS))

    @classmethod
    def of(cls, birth: Any, death: Any, shift_rate: float, levels: int, spread: float) -> RateClasses:
        """From two medians, or from two lists that give the rates of each class."""
        if not np.ndim(birth) and not np.ndim(death):
            return cls(birth, death, shift_rate, levels, spread)
        if np.ndim(birth) != 1 or np.shape(birth) != np.shape(death) or not 2 <= len(birth) <= MOST_LEVELS**2:
            raise InputError(
                "To list the classes, give birth and death as two lists of one length, "
                f"from 2 to {MOST_LEVELS**2}."
            )
        births = [checks.positive(rate, "Each birth") for rate in birth]
        deaths = [checks.number(rate, "Each death", 0) for rate in death]
        return cls(median(births), median(deaths), shift_rate, listed=tuple(zip(births, deaths, strict=True)))

    def _pairs(self, birth: Any, death: Any) -> dict[str, tuple[Any, Any]]:
        """By the name of each class, its speciation and extinction."""
        if self.listed:
            return {f"class{number}": pair for number, pair in enumerate(self.listed, 1)}
        factors = self.factors.tolist()
        births, deaths = (
            list(enumerate([rate * factor for factor in factors], 1)) for rate in (birth, death)
        )
        return {f"b{i}d{j}": (splits, ends) for (i, splits), (j, ends) in product(births, deaths)}

    @property
    def factors(self) -> np.ndarray:
        """Each level of a rate, over the median."""
        quantiles = (NormalDist().inv_cdf((level + 0.5) / self.levels) for level in range(self.levels))
        return np.array([math.exp(self.spread * quantile) for quantile in quantiles])

    @property
    def grain(self) -> float:
        """Half the span of the rates that a level stands for, as a share of its own."""
        return 0.0 if self.listed else math.expm1(1.5 * self.spread / self.levels)

    @property
    def rates(self) -> np.ndarray:
        """By class: speciation, extinction and their difference."""
        pairs = np.array(list(self._pairs(self.birth, self.death).values()))
        return np.column_stack([pairs, pairs[:, 0] - pairs[:, 1]])

    def process(self, fractions: Mapping[Clade | None, float], **values: Any) -> Process:
        """With any expressions in place of `birth`, `death` or `shift_rate`.

        Args:
            fractions: The sampling of the background, under None, and of each clade that has its own.
        """
        birth, death, shift_rate = (values.get(name, getattr(self, name)) for name in RATES)
        pairs = self._pairs(birth, death)
        births, deaths = map(list, zip(*pairs.values(), strict=True))
        shared = {"birth": births, "death": deaths, "transitions": shift_rate / (len(pairs) - 1)}
        sampled = {
            fraction: Process(tuple(pairs), NO_TRAIT * len(pairs), sampling=fraction, **shared)
            for fraction in set(fractions.values())
        }
        clades = {clade: sampled[fraction] for clade, fraction in fractions.items() if clade}
        return replace(sampled[fractions[None]], clades=clades)


def clade_fractions(tree: Tree, sampling: Sampling | None) -> dict[Clade | None, float]:
    """The root's sampling fraction, under None, and that of each clade whose parent has another."""
    order = Preorder(tree)
    fractions = branch_fractions(order, sampling)
    found: dict[Clade | None, float] = {None: float(fractions[-1])}
    for node in np.flatnonzero(fractions[:-1] != fractions[tree.parents[:-1]]):
        tips = dict.fromkeys(tree.tip_name(tips[order.positions[node]]) for tips in order.spanning_tips)
        found[Clade(list(tips))] = float(fractions[node])
    return found
