"""Several models of the same data: fitting each from the simpler ones, and how one lies within another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..fitting.fitting import Fit, searched
from ..likelihood.likelihood import Likelihood
from ..models.quasse import QuaSSE
from ..runtime import Checkpoint, derive_seed, random_stream
from ..search.embedding import embedded, starts_from
from ..search.space import Array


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
        given = [start for fit in simpler for start in starts_from(fit.model, fit.optimum, model)]
        count = None if starts is None else starts + len(given)
        fits[number] = searched(likelihood, count, given, own_seed, executor, checkpoint)
    return [fits[number] for number in range(len(likelihoods))]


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
    likelihood, allowed = simpler.likelihood, 1e-5
    try:
        if isinstance(simpler.model, QuaSSE) and isinstance(richer.model, QuaSSE):  # Each fit chose its grid.
            on_grid = simpler.model.with_family(demand=richer.model.family.demand)
            likelihood, allowed = likelihood.on(model=on_grid), 1e-3
        expected, (value, slope) = likelihood(x), richer.likelihood.value_and_grad(start)
    except InputError:
        return None
    if not math.isclose(value, expected, rel_tol=1e-9, abs_tol=allowed) or math.isinf(value):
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


def chi_squared_tail(statistic: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, max(statistic, 0.0)))
