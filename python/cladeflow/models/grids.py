"""Evenly spaced values that stand for a continuous trait, and their choice for a data set."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..data import TipData, Tree
from ..data.values import TipValues
from ..errors import InputError
from .brownian import Motion, splits_per_length
from .checks import MAX_STATES

RATIO = 1.5
"""Of the coarse step to the fine one, and of each fine step to the next refinement."""
_STEPS_PER_SD = 14, 10
"""For up to `SMALL_TREE` tips, and for more, where a log-likelihood need not be as exact."""
SMALL_TREE = 1000
_ROUGH = 2.25
_MARGIN = 3.5
"""In standard deviations. What lies beyond matters little, since the reference motion loses it too."""
_ROOT_SHARE = 0.75
"""Two tips or more leave any ancestor's value less uncertain than the change along one path."""
_SHARPEST = 1.2
"""In steps, the narrowest normal curve whose products a grid can still add up."""
_BLUR = 0.5
"""In squared steps, the variance that a sharper curve gains. Extrapolation removes it again."""
_MOST_POINTS = MAX_STATES // 4, 360
"""Without jumps, and with them."""
JUMP_REACH = 5.0
"""In its standard deviations, how far a jump can go."""


@dataclass(frozen=True)
class Grid:
    """The centres of equal cells between two ends, which reflect the trait."""

    lower: float
    upper: float
    size: int
    jump_reach: float = 0.0

    @property
    def longest_jump(self) -> int:
        """In steps. A walk's tails are heavier than a normal curve's, if it is short."""
        return min(math.ceil(self.jump_reach / self.step) + 2, self.size) if self.jump_reach else 0

    @property
    def step(self) -> float:
        return (self.upper - self.lower) / self.size

    @property
    def points(self) -> np.ndarray:
        return self.lower + self.step * (np.arange(self.size) + 0.5)

    @property
    def names(self) -> tuple[str, ...]:
        decimals = max(2 - math.floor(math.log10(self.step)), 0)
        return tuple(f"{point:.{decimals}f}" for point in self.points.tolist())

    def densities(self, means: np.ndarray, deviations: np.ndarray, coarsest: float) -> np.ndarray:
        """A row for each normal curve. Those too sharp for the step `coarsest` are blurred."""
        offsets = (self.points - means[:, None]) / self.step
        sharp = deviations < _SHARPEST * coarsest
        variances = (deviations / self.step) ** 2 + _BLUR * sharp
        rows = _bells(offsets, variances)
        # So few points hold such a curve that it must be tuned to keep its mean and variance.
        narrow = np.flatnonzero(variances < 1)
        offsets, wanted = offsets[narrow], variances[narrow]
        shift, spread = np.zeros((len(narrow), 1)), wanted.copy()
        for _ in range(6):
            shift += (rows[narrow] * offsets).sum(axis=1, keepdims=True)
            spread *= (wanted / (rows[narrow] * offsets**2).sum(axis=1)) ** 0.7
            rows[narrow] = _bells(offsets + shift, spread)
        return np.asarray(rows / self.step)

    def shares(self, lower: float, upper: float) -> np.ndarray:
        """How much of each point lies between two values, blurred as a sharp curve is."""
        blurred = (NormalDist(point, self.step * _BLUR**0.5) for point in self.points.tolist())
        return np.array([each.cdf(upper) - each.cdf(lower) for each in blurred])


def _bells(offsets: np.ndarray, variances: np.ndarray) -> np.ndarray:
    # The floor keeps the far tails clear of numbers too small for the processor's fast path.
    rows = np.exp(np.maximum(-0.5 * offsets**2 / variances[:, None], -300))
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))


class Demand(NamedTuple):
    """What some values of the parameters ask of a grid, beyond what the tips do."""

    variance: float = 0.0
    least_variance: float = math.inf
    """That of the trait's change from the root to the present, in the fastest clade and in the slowest."""
    fall: float = 0.0
    rise: float = 0.0
    """How far below and above the tips' values drift puts their ancestors."""
    step: float = math.inf
    """The widest that follows the bends of the rates."""
    refinements: int = 0
    jump: float = 0.0
    """The largest variance of a jump at speciation."""
    fits_jump: bool = False
    jump_room: float = 0.25
    """If so, the share of `Gridding.jump` to allow for at least, as for the interval of a small estimate."""


class Origin(NamedTuple):
    """What the treatment of the root asks of a grid."""

    values: tuple[float, ...] = ()
    """Those that its weights name."""
    stem_age: float = 0.0


NO_DEMAND, ANY_ORIGIN = Demand(), Origin()


