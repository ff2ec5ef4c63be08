"""Rates as users give them: numbers, lists, dicts, functions of age, steps and lines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..data.wording import listed
from ..errors import InputError, OutOfRangeError
from . import checks
from .expressions import AGE, Expression, Opaque, Value, timed, trace

CURVE_REACH = 1 + 1e-6
"""A curve holds this far past its last age, since a root's age is a sum of rounded lengths."""


@dataclass(frozen=True)
class Piecewise:
    ages: Sequence[float]
    values: Sequence[Any]
    operator: ClassVar[str]

    def __post_init__(self) -> None:
        what = type(self).__name__
        ages, values = (
            checks.increasing_ages(self.ages, what),
            checks.sequence(self.values, f"{what}' values"),
        )
        if len(values) != len(ages):
            raise InputError(f"{what} has {len(ages)} ages and {len(values)} values. Give one value per age.")
        if self.operator == "steps" and ages[0] != 0:
            raise InputError(
                f"Each age of Steps is where a value starts, so the first must be 0, not {ages[0]}."
            )
        object.__setattr__(self, "ages", ages)
        object.__setattr__(self, "values", tuple(values))

    def through(self, values: Iterable[Value]) -> Value:
        return timed(self.operator, self.ages, values)


class Steps(Piecewise):
    """`values[m]` holds for `ages[m] <= age < ages[m + 1]`, and the last for ever. The first age is 0."""

    operator = "steps"


class Linear(Piecewise):
    """Straight lines between the values at the ages, and level beyond them."""

    operator = "linear"


@dataclass(frozen=True)
class RateFunction(Opaque):
    """Called with its first argument by position and the others by keyword."""

    keywords: tuple[str, ...] = ()

    def results(self, arguments: list[float]) -> list[float]:
        result = self.function(arguments[0], **dict(zip(self.keywords, arguments[1:], strict=True)))
        return [np.nan if isinstance(result, complex) else float(result)]


def call(function: Callable[..., Any], argument: Value, keywords: Mapping[str, Value]) -> Value:
    """A user's function as an expression: traced if it is plain arithmetic, and called back otherwise."""
    traced = trace(lambda: function(argument, **keywords))
    if isinstance(traced, Expression):
        return traced
    if isinstance(traced, float | int):
        return float(traced)
    return RateFunction(function, 1, tuple(keywords)).applied_to([argument, *keywords.values()])[0]


def scalar(value: Any, what: str, *, probability: bool = False) -> Value:
    if isinstance(value, Expression):
        return value
    if isinstance(value, Piecewise) or callable(value):
        if probability:
            raise InputError(f"{what} cannot vary with age. Only rates can.")
        if isinstance(value, Piecewise):
            return value.through(scalar(each, what) for each in value.values)
        return call(value, AGE, {})
    try:
        return checks.number(value, what, 0, 1 if probability else np.inf)
    except InputError as error:
        raise (OutOfRangeError if isinstance(value, float) else InputError)(str(error)) from None


def packed(values: Sequence[Value], shape: tuple[int, ...] = (-1,)) -> np.ndarray:
    """A read-only array: of floats, or of objects if any value is an expression."""
    symbolic = any(isinstance(value, Expression) for value in values)
    array = np.fromiter(values, object if symbolic else float, len(values)).reshape(shape)
    array.flags.writeable = False
    return array


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def vector(
    value: Any, what: str, states: Sequence[str], observed: Sequence[str], *, probability: bool = False
) -> np.ndarray:
    """One value for all states, a list in their order, or a dict by state or by observed label."""
    if isinstance(value, Piecewise) and not probability:
        rows = [vector(row, what, states, observed).tolist() for row in value.values]
        return packed([value.through(column) for column in zip(*rows, strict=True)])
    if _is_one_value(value):
        return packed([scalar(value, what, probability=probability)] * len(states))
    if hasattr(value, "items"):
        given = checks.mapping(value, what)
        keys = states if set(given) <= set(states) else observed
        if set(given) != set(keys):
            needed = listed(dict.fromkeys(keys))
            raise InputError(f"{what} names {listed(given)}, but needs exactly {needed}.")
        value = [given[key] for key in keys]
    values = checks.sequence(value, what)
    if len(values) != len(states):
        raise InputError(f"{what} has {len(values)} values for {len(states)} states ({listed(states)}).")
    named = zip(values, states, strict=True)
    return packed([scalar(each, f"{what}[{state}]", probability=probability) for each, state in named])


def matrix(value: Any, what: str, states: Sequence[str], *, probability: bool = False) -> np.ndarray:
    """One value for all pairs, or rows (from) of columns (to). A matrix of rates gets a diagonal of 0."""
    size = len(states)
    if isinstance(value, Piecewise) and not probability:
        layers = [matrix(layer, what, states).ravel().tolist() for layer in value.values]
        return packed([value.through(entry) for entry in zip(*layers, strict=True)], (size, size))
    if _is_one_value(value):
        value = [[scalar(value, what, probability=probability)] * size] * size
    elif hasattr(value, "columns"):
        raise InputError(f"Give {what} as plain rows in the order of the states, as with frame.to_numpy().")
    rows = [checks.sequence(row, f"Each row of {what}") for row in checks.sequence(value, what)]
    if len(rows) != size or any(len(row) != size for row in rows):
        raise InputError(
            f"{what} must have {size} rows of {size}: one of each per state, from row to column."
        )
    entries = [
        scalar(each, f"{what}[{start}->{end}]", probability=probability)
        if probability or start != end
        else 0.0
        for start, row in zip(states, rows, strict=True)
        for end, each in zip(states, row, strict=True)
    ]
    return packed(entries, (size, size))


def events(value: Any, what: str, states: Sequence[str], size: int) -> dict[tuple[str, ...], Value]:
    """Rows of `size` state names and a rate, or a dict from those names to the rate. Daughters are sorted."""
    if isinstance(value, Piecewise):
        layers = [events(layer, what, states, size) for layer in value.values]
        keys = dict.fromkeys(key for layer in layers for key in layer)
        return {key: value.through(layer.get(key, 0.0) for layer in layers) for key in keys}
    if isinstance(value, Mapping):
        value = [(*checks.sequence(key, f"Each key of {what}"), rate) for key, rate in value.items()]
    order = {state: index for index, state in enumerate(states)}
    found: dict[tuple[str, ...], Value] = {}
    for row in checks.sequence(value, what):
        cells = checks.sequence(row, f"Each row of {what}")
        names = [str(name) for name in cells[:-1]]
        if len(names) != size or not order.keys() >= set(names):
            raise InputError(
                f"{what} has {row!r}, but needs {size} of the states {listed(states)}, then a rate."
            )
        key = (names[0], *sorted(names[1:], key=order.__getitem__))
        label = f"{what}[{key[0]}->{','.join(key[1:])}]"
        if key in found:
            raise InputError(
                f"{label} is listed twice. Daughters are unordered: list it once, with its whole rate."
            )
        found[key] = scalar(cells[-1], label)
    return found
