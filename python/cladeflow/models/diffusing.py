"""The family of a continuous trait: on a grid, it is an ordered trait with many states."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from ..data.cells import cell_text
from ..data.numbers import as_number
from ..data.wording import listed
from ..errors import InputError
from .brownian import Motion
from .expressions import Value
from .family import NO_TRAIT, Discrete, Family
from .grids import ANY_ORIGIN, NO_DEMAND, Demand, Grid, Gridding, Origin
from .names import Name
from .parameters import Quantity
from .process import Process
from .responses import Response
from .steps import Lookup, Step

_BIRTH, _DEATH = Response("birth"), Response("death")
_MOST_SPLITS = 300_000
ANY_GRID = Grid(-5.5, 5.5, 11)
_CLASSES_ALONE = Discrete(depends={"birth": "both", "death": "both", "hidden_transition": "neither"})


@dataclass(frozen=True, eq=False, repr=False)
class GridProcess(Process):
    """Each state and label is a point of a grid, and then, after a slash, any discrete part."""

    def confusable(self) -> Iterable[Iterable[str]]:
        by_point = defaultdict(list)
        for label in self.labels:
            by_point[label.partition("/")[0]].append(label)
        return by_point.values()

    def shown(self, hidden: bool) -> tuple[str, ...]:
        """The discrete part alone, if some of it is observed."""
        names = super().shown(hidden)
        return tuple(name.partition("/")[2] for name in names) if "/" in self.observed[0] else names


@dataclass(frozen=True)
class Diffusing(Family):
    """States are the points of `grid` within each state of a discrete family."""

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
    grid: Grid = ANY_GRID
    """The one that the process is built on."""
    jumps: bool = False
    discrete: Discrete = _CLASSES_ALONE

    process_type: ClassVar[type[Process]] = GridProcess

    @property
    def at_a_point(self) -> Discrete:
        """The family at any one value of the trait. Its `birth` and `death` follow the curves."""
        return self.discrete.with_hidden(len(self.hidden))

    @property
    def points(self) -> int:
        return self.grid.size

    @property
    def cells(self) -> list[tuple[str, str]]:
        return [cell for cell in super().cells for _ in range(self.points)]

    @property
    def discrete_states(self) -> list[str]:
        return [self.state(*cell) for cell in super().cells]

    def quantity(self, name: Name) -> Quantity:
        for response in (self.birth, self.death):
            if name.rate.partition("_")[0] == response.rate:
                return response.quantity(name)
        if name.rate == "drift":
            return Quantity("other", -math.inf, start=0.0, neutral=0.0, held=None if self.drifts else 0.0)
        if name.rate == "jump_variance":
            return Quantity("other", start=1.0, neutral=0.0)
        return Quantity("other", start=1.0) if name.rate == "diffusion" else super().quantity(name)

    def constraints(self) -> list[Step]:
        return self.at_a_point.constraints({each.rate: each.levels for each in (self.birth, self.death)})

    def motion(self, get: Lookup) -> Motion:
        jump = get(Name("jump_variance")) if self.jumps else 0.0
        return Motion(get(Name("diffusion")), get(Name("drift")), jump)

    @property
    def rate_names(self) -> list[Name]:
        """Birth and death, in each state and class that has its own."""
        asked: dict[Name, float] = {}
        self.at_a_point.keywords(lambda name: asked.setdefault(name, 1.0))
        return [name for name in asked if name.rate in ("birth", "death")]

    def curve(self, get: Lookup, name: Name) -> Callable[[float], Value]:
        """Birth or death, in the state and class that the name has, as a function of the trait."""
        return (self.birth if name.rate == "birth" else self.death).curve(get, name)

    def keywords(self, get: Lookup) -> dict[str, Any]:
        curve, family, points = cache(partial(self.curve, get)), self.at_a_point, self.grid.names

        def at(value: float, name: Name) -> Value:
            return curve(name)(value) if name.rate in ("birth", "death") else get(name)

        self._check_size()
        local = [family.keywords(partial(at, value)) for value in self.grid.points.tolist()]
        states, motion = self.discrete_states, self.motion(get)
        names = {state: [f"{point}/{state}" if states[1:] else point for point in points] for state in states}
        keywords: dict[str, Any] = {
            "states": [name for state in states for name in names[state]],
            "observed": [
                point if self.labels == NO_TRAIT else f"{point}/{label}"
                for (label, _), point in product(family.cells, points)
            ],
            "transitions": {},
        }
        for state in states:
            keywords["transitions"] |= motion.moves(names[state], self.grid.step)
        for old, new in local[0]["transitions"]:
            keywords["transitions"] |= {
                (names[old][point], names[new][point]): own["transitions"][old, new]
                for point, own in enumerate(local)
            }
        for rate in local[0].keys() & {"birth", "death"}:
            keywords[rate] = [own[rate][state] for state in range(len(states)) for own in local]
        if self.jumps or "birth" not in keywords:
            keywords |= {"birth": None, "cladogenesis": _splits(local, names, motion.landings(self.grid))}
        return keywords

    def _check_size(self) -> None:
        """Each kind of speciation recurs at each point, for each length of jump and either daughter."""
        rows = self.at_a_point.keywords(lambda _: 1.0).get("cladogenesis")
        kinds = sum(len({left, right}) for _, left, right, _ in rows) if rows else len(self.discrete_states)
        if (count := kinds * self.points * (2 * self.grid.longest_jump + 1)) > _MOST_SPLITS:
            raise InputError(
                f"On a grid with a step of {self.grid.step:.2g}, the model would have {count:,} kinds of "
                f"speciation, and the limit is {_MOST_SPLITS:,}. Use fewer states, classes or events. "
                "Except in a simulation, a wider step will also do."
            )

    def independent(self) -> Self:
        discrete = self.discrete if self.labels == NO_TRAIT else self.discrete.independent()
        return replace(self, birth=_BIRTH, death=_DEATH, discrete=discrete)

    def root_place(self, key: Any) -> tuple[float | None, np.ndarray]:
        """The value that a key such as 1.5, "a" or "1.5/a" names, if any, and its share of each state."""
        text, labels = cell_text(key), [label for label, _ in super().cells]

        def holders(name: str) -> np.ndarray:
            return np.array([name in ("*", *pair) for pair in zip(self.discrete_states, labels, strict=True)])

        value, _, state = text.partition("/")
        if holders(text).any():
            if as_number(text) is not None:
                raise InputError(
                    f'At the root, {text} may be a value or a state. Write "{text}/*" for the value, or '
                    f'"*/{text}" for the state.'
                )
            value, state = "*", text
        number, held = as_number(value), holders(state or "*")
        if not (held.any() and (value == "*" or (number is not None and math.isfinite(number)))):
            known = f", or one of {listed(self.labels)}, or both, as in '1.5/{self.labels[0]}'"
            raise InputError(
                f"The root of a continuous trait is given by value, as in {{1.5: 1}}"
                f"{known * (self.labels != NO_TRAIT)}. It cannot be {key!r}."
            )
        return number, held / held.sum()


def _splits(
    local: list[dict[str, Any]], names: Mapping[str, list[str]], landings: list[dict[int, Value]]
) -> dict[tuple[str, ...], Value]:
    """Each point's kinds of speciation, with either daughter as the one that jumps."""
    rows: dict[tuple[str, ...], Value] = defaultdict(float)
    for point, (own, ends) in enumerate(zip(local, landings, strict=True)):
        plain = ((state, state, state, rate) for state, rate in zip(names, own.get("birth", ()), strict=True))
        for parent, left, right, whole in own.get("cladogenesis") or plain:
            rate = whole if left == right else 0.5 * whole
            for (stays, leaves), (end, chance) in product(
                dict.fromkeys([(left, right), (right, left)]), ends.items()
            ):
                daughters = sorted((names[stays][point], names[leaves][end]))
                rows[names[parent][point], *daughters] += rate * chance
    return rows
