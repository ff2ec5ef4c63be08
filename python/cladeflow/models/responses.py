"""How speciation or extinction responds to a continuous trait."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..runtime import HoldsCode
from . import checks, rates
from .expressions import Value, apply
from .names import Name
from .parameters import QUANTITIES, Quantity, own_quantity
from .steps import Lookup

FORMS = ("constant", "linear", "sigmoid", "humped")
_SIGNED = Quantity("other", -math.inf, start=0.0)
_POSITIVE = Quantity("other", start=1.0)
_SHAPING = {
    "slope": _SIGNED._replace(neutral=0.0),
    "midpoint": _SIGNED,
    "steepness": _POSITIVE,
    "width": _POSITIVE,
}
_LARGEST_EXPONENT = 200.0
"""Past this a sigmoid is level, and its derivative would overflow."""


@dataclass(frozen=True)
class Response(HoldsCode):
    """Levels are named like `birth[high]` or `birth[woody,high]`, and shapes like `birth_midpoint`."""

    rate: str
    form: str | Callable[..., Any] = "constant"
    starts: Mapping[str, float] = field(default_factory=dict)
    """The coefficients of a user's function."""

    @classmethod
    def of(cls, rate: str, form: Any) -> Response:
        if not callable(form):
            return cls(rate, checks.choice(form, f"{rate}, if it is no function,", FORMS))
        arguments = list(inspect.signature(form).parameters.values())[1:]
        return cls(rate, form, checks.starts_and_bounds(arguments, {}, {})[0])

    @property
    def title(self) -> str:
        return getattr(self.form, "__name__", str(self.form)).strip("<>")

    @property
    def levels(self) -> list[str]:
        """What each state has of its own, with {} for the state. Of a function, that is every coefficient."""
        if callable(self.form):
            return [f"{self.rate}_{each}[{{}}]" for each in self.starts]
        places = {"sigmoid": (",low", ",high"), "humped": (",tails", ",peak")}.get(self.form, ("",))
        return [f"{self.rate}[{{}}{place}]" for place in places]

    def quantity(self, name: Name) -> Quantity:
        if name.rate == self.rate:
            # A line may cross 0 between the tips' values and the origin.
            return QUANTITIES[self.rate]._replace(lower=-math.inf if self.form == "linear" else 0.0)
        coefficient = name.rate.removeprefix(f"{self.rate}_")
        return own_quantity(self.starts[coefficient]) if callable(self.form) else _SHAPING[coefficient]

    def curve(self, get: Lookup, name: Name) -> Callable[[float], Value]:
        """The rate as a function of the trait, in the state and the class that the name has."""

        def level(place: str | None = None) -> Value:
            return get(name._replace(state=",".join(filter(None, (name.state, place))) or None))

        def own(coefficient: str) -> Value:
            return get(Name(f"{self.rate}_{coefficient}"))

        match self.form:
            case "constant":
                rate = level()
                return lambda _: rate
            case "linear":
                intercept, slope = level(), own("slope")
                return lambda x: apply("maximum", intercept + slope * x, 0.0)
            case "sigmoid":
                low, high, midpoint, steepness = (
                    level("low"),
                    level("high"),
                    own("midpoint"),
                    own("steepness"),
                )
                return lambda x: _between(low, high, _logistic(steepness * (x - midpoint)))
            case "humped":
                tails, peak, midpoint, width = level("tails"), level("peak"), own("midpoint"), own("width")
                return lambda x: _between(tails, peak, _bell(apply("divide", x - midpoint, width)))
        function: Any = self.form
        coefficients = {each: get(name._replace(rate=f"{self.rate}_{each}")) for each in self.starts}
        return lambda x: rates.call(function, x, coefficients)


def _between(first: Value, second: Value, share: Value) -> Value:
    return first * (1.0 - share) + second * share


def _logistic(x: Value) -> Value:
    return 1.0 / (1.0 + apply("exp", apply("minimum", -x, _LARGEST_EXPONENT)))


def _bell(x: Value) -> Value:
    return apply("exp", -0.5 * x * x)
