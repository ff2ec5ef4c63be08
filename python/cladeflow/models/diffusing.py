"""The family of a continuous trait: on a grid, it is an ordered trait with many states."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise, permutations
from typing import Any, Self

from .brownian import Motion
from .expressions import Value
from .family import NO_TRAIT, Family
from .grids import ANY_ORIGIN, NO_DEMAND, Demand, Grid, Gridding, Origin
from .names import Name
from .parameters import Quantity
from .responses import Response
from .steps import Lookup

_BIRTH, _DEATH = Response("birth"), Response("death")
_ANY_GRID = Grid(-5.5, 5.5, 11)


@dataclass(frozen=True)
class Diffusing(Family):
    """States are the points of `grid` within each hidden class."""

    birth: Response = _BIRTH
    death: Response = _DEATH
    drifts: bool = False
    error: Any = 0.0
    step: float | None = None
    """The user's choice, if any."""
    demand: Demand = NO_DEMAND
    origin: Origin = ANY_ORIGIN
    is_rough: bool = False
    gridding: Gridding | None = None
    """Once the model has met its data."""
    grid_error: float | None = None
    """What a finer and wider grid changes in the log-likelihood, at the estimates of a fit."""
    grid: Grid = _ANY_GRID
    """The one that the process is built on."""

    @property
    def cells(self) -> list[tuple[str, str]]:
        return [(NO_TRAIT[0], hidden) for hidden in self.hidden for _ in range(self.grid.size)]

    def quantity(self, name: Name) -> Quantity:
        for response in (self.birth, self.death):
            if name.rate.partition("_")[0] == response.rate:
                return response.quantity(name)
        if name.rate == "drift":
            return Quantity("other", -math.inf, start=0.0, neutral=0.0, held=None if self.drifts else 0.0)
        return Quantity("other", start=1.0) if name.rate == "diffusion" else super().quantity(name)

    def motion(self, get: Lookup) -> Motion:
        return Motion(get(Name("diffusion")), get(Name("drift")))

    def moves(self, get: Lookup, suffix: str = "") -> dict[tuple[str, str], Value]:
        """The steps between neighbouring points."""
        up, down = self.motion(get).jumps(self.grid.step)
        pairs = list(pairwise(name + suffix for name in self.grid.names))
        return dict.fromkeys(pairs, up) | dict.fromkeys((pair[::-1] for pair in pairs), down)

    def keywords(self, get: Lookup) -> dict[str, Any]:
        names, points = self.grid.names, self.grid.points.tolist()
        suffixes = {each: f"/{each}" for each in self.hidden} if len(self.hidden) > 1 else {None: ""}
        keywords: dict[str, Any] = {
            "states": [name + suffix for suffix in suffixes.values() for name in names],
            "observed": names * len(suffixes),
            "transitions": {},
        }
        for response in (self.birth, self.death):
            curves = [response.curve(get, hidden) for hidden in suffixes]
            keywords[response.rate] = [curve(point) for curve in curves for point in points]
        for suffix in suffixes.values():
            keywords["transitions"] |= self.moves(get, suffix)
        for old, new in permutations(suffixes.values(), 2):
            rate = get(Name("hidden_transition"))
            keywords["transitions"] |= {(name + old, name + new): rate for name in names}
        return keywords

    def independent(self) -> Self:
        return replace(self, birth=_BIRTH, death=_DEATH)
