"""One comparison on each tree of a set."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.wording import counted, listed
from ..fitting import summary
from ..histories.tree_sets import OverTrees
from ..runtime import Cached, Failure, Saveable
from .comparison import CRITERIA, Comparison

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("best", "weight", "weight_lower", "weight_upper", "delta")


@dataclass(frozen=True, eq=False, repr=False)
class TreeComparisons(Cached, OverTrees, Saveable):
    """Print it for how each model fares over the trees, or see `table` for each tree."""

    comparisons: Mapping[int, Comparison]
    """By the tree's place in the set."""
    failures: tuple[Failure, ...]
    """The trees that have no comparison, and why."""
    seed: int

    @property
    def converged(self) -> bool:
        return not self.failures and all(each.converged for each in self.comparisons.values())

    @property
    def table(self) -> pd.DataFrame:
        """Each comparison's table, indexed by `tree` and `model`."""
        import pandas as pd

        return pd.DataFrame(self._records()).set_index(["tree", "model"])

    @property
    def summary(self) -> pd.DataFrame:
        """By model: the share of trees on which it is `best`, its mean `weight` with the range over 95% of
        the trees, and its median `delta`."""
        import pandas as pd

        return pd.DataFrame.from_dict(self._rows(), orient="index", columns=list(_COLUMNS)).rename_axis(
            "model"
        )

    @property
    def dependence_weight(self) -> float:
        """The mean over trees of the weight of the models in which diversification depends on the trait."""
        return float(np.mean([each.dependence_weight for each in self.comparisons.values()]))

    @property
    def by_tree(self) -> Collection[Comparison]:
        return self.comparisons.values()

    @property
    def notes(self) -> list[str]:
        """The trees that failed, and then the notes of the first comparison."""
        notes = [f"Tree {failure.number} has no comparison: {failure}" for failure in self.failures[:3]]
        if stuck := [number for number, each in self.comparisons.items() if not each.converged]:
            notes.append(f"Some fits did not converge on {counted(len(stuck), 'tree')}: {listed(stuck)}.")
        number, first = next(iter(self.comparisons.items()))
        return notes + [f"On tree {number}: {note}" for note in first.notes]

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"tree": number, **row} for number, each in self.comparisons.items() for row in each.records()
        ]

    def _rows(self) -> dict[str, list[float]]:
        by_model: dict[str, list[tuple[bool, float, float]]] = {}
        for each in self.comparisons.values():
            for place, row in enumerate(each.records()):
                by_model.setdefault(row["model"], []).append((place == 0, row["weight"], row["delta"]))
        rows = {}
        for name, values in by_model.items():
            best, weights, deltas = np.array(values).T
            ends = np.quantile(weights, [0.025, 0.975])
            rows[name] = list(map(float, [best.mean(), weights.mean(), *ends, np.median(deltas)]))
        return dict(sorted(rows.items(), key=lambda pair: -pair[1][1]))

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `cladeflow compare --all-trees --json` prints it."""
        return {
            **{name: getattr(self, name) for name in ("dependence_weight", "converged", "seed", "notes")},
            "models": [
                {"model": name, **dict(zip(_COLUMNS, row, strict=True))} for name, row in self._rows().items()
            ],
            "trees": self._records(),
            "failures": [{"tree": each.number, "message": str(each)} for each in self.failures],
        }

    def __repr__(self) -> str:
        first = next(iter(self.comparisons.values()))
        heading = [
            f"{len(first.fits)} models by {CRITERIA[first.criterion]} on "
            f"{counted(len(self.comparisons), 'tree')} (seed {self.seed})",
        ]
        if first.best.model.has_trait and not first.best.model.is_mk:
            heading.append(f"Models in which the trait matters hold {self.dependence_weight:.2f} on average.")
        rows = {name: [f"{value:.2f}" for value in row] for name, row in self._rows().items()}
        ranking = summary.table(
            ["", "share best", "mean weight", "95%: lower", "upper", "median delta"], rows
        )
        return summary.page([heading, ranking], first.best.conventions, self.notes)
