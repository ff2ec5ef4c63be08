"""The regime model on one tree: what was asked for, and its preparation for the core."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from .. import _core
from ..data.preorder import Preorder
from ..errors import InputError
from ..runtime import Cached
from .prior import RatePrior

if TYPE_CHECKING:
    from ..data import Tree

Condition = Literal["pooled", "root"]
MOST_CELLS = 300
MOST_RATE_TIMES_AGE = 1e6


@dataclass(frozen=True, eq=False)
class RegimeModel(Cached):
    """Everything that decides the posterior.

    An event is a row of position in preorder, age, birth, death and trend. The root's comes first.

    Attributes:
        fractions: The sampling fraction of each branch, by node number.
        refinement: Divides the steps of every numerical grid.
    """

    tree: Tree
    fractions: np.ndarray
    prior: RatePrior
    expected_shifts: float
    condition: Condition = "pooled"
    min_clade_size: int = 1
    prior_only: bool = False
    refinement: int = 1

    @cached_property
    def order(self) -> Preorder:
        return Preorder(self.tree)

    @cached_property
    def open_lengths(self) -> np.ndarray:
        """By position: the length of each branch on which a shift may fall, and 0 for the rest."""
        lengths = np.where(self.order.tips >= self.min_clade_size, self.order.lengths, 0.0)
        if not lengths.any():
            raise InputError(f"No branch leads to {self.min_clade_size} tips or more. Lower min_clade_size.")
        return lengths

    @cached_property
    def core(self) -> _core.RegimeModel:
        order = self.order
        return _core.RegimeModel(
            order.parents,
            order.ages,
            self.open_lengths > 0,
            self._sampling_levels(),
            float(np.log(self.fractions[: self.tree.n_tips]).sum()),
            self.knots(),
            astuple(self.prior),
            self.prior.quadrature(self.refinement),
            self.expected_shifts,
            None if self.prior_only else self.condition == "pooled",
            self.deep_share,
        )

    @property
    def deep_share(self) -> float:
        """The share of proposals that split, merge or move large regimes. Only large trees need many."""
        return min(0.06, 0.005 + self.tree.n_tips / 100_000)

    def _sampling_levels(self) -> tuple[list[float], list[list[float]], np.ndarray]:
        """The fractions at which to solve, the root's first; weights on them by kind; each branch's kind.

        The likelihood of a branch is smooth in the log of its fraction. So hundreds of clades need only a few
        solutions, between which their own are interpolated.
        """
        by_position = self.fractions[self.order.nodes]
        fractions, kinds = np.unique(by_position, return_inverse=True)
        logs = np.log(fractions)
        count = self.refinement * (4 + math.ceil(1.2 * np.ptp(logs)))
        levels, weights = fractions, np.eye(min(len(fractions), count + 1))
        if len(fractions) > count + 1:
            points = np.polynomial.chebyshev.chebpts1(count)
            levels = np.append(np.exp(logs[0] + np.ptp(logs) * (points + 1) / 2), by_position[0])
            basis = np.polynomial.chebyshev.chebvander
            weights = basis(2 * (logs - logs[0]) / np.ptp(logs) - 1, count - 1) @ np.linalg.inv(
                basis(points, count - 1)
            )
            weights = np.pad(weights, [(0, 0), (0, 1)])
        root_first = np.argsort(levels != by_position[0], kind="stable")
        return levels[root_first].tolist(), weights[:, root_first].tolist(), kinds

    def knots(self) -> list[float]:
        """Cells that widen with age: at any rates, survival changes on a scale like the age itself."""
        age, prior = self.tree.root_age, self.prior
        if max(prior.birth, prior.death) * age > MOST_RATE_TIMES_AGE:
            raise InputError(
                f"The prior's mean rates times the root age must be below {MOST_RATE_TIMES_AGE:g}. "
                "Are they in the tree's unit of time?"
            )
        splits = self.tree.ages[self.tree.ages > 0]
        fastest = max(
            10 * prior.birth, 10 * prior.death, 1 / max(np.quantile(splits, 0.01), 1e-6 * age), 20 / age
        )
        growth = min(0.35, 1.2 / (1 - math.log(self.fractions.min())))
        shift_rate = self.expected_shifts / self.open_lengths.sum()
        widest = 1 / max(4 / age, 5 * prior.trend, 2 * shift_rate)
        if age / widest > MOST_CELLS:
            what, limit = (
                ("The prior's scale for trends", MOST_CELLS / 5 / age)
                if 5 * prior.trend > 2 * shift_rate
                else ("expected_shifts", MOST_CELLS / 2 / age * self.open_lengths.sum())
            )
            raise InputError(f"{what} can be at most {limit:.3g} on this tree.")
        knots = [0.0]
        while knots[-1] < age:
            knots.append(knots[-1] + min(widest, 0.5 / fastest + growth * knots[-1]) / self.refinement)
        return [knot * age / knots[-1] for knot in knots[:-1]] + [age]
