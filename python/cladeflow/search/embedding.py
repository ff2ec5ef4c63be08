"""Starts for a model from the optimum of a simpler one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..models.diffusing import Diffusing
from ..models.family import DIVERSIFICATION, Discrete
from ..models.model import Model
from ..models.parameters import Parameter
from ..models.process import Process
from ..models.quasse import QuaSSE
from .search import Optimum
from .space import Array, Units


def starts_from(source: Model, optimum: Optimum, model: Model) -> Iterator[Array]:
    """The simpler optimum; and that with the new states or classes pulled apart, as no slope may do."""
    start = embedded(source, optimum.summit.x, model)
    yield start
    classes = model.family.hidden
    if len(classes) == len(source.family.hidden) and is_dependent(model) and not is_dependent(source):
        yield from source_starts(start, model, optimum.units)
    if len(classes) > len(source.family.hidden):
        factors = {name: 1.4 if number % 2 else 0.7 for number, name in enumerate(classes)}
        rates = (
            each.parts.hidden if each.kind in ("birth", "death", "turnover") else None
            for each in model.parameters
        )
        yield start * [factors.get(name or "", 1.0) for name in rates]


def source_starts(center: Array, model: Model, units: Units) -> Iterator[Array]:
    """Each state in turn as the fast source of the others, where a second optimum often lies."""
    floors = [
        units.transition if each.kind == "transition" else units.splits / 3 for each in model.parameters
    ]
    for state in model.labels if len(model.labels) > 1 else ():
        factors = np.array([_as_source(each, state) for each in model.parameters])
        yield np.where(factors == 1, center, np.maximum(center, floors) * factors)


def _as_source(parameter: Parameter, state: str) -> float:
    """The factor on a parameter that makes a state diversify fast, and be left but hardly entered."""
    origin, _, target = (parameter.parts.state or "").partition("->")
    if parameter.kind in ("birth", "death", "turnover") and origin:
        return 1.5 if state in (origin, origin.rpartition(",")[0]) else 0.5
    if parameter.kind == "transition" and target and len(parameter.members) == 1:
        return 3.0 if origin == state else 0.02 if target == state else 1.0
    return 1.0


def embedded(source: Model, x: Array, model: Model) -> Array:
    """With NaN for the parameters of which the source says nothing."""
    values = model.start_from(source, x)
    return np.array([values.get(name, np.nan) for name in model.names])


def is_dependent(model: Model) -> bool:
    """Whether the model lets speciation or extinction differ between the trait's states."""
    groups: dict[Any, list[Any]] = {}
    if isinstance(model, QuaSSE) and model.responds:
        return True
    if not isinstance(model.family, Discrete | Diffusing):
        return any(map(_differs_by_label, model.template.classes))
    for name, value in model.constraints.values.items():
        if name.rate in (*DIVERSIFICATION, "survival") and name.state:
            groups.setdefault(name._replace(state=None), []).append(value)
    return any(len(set(map(repr, values))) > 1 for values in groups.values())


def _differs_by_label(process: Process) -> bool:
    """For models whose names do not say: whether any two labels have different sets of rates."""
    if process.is_mk:
        return False
    rates: dict[str, set[str]] = {}
    for label, *own in zip(process.observed, process.total_births(), process.death.tolist(), strict=True):
        rates.setdefault(label, set()).add(repr(own))
    return any(each != rates[process.labels[0]] for each in rates.values())
