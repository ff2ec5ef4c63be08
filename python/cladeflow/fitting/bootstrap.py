"""The parametric bootstrap: the same fit on data that were simulated at its estimates."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.wording import listed
from ..errors import InputError, OutOfRangeError
from ..models import checks
from ..models.expressions import evaluate
from ..runtime import (
    Failure,
    PathLike,
    Saveable,
    derive_seed,
    fingerprint,
    merged_seeds,
    run_tasks,
    split_failures,
    start_run,
)
from ..search.search import SAME, resume
from ..search.space import Array
from .estimate import Asked, Estimate, labelled, quantile
from .replicates import Replicator
from .summary import interval_records, interval_table, page, table

if TYPE_CHECKING:
    import pandas as pd

HIDDEN_STARTS = 8
"""With hidden classes there are many optima, and the one next to the truth is too often not the best."""
_MANY_FAILURES = 0.05


@dataclass(frozen=True)
class Refit:
    """One replicate that converged."""

    seed: int
    number: int
    x: tuple[float, ...]
    loglik: float
    tips: int
    attempts: int


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Saveable):
    """The estimates from each replicate, and the intervals that they give."""

    fit: Estimate
    refits: tuple[Refit, ...]
    failures: tuple[Failure, ...]
    seeds: tuple[int, ...]
    """One for each run that was merged into this."""
    sizes: tuple[tuple[int, int], ...]
    """The fewest and the most tips that were allowed, for each tree or clade. Empty if any were."""
    starts: int
    source: str
    """A digest of the model, the data and the conventions."""

    @property
    def n_replicates(self) -> int:
        """Those that failed included."""
        return len(self.refits) + self.n_failed

    @property
    def n_failed(self) -> int:
        return len(self.failures)

    @property
    def accepted(self) -> float:
        """The share of simulated trees that had a size within the band."""
        return len(self.refits) / sum(refit.attempts for refit in self.refits)

    @property
    def replicates(self) -> pd.DataFrame:
        """A row by `seed` and `replicate`: each free parameter, `loglik` and `tips`."""
        import pandas as pd

        index = pd.MultiIndex.from_tuples(
            [(r.seed, r.number) for r in self.refits], names=["seed", "replicate"]
        )
        rows = [(*refit.x, refit.loglik, refit.tips) for refit in self.refits]
        return pd.DataFrame(rows, index=index, columns=[*self.fit.names, "loglik", "tips"])

    def values(self, quantity: str) -> Array:
        """A parameter, a derived rate, or arithmetic on them, in each replicate."""
        columns = dict(zip(self.fit.names, np.array([refit.x for refit in self.refits]).T, strict=True))
        if quantity in columns:
            return np.asarray(columns[quantity])
        return np.full(len(self.refits), evaluate([self.fit.vocabulary.parse(quantity)], columns)[0])

    def intervals(self, quantities: Asked = None, *, level: float = 0.95) -> pd.DataFrame:
        """Percentile intervals, with columns `estimate`, `lower` and `upper`.

        Args:
            quantities: By default the free parameters. Otherwise names or arithmetic on them, such as
                `"net_diversification[a] - net_diversification[b]"`, or a dict from row name to either.
        """
        frame = interval_table(self.interval_rows(quantities, level))
        frame.attrs.update(method="bootstrap", level=level)
        return frame

    def interval_rows(self, quantities: Asked = None, level: float = 0.95) -> dict[str, tuple[float, ...]]:
        """As `intervals`, in a plain dict."""
        quantile(level)
        tail, estimates = (1 - level) / 2, dict(zip(self.fit.names, self.fit.x, strict=True))
        rows: dict[str, tuple[float, ...]] = {}
        for label, text in labelled(quantities, self.fit.names).items():
            values = np.sort(self.values(text))
            values = values[~np.isnan(values)]
            # The k-th smallest of n values lies, on average, at the quantile k / (n + 1).
            rank = max(math.floor((len(values) + 1) * tail + 1e-9), 1)
            ends = values[[rank - 1, -rank]].tolist() if len(values) else [math.nan] * 2
            rows[label] = (float(estimates[text]) if text in estimates else self.fit.value(text), *ends)
        return rows

    def merge(self, *others: Bootstrap) -> Bootstrap:
        """One result from runs that differ only in their seeds, such as the jobs of an array."""

        def about(run: Bootstrap) -> dict[str, Any]:
            return {
                "model, data or root": run.source,
                "optimum": abs(run.fit.loglik - self.fit.loglik) < SAME,
                "band": run.sizes,
                "starts": run.starts,
            }

        runs = (self, *others)
        seeds = merged_seeds(runs, about)
        refits = tuple(refit for run in runs for refit in run.refits)
        return replace(self, refits=refits, failures=sum((run.failures for run in runs), ()), seeds=seeds)

    def notes(self, level: float = 0.95) -> list[str]:
        """What to know before trusting the intervals."""
        notes = []
        for reason, count in Counter(map(str, self.failures)).most_common(3):
            notes.append(f"{count:,} failed: {reason}")
        if self.n_failed > _MANY_FAILURES * self.n_replicates:
            notes.append("The intervals leave out the replicates that failed, and so may be too narrow.")
        if len(self.refits) < (needed := math.ceil(2 / (1 - level) - 1 - 1e-9)):
            notes.append(f"With fewer than {needed:,} replicates, an interval is only their range. Run more.")
        rows = self.interval_rows(None, level).items()
        if biased := [name for name, (estimate, lower, upper) in rows if not lower <= estimate <= upper]:
            notes.append(f"Replicates nearly all fall to one side of {listed(biased)}: it is biased.")
        return [*notes, *self.fit.cautions]

    def to_dict(self, quantities: Asked = None, level: float = 0.95) -> dict[str, Any]:
        """The result as plain values, as `cladeflow bootstrap --json` prints it."""
        return {
            "loglik": self.fit.loglik,
            "params": self.fit.params,
            "intervals": interval_records(self.interval_rows(quantities, level)),
            "level": level,
            **{
                name: getattr(self, name)
                for name in ("n_replicates", "n_failed", "accepted", "sizes", "seeds")
            },
            "failures": [{"replicate": each.number, "message": str(each)} for each in self.failures],
            "notes": self.notes(level),
        }

    def text(self, quantities: Asked = None, level: float = 0.95) -> str:
        heading = (
            f"Parametric bootstrap: {self.n_replicates:,} replicates, {self.n_failed:,} failed "
            f"(seed {listed(self.seeds, 3)})"
        )
        rows = table(
            ["", "estimate", f"{100 * level:g}%: lower", "upper"], self.interval_rows(quantities, level)
        )
        return page([[heading], rows], self._matching(), self.notes(level))

    def _matching(self) -> list[str]:
        bands = listed([f"{fewest:,} to {most:,}" for fewest, most in self.sizes])
        return (
            [f"Size: {bands} tips, which {100 * self.accepted:.3g}% of the trees drawn had"] if bands else []
        )

    def __repr__(self) -> str:
        return self.text()


def replicators(fit: Estimate, band: float | None = None) -> tuple[Replicator, ...]:
    """For each tree of a fit, the source of replicates that match it."""
    problem = fit.problem
    values = np.append(fit.x, problem.constants)
    pairs = zip(problem.likelihoods, problem.slots, strict=True)
    return tuple(Replicator(likelihood, values[list(slots)], band) for likelihood, slots in pairs)


def bootstrap(
    fit: Estimate,
    count: int,
    band: float | None,
    starts: int | None,
    seed: int | None,
    checkpoint: PathLike | None,
    **run: Any,
) -> Bootstrap:
    """See `Estimate.bootstrap`."""
    count = checks.whole_number(count, "The number of replicates", 1, 10**7)
    if not fit.converged:
        raise InputError("The fit did not converge, so its estimates are no basis for replicates. Print it.")
    likelihoods, sources = fit.problem.likelihoods, replicators(fit, band)
    has_hidden = any(len(each.model.family.hidden) > 1 for each in likelihoods)
    default = HIDDEN_STARTS if has_hidden else 1
    starts = default if starts is None else checks.whole_number(starts, "starts", 1, 10**6)
    sizes = tuple(size for source in sources for size in source.sizes or ())
    digest = fingerprint([(each.model, each.tree, each.data, each.root) for each in likelihoods])
    opened, seed = start_run(
        checkpoint,
        seed,
        data=digest,
        optimum=round(fit.loglik, 2),
        replicates=count,
        band=sizes,
        starts=starts,
    )
    _check_reachable(sources, seed)
    job = _Job(fit, sources, starts, seed)
    outcomes = run_tasks(_Job.refit, range(count), shared=job, checkpoint=opened, label="Replicates", **run)
    refits, failures = split_failures(outcomes)
    return Bootstrap(fit, tuple(refits), failures, (seed,), sizes, starts, digest)


def _check_reachable(sources: tuple[Replicator, ...], seed: int) -> None:
    """A size that is out of reach would otherwise take seconds to fail in every replicate."""
    for source in sources:
        try:
            source.simulator.draw(seed)
        except OutOfRangeError as error:
            raise InputError(
                f"The fitted process does not give trees like the observed one. {error} For a bootstrap, the "
                "range of sizes is set by band."
            ) from None


@dataclass(frozen=True)
class _Job:
    fit: Estimate
    sources: tuple[Replicator, ...]
    starts: int
    seed: int

    def refit(self, number: int) -> Refit:
        fit, seed = self.fit, self.seed
        drawn = [source.draw(derive_seed(seed, place), number) for place, source in enumerate(self.sources)]
        likelihoods = tuple(each.likelihood for each in drawn)
        problem = replace(fit.problem, likelihoods=likelihoods)
        summit = resume(problem, fit.optimum, self.starts, derive_seed(seed, len(drawn), number))
        if not summit.converged:
            raise InputError("The fit to the replicate did not converge.")
        tips = sum(each.tree.n_tips for each in likelihoods)
        attempts = max(each.simulation.attempts for each in drawn)
        return Refit(seed, number, tuple(summit.x.tolist()), summit.loglik, tips, attempts)
