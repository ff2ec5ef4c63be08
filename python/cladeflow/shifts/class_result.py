"""The result of the birth-death-shift model, and its tables."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Tree
from ..errors import InputError
from ..fitting import summary
from ..histories import through_time
from ..histories.historic import Historic
from ..histories.maps import raw_maps
from ..histories.source import CHANGES, Source
from ..likelihood.likelihood import Likelihood
from ..models import checks
from ..models.clades import Clade
from ..models.process import Process
from ..runtime import PathLike, thread_count
from ..search.search import SAME
from .counts import describe_counts, poisson_counts
from .rate_classes import RATES, ROOT, RateClasses
from .tables import RateTables

if TYPE_CHECKING:
    import pandas as pd

    from .sensitivity import PriorSensitivity

Fractions = tuple[tuple[Clade | None, float], ...]
_ROWS = 1 << 14
"""How many rows of a table by class are summarised at a time."""


@dataclass(frozen=True, eq=False)
class Search:
    free: tuple[str, ...]
    """The hyperparameters that were fitted under this model."""
    converged: bool
    logliks: tuple[float, ...]
    """Where each climb ended."""
    constant_loglik: float
    """The highest log-likelihood with one rate of speciation and one of extinction."""
    margins: np.ndarray
    """How far down and up that fit's 95% intervals reach for each rate, over its speciation rate. No rate
    on the tree is known better. They are 0 if the medians were given."""
    rival_shift_rates: tuple[float, ...] = ()
    """At each optimum that is about as high as the best."""

    @property
    def reached(self) -> int:
        """How many climbs came to the best value, to within the error that a large tree's climbs allow."""
        best = max(self.logliks, default=0)
        return sum(value > best - max(SAME, 5e-6 * abs(best)) for value in self.logliks)


