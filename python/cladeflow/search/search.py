"""The search for the highest likelihood, from many starts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..models import checks
from ..models.grids import SMALL_TREE
from ..models.quasse import QuaSSE
from ..runtime import Checkpoint, Failure, run_tasks, split_failures
from .space import Array, Problem, Space, Summit, Units
from .starts import Starts, anchored

SAME = 0.01
"""Log-likelihoods this close count as one optimum."""
_EXACT = 1e-9
_WEAK_STARTS = 24
_RIVAL = 20
"""An optimum further below the best than this says little about how rugged the top is."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best summit, with what is needed to read its curvature, and the record of the search."""

    summit: Summit
    units: Units
    jacobian: Array
    sizes: Array
    side: Array
    """-1 for each parameter at its lower end, 1 at its upper, and 0 between."""
    logliks: tuple[float, ...]
    """Where each start ended."""
    evaluations: int
    failures: tuple[Failure, ...] = ()

    @property
    def reached(self) -> int:
        """How many starts came to the best value."""
        return max(sum(value > self.summit.loglik - SAME for value in self.logliks), 1)


def maximise(
    problem: Problem,
    *,
    starts: int | None = None,
    given: Sequence[Array] = (),
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: Checkpoint | None = None,
) -> Optimum:
    """Climbs from `starts` points, or by default from as many as the number of optima found calls for.

    Args:
        given: The first starts, all of which are used. NaN stands for a value left to the search.
    """
    starts = checked_starts(starts)
    plan = anchored(problem)
    space = plan.space
    items: list[Array | int] = [np.where(np.isnan(each), plan.anchor, each) for each in given]
    outcomes: list[Summit | Failure] = []
    best, wanted = None, starts or len(given) + _least_starts(plan)
    while len(outcomes) < wanted:
        # Later rounds start near the best point so far, so a rugged search is spread over several.
        end = min(wanted, len(outcomes) + max(len(outcomes), 24) if plan.is_rugged else wanted)
        items += range(len(outcomes) + len(items) - len(given), end - len(given))
        outcomes += run_tasks(
            _climb,
            items,
            shared=(plan, seed, best and best.x),
            threads=threads,
            executor=executor,
            checkpoint=checkpoint,
            label="Starts",
        )
        summits, failures = split_failures(outcomes)
        items, best = [], max(summits, key=lambda summit: summit.loglik)
        if starts is None:
            wanted = max(wanted, _starts_needed([summit.loglik for summit in summits], plan))
            # An estimate on a bound marks weak data, which often have a second optimum.
            if len(best.x) > 2 and space.side(best.x).any():
                wanted = max(wanted, _WEAK_STARTS)
    assert best is not None
    if best.loglik == -math.inf:
        raise _impossible(problem, plan.anchor, len(outcomes))
    summit = _in_order(space, space.onward(best, _EXACT, verify=True))
    return Optimum(
        summit,
        space.units,
        space.landscape.jacobian(summit.x),
        space.sizes,
        space.side(summit.x),
        tuple(-math.inf if isinstance(each, Failure) else each.loglik for each in outcomes),
        summit.evaluations + sum(each.evaluations for each in summits),
        failures,
    )


def checked_starts(starts: int | None) -> int | None:
    return None if starts is None else checks.whole_number(starts, "starts", 1, 10**6)


def carried_over(earlier: Optimum, problem: Problem) -> Optimum:
    """The optimum of a problem that differs only slightly, as by a finer grid."""
    space = Space(problem, earlier.units)
    summit = _in_order(space, space.climb(earlier.summit.x, earlier.summit.curvature, _EXACT, verify=True))
    return replace(
        earlier,
        summit=summit,
        jacobian=space.landscape.jacobian(summit.x),
        side=space.side(summit.x),
        logliks=tuple(value - earlier.summit.loglik + summit.loglik for value in earlier.logliks),
        evaluations=earlier.evaluations + summit.evaluations,
    )


def resume(problem: Problem, earlier: Optimum, starts: int, seed: int) -> Summit:
    """The best of a few climbs on this thread, the first from the optimum of like data."""
    space, old = Space(problem, earlier.units), earlier.summit
    best = space.climb(old.x, old.curvature, 1e-7)
    if starts > 1 or not best.converged:
        plan = anchored(problem)
        others = [plan.climb(seed, number) for number in range(max(starts - 1, 1))]
        highest = max(others, key=lambda summit: summit.loglik)
        if highest.loglik > best.loglik + 1e-4:
            space, best = plan.space, plan.space.onward(highest, 1e-7)
        if not best.converged:
            return _in_order(space, space.onward(best, _EXACT, verify=True))
    return best._replace(x=problem.ordered(best.x))


def _climb(shared: tuple[Starts, int, Array | None], start: Array | int) -> Summit:
    plan, seed, best = shared
    return plan.climb(seed, start, best) if isinstance(start, int) else plan.climb_from(start)


def _least_starts(plan: Starts) -> int:
    size, likelihoods = len(plan.anchor), plan.space.problem.likelihoods
    if size and any(isinstance(each.model, QuaSSE) and each.tree.n_tips > SMALL_TREE for each in likelihoods):
        return 4  # Each takes seconds, and more follow if they disagree.
    return 1 if size == 0 else 24 if plan.is_rugged else min(2 + size, 16)


def _starts_needed(logliks: list[float], plan: Starts) -> int:
    """Enough that no optimum is expected to be left unseen (Boender & Rinnooy Kan 1987), within a cap."""
    values = np.sort([value for value in logliks if value > max(logliks) - _RIVAL])
    if not values.size:
        return 32
    optima = 1 + int(np.count_nonzero(np.diff(values) > SAME))
    tips = sum(each.tree.n_tips for each in plan.space.problem.likelihoods)
    cap = max(24, min(192, 400_000 // tips))
    # With hidden classes the best optimum often has a far smaller basin than that rule allows for.
    return 0 if optima == 1 else cap if plan.is_rugged else min(2 * optima**2 + 3 * optima + 2, cap)


def _in_order(space: Space, summit: Summit) -> Summit:
    """The same optimum with hidden classes in order, and its curvature measured there."""
    ordered = space.problem.ordered(summit.x)
    return summit if np.array_equal(ordered, summit.x) else space.climb(ordered, None, _EXACT, verify=True)


def _impossible(problem: Problem, x: Array, starts: int) -> InputError:
    reason = (
        "The model cannot give these data. Look for a change of state that it forbids, sisters that differ "
        "across edges of length 0, a rate or sampling fraction fixed at 0, or root weight on the wrong state."
    )
    try:
        for likelihood, slots in zip(problem.likelihoods, problem.slots, strict=True):
            likelihood(x[list(slots)])
    except InputError as error:
        reason = f"{error} Give start= values at which the model holds."
    return InputError(f"The likelihood is 0 at every start ({starts} tried). {reason}")
