"""Could the fitted model have given these data? The best of several models can still be a poor one."""

from __future__ import annotations

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, overload

import numpy as np

from ..data.cautions import cautions
from ..data.values import TipValues, states_in
from ..errors import InputError, OutOfRangeError
from ..fitting.bootstrap import replicators
from ..fitting.fitting import Fit
from ..fitting.joint import JointFit
from ..fitting.replicates import Replicator
from ..likelihood.likelihood import Likelihood
from ..models import checks
from ..posteriors.posterior import Posterior
from ..runtime import Failure, PathLike, derive_seed, fingerprint, run_tasks, split_failures, start_run
from ..search.space import Array
from ..simulation import Simulator
from ..simulation.age import follows_age
from .adequacy_result import Adequacy, JointAdequacy
from .clades import Clades, gamma, imbalance

FEWEST = 39
"""With fewer replicates no two-sided p-value could reach 0.05, and every model would pass."""
_AGES = 101
_MOST_ATTEMPTS = 10_000

Measured: TypeAlias = tuple[dict[str, float], np.ndarray, int]
"""A replicate's statistics, its lineages through time, and how many trees were drawn to find it."""


@overload
def adequacy(fit: Fit | Posterior, replicates: int = 499, **options: Any) -> Adequacy: ...
@overload
def adequacy(fit: JointFit, replicates: int = 499, **options: Any) -> JointAdequacy: ...
def adequacy(  # type: ignore[misc]
    fit: Fit | Posterior | JointFit,
    replicates: int = 499,
    *,
    band: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> Adequacy | JointAdequacy:
    """Simulates from a fit, and finds where the real data fall: for balance, lineages through time, the
    frequency of each state, and the clustering of states.

    Args:
        fit: Under a posterior, each replicate has a draw of its own. A joint fit is checked clade by clade.
        band: Replicates have the tree's age, and its size to within a factor `1 + band`; by default 0.1.
            Where the model cannot give both, they have its size alone, and the age is checked too.
    """
    if not isinstance(fit, Fit | Posterior | JointFit):
        raise InputError(
            f"Adequacy is that of one fit, joint fit or posterior, not of a {type(fit).__name__}. Choose "
            "one, such as comparison.best, or from a set of trees fits.fits[0] or pooled.posteriors[0]."
        )
    count, draws = checks.whole_number(replicates, "replicates", FEWEST, 10**7), None
    if isinstance(fit, Posterior):
        rows = np.column_stack([fit.column(name) for name in fit.likelihood.names])
        draws = rows[np.arange(count) * len(rows) // count]
        sources: tuple[Replicator, ...] = (
            Replicator(fit.likelihood, rows[fit.column(".loglik").argmax()], band),
        )
    else:
        sources = replicators(fit, band)
    digest = fingerprint(([(each.likelihood, each.x) for each in sources], draws))
    opened, seed = start_run(checkpoint, seed, fit=digest, replicates=count, band=band)
    seeds = [derive_seed(seed, place) for place in range(len(sources))] if len(sources) > 1 else [seed]
    jobs = [_Job(_reachable(each, own), draws, own) for each, own in zip(sources, seeds, strict=True)]
    outcomes = run_tasks(
        _replicate,
        range(len(jobs) * count),
        shared=(jobs, count),
        threads=threads,
        executor=executor,
        checkpoint=opened,
        label="Replicates",
    )
    results = [job.result(outcomes[place * count : (place + 1) * count]) for place, job in enumerate(jobs)]
    if isinstance(fit, JointFit):
        return JointAdequacy(dict(zip(fit.clades, results, strict=True)), seed, fit.cautions)
    return results[0]


@dataclass(frozen=True)
class _Job:
    """The replicates of one tree."""

    source: Replicator
    draws: Array | None
    """A row of parameters for each replicate, in place of the source's own."""
    seed: int

    @property
    def ages(self) -> Array:
        real = self.source.likelihood
        return np.linspace(0, real.tree.root_age, 0 if real.model.is_mk else _AGES, endpoint=False)

    def measured(self, number: int) -> Measured:
        source = self.source if self.draws is None else replace(self.source, x=self.draws[number])
        replicate = source.draw(self.seed, number)
        return *_measure(replicate.likelihood, self.ages), replicate.simulation.attempts

    def result(self, outcomes: list[Measured | Failure]) -> Adequacy:
        real, ages = self.source.likelihood, self.ages
        results, failures = split_failures(
            replace(each, number=number) if isinstance(each, Failure) else each
            for number, each in enumerate(outcomes)
        )
        rows, counts, attempts = zip((*_measure(real, ages), 0), *results, strict=True)
        values, curves = {name: np.array([row[name] for row in rows]) for name in rows[0]}, np.array(counts)
        if ages.size:
            logs = np.log1p(curves)
            strays = np.abs(logs - np.median(logs, axis=0)).mean(axis=1)
            values = {"imbalance": values["imbalance"], "gamma": values["gamma"], "lineages": strays} | values
        if not isinstance(self.source, _OfAnyAge):
            values.pop("root_age", None)
        accepted, notes = len(results) / sum(attempts), cautions(real.tree.n_tips, real.data)
        is_predictive = self.draws is not None
        return Adequacy(
            real.model.title, values, ages, curves, accepted, failures, self.seed, notes, is_predictive
        )


def _replicate(shared: tuple[list[_Job], int], task: int) -> Measured:
    jobs, count = shared
    return jobs[task // count].measured(task % count)


class _OfAnyAge(Replicator):
    """Trees of the real size, for a model that all but never has that size at the real age."""

    @cached_property
    def simulator(self) -> Simulator:
        of_age = Replicator(self.likelihood, self.x).simulator
        living = np.count_nonzero(self.likelihood.tree.tip_ages == 0)
        return replace(of_age, like=None, size=None, tips=int(living))


def _reachable(source: Replicator, seed: int) -> Replicator:
    """The source or, if it all but never gives the tree's size at the tree's age, one that frees the age."""
    try:
        if source.draw(seed).simulation.attempts < _MOST_ATTEMPTS or source.band is not None:
            return source
        fault = None
    except OutOfRangeError as error:
        fault = error
    # Rates that depend on age, and clades, cannot do without the root's age.
    with suppress(InputError):
        if not follows_age(source.likelihood.model.process(source.x)):
            (of_any_age := _OfAnyAge(source.likelihood, source.x)).draw(seed)
            return of_any_age
    if fault is not None:
        raise InputError(
            f"The model is inadequate: it does not give trees of this size. {fault} To check the rest, widen "
            "the range of sizes with band."
        )
    return source


def _measure(likelihood: Likelihood, ages: Array) -> tuple[dict[str, float], np.ndarray]:
    tree, data = likelihood.tree, states_in(likelihood.data)
    values = (
        {"imbalance": imbalance(tree), "gamma": gamma(tree), "root_age": tree.root_age} if ages.size else {}
    )
    if data and len(data.labels) > 1:
        shares = (data.weights / data.weights.sum(axis=1, keepdims=True) * ~data.unknown[:, None])[data.kinds]
        known = max(shares.sum(), 1)
        # Of two states, one says it all.
        for state in range(len(data.labels) == 2, len(data.labels)):
            values[f"frequency[{data.labels[state]}]"] = float(shares[:, state].sum() / known)
        values["scatter"] = float(Clades(tree).changes(shares) / known)
    if isinstance(measured := likelihood.data, TipValues):
        ranks = np.argsort(np.argsort(measured.values)) / measured.known.sum()
        shares = np.column_stack([ranks, 1 - ranks]) * measured.known[:, None]
        values["spread"] = float(np.nanstd(measured.values))
        values["scatter_of_values" if data else "scatter"] = float(
            Clades(tree).changes(shares) / measured.known.sum()
        )
    return values, tree.lineages(ages)
