"""Searching on a rough grid or a smoothed curve, and then finishing on the model as it is."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ..errors import InputError, OutOfRangeError
from ..likelihood.likelihood import Likelihood
from ..models.grids import RATIO, SMALL_TREE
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


def _saturating(likelihood: Likelihood) -> Likelihood:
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


def maximise_refined(
    given: Sequence[Likelihood],
    problem_of: Callable[[Sequence[Likelihood]], Problem],
    search: Callable[[Problem], Optimum],
) -> tuple[Problem, Optimum]:
    """Starts climb on rough grids and averaged curves. The last climb is on the problem that is returned."""
    likelihoods = [_saturating(each) for each in given]
    problem, rough = problem_of(likelihoods), [_rough(each) for each in likelihoods]
    if all(map(operator.is_, rough, likelihoods)):
        return problem, search(problem)
    optimum = search(problem_of(rough))
    problem = problem_of([_for_its_jumps(*each) for each in problem.at(optimum.summit.x)])
    if not all(_is_possible(*each) for each in problem.at(optimum.summit.x)):
        optimum = search(problem)
    for remaining in range(_MOST_REFINEMENTS, -1, -1):
        optimum = carried_over(optimum, problem)
        checked, finer = zip(*(_checked(*each) for each in problem.at(optimum.summit.x)), strict=True)
        if not (remaining and any(finer)):
            break
        problem = problem_of([new or old for new, old in zip(finer, problem.likelihoods, strict=True)])
    return problem_of(checked), optimum


def _rough(likelihood: Likelihood) -> Likelihood:
    model = likelihood.model
    model = model.with_family(is_rough=True) if isinstance(model, QuaSSE) else model
    model = model.reshaped(lambda step: step.shape.smoothed(likelihood.reach))
    return likelihood if model is likelihood.model else likelihood.on(model=model)


def _for_its_jumps(likelihood: Likelihood, x: Array) -> Likelihood:
    """A grid costs as much as the longest jump that it allows."""
    if not (isinstance(model := likelihood.model, QuaSSE) and model.fits_jump):
        return likelihood
    return likelihood.on(model=model.with_family(demand=model.demand(x, model.gridding.age)))


def _is_possible(likelihood: Likelihood, x: Array) -> bool:
    """One outlying measurement of a curve can take a rate to 0 at a node, where their mean did not."""
    with suppress(OutOfRangeError):
        return likelihood(x) > -math.inf
    return False


def _checked(likelihood: Likelihood, x: Array) -> tuple[Likelihood, Likelihood | None]:
    """The likelihood, knowing the error of any grid; and one on a finer grid, if that is called for."""
    if not isinstance(model := likelihood.model, QuaSSE):
        return likelihood, None
    finer, value = _on_another_grid(likelihood, x)
    error = abs(value - likelihood(x))
    allowed = grid_tolerance(likelihood.tree.n_tips) * (_JUMP_SLACK if model.family.jumps else 1)
    is_settled = error <= allowed or model.family.step
    return likelihood.on(model=model.with_family(grid_error=error)), None if is_settled else finer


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
