"""What each method of a model records. A model is its family and these steps, in any order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from .clades import Clade
from .expressions import Value
from .names import Name, Pattern
from .parameters import QUANTITIES, Quantity
from .process import Pulse
from .shapes import Shape

if TYPE_CHECKING:
    from .family import Family
    from .sampling import Sampling

Lookup = Callable[[Name], Value]
"""Gives the value of a quantity, in the clade whose process is being built."""


class Step:
    def declare(self, quantities: dict[Name, Quantity]) -> None:
        """Adds to or changes the quantities that the process asks for."""

    def note(self) -> str | None:
        """A line for the printed model, if the names of its parameters leave something out."""
        return None


@dataclass(frozen=True)
class Tie(Step):
    patterns: tuple[Pattern, ...]


@dataclass(frozen=True)
class Define(Step):
    """Fixes too, with a number. The parameters of the expression are patterns."""

    patterns: tuple[Pattern]
    expression: Value


@dataclass(frozen=True)
class Bound(Step):
    patterns: tuple[Pattern]
    lower: float
    upper: float


@dataclass(frozen=True)
class Split(Step):
    patterns: tuple[Pattern, ...]
    name: str
    clade: Clade
    sampling: Sampling | None = None


@dataclass(frozen=True)
class Vary(Step):
    patterns: tuple[Pattern]
    shape: Shape

    def note(self) -> str:
        return f"{self.patterns[0]} follows {self.shape}"


@dataclass(frozen=True)
class Declare(Step):
    """A parameter of the user's, for definitions to use."""

    name: str
    quantity: Quantity

    def declare(self, quantities: dict[Name, Quantity]) -> None:
        known = quantities.setdefault(Name(self.name), self.quantity)
        if self.name in (*QUANTITIES, "age") or known != self.quantity:
            raise InputError(f"The name {self.name} is taken. Give the new parameter another.")


@dataclass(frozen=True)
class Feature(Step):
    """Adds events, and the quantities that they need, to any family."""

    depends: str

    def add(self, keywords: dict[str, Any], family: Family, get: Lookup) -> None:
        """Extends the keywords of a `Process`."""
        raise NotImplementedError

    def _by_state(self, rate: str, family: Family, get: Lookup, pulse: str | None = None) -> list[Value]:
        names = (family.name(rate, *cell, depends=self.depends) for cell in family.cells)
        return [get(name._replace(coefficient=pulse)) for name in names]


@dataclass(frozen=True)
class Fossils(Feature):
    removal: float | None
    ancestors: bool | None

    def declare(self, quantities: dict[Name, Quantity]) -> None:
        held = QUANTITIES["removal"]._replace(held=self.removal)
        quantities.update({name: held for name in quantities if name.rate == "removal"})

    def add(self, keywords: dict[str, Any], family: Family, get: Lookup) -> None:
        keywords["fossil_rate"] = self._by_state("fossil_rate", family, get)
        keywords["removal"] = self._by_state("removal", family, get)


@dataclass(frozen=True)
class Miscoding(Feature):
    def add(self, keywords: dict[str, Any], family: Family, get: Lookup) -> None:
        keywords["miscoding"] = self._by_state("miscoding", family, get)


@dataclass(frozen=True)
class PulseAt(Feature):
    name: str
    age: float
    kills: bool
    jumps: Mapping[tuple[str, str], int]
    hidden: bool = False

    def add(self, keywords: dict[str, Any], family: Family, get: Lookup) -> None:
        survival = self._by_state("survival", family, get, self.name) if self.kills else 1.0
        transition, points = None, family.points
        if self.jumps or self.hidden:
            chances = self._changes(family.cells[::points], get)
            transition = np.zeros((points * len(chances),) * 2, object)
            for point in range(points):
                transition[point::points, point::points] = chances
        keywords["pulses"] = [*keywords.get("pulses", ()), Pulse(self.age, survival, transition)]

    def _changes(self, cells: list[tuple[str, str]], get: Lookup) -> np.ndarray:
        """From row to column. State and class change independently."""
        of_state, of_class = np.zeros((2, len(cells), len(cells)), object)
        classes = Counter(label for label, _ in cells)
        for (row, (start, old)), (column, (end, new)) in permutations(enumerate(cells), 2):
            if old == new and (start, end) in self.jumps:
                of_state[row, column] = get(Name("jump", f"{start}->{end}", coefficient=self.name))
            if start == end and self.hidden:
                of_class[row, column] = get(Name("hidden_jump", coefficient=self.name)) / (classes[start] - 1)
        for chances in (of_state, of_class):
            np.fill_diagonal(chances, [1.0 - total for total in chances.sum(axis=1)])
        return np.asarray(np.dot(of_state, of_class) if self.hidden else of_state)

    def note(self) -> str:
        return f"Pulse {self.name} at age {self.age:g}"
