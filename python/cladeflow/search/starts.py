"""Where searches start: at the optimum of the plainest model, and at seeded draws around it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..models.family import DIVERSIFICATION
from ..models.parameters import Parameter
from ..runtime import random_stream
from .space import Array, Nested, Problem, Space, Summit, Units

_ROUGH = 1e-2
_FINE = 1e-5
_CANDIDATES = 3
"""Draws of which the likeliest becomes a start."""
_SPREADS = (0.5, 1.0, 1.5)


def anchored(problem: Problem) -> Starts:
    """Starts around the plainest model within the problem, in which all rates of a kind are equal.

    For BiSSE that is a birth-death fit beside an Mk fit. It also shows how large the rates are.
    """
    units = Units.of(problem.likelihoods)
    space = Space(problem, units)
    anchor = Nested(space, _plainest).climb(_first_guess(space), _ROUGH).x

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
        self._speciates = np.array([each.kind in ("birth", "turnover") for each in space.parameters], bool)
        names = (each.parts.hidden for each in space.parameters)
        self.classes = list(dict.fromkeys(name for name in names if name and "->" not in name))
        self._cells = [
            (birth, death)
            for death, birth in enumerate(space.births)
            if birth is not None and space.parameters[death].parts.hidden in self.classes
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Starts, (self.space, self.anchor, self._measured)

    def _nested(self, *keys: Callable[[Parameter], Hashable]) -> list[Nested]:
        """Those that differ, from each other and from the whole."""
        found = {each.outline: each for each in (Nested(self.space, key) for key in keys)}
        return [each for each in found.values() if 0 < each.outline[1] < len(self.anchor)]

    @cached_property
    def _with_classes(self) -> list[Nested]:
        """Nested models that keep hidden classes, which must start apart, and so from a draw."""

        def merged(each: Parameter) -> Hashable:
            last = each.parts.hidden == self.classes[-1]
            return each.parts._replace(hidden=self.classes[-2]) if last else each.parts

        return self._nested(*[_independent, merged][: max(len(self.classes) - 1, 0)])

    def climb(self, seed: int, number: int, best: Array | None = None) -> Summit:
        """Climbs from the start of this number. Given the best point so far, every other start is near it."""
        if not number:
            return (
                self.space.onward(self._measured, _FINE) if self._measured else self.climb_from(self.anchor)
            )
        random, by_way_of = random_stream(seed, number), None
        draws = self._draws(random)
        if best is not None and number % 2:
            draws = self._near(best, draws, random)
        elif self._with_classes and number % 4 == 0:
            by_way_of = self._with_classes[number // 4 % len(self._with_classes)]
        if self._cells and best is not None and number % 8 in (2, 3, 6):
            draws = self._with_extreme_cell(draws, random)
        start = self.space.highest(draws)
        if by_way_of is None:
            return self.climb_from(start)
        nested = by_way_of.climb(start, _FINE)
        summit = self.climb_from(nested.x if np.isfinite(nested.loglik) else start)
        return summit._replace(evaluations=summit.evaluations + nested.evaluations)

    def climb_from(self, start: Array) -> Summit:
        return self.space.climb(start, self._measured.curvature if self._measured else None, _FINE)

    def _draws(self, random: np.random.Generator) -> Array:
        space, units, anchor = self.space, self.space.units, self.anchor
        shape = (_CANDIDATES, len(anchor))
        normal = random.standard_normal(shape) * _SPREADS[random.integers(len(_SPREADS))]
        uniform, factors = random.random(shape), np.exp(normal)
        on_ridge = random.random() < 0.5
        draws: Array = np.maximum(anchor, space.sizes / 4) * factors
        # Off the ridge, turnover is drawn anew, and speciation is what the tree's growth then asks for.
        fractions = 0.95 * (0.7 * uniform[:, :1] + 0.3 * uniform) ** 1.5
        if not on_ridge:
            draws[:, self._speciates] *= units.splits / units.birth * (1 - fractions[:, :1]) ** -0.7
        for place, each in enumerate(space.parameters):
            value, size, birth = anchor[place], space.sizes[place], space.births[place]
            if birth is not None:
                # On the ridge, births minus deaths stays near the anchor's.
                net = (anchor[birth] - value) * factors[:, place]
                drawn = draws[:, birth] - net if on_ridge else draws[:, birth] * fractions[:, place]
            elif each.kind == "fraction":
                drawn = 1 - (1 - value) * factors[:, place] if on_ridge else fractions[:, place]
            elif each.parts.rate == "hidden_transition":
                drawn = 5 * units.splits * (5 * units.splits * units.length) ** -uniform[:, place]
            elif each.kind == "transition":
                drawn = size * factors[:, place] ** 1.5
            elif each.kind == "probability":
                drawn = 0.01 + 0.98 * uniform[:, place] ** (1 if each.neutral else 2)
            elif each.lower < 0:
                drawn = value + size * normal[:, place] * (
                    1 if each.start or each.trend or each.search else min(1 / units.age, 1)
                )
            else:
                continue
            draws[:, place] = drawn
        return draws

    def _with_extreme_cell(self, draws: Array, random: np.random.Generator) -> Array:
        """One hidden state made dormant or short-lived: often the best optimum, and seldom drawn."""
        birth, death = self._cells[random.integers(len(self._cells))]
        draws, usual = draws.copy(), self.space.units.birth
        if random.random() < 0.3:
            draws[:, [birth, death]] *= 0.02
        else:
            draws[:, birth] = usual * 10 ** random.uniform(-1, 1.3)
            draws[:, death] = draws[:, birth] + usual * 10 ** random.uniform(0, 1)
        changes = [place for place, each in enumerate(self.space.parameters) if each.kind == "transition"]
        draws[:, changes] *= 3 ** random.random((len(draws), len(changes)))
        return draws

    def _near(self, best: Array, draws: Array, random: np.random.Generator) -> Array:
        """The best point with some parameters drawn anew, and perhaps two classes swapped within a state."""
        parts = [each.parts for each in self.space.parameters]
        states = list(dict.fromkeys(name.state for name in parts if name.hidden in self.classes))
        share = 0.4
        if len(states) > 1 and len(self.classes) > 1 and random.random() < 0.3:
            state, (first, second) = (
                states[random.integers(len(states))],
                random.permutation(self.classes)[:2],
            )
            places = {name: place for place, name in enumerate(parts)}
            swap = {first: second, second: first}
            twins = (
                name._replace(hidden=swap.get(name.hidden)) if name.state == state else name for name in parts
            )
            best, share = best[[places.get(twin, place) for place, twin in enumerate(twins)]], 0.1
        return np.where(random.random(draws.shape) < share, draws, best)
