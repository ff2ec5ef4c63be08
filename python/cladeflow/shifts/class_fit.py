"""Rate shifts under the birth-death-shift model: the search for its three hyperparameters."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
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
_WITHIN_REACH, _WITHIN_REACH_PER_TIP = 5.0, 1e-3
"""The most that a climb is taken to gain, from a point that is meant to be an optimum already."""
_Z = 1.96
_WIDEST_MARGIN = 10.0
_ROUGH_PER_TIP = 1e-4
"""The tolerance under which starts are climbed, at thrice the speed. The true error is a thousandth of it."""
_RIVAL = 2.0
"""An optimum within this much of the best log-likelihood explains the tree about as well."""

Climb = Callable[[list[np.ndarray], np.ndarray | None], list[Summit]]
"""Takes starts, and any first guess at the curvature."""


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
        starts: How many points to climb from: by default 16 up to 1,500 tips, and fewer on larger trees.
            The search then goes on from the best of them to the optima that other levels give.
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
    if starts is None:
        starts = max(2 if tree.n_tips <= 50_000 else 1, min(_ENOUGH_STARTS, 24_000 // tree.n_tips))
    starts = checks.whole_number(starts, "starts", 1, 1000)
    fractions = clade_fractions(tree, sampling)
    about = {"classes": classes, "held": list(held), "fitting": fitting, "starts": starts}
    opened, seed = start_run(checkpoint, seed, tree=tree, sampling=list(fractions.items()), **about)

    constant, constant_loglik, margins = _constant_rates(tree, fractions, threads)
    free = tuple(name for name in RATES if name not in held and (fitting == "joint" or name == "shift_rate"))
    classes = replace(classes, **{name: value for name, value in constant.items() if name not in held})
    search = Search(free, True, (), constant_loglik, margins * (not {"birth", "death"} <= held.keys()))
    if free:
        surface = Surface(tree, fractions, classes, free)
        run = {"threads": threads, "executor": executor, "checkpoint": opened}
        tolerance = _ROUGH_PER_TIP * max(tree.n_tips, 2000)
        rough = surface.space(threads, tolerance)
        # A climb that asks for less than the rough likelihood's error spends its steps on noise.
        goal = tolerance / 50
        climb = partial(_climb_all, rough, goal, run)
        summits = surface.explored(
            rough, climb(surface.starts(rough, starts, seed), None), climb, min(10 * goal, 1)
        )
        best = max(summits, key=attrgetter("loglik"))
        rivals = [surface.classes_at(each.x) for each in summits if each.loglik > best.loglik - _RIVAL]
        best = surface.space(threads).climb(best.x, best.curvature, CONVERGED / 2)
        classes = surface.classes_at(best.x)
        search = replace(
            search,
            converged=best.converged,
            logliks=tuple(summit.loglik for summit in summits),
            rival_shift_rates=tuple(float(rival.shift_rate) for rival in rivals),
        )
    if not search.converged:
        warnings.warn(
            "The search for the hyperparameters did not converge. Try more starts.", FitWarning, stacklevel=2
        )
    return RateShifts.at(tree, tuple(fractions.items()), classes, search, seed, threads)


def _climb_all(
    space: Space, goal: float, run: dict[str, Any], starts: list[np.ndarray], curvature: np.ndarray | None
) -> list[Summit]:
    tasks = [(start, curvature, goal) for start in starts]
    return list(split_failures(run_tasks(_climb, tasks, shared=space, label="Starts", **run))[0])


def _climb(space: Space, task: tuple[np.ndarray, np.ndarray | None, float]) -> Summit:
    return space.climb(*task)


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

    def classes_at(self, x: np.ndarray) -> RateClasses:
        return replace(self.classes, **self.values(dict(zip(self.free, x.tolist(), strict=True))))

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

    def explored(self, space: Space, summits: list[Summit], climb: Climb, gain: float) -> list[Summit]:
        """With climbs from the likeliest relatives of the best summit, for as long as they `gain` so much."""
        tried = [summit.x for summit in summits]
        best = max(summits, key=attrgetter("loglik"))
        while True:
            points = [point.clip(space.lower, space.upper) for point in self._relatives(best.x)]
            points = [point for point in points if not any(self._is_near(point, x) for x in tried)]
            heights = space.heights(np.reshape(points, (-1, len(self.free))))
            floor = best.loglik - _WITHIN_REACH - _WITHIN_REACH_PER_TIP * self.tree.n_tips
            chosen = [points[place] for place in np.argsort(-heights)[:2] if heights[place] > floor]
            if not chosen:
                return summits
            summits = [*summits, *climb(chosen, best.curvature)]
            tried += [*chosen, *(summit.x for summit in summits)]
            last, best = best, max(summits, key=attrgetter("loglik"))
            if best.loglik < last.loglik + gain:
                return summits

    def _relatives(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Points at which other classes have the rates that matter most at `x`. Other optima lie close by."""
        point, factors = dict(zip(self.free, x, strict=True)), self.classes.factors
        birth, death = point.get("birth", 0), point.get("death", 0)

        def ratios(levels: np.ndarray, rate: float) -> np.ndarray:
            own = int(np.abs(levels - rate).argmin())
            return np.array([factors[own] / factor for factor in factors[max(own - 2, 0) : own + 3]])

        # Each move is three factors, on speciation, on extinction over that, and on the shift rate over it.
        moves = []
        if birth:
            # Another level has the tree's commonest speciation. Shifts to slower classes leave less trace,
            # so there are more of them when that level is high.
            moves += [(ratio, 1 / ratio, ratio**-3) for ratio in ratios(birth * factors, self.classes.birth)]
        if death:
            deaths = (birth or self.classes.birth) * death * factors
            moves += [(1, ratio, 1) for ratio in ratios(deaths, self.classes.death)]
            # Long branches need a class that barely grows. Another level of speciation may be the one that
            # just exceeds the highest extinction.
            balanced = factors[min(np.searchsorted(factors, death * factors[-1]), len(factors) - 1)]
            moves += [(1, ratio, ratio) for ratio in factors / balanced]
        for move in moves:
            yield x * [move[RATES.index(name)] for name in self.free]

    def _is_near(self, x: np.ndarray, other: np.ndarray) -> bool:
        """Whether the medians are within about a third of a level."""
        medians = np.array(self.free) != "shift_rate"
        return np.allclose(x[medians], other[medians], rtol=self.classes.spread / self.classes.levels, atol=0)

    def starts(self, space: Space, count: int, seed: int) -> list[np.ndarray]:
        """The likeliest of a few draws in each of `count` strata of speciation, along which optima differ."""
        random = random_stream(seed)
        fraction = min(self.classes.death / self.classes.birth, 1)
        # With the constant rates on one level, a tree with few shifts is near an optimum already.
        on_levels = [
            {"birth": self.classes.birth / factor, "death": fraction * factor, "shift_rate": 5e-4 * factor**3}
            for factor in self.classes.factors[::-1]
        ]
        points = []
        for stratum in range(count):
            own = on_levels[stratum * len(on_levels) // count : (stratum + 1) * len(on_levels) // count]
            draws = [[point[name] for name in self.free] for point in own]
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