@dataclass(frozen=True)
class Gridding:
    """Two grids over one range. Their errors go with the square of the step, and so can be cancelled."""

    fine: Grid
    coarse: Grid
    centre: float
    spread: float
    """The mean and the standard deviation of the tips' values."""
    diffusion: float
    """Its estimate under Brownian motion alone."""
    age: float
    resolution: float
    """The coarse step, before any refinement."""
    negligible: float
    """Likelihoods under this share of their node's largest cannot matter, even to the worst outlier."""
    splits: float = 0.0
    """Per unit of the tree's length."""
    jump: float = 0.0
    """About the most variance that jumps can have, if the trait changes by them alone."""

    @classmethod
    def choose(
        cls, tree: Tree, data: TipValues, demand: Demand, step: float | None, origin: Origin, states: int
    ) -> Gridding:
        """`states` counts the discrete ones, each of which has all the points."""
        known = data.known
        values, errors = data.values[known], data.errors[known]
        if values.size < 2 or not np.ptp(values) or not tree.root_age:
            raise InputError(
                f"A continuous trait needs a tree with some length, and tips that differ. It has {data}."
            )
        centre, spread, age = float(values.mean()), float(values.std()), tree.root_age
        has_jumps = demand.fits_jump or demand.jump > 0
        diffusion, surprise = Motion.estimate(tree, data, has_jumps)
        splits = splits_per_length(tree)
        jump, jumped = diffusion / splits, demand.jump * splits * age
        variance, margin = max(diffusion * age, demand.variance + jumped), _MARGIN + 0.5 * demand.refinements
        shares = np.minimum(tree.lengths[: tree.n_tips][known] / age, _ROOT_SHARE**2)
        reach = margin * np.sqrt(errors**2 + variance * shares + demand.jump)
        root = _ROOT_SHARE * margin * math.sqrt(variance * max(origin.stem_age / age, 1))
        scale = math.sqrt(spread * max(spread, math.sqrt(diffusion * age)))
        resolution = RATIO * (step or scale / _STEPS_PER_SD[tree.n_tips > SMALL_TREE])
        places = np.array([*values, centre, *origin.values])
        reach = np.maximum([*reach, root, *[0.7 * root] * len(origin.values)], 3 * resolution)
        lower, upper = (places - reach).min() - demand.fall, (places + reach).max() + demand.rise
        coarse = (resolution if step else min(resolution, demand.step)) / RATIO**demand.refinements
        pairs = math.ceil((upper - lower) / coarse / 2)
        if step and 3 * pairs > MAX_STATES // states:
            raise InputError(
                f"A step of {step:g} from {lower:.4g} to {upper:.4g} makes more than the limit of "
                f"{MAX_STATES // states:,} points. Give a wider step, or none."
            )
        most = min(_MOST_POINTS[has_jumps], MAX_STATES // states)
        pairs = max(pairs if step else min(pairs, most // 3), 4)
        largest = max(demand.jump, demand.fits_jump * demand.jump_room * jump)
        longest = (JUMP_REACH + 0.5 * demand.refinements) * math.sqrt(largest)
        fine, wide = (Grid(float(lower), float(upper), count * pairs, longest) for count in (3, 2))
        tail = (
            2 * surprise**2 * max(diffusion * age / max(demand.least_variance + jumped, 1e-9 * variance), 1)
        )
        negligible = 1e-3 * math.exp(-min(max(tail, 12) * (1 + demand.refinements), 280))
        return cls(fine, wide, centre, spread, diffusion, age, resolution, negligible, splits, jump)

    @property
    def weighted(self) -> tuple[tuple[float, Grid], ...]:
        """The grids, the finest first, with weights that cancel the leading error."""
        if self.fine == self.coarse:
            return ((1.0, self.fine),)
        weight = 1 / (1 - (self.fine.step / self.coarse.step) ** 2)
        return (weight, self.fine), (1 - weight, self.coarse)

    def tips(self, grid: Grid, data: TipValues) -> TipData:
        """Each tip's likelihood at each point, within each of any discrete states."""
        known = data.known
        kinds = np.where(known, np.cumsum(known), 0).astype(np.uint32)
        densities = grid.densities(data.values[known], data.errors[known], self.coarse.step)
        table, states = np.vstack([np.ones(grid.size), densities]), data.states
        if states is None:
            return TipData(grid.names, kinds, table, np.arange(len(table)) == 0)
        (curve, state), pairs = np.unique(np.stack([kinds, states.kinds]), axis=1, return_inverse=True)
        table = (states.weights[state, :, None] * table[curve, None]).reshape(len(curve), -1)
        labels = tuple(f"{point}/{label}" for label in states.labels for point in grid.names)
        return TipData(labels, pairs.ravel().astype(np.uint32), table, states.unknown[state])

    def rough(self) -> Gridding:
        """One wide grid, which is enough to find the optima."""
        grid = replace(
            self.fine, size=math.ceil(self.fine.size / _ROUGH), jump_reach=0.5 * self.fine.jump_reach
        )
        return replace(self, fine=grid, coarse=grid)

    def __str__(self) -> str:
        sizes = " and ".join(str(grid.size) for _, grid in self.weighted)
        return f"{sizes} points from {self.fine.lower:.4g} to {self.fine.upper:.4g}"
