"""Searching on a rough grid or a smoothed curve, and then finishing on the model as it is."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from ..errors import InputError, OutOfRangeError
from ..likelihood.likelihood import Likelihood
from ..models.grids import RATIO, SMALL_TREE
from ..models.model import Model
from ..models.parameters import QUANTITIES
from ..models.quasse import QuaSSE
from ..models.shapes import Shape, Trend
from ..models.steps import Vary
from .search import Optimum, carried_over
from .space import Array, Problem, Units

_MOST_REFINEMENTS = 2
_JUMP_SLACK = 10
"""With jumps a refinement takes minutes, so an error up to this many tolerances gets only a note."""


def grid_tolerance(tips: int) -> float:
    """The error that a grid may leave in the log-likelihood of a fit."""
    return 0.01 * max(tips / SMALL_TREE, 1)


def about_grid(model: QuaSSE, tips: int) -> Iterator[str]:
    if (error := model.family.grid_error) is not None and error > grid_tolerance(tips):
        yield (
            f"The grid leaves an error of about {error:.2g} in the log-likelihood. If that matters, give the "
            f"model a step under {model.gridding.fine.step:.2g}."
        )


def saturating(likelihood: Likelihood) -> Likelihood:
    """With a ceiling on each trend in a change of state, which limits on its coefficients cannot give.

    Past saturation a likelihood still rises a little, and takes ever longer.
    """

    def limited(step: Vary) -> Shape:
        shape, quantity = step.shape, QUANTITIES.get(step.patterns[0].rate)
        if not (isinstance(shape, Trend) and quantity and quantity.kind == "transition") or shape.ceiling:
            return shape
        bounds = (each.upper for each in likelihood.model.parameters if each.kind == "transition")
        limit = max([Units.of([likelihood]).fastest_transition, *filter(math.isfinite, bounds)])
        return replace(shape, ceiling=limit)

    model = likelihood.model.reshaped(limited)
    return likelihood if model is likelihood.model else likelihood.on(model=model)


def _smoothed(model: Model, likelihood: Likelihood) -> Model:
    return model.reshaped(lambda step: step.shape.smoothed(likelihood.reach))


def maximise_on_curves(likelihood: Likelihood, search: Callable[[Problem], Optimum]) -> Optimum:
    """Any dense curve is averaged for the starts, and followed point by point for the last climb."""
    smooth = _smoothed(likelihood.model, likelihood)
    if smooth is not likelihood.model:
        rough = search(Problem.of(likelihood.on(model=smooth)))
        # One outlying measurement can take a rate to 0 at a node, where the mean did not.
        with suppress(OutOfRangeError):
            if likelihood(rough.summit.x) > -math.inf:
                return carried_over(rough, Problem.of(likelihood))
    return search(Problem.of(likelihood))


def maximise_on_grids(
    likelihood: Likelihood, model: QuaSSE, search: Callable[[Problem], Optimum]
) -> tuple[Likelihood, Optimum]:
    """The likelihood on the grid that the optimum needs, and that optimum."""
    optimum = search(Problem.of(likelihood.on(model=_smoothed(model.with_family(is_rough=True), likelihood))))
    if model.fits_jump:  # Its grid costs as much as the longest jump that it allows.
        model = model.with_family(demand=model.demand(optimum.summit.x, model.gridding.age))
        likelihood = likelihood.on(model=model)
    allowed = grid_tolerance(likelihood.tree.n_tips) * (_JUMP_SLACK if model.family.jumps else 1)
    for remaining in range(_MOST_REFINEMENTS, -1, -1):
        optimum = carried_over(optimum, Problem.of(likelihood))
        finer, value = _on_another_grid(likelihood, optimum.summit.x)
        error = abs(value - optimum.summit.loglik)
        if error <= allowed or finer is None or model.family.step or not remaining:
            break
        assert isinstance(finer.model, QuaSSE)
        likelihood, model = finer, finer.model
    return likelihood.on(model=model.with_family(grid_error=error)), optimum


def _on_another_grid(likelihood: Likelihood, x: Array) -> tuple[Likelihood | None, float]:
    """The likelihood on a finer and wider grid, and its value.

    If the limits on size allow none, the value is that on a coarser grid, which overstates the error.
    """
    model = likelihood.model
    assert isinstance(model, QuaSSE)
    with suppress(InputError):
        finer = likelihood.on(model=model.refined(x))
        assert isinstance(finer.model, QuaSSE)
        if finer.model.gridding.fine.step < model.gridding.fine.step:
            return finer, finer(x)
    step = model.gridding.fine.step * RATIO ** (1 + model.family.demand.refinements)
    return None, likelihood.on(model=model.with_family(step=step))(x)
