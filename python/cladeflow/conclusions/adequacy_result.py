"""Where the real data fall among their replicates, in tables and in words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.wording import counted
from ..errors import InputError
from ..fitting import summary
from ..runtime import Failure, Saveable
from ..search.space import Array

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("observed", "median", "lower", "upper", "p_value")
_RARE_SIZE = 1e-3
_FITTED = "The model was fitted to these data, so p-values err on the side of passing it."
_MEANINGS = {
    "root_age": ("For its size, the tree is younger", "For its size, the tree is older"),
    "imbalance": ("The tree is more balanced", "The tree is less balanced"),
    "gamma": ("Splits lie deeper in the tree", "Splits crowd more towards the present"),
    "lineages": ("", "The count of lineages through time strays further"),
    "frequency": ("The state {} is rarer", "The state {} is commoner"),
    "spread": ("The trait varies less", "The trait varies more"),
    "scatter": ("States are more clustered", "States are less clustered"),
    "scatter_of_values": ("Values are more clustered", "Values are less clustered"),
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
    predictive: bool = False
    """Whether each replicate had its own draw from a posterior."""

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
        return [_FITTED, *self.cautions, *self._about_replicates()]

    def _about_replicates(self) -> list[str]:
        notes = []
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
            **{name: getattr(self, name) for name in ("misfits", "predictive", "accepted", "seed", "notes")},
        }

    @property
    def _subject(self) -> str:
        count = len(next(iter(self.values.values()))) - 1
        kind = "posterior predictive replicate" if self.predictive else "replicate"
        return f"{self.title}, from {counted(count, kind)}"

    def _blocks(self, heading: str) -> list[list[str]]:
        verdict = self.misfits or ["The data look like the replicates in every respect that was checked."]
        rows = {name: [f"{value:.3g}" for value in row] for name, row in self._rows().items()}
        table = summary.table(["", "observed", "median", "95%: lower", "upper", "p"], rows)
        return [[heading, *verdict], table]

    def __repr__(self) -> str:
        return summary.page(self._blocks(f"Adequacy of {self._subject} (seed {self.seed})"), (), self.notes)


@dataclass(frozen=True, eq=False, repr=False)
class JointAdequacy(Saveable):
    """The adequacy of a joint fit to each of its clades. Print it, or plot it."""

    clades: dict[str, Adequacy]
    seed: int
    cautions: tuple[str, ...]
    """That the data of all clades together are small, or those of one lopsided."""

    @property
    def table(self) -> pd.DataFrame:
        """`Adequacy.table` of every clade, by `clade` and `statistic`."""
        import pandas as pd

        return pd.concat({name: each.table for name, each in self.clades.items()}, names=["clade"])

    @property
    def misfits(self) -> list[str]:
        """In words, each way in which a clade stands apart from its replicates at the 5% level."""
        return [f"{name}: {misfit}" for name, each in self.clades.items() for misfit in each.misfits]

    @property
    def notes(self) -> list[str]:
        own = (f"{name}: {note}" for name, each in self.clades.items() for note in each._about_replicates())
        return [_FITTED, *self.cautions, *own]

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `cladeflow adequacy --json` prints it."""
        clades = {name: each.to_dict() for name, each in self.clades.items()}
        return {"clades": clades, **{name: getattr(self, name) for name in ("misfits", "seed", "notes")}}

    def __repr__(self) -> str:
        blocks = [[f"Adequacy of a joint fit to {len(self.clades)} clades (seed {self.seed})"]]
        for name, each in self.clades.items():
            blocks += each._blocks(f"{name}: {each._subject}")
        return summary.page(blocks, (), self.notes)
