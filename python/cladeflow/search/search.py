"""The search for the highest likelihood, from many starts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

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
_JUMP_STARTS = 8
"""The most by default. The model without jumps has had a whole search, and its optimum is a start."""
_RIVAL = 20
"""An optimum further below the best than this says little about how rugged the top is."""
_LEADERS = 8
_PLAUSIBLE = 6
"""An optimum further below the best than this is outside even an interval of 99.9%."""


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
    rivals: tuple[Array, ...] = ()
    """Other optima that are high enough to lie within a confidence region, the highest first."""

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
    run = partial(run_tasks, threads=threads, executor=executor, checkpoint=checkpoint, label="Starts")
    items: list[Array | int] = [np.where(np.isnan(each), plan.anchor, each) for each in given]
    outcomes: list[Summit | Failure] = []
    leaders: list[Summit] = []
    wanted = starts or len(given) + _least_starts(plan)
    while len(outcomes) < wanted:
        # Later rounds vary the best points so far, so a rugged search is spread over several.
        end = min(wanted, len(outcomes) + min(max(len(outcomes), 24), 64) if plan.is_rugged else wanted)
        items += range(len(outcomes) + len(items) - len(given), end - len(given))
        outcomes += run(_climb, items, shared=(plan, seed, [each.x for each in leaders[:_LEADERS]]))
        outcomes = _finished(outcomes, max(6, problem.tips / 50), partial(run, Starts.finish, shared=plan))
        summits, failures = split_failures(outcomes)
        items, leaders = [], _distinct(summits)
        if starts is None:
            wanted = max(wanted, _starts_needed(leaders, plan))
    best = leaders[0]
    if best.loglik == -math.inf:
        raise _impossible(problem, plan.anchor, len(outcomes))
    summit = _verified(space, best)
    return Optimum(
        summit,
        space.units,
        space.landscape.jacobian(summit.x),
        space.sizes,
        space.side(summit.x),
        tuple(-math.inf if isinstance(each, Failure) else each.loglik for each in outcomes),
        summit.evaluations + sum(each.evaluations for each in summits),
        failures,
        tuple(problem.ordered(each.x) for each in leaders[1:] if each.loglik > summit.loglik - _PLAUSIBLE),
    )


def checked_starts(starts: int | None) -> int | None:
    return None if starts is None else checks.whole_number(starts, "starts", 1, 10**6)


def carried_over(earlier: Optimum, problem: Problem) -> Optimum:
    """The optimum of a problem that differs only slightly, as by a finer grid."""
    space = Space(problem, earlier.units)
    summit = _verified(space, space.climb(earlier.summit.x, earlier.summit.curvature, _EXACT))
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
        highest = plan.finish(highest) if highest.unfinished else highest
        if highest.loglik > best.loglik + 1e-4:
            space, best = plan.space, plan.space.onward(highest, 1e-7)
        if not best.converged:
            return _verified(space, best)
    return best._replace(x=problem.ordered(best.x))


def _climb(shared: tuple[Starts, int, list[Array]], start: Array | int) -> Summit:
    plan, seed, leaders = shared
    return plan.climb(seed, start, leaders) if isinstance(start, int) else plan.climb_from(start)


def _distinct(summits: Iterable[Summit]) -> list[Summit]:
    """One for each optimum, highest first."""
    found: list[Summit] = []
    for summit in sorted(summits, key=lambda summit: -summit.loglik):
        if not found or summit.loglik < found[-1].loglik - SAME:
            found.append(summit)
    return found


def _finished(
    outcomes: list[Summit | Failure], margin: float, finish: Callable[[list[Summit]], list[Summit | Failure]]
) -> list[Summit | Failure]:
    """Takes on the climbs that may come within `margin` of the best, once for all that stopped together."""
    summits = {place: each for place, each in enumerate(outcomes) if isinstance(each, Summit)}
    floor = max((each.loglik for each in summits.values()), default=0.0) - margin
    # A negative slope presses on a limit, and may hold for a few more units of its coordinate.
    stopped = {
        place: each
        for place, each in summits.items()
        if each.unfinished and each.loglik - 5 * each.slope.clip(max=0).sum() > floor
    }
    if not stopped:
        return outcomes
    chosen, outcomes = _distinct(stopped.values()), outcomes.copy()
    for first, end in zip(chosen, finish(chosen), strict=True):
        for place, each in stopped.items():
            if first.loglik - SAME <= each.loglik <= first.loglik and isinstance(end, Summit):
                outcomes[place] = end._replace(
                    evaluations=each.evaluations + end.evaluations * (each is first)
                )
            elif each is first:
                outcomes[place] = end
    return outcomes


def _least_starts(plan: Starts) -> int:
    size, likelihoods = len(plan.anchor), plan.space.problem.likelihoods
    is_large = any(isinstance(each.model, QuaSSE) and each.tree.n_tips > SMALL_TREE for each in likelihoods)
    if size and (is_large or _fits_jumps(plan)):
        return 4  # Each takes seconds, and more follow if they disagree.
    return 1 if size == 0 else 24 if plan.is_rugged else min(2 + size, 16)


def _fits_jumps(plan: Starts) -> bool:
    models = (each.model for each in plan.space.problem.likelihoods)
    return any(isinstance(model, QuaSSE) and model.fits_jump for model in models)


def _starts_needed(leaders: list[Summit], plan: Starts) -> int:
    """Enough that no optimum is expected to be left unseen (Boender & Rinnooy Kan 1987), within a cap."""
    best = leaders[0]
    if best.loglik == -math.inf:
        return 32
    optima = sum(each.loglik > best.loglik - _RIVAL for each in leaders)
    cap = max(24, min(256, max(2 * len(best.x) ** 2, 64), 400_000 // plan.space.problem.tips))
    # With hidden classes the best optimum often has a far smaller basin than that rule allows for.
    needed = 0 if optima == 1 else cap if plan.is_rugged else min(2 * optima**2 + 3 * optima + 2, cap)
    # An estimate on a bound marks weak data, which often have a second optimum.
    needed = max(needed, _WEAK_STARTS) if len(best.x) > 2 and plan.space.side(best.x).any() else needed
    return min(needed, _JUMP_STARTS) if _fits_jumps(plan) else needed


def _verified(space: Space, summit: Summit) -> Summit:
    """The same optimum, refined, with hidden classes in order and its curvature measured."""
    summit = space.onward(summit, _EXACT, verify=True)
    ordered = space.problem.ordered(summit.x)
    if np.allclose(ordered, summit.x, 1e-6, 0):  # Classes that are alike may swap by rounding alone.
        return summit._replace(x=ordered)
    moved = space.climb(ordered, summit.curvature, _EXACT, verify=True)
    return moved._replace(evaluations=summit.evaluations + moved.evaluations)


def _impossible(problem: Problem, x: Array, starts: int) -> InputError:
    reason = (
        "The model cannot give these data. Look for a change of state that it forbids, sisters that differ "
        "across edges of length 0, a rate or sampling fraction fixed at 0, or root weight on the wrong state."
    )
    try:
        for likelihood, own in problem.at(x):
            likelihood(own)
    except InputError as error:
        reason = f"{error} Give start= values at which the model holds."
    return InputError(f"The likelihood is 0 at every start ({starts} tried). {reason}")
