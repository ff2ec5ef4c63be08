"""Profile likelihoods of any quantity.

The likelihood is maximised while a spring pulls the quantity towards a target. Wherever that comes to rest
is exactly a point of the profile, so no model needs to be rewritten in terms of the quantity.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..search.search import Optimum
from ..search.space import Array, Space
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
_SPECK = 1e-6
"""A width below this share of a quantity's size marks a singular point, as where all speciation nears 0."""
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
        self, space: Space, optimum: Optimum, quadratic: Quadratic, quantity: Quantity, side: int, z: float
    ) -> None:
        self._space, self._quantity, self._side, self._z = space, quantity, side, z
        summit = optimum.summit
        self._loglik = summit.loglik
        value, gradient = quantity.value_and_gradient(summit.x)
        reaches = quadratic.reach(gradient, z)
        size = max(abs(value), float(np.abs(gradient) @ space.sizes)) or 1.0
        self._scale = min(max(reaches) if max(reaches) > _SPECK * size else size, size)
        self._is_wide = self._scale > _WIDE * size
        self._rivals = [x for x in optimum.rivals if space.heights(x[None])[0] > summit.loglik - z * z / 2]
        self._ridges: list[Array] = []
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
        if math.inf in map(self._moved_to, self._rivals):
            return self._side * math.inf
        end = self._end_beyond(self.points[0], self.pulled(1.0))
        # A walk keeps to one ridge. Where the data say little, another may reach further.
        for _ in range(_MOST_RIDGES):
            if not math.isfinite(end) or (inside := self._on_another_ridge(end)) is None:
                break
            self._ridges.append(inside.x)
            end = self._end_beyond(inside, self.pulled(inside.pull + 0.5))
        return self._bound if abs(end - self._bound) < _SPECK * self._scale else end

    @property
    def _bound(self) -> float:
        """The model's own, for a parameter."""
        if not self._quantity.is_parameter:
            return self._side * math.inf
        parameter = self._space.parameters[self._quantity.columns[0]]
        return parameter.upper if self._side > 0 else parameter.lower

    def _on_another_ridge(self, end: float) -> Point | None:
        """A point within the level but past this end."""
        moved, points = self._moved(end), self.points.copy()
        for start in () if end == self._bound else self._fresh_starts(end):
            found = self.pulled(max(moved + _PAST, self._moved_to(start)), start)
            if found.root < self._z - 10 * _CLOSE and found.moved > moved + _SPECK:
                kept = (point for point in points if point.pull < found.pull and point.root < self._z)
                self.points = [*kept, found]
                return found
            self.points = points.copy()
        return None

    def _fresh_starts(self, end: float) -> Iterator[Array]:
        """The search's rival optima, the furthest out first, and then points with only the quantity moved."""
        yield from sorted(self._rivals, key=self._moved_to, reverse=True)[:_MOST_RIDGES]
        if self._is_wide and self._moved(end) >= _PAST:
            yield self._with_value(self.points[0].x, end)
        if max(point.root for point in self.points) < self._z - 10 * _CLOSE:  # The walk stuck.
            yield self._with_value(np.where(self._space.lower < 0, self.points[0].x, self._space.sizes), end)

    def _moved_to(self, x: Array) -> float:
        return self._moved(self._quantity.value_and_gradient(x)[0])

    def _with_value(self, x: Array, wanted: float) -> Array:
        value, gradient = self._quantity.value_and_gradient(x)
        step = gradient * self._space.sizes**2
        step *= (wanted - value) / (step @ gradient or math.inf)
        return np.asarray(np.clip(x + step, self._space.lower, self._space.upper))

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
        return [*(self._on_highest_ridge(pull * step / count) for step in range(1, count)), last]

    def _on_highest_ridge(self, pull: float) -> Point:
        starts = [None, *self._ridges, *self._rivals[:_MOST_RIDGES]]
        return max(
            (self.pulled(pull, start) for start in starts),
            key=lambda point: point.loglik - self._stiffness * (point.moved - pull) ** 2 / 2,
        )
