"""What can be asked of an estimate by name: parameters, rates derived from them, and arithmetic on both."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.wording import listed
from ..errors import InputError
from ..models.definitions import parse_definition
from ..models.expressions import (
    Expression,
    Value,
    apply,
    at_age,
    depends_on_age,
    evaluate,
    parameter_names,
    substitute,
)
from ..models.model import Model
from ..models.names import Name, NameIndex, Pattern
from ..models.quasse import QuaSSE
from ..search.space import Array

RATES = ("birth", "death", "net_diversification", "turnover", "extinction_fraction")
"""What is derived for each state."""
_SKEWED = ("birth", "turnover", "transition", "fossil")
_MOST_STATES = 64
_POSITIVE = re.compile(
    r"(birth|death|turnover|extinction_fraction)(\[[^\]]*\])?(@\w+)?(\.(epoch\d+|knot\d+|present))?"
)


def derived_rates(model: Model) -> dict[Name, Value]:
    """`RATES` by state and clade. Those that vary are taken by epoch or knot, or else at the present."""
    template = model.template
    if model.is_mk or isinstance(model, QuaSSE) or len(template.states) > _MOST_STATES:
        return {}
    levels = [
        shape.levels for name, shape in model.constraints.shapes.items() if "transition" not in name.rate
    ]
    ages = levels[0] if levels and levels[0] and levels.count(levels[0]) == len(levels) else {"present": 0.0}
    clades = [None, *(model.clades or (f"clade{number + 1}" for number in range(len(template.clades))))]
    found: dict[Name, Value] = {}
    for clade, process in zip(clades, template.classes, strict=True):
        births = process.total_births()
        for cell, state, *pair in zip(
            model.family.cells, process.states, births, process.death.tolist(), strict=True
        ):
            place: tuple[str | None, str | None] = (state if len(births) > 1 else None, None)
            if len(model.family.hidden) > 1:
                place = (cell[0] if model.has_trait else None, cell[1])
            for level, age in ages.items() if any(map(depends_on_age, pair)) else [(None, 0.0)]:
                birth, death = (at_age(each, age) for each in pair)
                values = birth, death, birth - death, birth + death, apply("divide", death, birth)
                found.update(
                    (Name(rate, *place, clade, level), value)
                    for rate, value in zip(RATES, values, strict=True)
                )
    return found


class Quantity:
    """One number as a function of the free parameters."""

    def __init__(self, value: Value, names: Sequence[str], sizes: Array) -> None:
        self._value, self._size = value, len(names)
        used = parameter_names([value])
        self.columns = [column for column, name in enumerate(names) if name in used]
        self._names, self._sizes = [names[column] for column in self.columns], sizes[self.columns]
        self.is_parameter = isinstance(value, Expression) and value.operator == "parameter"
        steps = np.eye(len(self.columns))
        self._steps = np.hstack([np.zeros((len(steps), 1)), steps, -steps])

    def value_and_gradient(self, x: Array | list[float]) -> tuple[float, Array]:
        gradient = np.zeros(self._size)
        if self.is_parameter:
            gradient[self.columns[0]] = 1.0
            return float(x[self.columns[0]]), gradient
        own = np.asarray(x)[self.columns]
        step = 1e-6 * np.maximum(np.abs(own), 1e-3 * self._sizes)
        rows = own[:, None] + step[:, None] * self._steps
        values = np.atleast_1d(evaluate([self._value], dict(zip(self._names, rows, strict=True)))[0])
        ahead, behind = values[1:].reshape(2, -1)
        with np.errstate(all="ignore"):
            gradient[self.columns] = (ahead - behind) / (2 * step)
        return float(values[0]), gradient


class Vocabulary:
    """The names of one estimate. A model's own names come before derived ones."""

    def __init__(self, own: Mapping[Name, Value], derived: Mapping[Name, Value]) -> None:
        self.own, self.derived = own, derived
        self._exact = {str(name): value for name, value in (*derived.items(), *own.items())}

    @classmethod
    def of(cls, model: Model) -> Vocabulary:
        return cls(model.constraints.values, derived_rates(model))

    def parse(self, text: Any) -> Value:
        """A name, or arithmetic on names."""
        if isinstance(text, str) and text in self._exact:
            return self._exact[text]
        value = parse_definition(text)
        if depends_on_age(value):
            raise InputError(f"{text} depends on age, so it is not one number. Put a number in its place.")
        return substitute([value], {name: self._named(name) for name in parameter_names([value])})[0]

    def _named(self, text: str) -> Value:
        if text in self._exact:
            return self._exact[text]
        pattern = Pattern.parse(text)
        values = self.own if NameIndex(self.own).find(pattern) else {**self.own, **self.derived}
        names = NameIndex(values).select(pattern).names
        first = values[names[0]]
        if any(type(values[name]) is not type(first) or values[name] != first for name in names):
            raise InputError(f"{text} could be any of {listed(names)}. Name one.")
        return first


def natural_range(text: str) -> tuple[float, float]:
    """What a derived rate's meaning allows."""
    return (0.0 if _POSITIVE.fullmatch(text) else -np.inf), np.inf


def is_skewed(kind: str, lower: float) -> bool:
    """Whether the likelihood of a parameter of this kind is nearer to normal on a log scale."""
    return kind in _SKEWED or (kind == "other" and lower >= 0)
