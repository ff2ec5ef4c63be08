"""One model fitted to each tree of a set, such as a posterior sample."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Tree
from ..data.wording import counted, listed
from ..errors import FitWarning, InputError
from ..histories.tree_sets import OverTrees
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models.model import Model
from ..runtime import (
    Cached,
    Failure,
    PathLike,
    Saveable,
    derive_seed,
    run_tasks,
    split_by_number,
    start_run,
)
from . import summary
from .estimate import Asked, labelled, quantile
from .fitting import Fit, Start, as_model, fit_likelihood
from .quantities import natural_range

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class TreeFits(Cached, OverTrees, Saveable):
    """The fits to a set of trees. Print it for estimates pooled over them, or see `table` for each."""

    fits: Mapping[int, Fit]
    """By the tree's place in the set."""
    failures: tuple[Failure, ...]
    """The trees that have no fit, and why."""
    seed: int

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters."""
        return self._first.names

    @property
    def converged(self) -> bool:
        """Whether every tree has a fit that converged."""
        return not self.failures and all(fit.converged for fit in self.fits.values())

    @property
    def table(self) -> pd.DataFrame:
        """A row for each tree, with `loglik`, `aic`, `converged` and the parameters."""
        import pandas as pd

        return pd.DataFrame(self._records()).set_index("tree")

    def intervals(self, quantities: Asked = None, *, level: float = 0.95) -> pd.DataFrame:
        """Mean estimates, with intervals that hold the error on each tree and the spread among trees.

        Wald's intervals are pooled by Rubin's rules, each side apart, over the fits that converged.
        """
        return summary.interval_table(self.interval_rows(quantities, level))

    def interval_rows(self, quantities: Asked, level: float) -> dict[str, tuple[float, float, float]]:
        """As `intervals`, in a plain dict."""
        fits = self.by_tree
        asked = labelled(quantities, self.names)
        each = np.array([[*fit.interval_rows(asked, "wald", level).values()] for fit in fits])
        pooled = {}
        for (label, text), (values, lowers, uppers) in zip(
            asked.items(), each.reshape(len(fits), -1, 3).transpose(1, 2, 0), strict=True
        ):
            mean, (lowest, highest) = float(values.mean()), self._first.bounds.get(text, natural_range(text))
            if not math.isfinite(mean):  # As a ratio to a rate that is 0 on some tree.
                pooled[label] = mean, lowest, highest
                continue
            among = quantile(level) ** 2 * (1 + 1 / len(fits)) * values.var(ddof=1) if len(fits) > 1 else 0.0
            down, up = (math.sqrt(np.mean((ends - values) ** 2) + among) for ends in (lowers, uppers))
            pooled[label] = mean, max(mean - down, lowest), min(mean + up, highest)
        return pooled

    @property
    def notes(self) -> list[str]:
        """The trees that failed, and then the notes of the first fit."""
        notes = [f"Tree {failure.number} has no fit: {failure}" for failure in self.failures[:3]]
        if stuck := [number for number, fit in self.fits.items() if not fit.converged]:
            notes.append(f"{counted(len(stuck), 'fit')} did not converge, for trees {listed(stuck)}.")
        return notes + [f"On tree {next(iter(self.fits))}: {note}" for note in self._first.notes]

    def text(self, rows: summary.Rows, level: float) -> str:
        logliks = [fit.loglik for fit in self.fits.values()]
        converged = sum(fit.converged for fit in self.fits.values())
        heading = [
            f"{self._first.model.title} fitted to {counted(len(self.fits) + len(self.failures), 'tree')} of "
            f"{self._first.n_tips:,} tips: {converged:,} converged (seed {self.seed})",
            f"lnL from {min(logliks):.2f} to {max(logliks):.2f}, {len(self.names)} free parameters",
        ]
        estimates = summary.table(["", "mean", f"{100 * level:g}% pooled: lower", "upper"], rows)
        return summary.page([heading, estimates], self._first.conventions, self.notes)

    def to_dict(self, rows: summary.Rows | None = None) -> dict[str, Any]:
        """The result as plain values. `loglik` and `params` are means over the trees."""
        fits = self.by_tree
        return {
            "model": self._first.model.title,
            "loglik": float(np.mean([fit.loglik for fit in fits])),
            "params": {
                name: float(np.mean([fit.params[name] for fit in fits])) for name in self._first.params
            },
            "converged": self.converged,
            "seed": self.seed,
            "intervals": summary.interval_records(rows or self.interval_rows(None, 0.95)),
            "trees": self._records(),
            "failures": [{"tree": each.number, "message": str(each)} for each in self.failures],
            "conventions": list(self._first.conventions),
            "notes": self.notes,
        }

    @property
    def by_tree(self) -> Collection[Fit]:
        """Those that converged, if any did."""
        return [fit for fit in self.fits.values() if fit.converged] or self.fits.values()

    @property
    def _first(self) -> Fit:
        return next(iter(self.fits.values()))

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"tree": number, "loglik": fit.loglik, "aic": fit.aic, "converged": fit.converged, **fit.params}
            for number, fit in self.fits.items()
        ]

    def __repr__(self) -> str:
        return self.text(self.interval_rows(None, 0.95), 0.95)


def fit_trees(
    model: Model,
    trees: Iterable[Tree],
    traits: Any = None,
    *,
    starts: int | None = None,
    start: Start | Sequence[Start] | None = None,
    seed: int | None = None,
    root: Root | str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> TreeFits:
    """As `fit`, on each tree in parallel. A tree that fails is reported, and costs the others nothing."""
    if (
        isinstance(trees, str)
        or not isinstance(trees, Iterable)
        or not (trees := [*map(Tree.from_object, trees)])
    ):
        raise InputError("trees must hold one or more trees, as from cf.read_trees(path).")
    model = as_model(model)
    opened, seed = start_run(
        checkpoint, seed, model=model, trees=trees, traits=traits, root=root, starts=starts, start=start
    )
    outcomes = run_tasks(
        _fit_one,
        [(tree, derive_seed(seed, number)) for number, tree in enumerate(trees)],
        shared=(model, traits, root, starts, start),
        threads=threads,
        executor=executor,
        checkpoint=opened,
        label="Trees",
    )
    result = TreeFits(*split_by_number(outcomes), seed)
    if not result.converged:
        warnings.warn(
            "Some trees have no converged fit. Print the result for which.", FitWarning, stacklevel=2
        )
    return result


def _fit_one(shared: tuple[Any, ...], task: tuple[Tree, int]) -> Fit:
    (model, traits, root, starts, start), (tree, seed) = shared, task
    return fit_likelihood(Likelihood(model, tree, traits, root=root), starts=starts, start=start, seed=seed)
