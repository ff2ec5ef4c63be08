"""Limits on sums of parameters: main effects that add up, or chances that share out 1."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..models.expressions import Expression, Value, at_age, depends_on_age, nodes
from ..models.model import Model
from ..models.quasse import QuaSSE


def fences_of(model: Model, root_age: float) -> tuple[tuple[float, ...], ...]:
    """Rows of an offset and a weight for each parameter, whose sum the bounds alone would let be negative."""
    return _fences(_ByIdentity(model), None if model.formula.is_constant else root_age)


class _ByIdentity:
    """Comparing models costs more than a refit does."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __hash__(self) -> int:
        return id(self.model)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.model is self.model


@lru_cache(maxsize=16)
def _fences(key: _ByIdentity, root_age: float | None) -> tuple[tuple[float, ...], ...]:
    model, process = key.model, key.model.template
    places = {name: place for place, name in enumerate(model.names, 1)}
    lowest = np.array([1.0, *(each.lower for each in model.parameters)])
    highest = np.array([1.0, *(each.upper for each in model.parameters)])
    values = [
        each
        for value, is_rate in zip(process.values(), process.are_rates(), strict=True)
        if isinstance(value, Expression)
        for each in ([value] if is_rate else [value, 1.0 - value])
    ]
    if isinstance(model, QuaSSE):
        # Its rates are not sums of parameters, but the levels of its curves may be.
        values += [
            value
            for name, value in model.constraints.values.items()
            if name.rate in ("birth", "death")
            and name.coefficient is None
            and model.family.quantity(name).lower == 0
        ]
    rows: dict[tuple[float, ...], None] = {}
    seen: dict[int, Value] = {}
    for factor in (factor for value in values for factor in _factors(value, root_age or 0.0, seen)):
        if (row := _affine(factor, places)) is not None:
            least = np.where(row > 0, lowest, highest)[row != 0] @ row[row != 0]
            rows.update({tuple(row.tolist()): None} if least < 0 and row[1:].any() else {})
    return tuple(rows)


def _factors(value: Value, root_age: float, seen: dict[int, Value]) -> Iterator[Value]:
    """Parts of a value that are each taken to be positive. One that varies is held at each end and knot."""
    if not isinstance(value, Expression) or id(value) in seen:
        return
    seen[id(value)] = value
    is_product = value.operator in ("multiply", "divide", "steps", "linear")
    if is_product and not any(isinstance(each, float) and each < 0 for each in value.operands):
        for operand in value.operands:
            yield from _factors(operand, root_age, seen)
    elif depends_on_age(value):
        knots = (
            age for node in nodes([value]) if node.operator in ("steps", "linear") for age in node.detail
        )
        for age in sorted({0.0, root_age, *(age for age in knots if age < root_age)}):
            yield from _factors(at_age(value, age), root_age, seen)
    else:
        yield value


def _affine(value: Value, places: dict[str, int]) -> NDArray[np.float64] | None:
    """The offset and the weights, if the value is a weighted sum of parameters."""
    if not isinstance(value, Expression) or value.operator == "parameter":
        row = np.zeros(len(places) + 1)
        if isinstance(value, Expression):
            row[places[value.detail]] = 1.0
        else:
            row[0] = value
        return row
    if value.operator not in ("add", "subtract", "multiply", "divide"):
        return None
    first, second = (_affine(operand, places) for operand in value.operands)
    if first is None or second is None:
        return None
    if value.operator in ("add", "subtract"):
        return first + second if value.operator == "add" else first - second
    if not second[1:].any() and second[0]:
        return first * float(second[0] if value.operator == "multiply" else 1 / second[0])
    return second * float(first[0]) if value.operator == "multiply" and not first[1:].any() else None
