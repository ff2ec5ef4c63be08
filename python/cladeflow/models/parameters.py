"""What optimisers and priors need to know of a parameter."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from .names import Name

if TYPE_CHECKING:
    from .shapes import Trend

Kind = Literal[
    "birth", "death", "turnover", "fraction", "transition", "fossil", "probability", "slope", "other"
]
"""A fraction is death over birth. A user's own parameters are "other", and come with a start."""

RANGES = {"probability": (0, 1), "slope": (-math.inf, math.inf), "other": (-math.inf, math.inf)}
"""The values that have a meaning, for the kinds that are not simply 0 or more."""


class Quantity(NamedTuple):
    """A number that a model needs, before any constraint."""

    kind: Kind
    lower: float = 0.0
    upper: float = math.inf
    start: float | None = None
    neutral: float | None = None
    """The value at which it has no effect, as a slope of 0 or a survival of 1."""
    held: float | None = None
    """Its value, unless a constraint gives it another."""


CHANCE = Quantity("probability", upper=1.0, start=0.05, neutral=0.0)

QUANTITIES = {
    "birth": Quantity("birth"),
    "cladogenesis": Quantity("birth", neutral=0.0),
    "vicariance": Quantity("birth"),
    "death": Quantity("death"),
    "turnover": Quantity("turnover"),
    "extinction_fraction": Quantity("fraction"),
    "transition": Quantity("transition"),
    "dispersal": Quantity("transition"),
    "hidden_transition": Quantity("transition"),
    "dual_transition": Quantity("transition", neutral=0.0),
    "fossil_rate": Quantity("fossil"),
    "change": CHANCE,
    "asymmetry": CHANCE._replace(start=0.5, neutral=None),
    "daughters": CHANCE._replace(start=0.01),
    "survival": CHANCE._replace(start=0.5, neutral=1.0),
    "jump": CHANCE._replace(start=0.01),
    "hidden_jump": CHANCE,
    "removal": CHANCE._replace(start=0.5),
    "miscoding": CHANCE,
}
"""By the name of the rate."""


def own_quantity(start: float, bounds: tuple[float, float] | None = None) -> Quantity:
    """A user's own parameter. Without bounds, one that starts above 0 is taken for a rate."""
    return Quantity("other", *(bounds or (0.0 if start > 0 else -math.inf, math.inf)), start)


class Search(NamedTuple):
    """Where to look for a parameter whose scale the tree does not show."""

    start: float
    size: float
    lower: float
    upper: float

    def within(self, lower: float, upper: float) -> Search:
        """With a user's bounds in place of the limits. A lower one of 0 is only that of the meaning."""
        lowest = self.lower if lower == -math.inf or lower == 0 < self.lower else lower
        highest = self.upper if upper == math.inf else upper
        if lowest >= highest:
            reach = self.upper - self.lower
            lowest, highest = max(highest - reach, lower), min(lowest + reach, upper)
        return Search(min(max(self.start, lowest), highest), self.size, lowest, highest)


@dataclass(frozen=True)
class Parameter:
    """A free parameter. Bounds are those of its meaning and the user's, and may be infinite."""

    name: str
    kind: Kind
    lower: float
    upper: float
    start: float | None
    """A fair first value where the tree cannot suggest one: for probabilities, slopes and "other"."""
    neutral: float | None
    members: tuple[Name, ...]
    """All that are tied to it, itself first."""
    birth: str | None = None
    """For a death rate, the free birth rate of the same lineages, if there is one."""
    trend: Trend | None = None
    """For a slope, its trend, whose `slope_scale` says how large it may be."""
    search: Search | None = None

    @property
    def parts(self) -> Name:
        """Its `rate`, `state`, `hidden`, `clade` and `coefficient`."""
        return self.members[0]
