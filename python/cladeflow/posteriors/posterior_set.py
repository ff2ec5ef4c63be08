"""Posteriors on each of a set of trees."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.wording import counted, listed
from ..fitting.estimate import Asked
from ..fitting.fitting import conventions
from ..histories.tree_sets import OverTrees
from ..models.model import Model
from ..runtime import Failure
from ..search.space import Array
from .posterior import Posterior, Sampled
from .priors import Prior

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorSet(Sampled, OverTrees):
    """Draws pooled over trees, which all count alike: the trait and the model do not reweigh them."""

    posteriors: dict[int, Posterior]
    """By the number of the tree, from 0."""
    failures: tuple[Failure, ...]
    seed: int

    @property
    def by_tree(self) -> Collection[Posterior]:
        return self.posteriors.values()

    @property
    def _first(self) -> Posterior:
        return next(iter(self.posteriors.values()))

    @property
    def model(self) -> Model:  # type: ignore[override]
        return self._first.model

    @property
    def priors(self) -> dict[str, Prior]:  # type: ignore[override]
        return self._first.priors

    @cached_property
    def _kept(self) -> dict[int, np.ndarray]:
        """For each tree, evenly spaced draws, as many as the tree with the fewest has."""
        counts = {number: len(each.column(".loglik")) for number, each in self.posteriors.items()}
        fewest = min(counts.values())
        return {number: np.arange(fewest) * count // fewest for number, count in counts.items()}

    def column(self, name: str) -> Array:
        return np.concatenate([self.posteriors[tree].column(name)[kept] for tree, kept in self._kept.items()])

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A column for each free parameter, and a row for each `tree`, `chain` and `draw`."""
        import pandas as pd

        parts = {tree: self.posteriors[tree].draws.iloc[kept] for tree, kept in self._kept.items()}
        return pd.concat(parts, names=["tree"])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """`Posterior.summary` of every tree, in one table by `tree` and `parameter`."""
        import pandas as pd

        return pd.concat(
            {tree: each.summary(level) for tree, each in self.posteriors.items()}, names=["tree"]
        )

    @cached_property
    def unconverged(self) -> list[int]:
        """The trees on which the chains did not agree."""
        return [tree for tree, each in self.posteriors.items() if not each.converged]

    @property
    def converged(self) -> bool:
        """Whether every tree has chains that converged."""
        return not (self.failures or self.unconverged)

    @property
    def notes(self) -> tuple[str, ...]:
        failed = (f"Tree {failure.number} failed, and is left out: {failure}" for failure in self.failures)
        return (*failed, *self._about_draws(), *self._first.about_data())

    def to_dict(self, quantities: Asked = None, level: float = 0.95) -> dict[str, Any]:
        trees = [{"tree": tree, **each.to_dict(quantities, level)} for tree, each in self.posteriors.items()]
        return super().to_dict(quantities, level) | {"seed": self.seed, "trees": trees}

    def _heading(self) -> list[str]:
        title = (
            f"Posterior of {self.model.title} over {counted(len(self.posteriors), 'tree')} (seed {self.seed})"
        )
        if self.unconverged:
            return [title, f"NOT CONVERGED on the trees numbered {listed(map(str, self.unconverged))}"]
        return [title, f"Converged on every tree{' that did not fail' * bool(self.failures)}"]

    def _conventions(self) -> list[str]:
        return conventions(self._first.likelihood)
