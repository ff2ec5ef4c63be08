"""Fitting a continuous trait: search on a rough grid, then refine the grid until it holds at the optimum."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..likelihood.likelihood import Likelihood
from ..models.grids import SMALL_TREE
from ..models.quasse import QuaSSE
from .search import Optimum, carried_over
from .space import Problem

_MOST_REFINEMENTS = 2


def grid_tolerance(tips: int) -> float:
    """The error that a grid may leave in the log-likelihood of a fit."""
    return 0.01 * max(tips / SMALL_TREE, 1)


def about_grid(model: QuaSSE, tips: int) -> Iterator[str]:
    if (error := model.family.grid_error) is not None and error > grid_tolerance(tips):
        yield (
            f"The grid leaves an error of about {error:.2g} in the log-likelihood. If that matters, give the "
            f"model a step under {model.gridding.fine.step:.2g}."
        )


def maximise_on_grids(
    likelihood: Likelihood, model: QuaSSE, search: Callable[[Problem], Optimum]
) -> tuple[Likelihood, Optimum]:
    """The likelihood on the grid that the optimum needs, and that optimum."""
    optimum = search(Problem.of(likelihood.on(model=model.with_family(is_rough=True))))
    for remaining in range(_MOST_REFINEMENTS, -1, -1):
        optimum = carried_over(optimum, Problem.of(likelihood))
        x = optimum.summit.x
        finer = likelihood.on(model=model.refined(x))
        error = abs(finer(x) - optimum.summit.loglik)
        if error <= grid_tolerance(likelihood.tree.n_tips) or model.family.step or not remaining:
            break
        assert isinstance(finer.model, QuaSSE)
        likelihood, model = finer, finer.model
    return likelihood.on(model=model.with_family(grid_error=error)), optimum
