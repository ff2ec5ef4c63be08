"""Where a search moves: the size, the limits and the coordinate of each parameter."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..likelihood.likelihood import Likelihood
from ..models.parameters import Parameter
from ..runtime import thread_count
from .fences import fences_of

Array: TypeAlias = NDArray[np.float64]

CONVERGED = 1e-3
"""A climb has converged when less than this seems left to gain."""


class Summit(NamedTuple):
    """Where a climb ended. The slope and the curvature are of minus `loglik`, in the search's coordinates."""

    x: Array
    loglik: float
    shortfall: float
    slope: Array
    curvature: Array
    evaluations: int

    @property
    def converged(self) -> bool:
        return self.shortfall < CONVERGED

    @property
    def unfinished(self) -> bool:
        """Whether the climb was stopped on its way."""
        return self.shortfall == math.inf and self.loglik > -math.inf


@dataclass(frozen=True)
class Units:
    """Typical sizes. They all follow the trees, so that the unit of time changes nothing."""

    age: float
    length: float
    splits: float
    """Splits per unit of length: the rate of a pure birth process."""
    birth: float
    transition: float
    fossil: float
    fastest_birth: float
    fastest_transition: float
    """At which a trait is saturated: 20 changes on a middling edge."""
    sampling: float = 1.0
    """The mean of the sampling fractions."""
    slowest_switch: float = 0.0
    """The least rate of change between hidden classes."""

    @classmethod
    def of(cls, likelihoods: Sequence[Likelihood]) -> Units:
        trees = [each.tree for each in likelihoods]
        length = sum(float(tree.lengths[:-1].sum()) for tree in trees) or 1.0
        splits = max(sum(tree.n_tips - 2 for tree in trees), 1) / length
        fossils = sum(np.count_nonzero(each.tree.tip_ages) for each in likelihoods if each.model.has_fossils)
        edges = np.concatenate([tree.lengths[:-1] for tree in trees])
        edges = edges[edges > 0]
        edges.partition(edges.size // 2)
        middling = max(float(edges[edges.size // 2]) if edges.size else 1.0, 0.02 / splits)
        age = max(tree.root_age for tree in trees) or 1.0
        samplings = [sampling for each in likelihoods for sampling in each.model.samplings.values()]
        shares = [share for each in samplings if isinstance(each, tuple) for share in each if share > 0]
        # Edges of length 0 can make the likelihood rise with speciation for ever, and fast rates are dear.
        fastest = 1000 * splits / min(shares, default=1.0)
        fossil, sampling = max(fossils, 1) / length, sum(shares) / len(shares) if shares else 1.0
        return cls(age, length, splits, splits, splits / 10, fossil, fastest, 20 / middling, sampling)


@dataclass(frozen=True)
class Problem:
    """Likelihoods over one vector of parameters."""

    parameters: tuple[Parameter, ...]
    likelihoods: tuple[Likelihood, ...]
    slots: tuple[Sequence[int], ...]
    """For each likelihood, the places of its parameters in the vector, which the constants follow."""
    constants: tuple[float, ...] = ()

    @classmethod
    def of(cls, likelihood: Likelihood) -> Problem:
        return cls(likelihood.model.parameters, (likelihood,), (range(len(likelihood.names)),))

    @property
    def tips(self) -> int:
        return sum(each.tree.n_tips for each in self.likelihoods)

    def at(self, x: Array) -> list[tuple[Likelihood, Array]]:
        """Each likelihood, with its own parameters among these."""
        return [(each, x[list(slots)]) for each, slots in zip(self.likelihoods, self.slots, strict=True)]

    def fences(self) -> list[tuple[float, list[float]]]:
        """Offsets and weights of the sums of parameters that must not be negative."""
        size, found = len(self.parameters), []
        for likelihood, slots in zip(self.likelihoods, self.slots, strict=True):
            for offset, *own in fences_of(likelihood.model, likelihood.reach):
                weights = np.bincount(slots, own, size + len(self.constants))
                found.append((offset + float(weights[size:] @ self.constants), weights[:size].tolist()))
        return found

    def ordered(self, x: Array) -> Array:
        """With hidden classes in their fixed order. Clades that share parameters cannot be ordered apart."""
        moved = x.copy()
        parts = [
            each.ordered(x[list(slots)]) for each, slots in zip(self.likelihoods, self.slots, strict=True)
        ]
        for part, slots in zip(parts, self.slots, strict=True):
            moved[list(slots)] = part
        agreed = all(
            np.array_equal(moved[list(slots)], part) for part, slots in zip(parts, self.slots, strict=True)
        )
        return moved if agreed else x


class Space:
    """A problem with search limits in place of infinite bounds."""

    def __init__(self, problem: Problem, units: Units) -> None:
        self.problem, self.units, self.parameters = problem, units, problem.parameters
        self.births = _births(self.parameters)
        """For each death rate, the place of the birth rate that it is measured against."""
        sizes = [_size(each, units) for each in self.parameters]
        axes = [
            _axis(each, size, units, birth)
            for each, size, birth in zip(self.parameters, sizes, self.births, strict=True)
        ]
        self.sizes = np.array(sizes, float)
        self.lower, self.upper = (np.array([axis[end] for axis in axes], float) for end in (2, 3))
        terms = [
            (each.core, list(slots)) for each, slots in zip(problem.likelihoods, problem.slots, strict=True)
        ]
        self.landscape = _core.Landscape(terms, list(problem.constants), axes, problem.fences())

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.problem, self.units)

    @property
    def _threads(self) -> int:
        return thread_count(self.problem.likelihoods[0].threads)

    def heights(self, points: Array) -> Array:
        """The log-likelihood at each row."""
        return np.array(self.landscape.values(points, self._threads))

    def highest(self, points: Array) -> Array:
        """The row with the highest likelihood."""
        points = points.clip(self.lower, self.upper)
        best: Array = points[np.argmax(self.heights(points))]
        return best

    def climb(
        self,
        start: Array,
        curvature: Array | None,
        tolerance: float,
        *,
        verify: bool = False,
        penalty: Callable[[list[float]], list[float]] | None = None,
    ) -> Summit:
        """Climbs until less than `tolerance` seems left to gain.

        Args:
            curvature: A first guess. Without one it is measured.
            verify: Measures the curvature at the end, and goes on if that shows a way up.
            penalty: Gives a value and then its gradient, which are added to the likelihood's.
        """
        return Summit(*self.landscape.climb(start, curvature, tolerance, verify, self._threads, penalty))

    def onward(self, summit: Summit, tolerance: float, *, verify: bool = False) -> Summit:
        """Goes on from where a climb in this same space ended."""
        x, loglik, _, slope, curvature, _ = summit
        known = (loglik, slope)
        return Summit(*self.landscape.climb(x, curvature, tolerance, verify, self._threads, None, known))

    def side(self, x: Array) -> Array:
        """-1 for each parameter at its lower end, 1 at its upper, and 0 between."""
        return np.subtract(x >= self.upper, x <= self.lower, dtype=float)

    def at_limit(self, x: Array) -> NDArray[np.bool_]:
        """Whether each parameter is at an end that the search set, and not the model."""
        lower, upper = np.reshape([(each.lower, each.upper) for each in self.parameters], (-1, 2)).T
        return np.asarray(
            ((x >= self.upper) & (self.upper < upper)) | ((x <= self.lower) & (self.lower > lower))
        )


class Nested:
    """A simpler model within a space: parameters with equal keys are tied, and a number as key holds one."""

    def __init__(self, space: Space, key: Callable[[Parameter], Hashable]) -> None:
        keys = [key(each) for each in space.parameters]
        groups: dict[Hashable, list[int]] = {}
        for place, (each, own) in enumerate(zip(space.parameters, keys, strict=True)):
            if not isinstance(own, float):
                groups.setdefault((own, each.kind, each.lower, each.upper), []).append(place)
        self._members = list(groups.values())
        held = {place: own for place, own in enumerate(keys) if isinstance(own, float)}
        self._constants = np.clip([*held.values()], space.lower[[*held]], space.upper[[*held]])
        self._slots = np.empty(len(keys), np.intp)
        for slot, members in enumerate([*self._members, *([place] for place in held)]):
            self._slots[members] = slot
        self.outline = tuple(self._slots.tolist()), len(groups)
        """Equal for two that tie and hold the same parameters."""
        leader = {
            space.parameters[place].name: space.parameters[group[0]].name
            for group in self._members
            for place in group
        }
        leaders = [space.parameters[group[0]] for group in self._members]
        problem = Problem(
            tuple(replace(each, birth=leader.get(each.birth)) if each.birth else each for each in leaders),
            space.problem.likelihoods,
            tuple(self._slots[list(slots)].tolist() for slots in space.problem.slots),
            tuple(self._constants.tolist()),
        )
        self.space = Space(problem, space.units)

    def climb(self, start: Array, tolerance: float) -> Summit:
        """From the nearest point to `start`. Only `x` is of the whole space."""
        values = start.tolist()
        nearest = np.array([sum(values[place] for place in group) / len(group) for group in self._members])
        summit = self.space.climb(nearest, None, tolerance)
        return summit._replace(x=np.append(summit.x, self._constants)[self._slots])


def _births(parameters: Sequence[Parameter]) -> list[int | None]:
    births = {
        each.name: place for place, each in enumerate(parameters) if each.kind == "birth" and each.lower >= 0
    }
    first = next(iter(births.values()), None)
    return [births.get(each.birth or "", first) if each.kind == "death" else None for each in parameters]


def _size(each: Parameter, units: Units) -> float:
    if each.search is not None:
        return each.search.size
    if each.trend is not None:
        rates = {"transition": units.transition, "fossil_rate": units.fossil, "extinction_fraction": 1.0}
        return each.trend.slope_scale(units.age, rates.get(each.parts.rate, units.birth))
    match each.kind:
        case "birth" | "death" | "turnover":
            return units.birth
        case "transition":
            return units.transition
        case "fossil":
            return units.fossil
    return abs(each.start) if each.kind == "other" and each.start else min(each.upper - each.lower, 1.0)


def _axis(
    each: Parameter, size: float, units: Units, birth: int | None
) -> tuple[float, float, float, float, int | None]:
    """Origin, scale, ends and reference. A coordinate is linear near its origin, then logarithmic."""
    if each.search is not None:
        start, _, lower, upper = each.search
        return (0.0, size / 10, lower, upper, None) if lower > 0 else (start, 5 * size, lower, upper, None)
    origin = 0.0
    match each.kind:
        case "birth" | "turnover":
            scale, limit = units.splits / 2, units.fastest_birth
        case "death":
            # A climb up the ridge should meet birth's limit first. Death's is a crease, which slows it.
            scale, limit = units.splits / 2, 1.5 * units.fastest_birth
        case "fossil":
            scale, limit = size / 10, max(units.fastest_birth, 1000 * size)
        case "transition":
            scale, limit = math.sqrt(size / units.length), units.fastest_transition
        case "fraction":
            # Real trees put it just under 1, where its distance from 1 is what counts.
            origin, scale, limit = 1.0, min(units.splits / units.birth, 1) / 2, 1e4
        case "slope":
            scale, limit = size, 300 * size
        case "other" if not each.start:
            scale, limit = size * min(1 / units.age, 1), 1e6 * size * max(1 / units.age, 1)
        case _:
            scale, limit = size / 10, 1e6 * size
    lower = each.lower if math.isfinite(each.lower) else min(each.upper, 0) * 2 - limit
    upper = each.upper if math.isfinite(each.upper) else max(each.lower, 0) * 2 + limit
    if each.parts.rate == "hidden_transition" and each.lower == 0:
        lower = min(units.slowest_switch, upper / 2)
    unbounded = each.lower == 0 and math.isinf(each.upper)
    return origin, scale, lower, upper, birth if unbounded else None
