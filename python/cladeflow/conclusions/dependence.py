"""Does the trait affect diversification? A test whose null keeps the tree, with all its uneven rates."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..data import TipData, Tree
from ..data.values import TipValues
from ..data.wording import counted
from ..errors import InputError
from ..fitting import summary
from ..fitting.fitting import Fit
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models import checks
from ..models.custom import Written
from ..models.model import Model
from ..models.quasse import QuaSSE
from ..runtime import Failure, PathLike, Saveable, derive_seed, run_tasks, split_failures, start_run
from ..search.embedding import embedded, is_dependent, source_starts
from ..search.space import Array, Problem, Space
from .ladder import chi_squared_tail, fit_in_order
from .neutral import NeutralTraits, NeutralValues
from .standard import base_model

_TOLERANCE = 1e-4
_TIE = 0.01
"""A neutral ratio this near to the observed one counts as reaching it."""


@dataclass(frozen=True, eq=False, repr=False)
class DependenceTest(Saveable):
    """Where the trait's likelihood ratio falls among those of neutral traits on the same tree."""

    statistic: float
    """Twice the gain in log-likelihood from letting diversification depend on the trait."""
    neutral: Array
    """The same for each neutral trait."""
    stopped_early: bool
    fit: Fit
    null_fit: Fit
    failures: tuple[Failure, ...]
    """Replicates that gave no ratio. They count as reaching the observed one."""
    seed: int

    @property
    def replicates(self) -> int:
        return len(self.neutral) + len(self.failures)

    @property
    def exceedances(self) -> int:
        """How many neutral traits reached the observed ratio."""
        return int(np.count_nonzero(self.neutral > self.statistic - _TIE)) + len(self.failures)

    @property
    def p_value(self) -> float:
        own = 0 if self.stopped_early else 1
        return (self.exceedances + own) / (self.replicates + own)

    @property
    def error(self) -> float:
        """The standard error of `p_value`, which more replicates reduce."""
        return math.sqrt(self.p_value * (1 - self.p_value) / self.replicates)

    @property
    def df(self) -> int:
        return self.fit.n_params - self.null_fit.n_params

    @property
    def naive_p_value(self) -> float:
        """That of the usual chi-squared test, which takes the null to be the whole truth about the tree."""
        return chi_squared_tail(self.statistic, self.df)

    @property
    def verdict(self) -> str:
        if self.p_value <= 0.05:
            return "The trait is tied to diversification more closely than neutral traits are on this tree"
        if not self.exceedances:
            return "No neutral trait did as well as the trait, but there were too few of them to decide"
        if self.naive_p_value <= 0.05:
            return (
                "No evidence that the trait matters: neutral traits often seem to matter as much on this tree"
            )
        return "No evidence that the trait matters"

    @property
    def notes(self) -> list[str]:
        notes = list(self.fit.notes)
        if self.failures:
            notes.append(
                f"{counted(len(self.failures), 'replicate')} failed, and count against the trait. The first: "
                f"{self.failures[0]}"
            )
        if (best := 2 * (self.fit.loglik - self.null_fit.loglik)) > self.statistic + 0.1:
            notes.append(
                f"A longer search gives a ratio of {best:.2f}. The test keeps to the search that every "
                "neutral trait had too."
            )
        if not self.exceedances:
            notes.append(f"No p-value can be lower with {self.replicates:,} replicates.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `cladeflow test --json` prints it."""
        names = (
            "p_value",
            "error",
            "statistic",
            "replicates",
            "exceedances",
            "stopped_early",
            "naive_p_value",
        )
        return {
            **{name: getattr(self, name) for name in (*names, "df", "verdict", "seed", "notes")},
            "neutral": self.neutral.tolist(),
            "fit": self.fit.to_dict(),
            "null_fit": self.null_fit.to_dict(),
        }

    def __repr__(self) -> str:
        lines = [
            f"{self.verdict}.",
            f"p = {self.p_value:.3g} ± {self.error:.1g}: {self.exceedances:,} of "
            f"{counted(self.replicates, 'neutral trait')} reached its likelihood ratio (seed {self.seed})",
        ]
        ratios = [
            f"{self.fit.model.title} against {self.null_fit.model.title}: ratio {self.statistic:.2f}",
            "Neutral traits: median {:.2f}, 95% below {:.2f}".format(*np.quantile(self.neutral, [0.5, 0.95])),
            f"The chi-squared test, which ignores other causes of uneven rates: p = {self.naive_p_value:.2g}",
        ]
        return summary.page([lines, ratios], self.fit.conventions, self.notes)


def dependence_test(
    tree: Tree,
    traits: Any,
    *,
    sampling: Any = None,
    reveal: Any = None,
    model: Model | None = None,
    null: Model | None = None,
    replicates: int = 999,
    stop_after: int | None = None,
    root: Root | str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> DependenceTest:
    """Tests whether a trait affects diversification, against neutral traits simulated on the same tree.

    Args:
        sampling: As in a model: a fraction, a dict by state, or `Richness`.
        model: In place of BiSSE or MuSSE. It is tested against its own null, with as many hidden classes.
        null: In place of that: a model in which the trait has no effect. A model of your own needs one.
        stop_after: Stops once this many neutral traits have reached the observed ratio, which saves most of
            the work where p is large. The p-value stays valid (Besag & Clifford 1991), with a relative error
            of about one over the root of this number.
    """
    replicates = checks.whole_number(replicates, "replicates", 1, 10**7)
    enough = math.inf if stop_after is None else checks.whole_number(stop_after, "stop_after", 1)
    if traits is None:
        raise InputError(
            "The test needs traits. To look for changes of rate without any, use cf.rate_shifts."
        )
    base = base_model(model, tree, traits, sampling, reveal)
    if base.is_mk:
        raise InputError(
            "Mk takes the tree as given, so it has no diversification to depend on the trait. Leave out the "
            "model and give the sampling, to test with BiSSE or MuSSE."
        )
    likelihood = Likelihood(base, tree, traits, root=root, threads=threads)
    models = _models(likelihood.model, null and base_model(null, tree, traits, None, None))
    about = {"tree": likelihood.tree, "traits": likelihood.data, "root": likelihood.root}
    opened, seed = start_run(
        checkpoint, seed, models=models, replicates=replicates, stop_after=stop_after, **about
    )
    fits = fit_in_order([likelihood.on(model=each) for each in models], [], None, seed, executor, opened)
    ratio: Callable[[Any], float] = partial(_ratio_on_grids, fits[-2].likelihood, likelihood)
    neutral: NeutralTraits | NeutralValues = NeutralValues(fits[0])
    if not isinstance(likelihood.model, QuaSSE):
        ratio, neutral = _Ratio.of(fits[-2], fits[-1]), NeutralTraits(fits[0])
    statistic = ratio(likelihood.data)

    outcomes: list[float | Failure] = []
    reached = np.zeros(0, int)
    while len(outcomes) < replicates and not (reached >= enough).any():
        done = len(outcomes)
        outcomes += run_tasks(
            _replicate,
            range(done, int(min(replicates, done + max(enough, done // 2)))),
            shared=(ratio, neutral, derive_seed(seed, len(models))),
            threads=threads,
            executor=executor,
            checkpoint=opened,
            label="Neutral traits",
        )
        reached = np.cumsum([isinstance(each, Failure) or each > statistic - _TIE for each in outcomes])
    ratios, failures = split_failures(outcomes[: np.count_nonzero(reached < enough) + 1])
    stopped = bool(reached[-1] >= enough)
    return DependenceTest(statistic, np.array(ratios), stopped, fits[-1], fits[-2], failures, seed)


def _models(model: Model, given: Model | None) -> list[Model]:
    """The one that neutral traits come from, the null if that is another, and the model."""
    classes = len(model.family.hidden)
    if given is None and isinstance(model.family, Written):
        raise InputError("Only you know which rates of your own model the trait affects. Give null= too.")
    null = given or model.null(classes)
    if is_dependent(null) or null.is_mk or set(null.labels) != set(model.labels):
        raise InputError(f"{null.title} is no null: it needs the model's states, all diversifying alike.")
    if len(null.names) >= len(model.names):
        raise InputError(
            f"{model.title} has no more free parameters than its null, so there is nothing to test. Give a "
            "model in which diversification can differ between the trait's states."
        )
    return [*([model.null(1)] if classes > 1 and given is None else []), null, model]


@dataclass(frozen=True)
class _Ratio:
    """One search for real and neutral traits alike. A keener one for the real trait would flatter it."""

    null: Fit
    fit: Fit
    starts: tuple[Array, ...]

    @classmethod
    def of(cls, null: Fit, fit: Fit) -> _Ratio:
        given = embedded(null.model, null.x, fit.model)
        usual = [
            size if each.start is None else each.start
            for each, size in zip(fit.model.parameters, fit.optimum.sizes, strict=True)
        ]
        center = np.where(np.isnan(given), usual, given)
        return cls(null, fit, (center, *source_starts(center, fit.model, null.optimum.units)))

    def __call__(self, data: TipData) -> float:
        null, full = (
            Space(Problem.of(each.likelihood.on(traits=data)), self.null.optimum.units)
            for each in (self.null, self.fit)
        )
        lower = null.climb(self.null.x, None, _TOLERANCE).loglik
        upper = max(full.climb(start, None, _TOLERANCE).loglik for start in self.starts)
        if not math.isfinite(upper - lower):
            raise InputError("The null's estimates cannot give this trait.")
        return 2 * max(upper - lower, 0.0)


def _ratio_on_grids(null: Likelihood, full: Likelihood, data: TipValues) -> float:
    """Each continuous trait needs its own grid, and so a whole fit."""
    lower, upper = fit_in_order([null.on(traits=data), full.on(traits=data)], [], 2, 0, None, None)
    return 2 * max(upper.loglik - lower.loglik, 0.0)


def _replicate(
    shared: tuple[Callable[[Any], float], NeutralTraits | NeutralValues, int], number: int
) -> float:
    ratio, traits, seed = shared
    return ratio(traits.draw(seed, number))
