"""The tables that every analysis of rate shifts gives, whatever its model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.cautions import about_size
from ..data.preorder import Preorder
from ..fitting.notes import about_polytomies
from ..histories.through_time import POINTS, clade_ages, rate_table
from ..runtime import Cached, Saveable

if TYPE_CHECKING:
    import pandas as pd

    from ..data import Tree

STRONG = 10.0
"""The Bayes factor above which a shift counts as supported."""
LEAST_PROBABILITY = 0.05
"""A very short branch can have a high Bayes factor and still almost surely no shift."""


class RateTables(Cached, Saveable, ABC):
    """The base of a result. A model supplies arrays, and this gives them their names and shape.

    Arrays of rates have the axes (row, rate, statistic): the rates are `RATES`, and the statistics are the
    posterior mean and the quantiles at `TAIL` and `1 - TAIL`. A branch has the number of the node below it.
    """

    tree: Tree
    """As `splitting_tree` gives it. Node numbers in the tables are this tree's."""

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether the search or the chains ended as they should."""

    @cached_property
    @abstractmethod
    def shift_counts(self) -> pd.DataFrame:
        """By number of shifts: its `prior`, its `posterior` and its `bayes_factor`."""

    @abstractmethod
    def _any_shift(self) -> tuple[float, bool]:
        """The Bayes factor for shifts against none, and whether that is only a lower bound."""

    @abstractmethod
    def _tip_rates(self) -> np.ndarray:
        """Rates today, by tip number."""

    @abstractmethod
    def _branch_rates(self) -> np.ndarray:
        """Rates averaged along each branch. The root has no row."""

    @abstractmethod
    def _branch_shifts(self) -> dict[str, np.ndarray]:
        """By branch: `expected_shifts`, `probability`, `prior_probability`, `bayes_factor`, and any more."""

    @abstractmethod
    def _rates_at(self, ages: np.ndarray, node: int) -> np.ndarray:
        """Rates averaged over the lineages that descend from `node` and are alive at each age."""

    @property
    def notes(self) -> list[str]:
        """What to know before quoting the result."""
        prior = "The number of shifts depends on the prior: see prior_sensitivity()."
        return [prior, *self._notes(), *about_polytomies(self.tree), *about_size(self.tree.n_tips)]

    @abstractmethod
    def _notes(self) -> Iterable[str]:
        """Those that only this model has."""

    @cached_property
    def _preorder(self) -> Preorder:
        return Preorder(self.tree)

    @cached_property
    def tip_rates(self) -> pd.DataFrame:
        """By tip name: the posterior mean of `birth`, `death` and `net` today, each with a 95% interval."""
        return rate_table(self._tip_rates(), self.tree.tip_names, "tip")

    @cached_property
    def branch_rates(self) -> pd.DataFrame:
        """By the node below each branch: the same rates, averaged along the branch."""
        return rate_table(self._branch_rates(), range(len(self.tree.parents) - 1), "node")

    @cached_property
    def branch_shifts(self) -> pd.DataFrame:
        """By the node below each branch: its clade, and the evidence for a shift on it."""
        clades = describe_clades(self._preorder, np.arange(len(self.tree.parents) - 1))
        return clades.assign(**self._branch_shifts())

    def supported_shifts(
        self, bayes_factor: float = STRONG, probability: float = LEAST_PROBABILITY
    ) -> pd.DataFrame:
        """The rows of `branch_shifts` that pass both thresholds, the most probable first."""
        table = self.branch_shifts
        passed = table[(table["bayes_factor"] > bayes_factor) & (table["probability"] >= probability)]
        return passed.sort_values("probability", ascending=False, kind="stable")

    def rates_through_time(
        self, clade: int | Iterable[str] | None = None, points: int = POINTS
    ) -> pd.DataFrame:
        """By age: the mean rates of a clade's lineages, from the present back to its first split.

        Args:
            clade: A node number, or tip names whose common ancestor is meant. By default the whole tree.
            points: The number of ages, which are evenly spaced.
        """
        node, ages = clade_ages(self.tree, clade, points)
        return rate_table(self._rates_at(ages, node), ages, "age")

    def _record(self) -> dict[str, Any]:
        """What both models give as JSON."""
        return {
            "converged": self.converged,
            "notes": self.notes,
            "shift_counts": self.shift_counts.reset_index().to_dict("records"),
            "shifts": self.supported_shifts().reset_index().to_dict("records"),
            "tip_rates": self.tip_rates.to_dict("index"),
        }

    def _describe_shifts(self, most: int = 10) -> str:
        """The supported shifts, as a paragraph of a summary."""
        shifts = self.supported_shifts()
        rule = f"a Bayes factor above {STRONG:g} and a probability of at least {LEAST_PROBABILITY:g}"
        if shifts.empty:
            return f"No branch has a shift with {rule}."
        shown = shifts.head(most)[["first_tip", "last_tip", "tips", "probability", "bayes_factor"]]
        more = f"\n... and {len(shifts) - most} more in supported_shifts()" if len(shifts) > most else ""
        text = f"Branches with {rule} for a shift:\n{shown.to_string(float_format='{:.3g}'.format)}{more}"
        if np.isin(self.tree.parents[shifts.index], shifts.index).any():
            text += "\nSome of these adjoin, and may be rival places for a single shift."
        return text


def describe_clades(order: Preorder, nodes: np.ndarray) -> pd.DataFrame:
    """By node: two tips whose common ancestor it is, its number of tips, and its age."""
    import pandas as pd

    positions, names = order.positions[nodes], pd.Index(order.tree.tip_names)
    first, last = (names[tips[positions]] for tips in order.spanning_tips)
    columns = {"first_tip": first, "last_tip": last, "tips": order.tips[positions]}
    return pd.DataFrame({**columns, "age": order.ages[positions]}, index=pd.Index(nodes, name="node"))