@dataclass(frozen=True, eq=False, repr=False)
class RateShifts(RateTables, Historic):
    """Rates and shifts on every branch, given the hyperparameters in `classes`. Print it.

    The interval of a tip or a branch spans the classes that hold 95% of the chance at a random point on it.
    It is widened for the width of a class, and for the error of the medians, which the classes take as known.
    """

    tree: Tree
    fractions: Fractions
    classes: RateClasses
    search: Search
    loglik: float
    tables: dict[str, np.ndarray]
    seed: int
    threads: int | None = None

    @classmethod
    def at(
        cls,
        tree: Tree,
        fractions: Fractions,
        classes: RateClasses,
        search: Search,
        seed: int,
        threads: int | None,
    ) -> RateShifts:
        source, count = _source(tree, fractions, classes), thread_count(threads)
        core, x = source.parts[0].likelihood, source.draws[0]
        _, ages = through_time.clade_ages(tree, None, through_time.POINTS)
        found = source.expected(x, count, feet=tree.n_tips, ages=ages)
        tables = {"tips": _summaries(found.pop("feet"), classes.rates)}
        tables["branches"] = _summaries(found.pop("shares")[:-1], classes.rates)
        tables["through_time"] = through_time.exact_means(found)
        tables["shifts"] = found["branches"][:-1, CHANGES].copy()
        tables["factors"] = _bayes_factors(tables["shifts"], classes.shift_rate * tree.lengths[:-1])
        if not classes.shift_rate:  # Both odds are 0, and their ratio is the limit at ever rarer shifts.
            rare = replace(classes, shift_rate=1e-12 / tree.lengths[:-1].sum())
            tables["factors"] = cls.at(tree, fractions, rare, search, seed, threads).tables["factors"]
        result = cls(tree, fractions, classes, search, core.value(x, count), tables, seed, threads)
        vars(result)["_source"] = source
        return result

    @property
    def params(self) -> dict[str, float]:
        """The medians of `birth` and `death` among the classes, and the `shift_rate` per lineage."""
        return {name: float(getattr(self.classes, name)) for name in RATES}

    @property
    def converged(self) -> bool:
        return self.search.converged

    @property
    def process(self) -> Process:
        """The fitted process. Its states are the classes, as `b2d5` for those levels of birth and death."""
        return self._source.template

    @property
    def prior_shifts(self) -> float:
        """The mean number of shifts on the tree under the prior: the shift rate times the tree's length."""
        return float(self.classes.shift_rate * self.tree.lengths[:-1].sum())

    @property
    def expected_shifts(self) -> float:
        """The mean number of shifts on the tree under the posterior."""
        return float(self.tables["shifts"][:, 0].sum())

    def _notes(self) -> list[str]:
        search, notes = self.search, []
        if "shift_rate" in search.free:
            notes.append("The prior's mean was fitted to this tree, so it is no independent check.")
            if self.expected_shifts > self.prior_shifts + 3 * math.sqrt(self.prior_shifts) + 1:
                notes.append(
                    "The posterior has many more shifts all the same. Where extinction is high, lineages "
                    "that shifted are likelier to survive, which the prior's count leaves out. That raises "
                    "Bayes factors too, so judge a branch by its probability."
                )
        births, levels = self.tables["tips"][:, 0, 0], self.classes.rates[:, 0]
        at_ends = np.mean(births < 1.05 * levels.min()), np.mean(births > 0.95 * levels.max())
        if min(at_ends) > 0.05 and not self.classes.listed:
            notes.append(
                "Many tips sit at each end of the range of the classes, so their true rates may lie beyond "
                "it. Raise spread."
            )
        if not search.converged:
            notes.append("The search for the hyperparameters did not converge.")
        means = np.multiply(search.rival_shift_rates, self.tree.lengths[:-1].sum())
        if means.size and means.max() > 2 * means.min() + 1:
            notes.append(
                f"Optima that fit about as well expect from {means.min():.2g} to {means.max():.3g} shifts, "
                "so the tree says little about their number."
            )
        return notes

    @cached_property
    def shift_counts(self) -> pd.DataFrame:
        """By number of shifts: its Poisson `prior`, its `posterior` among stochastic maps, and its
        `bayes_factor` against 0, or a common number if 0 was not drawn. One never drawn has no factor."""
        count = through_time.map_count(self.tree.n_nodes, self.expected_shifts, 4000, 5_000_000)
        ((_, _, maps),) = raw_maps([self._source], count, self.seed, thread_count(self.threads))
        return poisson_counts(maps["sizes"], self.prior_shifts)

    def prior_sensitivity(
        self, expected_shifts: Iterable[float] | None = None, *, spreads: Iterable[float] | None = None
    ) -> PriorSensitivity:
        """The same tree and medians under other priors, and which conclusions hold under all of them.

        Args:
            expected_shifts: Prior means of the number of shifts. By default a tenth and ten times this
                result's, or 0.1 and 10 if that is under 1.
            spreads: Values of `spread`, each tried at this shift rate. By default half and 1.5 times it.
        """
        from .sensitivity import PriorSensitivity

        own, classes, length = self.prior_shifts, self.classes, self.tree.lengths[:-1].sum()
        means = [max(own, 1) / 10, max(own, 1) * 10] if expected_shifts is None else expected_shifts
        if spreads is None:
            spreads = [] if classes.listed else [classes.spread / 2, min(classes.spread * 1.5, 3)]
        elif classes.listed:
            raise InputError("Classes that were listed have no spread. Leave out spreads.")
        means = [
            checks.number(mean, "expected_shifts", 0) for mean in checks.sequence(means, "expected_shifts")
        ]
        priors = {
            f"{mean:.3g} expected": classes if mean == own else replace(classes, shift_rate=mean / length)
            for mean in [*sorted({own, *means}), own]
        }
        for spread in checks.sequence(spreads, "spreads"):
            if (other := replace(classes, spread=spread)) != classes:
                priors[f"{own:.3g} expected, spread {spread:.3g}"] = other
        if len(priors) < 2:
            raise InputError("Give at least one prior that differs from this result's.")
        held = replace(self.search, free=(), logliks=(), rival_shift_rates=())
        return PriorSensitivity(
            {
                name: self
                if other == classes
                else self.at(self.tree, self.fractions, other, held, self.seed, self.threads)
                for name, other in priors.items()
            }
        )

    def write(self, path: PathLike) -> None:
        """Writes the tree as NEXUS for FigTree and ggtree, with the rates and the shifts of each branch."""
        shifts = self.branch_shifts[["expected_shifts", "probability", "bayes_factor"]]
        self.tree.write(path, format="nexus", annotations=self.branch_rates.join(shifts))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `cladeflow shifts --json` prints them."""
        fitted = {
            "loglik": self.loglik,
            "params": self.params,
            "constant_loglik": self.search.constant_loglik,
        }
        return fitted | {"seed": self.seed} | self._record()

    def __repr__(self) -> str:
        classes, search = self.classes, self.search
        values = (
            f"{name} {value:.4g}{'' if name in search.free else ' (held)'}"
            for name, value in self.params.items()
        )
        lines = [
            f"Birth-death-shift model on {self.tree.n_tips:,} tips, with {len(classes.rates)} classes "
            f"({'as listed' if classes.listed else f'spread {classes.spread:g}'}, seed {self.seed})",
            f"Medians and shift rate: {', '.join(values)}",
            f"Log-likelihood {self.loglik:.3f}, against {search.constant_loglik:.3f} with constant rates",
        ]
        if search.logliks:
            verdict = "Converged" if search.converged else "NOT CONVERGED"
            lines.append(
                f"{verdict}; {search.reached} of {len(search.logliks)} climbs reached the best value."
            )
        births = self.tables["tips"][:, 0, 0]
        lines.append(f"Speciation at the tips runs from {births.min():.3g} to {births.max():.3g}.")
        return summary.page(
            [lines, [describe_counts(self.shift_counts)], [self._describe_shifts()]], (), self.notes
        )

    @cached_property
    def _source(self) -> Source:
        return _source(self.tree, self.fractions, self.classes)

    def history_sources(self, draws: int) -> tuple[Source, ...]:
        return (self._source,)

    def _any_shift(self) -> tuple[float, bool]:
        still = _source(self.tree, self.fractions, replace(self.classes, shift_rate=0)).likelihood
        gain = self.loglik - still(np.empty(0))
        return math.exp(min(gain, 700)), gain > 700

    def _tip_rates(self) -> np.ndarray:
        return self._widened(self.tables["tips"], self.classes.grain)

    def _branch_rates(self) -> np.ndarray:
        return self._widened(self.tables["branches"], self.classes.grain)

    def _branch_shifts(self) -> dict[str, np.ndarray]:
        return {
            "expected_shifts": self.tables["shifts"][:, 0],
            "probability": self.tables["shifts"][:, 1],
            "prior_probability": -np.expm1(-self.classes.shift_rate * self.tree.lengths[:-1]),
            "bayes_factor": self.tables["factors"],
        }

    def _rates_at(self, ages: np.ndarray, node: int) -> np.ndarray:
        is_usual = (node, len(ages)) == (self.tree.n_nodes - 1, through_time.POINTS)
        means, threads = self.tables.get("through_time") if is_usual else None, thread_count(self.threads)
        rates = through_time.rates_at([self._source], ages, node, self.seed, threads, means)
        return self._widened(rates, 0.0)

    def _widened(self, rates: np.ndarray, grain: float) -> np.ndarray:
        """Adds the squares of the errors. Rates have the axes of `RateTables`."""
        means, widened = rates[:, :, 0], rates.copy()
        within = grain * np.column_stack([means[:, :2], np.hypot(means[:, 0], means[:, 1])])
        for end, sign in ((1, -1), (2, 1)):
            fitted = means[:, :1] * self.search.margins[:, end - 1]
            widened[:, :, end] = means + sign * np.sqrt(
                (rates[:, :, end] - means) ** 2 + fitted**2 + within**2
            )
        widened[:, :2, 1] = widened[:, :2, 1].clip(0)
        return widened


def _source(tree: Tree, fractions: Fractions, classes: RateClasses) -> Source:
    return Source.at(Likelihood(classes.process(dict(fractions)), tree, root=ROOT), [()])


def _summaries(chances: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """From the chance of each class to the mean of each rate, and the two ends of its interval."""
    summaries = np.empty((len(chances), rates.shape[1], 3))
    for column, values in enumerate(rates.T):
        levels = np.unique(values)
        weights = np.column_stack([values, values[:, None] <= levels[:-1]])
        for first in range(0, len(chances), _ROWS):
            sums = chances[first : first + _ROWS] @ weights
            lower, upper = (
                levels[(sums[:, 1:] < end).sum(axis=1)] for end in (through_time.TAIL, 1 - through_time.TAIL)
            )
            summaries[first : first + _ROWS, column] = through_time.around(sums[:, 0], lower, upper)
    return summaries


def _bayes_factors(shifts: np.ndarray, prior_means: np.ndarray) -> np.ndarray:
    """Posterior odds of any shift over prior odds. A branch of no length, where neither can be, has 0."""
    _, some, none = shifts.T
    with np.errstate(over="ignore"):
        prior_odds = np.expm1(prior_means)
        return np.asarray(
            np.divide(some / none.clip(1e-300), prior_odds, out=np.zeros(len(some)), where=prior_odds > 0)
        )
