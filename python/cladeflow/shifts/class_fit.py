"""Rate shifts under the birth-death-shift model: the search for its three hyperparameters."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np

from ..data import Tree
from ..errors import FitWarning
from ..fitting.fitting import fit_likelihood
from ..likelihood.likelihood import Likelihood
from ..models import checks
from ..models.clades import Clade
from ..models.custom import Custom
from ..models.named import BirthDeath
from ..models.process import Process
from ..runtime import PathLike, random_stream, run_tasks, split_failures, start_run, thread_count
from ..search.search import SAME
from ..search.space import CONVERGED, Problem, Space, Summit, Units
from .branches import splitting_tree
from .class_result import RateShifts, Search
from .rate_classes import LEVELS, RATES, ROOT, SPREAD, RateClasses, clade_fractions
from .sampling import Sampling

MOST_SHIFTS_PER_SPLIT = 0.2
"""With more, a class no longer lasts long enough to describe a clade, and the rates average out."""
FEWEST_SHIFTS = 1e-3
"""About how many shifts the whole tree has at the least rate that is tried."""
_ENOUGH_STARTS = 16
_LEVEL_STEP = 0.65
"""About the distance between neighbouring levels of a rate, in units of `spread`."""
_Z = 1.96
_WIDEST_MARGIN = 10.0
_ROUGH_PER_TIP = 5e-5
"""The tolerance under which starts are climbed, at twice the speed. The true error is a thousandth of it."""


def rate_shifts(
    tree: Tree,
    *,
    sampling: Sampling | None = None,
    levels: int = LEVELS,
    spread: float = SPREAD,
    birth: float | Sequence[float] | None = None,
    death: float | Sequence[float] | None = None,
    shift_rate: float | None = None,
    fitting: str = "joint",
    starts: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> RateShifts:
    """Finds where on a dated tree speciation and extinction changed, and their rates on every branch.

    Each lineage, seen or not, moves between classes of rates (Höhna et al. 2019). The medians of the rates
    and the rate of shifts are fitted by maximum likelihood, and the branches are then read off exactly.

    Args:
        sampling: The fraction of living species in the tree, a `Richness`, or a `CladeSampling`.
        levels: How many values speciation takes, and as many extinction. Each pair is a class.
        spread: The standard deviation of the logarithm of a rate among the classes.
        birth: Holds the median speciation rate at this value, in place of fitting it. A list, with another
            for `death`, gives the rates of each class in place of the quantiles.
        death: The same for extinction. If fitted, it is at most the median of speciation.
        shift_rate: The same for the rate of shifts per lineage. If fitted, it is at most a fifth of that.
        fitting: "joint", or "two-step", which takes the two medians from the constant-rate model.
        starts: How many points to climb from: by default 16 up to 1,500 tips, and fewer on larger trees,
            with more beside the best of them where there may be other optima.
        seed: For the starts, and for the stochastic maps behind `shift_counts` and `rates_through_time`.
    """
    thread_count(threads)
    checks.choice(fitting, "fitting", ("joint", "two-step"))
    held = {
        name: value
        for name, value in zip(RATES, (birth, death, shift_rate), strict=True)
        if value is not None
    }
    classes = RateClasses.of(
        held.get("birth", 1), held.get("death", 0), 0 if shift_rate is None else shift_rate, levels, spread
    )
    tree = splitting_tree(Tree.from_object(tree))
    explores = starts is None
    if starts is None:
        starts = max(2 if tree.n_tips <= 50_000 else 1, min(_ENOUGH_STARTS, 24_000 // tree.n_tips))
    starts = checks.whole_number(starts, "starts", 1, 1000)
    fractions = clade_fractions(tree, sampling)
    about = {"classes": classes, "held": list(held), "fitting": fitting, "starts": (starts, explores)}
    opened, seed = start_run(checkpoint, seed, tree=tree, sampling=list(fractions.items()), **about)

    constant, constant_loglik, margins = _constant_rates(tree, fractions, threads)
    free = tuple(name for name in RATES if name not in held and (fitting == "joint" or name == "shift_rate"))
    classes = replace(classes, **{name: value for name, value in constant.items() if name not in held})
    converged, logliks = True, []
    if free:
        surface = Surface(tree, fractions, classes, free)
        rough = surface.space(threads, _ROUGH_PER_TIP * max(tree.n_tips, 2000))
        run = {"threads": threads, "executor": executor, "checkpoint": opened}
        climb = partial(_climb_all, rough, run)
        summits = climb(surface.starts(rough, starts, seed))
        if explores and starts < _ENOUGH_STARTS:
            summits = surface.explored(summits, climb)
        best = max(summits, key=lambda summit: summit.loglik)
        best = surface.space(threads).climb(best.x, best.curvature, CONVERGED / 2)
        classes = replace(classes, **surface.values(dict(zip(free, best.x.tolist(), strict=True))))
        converged, logliks = best.converged, [summit.loglik for summit in summits]
    if not converged:
        warnings.warn(
            "The search for the hyperparameters did not converge. Try more starts.", FitWarning, stacklevel=2
        )
    search = Search(
        free, converged, tuple(logliks), constant_loglik, margins * (not {"birth", "death"} <= held.keys())
    )
    return RateShifts.at(tree, tuple(fractions.items()), classes, search, seed, threads)


def _climb_all(space: Space, run: dict[str, Any], starts: list[np.ndarray]) -> list[Summit]:
    points = [start.clip(space.lower, space.upper) for start in starts]
    return list(split_failures(run_tasks(_climb, points, shared=space, label="Starts", **run))[0])


def _climb(space: Space, start: np.ndarray) -> Summit:
    return space.climb(start, None, CONVERGED)


def _constant_rates(
    tree: Tree, fractions: Mapping[Clade | None, float], threads: int | None
) -> tuple[dict[str, Any], float, np.ndarray]:
    """The fit with no shifts, its log-likelihood, and the margins that `Search` holds."""
    model = BirthDeath(sampling=fractions[None]).bound({"birth": (0.01 / tree.root_age, None)})
    if clades := {f"c{number}": clade for number, clade in enumerate(fractions) if clade}:
        model = model.split(clades, sampling={name: fractions[clade] for name, clade in clades.items()})
    fit = fit_likelihood(Likelihood(model, tree, root=ROOT, threads=threads), starts=1, seed=0)
    reaches = [fit.quadratic.reach(gradient, _Z) for gradient in np.array([[1.0, 0], [0, 1], [1, -1]])]
    return fit.params, fit.loglik, np.minimum(np.array(reaches) / fit.params["birth"], _WIDEST_MARGIN)


@dataclass(frozen=True)
class Surface:
    """The likelihood in the median of speciation, and the other two rates as multiples of that."""

    tree: Tree
    fractions: Mapping[Clade | None, float]
    classes: RateClasses
    """With the values that are held, and otherwise those of the constant-rate model."""
    free: tuple[str, ...]

    def values(self, point: Mapping[str, Any]) -> dict[str, Any]:
        birth = point.get("birth", self.classes.birth)
        return {name: birth if name == "birth" else birth * point[name] for name in self.free}

    def process(self, **point: Any) -> Process:
        return self.classes.process(self.fractions, **self.values(point))

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {
            "birth": (0.01 / self.tree.root_age, 100 * max(self.classes.birth, 1 / self.tree.root_age)),
            "death": (0.0, 1.0),
            "shift_rate": (FEWEST_SHIFTS / self.tree.n_tips, MOST_SHIFTS_PER_SPLIT),
        }

    def space(self, threads: int | None, tolerance: float | None = None) -> Space:
        # A search moves in the logarithm of a parameter down to a tenth of its size, and evenly below that.
        sizes = {
            "birth": self.classes.birth / 10,
            "death": 1.0,
            "shift_rate": min(10 / self.tree.n_tips, 0.1),
        }
        sizes["birth"] = max(sizes["birth"], self.bounds["birth"][0])
        start = {name: sizes[name] for name in self.free}
        bounds = {name: self.bounds[name] for name in self.free}
        likelihood = Likelihood(
            Custom(self.process, start, bounds=bounds),
            self.tree,
            root=ROOT,
            threads=threads,
            tolerance=tolerance,
        )
        return Space(Problem.of(likelihood), Units.of([likelihood]))

    def explored(
        self, summits: list[Summit], climb: Callable[[list[np.ndarray]], list[Summit]]
    ) -> list[Summit]:
        """With climbs from beside the best summit, for as long as they find a higher one.

        Optima differ in which levels stand for the tree's commonest rates, so they lie about a level apart.
        A search is spared this if its starts agree and extinction is low, which makes those ridges faint.
        """
        height = attrgetter("loglik")
        best = max(summits, key=height)
        agreed = all(each.loglik > best.loglik - SAME for each in summits)
        if agreed and dict(zip(self.free, best.x, strict=True)).get("death", 0) < 0.5:
            return summits
        steps = _LEVEL_STEP * self.classes.spread * np.eye(len(self.free))
        moves = [step for step, name in zip(steps, self.free, strict=True) if name != "shift_rate"]
        while moves:
            summits = [*summits, *climb([best.x * np.exp(sign * move) for move in moves for sign in (-1, 1)])]
            last, best = best, max(summits, key=height)
            if best.loglik < last.loglik + 1:
                break
        return summits

    def starts(self, space: Space, count: int, seed: int) -> list[np.ndarray]:
        """The likeliest of a few draws in each of `count` strata of speciation, along which optima differ."""
        random = random_stream(seed)
        fraction = min(self.classes.death / self.classes.birth, 1)
        points = []
        for stratum in range(count):
            draws = []
            for death, shift_rate in product(
                (fraction, np.clip(random.uniform(-0.2, 1.2), 0, 1)), (0.003, 0.04)
            ):
                # Any level of speciation may be the one that most of the tree has.
                level = ((stratum + random.uniform()) / count - 0.5) * 3 * self.classes.spread
                birth = self.classes.birth * np.exp(level) * np.sqrt((1.1 - fraction) / (1.1 - death))
                point = {
                    "birth": birth,
                    "death": death,
                    "shift_rate": shift_rate * np.exp(random.normal(0, 0.5)),
                }
                draws.append([point[name] for name in self.free])
            points.append(space.highest(np.array(draws)))
        return points
