"""The value of a continuous trait at each node, given all the data."""

from __future__ import annotations

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from ..errors import InputError
from ..models.quasse import QuaSSE
from ..search.space import Array
from .source import Source, TableOf

COLUMNS = ("mean", "sd", "lower", "upper")
_Z = NormalDist().inv_cdf(0.975)


def is_continuous(source: Source) -> bool:
    return isinstance(source.likelihood.model, QuaSSE)


def node_values(first: Source, mean_of: Callable[[TableOf], Array], threads: int) -> Array:
    """By node, `COLUMNS` of the mixture over all draws."""
    if not isinstance(model := first.likelihood.model, QuaSSE):
        raise InputError(f"{model.title} has no continuous trait. For its states, use ancestral_states.")
    centre = model.gridding.centre  # Squares about 0 could lose every digit.

    def about_centre(source: Source, x: Array) -> Array:
        means, variances = _moments(source, x, threads)
        return np.column_stack([means - centre, variances + (means - centre) ** 2])

    offset, square = mean_of(about_centre).T
    mean, sd = centre + offset, np.sqrt(np.maximum(square - offset**2, 0))
    return np.column_stack([mean, sd, mean - _Z * sd, mean + _Z * sd])


def _moments(source: Source, x: Array, threads: int) -> Array:
    """Means and variances. The parts combine, and their errors cancel, as in the likelihood."""
    model, (*on_grids, (_, exact)) = source.likelihood.model, source.likelihood.parts
    assert isinstance(model, QuaSSE)
    moments: Array = exact.marginals(x, threads).T
    for (weight, part), (_, grid) in zip(on_grids, 2 * model.gridding.weighted, strict=True):
        chances = part.marginals(x, threads)
        offsets = np.resize(grid.points - model.gridding.centre, chances.shape[1])
        mean = chances @ offsets
        moments += weight * np.array([mean, chances @ offsets**2 - mean**2])
        moments[:, ~chances.any(axis=1)] = np.nan
    moments[1] = np.maximum(moments[1], 0)
    return moments
