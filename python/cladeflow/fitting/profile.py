"""Profile likelihoods of any quantity.

The likelihood is maximised while a spring pulls the quantity towards a target. Wherever that comes to rest
is exactly a point of the profile, so no model needs to be rewritten in terms of the quantity.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..search.space import Array, Space, Summit
from .quantities import Quantity
from .wald import Quadratic

_STIFFNESS = 30
"""How many times stiffer the spring is than the likelihood is expected to be."""
_TOLERANCE = 1e-6
_CLOSE = 0.002
"""An end is found when the root of the likelihood ratio is this near to its quantile."""
_WIDE = 0.3
"""An interval that reaches past this share of a quantity's size may hold a second ridge."""
_MOST_RIDGES = 3
_PAST = 1.5 / _STIFFNESS
"""A pull this far past an end, in half-widths, comes to rest just beyond it."""
_ENDLESS = 30
"""A quantity that grows by this many natural logarithms has no end."""


@dataclass(frozen=True)
class Point:
    pull: float
    """The spring's target, in expected half-widths from the estimate."""
    moved: float
    """Where the quantity came to rest, in the same units."""
    value: float
    loglik: float
    root: float
    """The root of twice the fall in log-likelihood."""
    x: Array
    curvature: Array


class Walk:
    """One side of a profile, on a scale that is linear near 0 and logarithmic beyond."""

    def __init__(
        self, space: Space, summit: Summit, quadratic: Quadratic, quantity: Quantity, side: int, z: float
    ) -> None:
        self._space, self._quantity, self._side, self._z = space, quantity, side, z
        self._loglik = summit.loglik
        value, gradient = quantity.value_and_gradient(summit.x)
        reaches = quadratic.reach(gradient, z)
        size = max(abs(value), float(np.abs(gradient) @ space.sizes)) or 1.0
        self._scale = min(max(reaches) or size, size)
        self._is_wide = self._scale > _WIDE * size
        self._origin = math.asinh(value / self._scale)
        self._unit = side * self._scale / math.hypot(self._scale, value)
        self._stiffness = _STIFFNESS * z * z
        direction = space.landscape.jacobian(summit.x).T @ gradient / self._scale
        curvature = summit.curvature + self._stiffness * np.outer(direction, direction)
        self.points = [Point(0.0, 0.0, value, summit.loglik, 0.0, summit.x, curvature)]

    def _moved(self, value: float) -> float:
        return (math.asinh(value / self._scale) - self._origin) / self._unit

    def _value(self, moved: float) -> float:
        return self._scale * math.sinh(self._origin + moved * self._unit)

    def pulled(self, pull: float, start: Array | None = None) -> Point:
        """Where the spring comes to rest. By default it starts from the nearest point with a weaker pull."""

        def spring(x: list[float]) -> list[float]:
            value, gradient = self._quantity.value_and_gradient(x)
            stretch = self._moved(value) - pull
            force = -self._stiffness * stretch / (self._unit * math.hypot(self._scale, value))
            return [-self._stiffness * stretch * stretch / 2, *(force * gradient).tolist()]

        before = max((point for point in self.points if point.pull < pull), key=lambda point: point.pull)
        x, curvature = (before.x, before.curvature) if start is None else (start, None)
        rest = self._space.climb(x, curvature, _TOLERANCE, penalty=spring)
        value = self._quantity.value_and_gradient(rest.x)[0]
        loglik = rest.loglik - spring(rest.x.tolist())[0]
        root = math.sqrt(2 * max(self._loglik - loglik, 0))
        self.points.append(Point(pull, self._moved(value), value, loglik, root, rest.x, rest.curvature))
        return self.points[-1]

    def end(self) -> float:
        """Where the profile falls below the level, or the quantity can go no further."""
        end = self._end_beyond(self.points[0], self.pulled(1.0))
        # A walk keeps to one ridge. Where the data say little, another may reach further.
        for _ in range(_MOST_RIDGES if self._is_wide else 0):
            if not math.isfinite(end) or (inside := self._on_another_ridge(end)) is None:
                break
            end = self._end_beyond(inside, self.pulled(inside.pull + 0.5))
        return end

    def _on_another_ridge(self, end: float) -> Point | None:
        """A point within the level but past this end, from the estimates with only the quantity moved."""
        moved, points, first = self._moved(end), self.points.copy(), self.points[0]
        if moved < _PAST:
            return None
        gradient = self._quantity.value_and_gradient(first.x)[1]
        step = gradient * self._space.sizes**2
        step *= (end - first.value) / (step @ gradient or math.inf)
        found = self.pulled(moved + _PAST, np.clip(first.x + step, self._space.lower, self._space.upper))
        if not (found.root < self._z - 10 * _CLOSE and found.moved > moved):
            self.points = points
            return None
        self.points = [
            *(point for point in points if point.pull < found.pull and point.root < self._z),
            found,
        ]
        return found

    def _end_beyond(self, inside: Point, outside: Point) -> float:
        z = self._z
        while outside.root < z - _CLOSE:
            pull = outside.pull - inside.pull
            if pull >= 1 and outside.moved - inside.moved < 1e-3 * pull:
                limited = self._space.at_limit(outside.x)[self._quantity.columns].any()
                return self._side * math.inf if limited else outside.value
            if abs(outside.pull * self._unit) > _ENDLESS:
                return self._side * math.inf
            rise = (outside.root - inside.root) / pull
            step = 1.02 * (z - outside.root) / rise if rise > 0 else math.inf
            inside, outside = outside, self.pulled(outside.pull + min(step, max(1, 0.5 * outside.pull)))
        for _ in range(20):
            share = (z - inside.root) / (outside.root - inside.root)
            if min(outside.root - z, z - inside.root) < 10 * _CLOSE:
                break
            between = self.pulled(inside.pull + min(max(share, 0.1), 0.9) * (outside.pull - inside.pull))
            inside, outside = (between, outside) if between.root < z else (inside, between)
        return self._value(inside.moved + share * (outside.moved - inside.moved))

    def curve(self, count: int) -> list[Point]:
        """Evenly spread points from just beside the estimate to the end."""
        self.end()
        beyond = [point for point in self.points if point.root >= self._z - _CLOSE]
        last = min(beyond, key=lambda point: point.pull) if beyond else self.points[-1]
        pull = last.pull if beyond else last.moved
        if last.moved < 1e-3:
            return []
        return [*(self.pulled(pull * step / count) for step in range(1, count)), last]
