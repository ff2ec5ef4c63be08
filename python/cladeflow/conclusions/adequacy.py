"""Could the fitted model have given these data? The best of several models can still be a poor one."""

from __future__ import annotations

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import TipData
from ..data.cautions import cautions
from ..data.values import TipValues
from ..data.wording import counted
from ..errors import InputError, OutOfRangeError
from ..fitting import summary
from ..fitting.fitting import Fit
from ..fitting.replicates import Replicator
from ..likelihood.likelihood import Likelihood
from ..models import checks
from ..runtime import Failure, PathLike, Saveable, fingerprint, run_tasks, split_failures, start_run
from ..search.space import Array
from ..simulation import Simulator
from ..simulation.age import follows_age
from .clades import Clades, gamma, imbalance

if TYPE_CHECKING:
    import pandas as pd

FEWEST = 39
"""With fewer replicates no two-sided p-value could reach 0.05, and every model would pass."""
_AGES = 101
_COLUMNS = ("observed", "median", "lower", "upper", "p_value")
_RARE_SIZE = 1e-3
_MOST_ATTEMPTS = 10_000
_MEANINGS = {
    "root_age": ("For its size, the tree is younger", "For its size, the tree is older"),
    "imbalance": ("The tree is more balanced", "The tree is less balanced"),
    "gamma": ("Splits lie deeper in the tree", "Splits crowd more towards the present"),
    "lineages": ("", "The count of lineages through time strays further"),
    "frequency": ("The state {} is rarer", "The state {} is commoner"),
    "spread": ("The trait varies less", "The trait varies more"),
    "scatter": ("States are more clustered", "States are less clustered"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Adequacy(Saveable):
    """Statistics of the real data beside those of data simulated from the fit. Print it, or plot it."""

    title: str
    values: dict[str, Array]
    """By statistic: the observed value, and then that of each replicate."""
    ages: Array
    curves: Array
    """Lineages at `ages`: a row for the real tree, and then one for each replicate. Empty under Mk."""
    accepted: float
    """The share of simulated trees that had about the real one's size."""
    failures: tuple[Failure, ...]
    seed: int
    cautions: tuple[str, ...] = ()
    """That the data are small or lopsided, when a poor model passes easily."""

    @property
    def replicates(self) -> pd.DataFrame:
        """A row for each replicate, and a column for each statistic."""
        import pandas as pd

        return pd.DataFrame({name: values[1:] for name, values in self.values.items()}).rename_axis(
            "replicate"
        )

    @property
    def table(self) -> pd.DataFrame:
        """By statistic: the `observed` value, the replicates' `median` and 95% range, and a `p_value`."""
        import pandas as pd

        return pd.DataFrame.from_dict(self._rows(), orient="index", columns=list(_COLUMNS)).rename_axis(
            "statistic"
        )

    @property
    def lineages(self) -> pd.DataFrame:
        """By age: the `observed` number of lineages, and the replicates' `median` and 95% range."""
        import pandas as pd

        if not self.curves.size:
            raise InputError("Mk takes the tree as given, so its replicates all have the same lineages.")
        rows = np.vstack([self.curves[0], np.quantile(self.curves[1:], [0.5, 0.025, 0.975], axis=0)])
        return pd.DataFrame(rows.T, pd.Index(self.ages, name="age"), list(_COLUMNS[:4]))

    @property
    def misfits(self) -> list[str]:
        """In words, each way in which the data stand apart from the replicates at the 5% level."""
        found = []
        for name, (observed, median, _, _, p_value) in self._rows().items():
            kind, _, state = name.removesuffix("]").partition("[")
            if p_value <= 0.05:
                meaning = _MEANINGS[kind][observed > median].format(state)
                found.append(f"{meaning} than the model leads one to expect (p = {p_value:.2g}).")
        return found

    @property
    def notes(self) -> list[str]:
        notes = [
            "The model was fitted to these data, so p-values err on the side of passing it.",
            *self.cautions,
        ]
        if "root_age" in self.values:
            notes.append(
                "The model all but never gives a tree of both this age and this size, so replicates share "
                "only its size."
            )
        if self.accepted < _RARE_SIZE:
            notes.append(f"Only {self.accepted:.1g} of the simulated trees had about the real one's size.")
        if self.failures:
            notes.append(f"{counted(len(self.failures), 'replicate')} failed. The first: {self.failures[0]}")
        return notes

    def _rows(self) -> dict[str, list[float]]:
        rows = {}
        for name, values in self.values.items():
            above, below = np.mean(values >= values[0]), np.mean(values <= values[0])
            p_value = above if name == "lineages" else min(2 * above, 2 * below, 1)
            rows[name] = [
                float(values[0]),
                *np.quantile(values[1:], [0.5, 0.025, 0.975]).tolist(),
                float(p_value),
            ]
        return rows

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `cladeflow adequacy --json` prints it."""
        return {
            "model": self.title,
            "statistics": {name: dict(zip(_COLUMNS, row, strict=True)) for name, row in self._rows().items()},
            "lineages": self.lineages.reset_index().to_dict("list") if self.curves.size else None,
            **{name: getattr(self, name) for name in ("misfits", "accepted", "seed", "notes")},
        }

    def __repr__(self) -> str:
        count = len(next(iter(self.values.values()))) - 1
        heading = [
            f"Adequacy of {self.title}, from {counted(count, 'replicate')} (seed {self.seed})",
            *(self.misfits or ["The data look like the replicates in every respect that was checked."]),
        ]
        rows = {name: [f"{value:.3g}" for value in row] for name, row in self._rows().items()}
        table = summary.table(["", "observed", "median", "95%: lower", "upper", "p"], rows)
        return summary.page([heading, table], (), self.notes)


def adequacy(
    fit: Fit,
    replicates: int = 499,
    *,
    band: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> Adequacy:
    """Simulates from a fit, and finds where the real data fall: for balance, lineages through time, the
    frequency of each state, and the clustering of states.

    Args:
        band: Replicates have the tree's age, and its size to within a factor `1 + band`; by default 0.1.
            Where the model cannot give both, they have its size alone, and the age is checked too.
    """
    if not isinstance(fit, Fit):
        raise InputError(
            f"Adequacy is that of one fit, such as comparison.best, not of a {type(fit).__name__}."
        )
    replicates = checks.whole_number(replicates, "replicates", FEWEST, 10**7)
    digest = fingerprint((fit.model, fit.tree, fit.data, fit.root, fit.x))
    opened, seed = start_run(checkpoint, seed, fit=digest, replicates=replicates, band=band)
    ages = np.linspace(0, fit.tree.root_age, 0 if fit.model.is_mk else _AGES, endpoint=False)
    source = _source(fit, band, seed)
    outcomes = run_tasks(
        _replicate,
        range(replicates),
        shared=(source, ages, seed),
        threads=threads,
        executor=executor,
        checkpoint=opened,
        label="Replicates",
    )
    results, failures = split_failures(outcomes)
    rows, counts, attempts = zip((*_measure(fit.likelihood, ages), 0), *results, strict=True)
    values, curves = {name: np.array([row[name] for row in rows]) for name in rows[0]}, np.array(counts)
    if ages.size:
        logs = np.log1p(curves)
        strays = np.abs(logs - np.median(logs, axis=0)).mean(axis=1)
        values = {"imbalance": values["imbalance"], "gamma": values["gamma"], "lineages": strays} | values
    if not isinstance(source, _OfAnyAge):
        values.pop("root_age", None)
    accepted, notes = len(results) / sum(attempts), cautions(fit.n_tips, fit.data)
    return Adequacy(fit.model.title, values, ages, curves, accepted, failures, seed, notes)


class _OfAnyAge(Replicator):
    """Trees of the real size, for a model that all but never has that size at the real age."""

    @cached_property
    def simulator(self) -> Simulator:
        of_age = Replicator(self.likelihood, self.x).simulator
        living = np.count_nonzero(self.likelihood.tree.tip_ages == 0)
        return replace(of_age, like=None, size=None, tips=int(living))


def _source(fit: Fit, band: float | None, seed: int) -> Replicator:
    source = Replicator(fit.likelihood, fit.x, band)
    try:
        if source.draw(seed).simulation.attempts < _MOST_ATTEMPTS or band is not None:
            return source
        fault = None
    except OutOfRangeError as error:
        fault = error
    # Rates that depend on age, and clades, cannot do without the root's age.
    with suppress(InputError):
        if not follows_age(fit.process):
            (of_any_age := _OfAnyAge(fit.likelihood, fit.x)).draw(seed)
            return of_any_age
    if fault is not None:
        raise InputError(
            f"The model is inadequate: it does not give trees of this size. {fault} To check the rest, widen "
            "the range of sizes with band."
        )
    return source


def _replicate(
    shared: tuple[Replicator, Array, int], number: int
) -> tuple[dict[str, float], np.ndarray, int]:
    source, ages, seed = shared
    replicate = source.draw(seed, number)
    return *_measure(replicate.likelihood, ages), replicate.simulation.attempts


def _measure(likelihood: Likelihood, ages: Array) -> tuple[dict[str, float], np.ndarray]:
    tree, data = likelihood.tree, likelihood.data
    values = (
        {"imbalance": imbalance(tree), "gamma": gamma(tree), "root_age": tree.root_age} if ages.size else {}
    )
    if isinstance(data, TipData) and len(data.labels) > 1:
        shares = (data.weights / data.weights.sum(axis=1, keepdims=True) * ~data.unknown[:, None])[data.kinds]
        known = max(shares.sum(), 1)
        # Of two states, one says it all.
        for state in range(len(data.labels) == 2, len(data.labels)):
            values[f"frequency[{data.labels[state]}]"] = float(shares[:, state].sum() / known)
        values["scatter"] = float(Clades(tree).changes(shares) / known)
    elif isinstance(data, TipValues):
        ranks = np.argsort(np.argsort(data.values)) / data.known.sum()
        shares = np.column_stack([ranks, 1 - ranks]) * data.known[:, None]
        values["spread"] = float(np.nanstd(data.values))
        values["scatter"] = float(Clades(tree).changes(shares) / data.known.sum())
    return values, tree.lineages(ages)
