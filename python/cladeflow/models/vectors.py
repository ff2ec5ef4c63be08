"""Between dicts of named values and arrays in the order of a model's free parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.wording import listed
from ..errors import InputError
from . import checks
from .expressions import evaluate
from .names import Name, NameIndex, Pattern

if TYPE_CHECKING:
    from .recipe import Recipe


def vector(model: Recipe, params: Any) -> np.ndarray:
    names = model.names
    if hasattr(params, "items"):
        if len(params) != len(names) or not all(name in params for name in names):
            params = free_values(model, params)
            if lacking := [name for name in names if name not in params]:
                raise InputError(f"No value was given for {listed(lacking)}.")
        params = [params[name] for name in names]
    try:
        values = np.array(params, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"Parameters must be numbers, in a dict or an array, unlike {params!r}.") from None
    if values.shape != (len(names),):
        raise InputError(
            f"The model has {len(names)} free parameters ({listed(names)}), but the values have the "
            f"shape {values.shape}."
        )
    return values


def free_values(model: Recipe, params: Any) -> dict[str, float]:
    quantities = model.constraints.values
    exact, index = {str(name): name for name in quantities}, NameIndex(quantities)
    free = {member: each for each in model.parameters for member in each.members}
    by_name: dict[str, float] = {}
    by_pattern: dict[str, float] = {}
    for key, given in checks.mapping(params, "The parameters").items():
        value = checks.number(given, key)
        if key in exact:
            names, found = [exact[key]], by_name
            if isinstance(fixed := quantities[exact[key]], float) and not math.isclose(fixed, value):
                raise InputError(f"{key} is fixed at {fixed:g}, so it cannot be {value:g}.")
        else:
            names, found = index.select_values(Pattern.parse(key)), by_pattern
        for each in (free[name] for name in names if name in free):
            if not math.isclose(found.setdefault(each.name, value), value):
                tied = " = ".join(map(str, each.members[:4]))
                raise InputError(f"{tied} cannot be both {found[each.name]:g} and {value:g}.")
    return by_pattern | by_name


def class_orders(model: Recipe, points: np.ndarray) -> np.ndarray:
    """For each row, the hidden classes by rising turnover at the present; under Mk, by the trait's rates."""
    process, size = model.unsampled, len(model.unsampled.labels)
    if process.is_mk:
        events = [(i, rate) for i, j, rate in process.moves() if process.observed[i] != process.observed[j]]
    else:
        events = [*((split[0], split[3]) for split in process.splits()), *enumerate(process.death.tolist())]
    rates = evaluate([rate for _, rate in events], dict(zip(model.names, points.T, strict=True)))
    speeds = np.zeros((len(points), len(model.family.hidden)))
    for (state, _), rate in zip(events, rates, strict=True):
        speeds[:, state // size] += rate
    return np.argsort(speeds, kind="stable")


def ordered(model: Recipe, x: np.ndarray) -> np.ndarray:
    """The same process with its hidden classes in order of turnover, if the constraints allow that."""
    hidden = model.family.hidden
    if len(hidden) == 1:
        return x
    (order,) = class_orders(model, x[None])
    source = {new: hidden[old] for new, old in zip(hidden, order, strict=True)}
    before = model.values(x)
    wanted = {str(name): before.get(str(with_classes(name, source))) for name in model.constraints.values}
    if None in wanted.values():
        return x
    moved = np.array([wanted[name] for name in model.names])
    inside = all(
        each.lower <= value <= each.upper for each, value in zip(model.parameters, moved, strict=True)
    )
    same = np.allclose(list(model.values(moved).values()), np.array([*wanted.values()]), rtol=1e-12, atol=0)
    shapes = model.constraints.shapes
    alike = all(shapes.get(with_classes(name, source)) == shape for name, shape in shapes.items())
    return moved if inside and same and alike else x


def with_classes(name: Name, classes: Mapping[str, str]) -> Name:
    if name.hidden is None:
        return name
    return name._replace(hidden="->".join(classes[each] for each in name.hidden.split("->")))
