"""Several models of the same data: fitting each from the simpler ones, and how one lies within another."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..fitting.fitting import Fit, searched
from ..likelihood.likelihood import Likelihood
from ..models.family import DIVERSIFICATION, Discrete
from ..models.model import Model
from ..models.parameters import Parameter
from ..models.process import Process
from ..runtime import Checkpoint, derive_seed, random_stream
from ..search.space import Array, Units


def fit_in_order(
    likelihoods: Sequence[Likelihood],
    made: Sequence[Fit],
    starts: int | None,
    seed: int,
    executor: Executor | None,
    checkpoint: Checkpoint | None,
) -> list[Fit]:
    """A fit for each. Those with fewer parameters go first, and they and `made` start the others off."""
    fits: dict[int, Fit] = {}
    for number, likelihood in sorted(enumerate(likelihoods), key=lambda pair: len(pair[1].names)):
        model, own_seed = likelihood.model, derive_seed(seed, number) >> 24
        simpler = [fit for fit in (*made, *fits.values()) if fit.n_params <= len(model.names)]
        given = [start for fit in simpler for start in _starts_from(fit, model)]
        count = None if starts is None else starts + len(given)
        fits[number] = searched(likelihood, count, given, own_seed, executor, checkpoint)
    return [fits[number] for number in range(len(likelihoods))]


def _starts_from(fit: Fit, model: Model) -> Iterator[Array]:
    """The simpler fit itself; and with the new states or classes pulled apart, as no slope may do."""
    start = embedded(fit.model, fit.x, model)
    yield start
    classes = model.family.hidden
    if len(classes) == len(fit.model.family.hidden) and is_dependent(model) and not is_dependent(fit.model):
        yield from source_starts(start, model, fit.optimum.units)
    if len(classes) > len(fit.model.family.hidden):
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
        return 1.5 if origin == state else 0.5
    if parameter.kind == "transition" and target and len(parameter.members) == 1:
        return 3.0 if origin == state else 0.02 if target == state else 1.0
    return 1.0


def embedded(source: Model, x: Array, model: Model) -> Array:
    """With NaN for the parameters of which the source says nothing."""
    values = model.start_from(source, x)
    return np.array([values.get(name, np.nan) for name in model.names])


class Nesting(NamedTuple):
    """How a simpler model lies within a richer one."""

    on_boundary: bool
    """It holds some of the richer one's parameters at the end of their range."""
    has_idle_parameters: bool
    """Within it some have no effect, as the rate of change between two classes that are alike."""


def nesting(simpler: Fit, richer: Fit) -> Nesting | None:
    """None unless the richer model gives the simpler one's likelihood at an arbitrary point of it."""
    if simpler.n_params > richer.n_params:
        return None
    random = random_stream(0)
    x = _arbitrary_point(simpler, random)
    start = embedded(simpler.model, x, richer.model)
    start = np.where(np.isnan(start), _arbitrary_point(richer, random), start)
    try:
        expected, (value, slope) = simpler.likelihood(x), richer.likelihood.value_and_grad(start)
    except InputError:
        return None
    if not math.isclose(value, expected, rel_tol=1e-9, abs_tol=1e-5) or math.isinf(value):
        return None
    ends = np.array([(each.lower, each.upper) for each in richer.model.parameters]).reshape(-1, 2)
    idle = np.abs(slope * richer.optimum.sizes) < 1e-9 * abs(value)
    gains_classes = len(richer.model.family.hidden) > len(simpler.model.family.hidden)
    return Nesting(bool((start[:, None] == ends).any()), gains_classes or bool(idle.any()))


def _arbitrary_point(fit: Fit, random: np.random.Generator) -> Array:
    """Near the estimates, with no two values alike and none on a bound."""
    space = fit.space
    step = np.minimum(fit.optimum.sizes, space.upper - space.lower) * random.uniform(0.05, 0.15, fit.n_params)
    return np.asarray(np.where(fit.x + step < space.upper, fit.x + step, fit.x - step))


def is_dependent(model: Model) -> bool:
    """Whether the model lets speciation or extinction differ between the trait's states."""
    groups: dict[Any, list[Any]] = {}
    if not isinstance(model.family, Discrete):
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


def chi_squared_tail(statistic: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, max(statistic, 0.0)))
