"""The user's own model: a function from named parameters to a process."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from ..errors import InputError
from ..runtime import HoldsCode
from . import checks
from .expressions import (
    AGE,
    TIMED,
    Expression,
    Opaque,
    Value,
    apply,
    at_age,
    depends_on_age,
    evaluate,
    nodes,
    parameter,
    trace,
)
from .family import NO_TRAIT, Family
from .model import Model
from .names import ADDED_RATES, Name
from .parameters import Quantity, own_quantity
from .process import Process
from .steps import Lookup


class Custom(Model):
    """A model from a function that takes its parameters by keyword and returns a `Process`.

    Arithmetic and NumPy's functions are traced once, and then run in the core with an exact gradient. Any
    other function is called back at each evaluation and differenced, which is far slower.

    Args:
        function: Its defaults are where a fit starts. If it has one argument and `start` names others, it
            gets a dict.
        start: Starts in place of the defaults.
        bounds: `(lower, upper)` by name. By default, a parameter that starts above 0 stays at or above 0,
            and the others have no bounds.
    """

    def __init__(
        self,
        function: Callable[..., Process] | Process,
        start: Mapping[str, float] | None = None,
        *,
        bounds: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(function, Process):
            super().__init__("Process", Written(function.labels, example=function, traced=function))
            return
        if not callable(function):
            raise InputError(f"Expected a function that returns a cf.Process, not {function!r}.")
        arguments = list(inspect.signature(function).parameters.values())
        takes_dict = len(arguments) == 1 and bool(start) and arguments[0].name not in (start or ())
        takes_dict = takes_dict and arguments[0].kind != inspect.Parameter.VAR_KEYWORD
        if takes_dict:
            arguments = [inspect.Parameter("any", inspect.Parameter.VAR_KEYWORD)]
        starts, limits = checks.starts_and_bounds(arguments, start or {}, bounds or {})
        quantities = {name: own_quantity(value, limits.get(name)) for name, value in starts.items()}
        family = Written(function=function, quantities=quantities, takes_dict=takes_dict)
        example = family.call(starts)
        title = getattr(function, "__name__", "Custom").strip("<>")
        traced = trace(lambda: family.call({name: parameter(name) for name in starts}))
        # Once traced the function is not needed, so the model saves and pickles without code.
        family = replace(family, function=None, traced=traced) if traced else family
        super().__init__(title, replace(family, labels=example.labels, example=example))


@dataclass(frozen=True)
class Written(Family, HoldsCode):
    """The family of one model, which the user wrote."""

    function: Any = None
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    takes_dict: bool = False
    example: Process = field(kw_only=True, default_factory=lambda: Process(NO_TRAIT))
    """The process at the start, which shows the states and events."""
    traced: Process | None = None

    @property
    def is_mk(self) -> bool:
        return self.example.is_mk

    @property
    def has_fossils(self) -> bool:
        return self.example.fossil_rate is not None

    @property
    def cells(self) -> list[tuple[str, str]]:
        """States with the same label count as hidden classes of it, in order."""
        observed = self.example.observed
        return [(label, str(observed[:at].count(label))) for at, label in enumerate(observed)]

    def quantity(self, name: Name) -> Quantity:
        added = name.rate in ADDED_RATES and (name.rate not in self.quantities or name != Name(name.rate))
        return super().quantity(name) if added else self.quantities[name.rate]

    def call(self, values: Mapping[str, Value]) -> Process:
        process = self.function(dict(values)) if self.takes_dict else self.function(**values)
        if not isinstance(process, Process):
            raise InputError(f"The model's function must return a cf.Process, not {process!r}.")
        return process

    def keywords(self, get: Lookup) -> dict[str, Any]:
        values = {name: get(Name(name)) for name in self.quantities}
        if self.traced is not None:
            return self.traced.substitute(values).__getstate__()
        return self.example.with_values(self._called_back(list(values.values()))).__getstate__()

    def _called_back(self, arguments: list[Value]) -> list[Value]:
        example = self.example.values()
        callback = ProcessFunction(self.function, len(example), self)
        present = callback.applied_to([0.0, *(at_age(each, 0.0) for each in arguments)])
        if not any(map(depends_on_age, [*example, *arguments])):
            return present
        # A stretch between knots is evaluated at both its ends, and must not see the next one's value.
        knots = sorted(
            {0.0, *(age for node in nodes(example) if node.operator in TIMED for age in node.detail)}
        )
        ages = [*(apply("minimum", AGE, math.nextafter(end, 0)) for end in knots[1:]), AGE]
        stretches = zip(*(callback.applied_to([age, *arguments]) for age in ages), strict=True)
        return [
            Expression("steps", through, tuple(knots)) if is_rate else now
            for through, now, is_rate in zip(stretches, present, self.example.are_rates(), strict=True)
        ]

    def independent(self) -> Self:
        raise InputError("Only you know which rates of your own model the trait affects. Write its null too.")


@dataclass(frozen=True)
class ProcessFunction(Opaque):
    """From the age and the parameters to every value of the process."""

    family: Any = None

    @cached_property
    def _values(self) -> Callable[[tuple[float, ...]], list[Value]]:
        # Each set of parameters, and each step from it, comes up again at every age.
        return lru_cache(1 + 4 * len(self.family.quantities))(self._fresh_values)

    def _fresh_values(self, parameters: tuple[float, ...]) -> list[Value]:
        process: Process = self.family.call(dict(zip(self.family.quantities, parameters, strict=True)))
        if process.outline() != self.family.example.outline():
            raise InputError(
                "The model's function must always give the same states, events and ages of pulses. Give an "
                "event that is absent a rate of 0."
            )
        return process.values()

    def results(self, arguments: list[float]) -> list[float]:
        return [float(value) for value in evaluate(self._values(tuple(arguments[1:])), {}, arguments[0])]
