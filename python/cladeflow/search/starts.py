"""Where searches start: at the optimum of the plainest model, and at seeded draws around it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..models.family import DIVERSIFICATION
from ..models.parameters import Parameter
from ..runtime import random_stream
from .draws import Draws
from .space import Array, Nested, Problem, Space, Summit, Units

_ROUGH = 1e-2
_FINE = 1e-5
_SCOUTED = 10
"""How many times narrower the limits are, within which most starts first climb."""


def anchored(problem: Problem) -> Starts:
    """Starts around the plainest model within the problem, in which all rates of a kind are equal.

    For BiSSE that is a birth-death fit beside an Mk fit. It also shows how large the rates are.
    """
    units = Units.of(problem.likelihoods)
    space = Space(problem, units)
    anchor = _first_guess(space)
    # A model of a few plain rates is its own plainest, and the first start climbs it.
    if not is_plainest(problem.parameters) or any(each.start is not None for each in problem.parameters):
        anchor = Nested(space, _plainest).climb(anchor, _ROUGH).x

    def typical(*kinds: str) -> float:
        found = zip(problem.parameters, anchor.tolist(), strict=True)
        return max((value for each, value in found if each.kind in kinds), default=0.0)

    birth = max(typical("birth", "death", "turnover"), units.splits)
    transition = min(max(typical("transition"), 1 / units.length), 2 * units.splits)
    fastest = min(100 * birth, units.fastest_birth)
    units = replace(units, birth=birth, transition=transition, fastest_birth=fastest)
    space = Space(problem, units)
    if any(len(each.model.family.cells) > len(each.model.labels) for each in problem.likelihoods):
        # The anchor is a saddle, at which hidden classes are alike. Its curvature would mislead.
        return Starts(space, anchor, None)
    return Starts(space, anchor, space.climb(anchor, None, math.inf))


def is_plainest(parameters: Sequence[Parameter]) -> bool:
    """Whether a model with these parameters lies within the anchor of each model that holds it."""
    return len({_plainest(each) for each in parameters} - {0.0}) == len(parameters)


def _first_guess(space: Space) -> Array:
    """The likeliest of a few turnovers, then rates of change, then sizes of the user's own parameters."""
    units, parameters = space.units, space.parameters
    kinds = np.array([each.kind for each in parameters], str)
    given = np.array([np.nan if each.start is None else each.start for each in parameters])
    slight = np.array([0.1 if each.neutral == 0 else 1.0 for each in parameters])

    def guess(fraction: float) -> Array:
        # Splits per length are the logarithmic mean of the net rate and the rate of splits at the present.
        ratio = units.sampling / (1 - fraction)
        net = units.splits * (math.log(ratio) / (ratio - 1) if ratio != 1 else 1.0)
        birth = net / (1 - fraction)
        rates = {"birth": birth, "death": birth - net, "turnover": 2 * birth - net, "fraction": fraction}
        usual = [rates.get(kind, size) for kind, size in zip(kinds.tolist(), space.sizes, strict=True)]
        return np.where(np.isnan(given), usual * slight, given)

    speciates = any(each.kind in ("birth", "death", "turnover", "fraction") for each in parameters)
    x = space.highest(np.array([guess(each) for each in (0.3, 0.8, 0.97, 0.997)])) if speciates else guess(0)
    for chosen, factors in (
        (kinds == "transition", (0.02, 0.15, 1, 6)),
        ((kinds == "other") & (space.lower >= 0), (1, 0.01, 0.1, 10)),
    ):
        if chosen.any():
            x = space.highest(np.where(chosen, np.outer(factors, x), x))
    return x


def _plainest(each: Parameter) -> Hashable:
    if each.kind == "slope":
        return 0.0
    if each.kind == "probability":
        return each.parts.rate, each.parts.coefficient
    return each.name if each.start is not None else (each.kind, each.neutral)


def _independent(each: Parameter) -> Hashable:
    return each.parts._replace(state=None) if each.parts.rate in DIVERSIFICATION else each.name


class Starts:
    """Numbered starts. The first is the anchor, and the rest are drawn."""

    def __init__(self, space: Space, anchor: Array, measured: Summit | None) -> None:
        """`measured` has the slope and the curvature at the anchor, unless they would mislead."""
        self.space, self.anchor, self._measured = space, anchor, measured
        self.is_rugged = measured is None

    def __reduce__(self) -> tuple[Any, ...]:
        return Starts, (self.space, self.anchor, self._measured)

    @cached_property
    def _scouting(self) -> Space:
        """The same coordinates within narrower limits.

        A likelihood costs as much as its fastest rate, and far more if a class that is cut off underflows.
        """
        units = self.space.units
        narrower = replace(
            units,
            fastest_birth=min(_SCOUTED * units.birth, units.fastest_birth),
            fastest_transition=units.fastest_transition / _SCOUTED,
            slowest_switch=1e-6 / units.length,
        )
        return Space(self.space.problem, narrower)

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self.space, self.anchor)

    @cached_property
    def _with_classes(self) -> list[Nested]:
        """Nested models that keep hidden classes, which must start apart, and so from a draw."""
        classes = self._draws.classes

        def merged(each: Parameter) -> Hashable:
            return each.parts._replace(hidden=classes[-2]) if each.parts.hidden == classes[-1] else each.parts

        nested = (Nested(self._scouting, key) for key in [_independent, merged][: max(len(classes) - 1, 0)])
        distinct = {each.outline: each for each in nested}
        return [each for each in distinct.values() if 0 < each.outline[1] < len(self.anchor)]

    @cached_property
    def _curvature(self) -> Array:
        """A first guess for drawn starts. With hidden classes, measuring one finds no better optima."""
        if self._measured:
            return self._measured.curvature
        return np.eye(len(self.anchor)) * max(self.space.problem.tips / 30, 3)

    def climb(self, seed: int, number: int, leaders: Sequence[Array] = ()) -> Summit:
        """Climbs from the start of this number. One that the narrower limits stop is `unfinished`.

        Args:
            leaders: The highest summits so far, best first, on which a start may be a variation.
        """
        if not number:
            return (
                self.space.onward(self._measured, _FINE) if self._measured else self.climb_from(self.anchor)
            )
        random, space, spent = random_stream(seed, number), self._scouting, 0
        is_varied = leaders and self.is_rugged and number % 8
        start = space.highest(
            self._draws.varied(leaders, random) if is_varied else self._draws.around_anchor(random)
        )
        if self._with_classes and number % 4 == 0 and not is_varied:
            nested = self._with_classes[random.integers(len(self._with_classes))].climb(start, _FINE)
            start, spent = nested.x if np.isfinite(nested.loglik) else start, nested.evaluations
        summit = self._scout(start, self._curvature)
        return summit._replace(evaluations=summit.evaluations + spent)

    def climb_from(self, start: Array) -> Summit:
        if self._measured:
            return self.space.climb(start, self._measured.curvature, _FINE)
        if (start < self._scouting.upper).all():
            return self._scout(start, None)
        return self.space.climb(start, None, _FINE)

    def _scout(self, start: Array, curvature: Array | None) -> Summit:
        summit = self._scouting.climb(start, curvature, _FINE)
        return summit._replace(shortfall=math.inf) if self._scouting.at_limit(summit.x).any() else summit

    def finish(self, summit: Summit) -> Summit:
        """Goes on within the full limits."""
        return self.space.climb(summit.x, summit.curvature, _FINE)
