"""From a process, a model or a result to its history."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..data import Tree
from ..errors import InputError
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models import checks
from ..models.model import Model
from ..models.process import Process
from . import through_time
from .history import DRAWS, History
from .maps import StochasticMaps
from .source import Source

if TYPE_CHECKING:
    import pandas as pd


class Historic:
    """Gives a result its history, and the commonest questions to that."""

    def history_sources(self, draws: int) -> tuple[Source, ...]:
        """With weights that sum to 1. A posterior gives at most this many draws."""
        raise InputError("A result on a set of trees cannot be averaged with others. Take its own history().")

    def history(self, *, draws: int = DRAWS, threads: int | None = None) -> History:
        """States, rates and events on the tree. A posterior is averaged over `draws` evenly spaced draws."""
        return History(self.history_sources(checks.whole_number(draws, "draws", 1)), threads)

    @cached_property
    def default_history(self) -> History:
        """`history()`, made once, so that tables and plots share its work."""
        return self.history()

    def ancestral_states(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """By node, tips included: the chance of each state. `hidden=False` sums over hidden classes."""
        return self.default_history.ancestral_states(hidden=hidden)

    def ancestral_values(self) -> pd.DataFrame:
        """By node, tips included: a continuous trait's `mean` and `sd`, with a normal 95% interval."""
        return self.default_history.ancestral_values()

    @property
    def tip_rates(self) -> pd.DataFrame:
        """By tip name: the mean of `birth`, `death` and `net` at the tip, each with its `_sd`."""
        return self.default_history.tip_rates

    @property
    def branch_rates(self) -> pd.DataFrame:
        """By the node below each branch: the same rates, averaged along the branch."""
        return self.default_history.branch_rates

    def rates_through_time(
        self, clade: int | Iterable[str] | None = None, points: int = through_time.POINTS
    ) -> pd.DataFrame:
        """By age: the mean rates of a clade's lineages, with 95% intervals. By default the whole tree's."""
        return self.default_history.rates_through_time(clade, points)

    def event_counts(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """The expected count of each event on the lineages of the tree."""
        return self.default_history.event_counts(hidden=hidden)

    def stochastic_maps(
        self, count: int = 100, *, seed: int | None = None, hidden: bool | None = None
    ) -> StochasticMaps:
        """Whole histories of the state, drawn at random given the data."""
        return self.default_history.stochastic_maps(count, seed=seed, hidden=hidden)


def history(
    source: Process | Model | Historic | Iterable[tuple[float, Historic]],
    tree: Tree | None = None,
    traits: Any = None,
    *,
    params: Mapping[str, float] | None = None,
    root: Root | str | None = None,
    draws: int = DRAWS,
    threads: int | None = None,
) -> History:
    """What happened where on a tree.

    Args:
        source: A process, or a model with `params`, followed by the tree and its traits. Or else a fit, a
            posterior, or pairs `(weight, fit)` to average over.
        draws: How many evenly spaced draws of a posterior to average over.
    """
    if isinstance(source, Process | Model):
        if tree is None:
            raise InputError("A process or a model needs a tree, and any traits. A fit has its own.")
        likelihood = Likelihood(source, tree, traits, root=root)
        x = likelihood.model.vector({} if params is None else params)
        return History((Source.at(likelihood, [x]),), threads)
    if any(given is not None for given in (tree, traits, params, root)):
        raise InputError("A result has its own tree, traits, values and root. For others, pass fit.process.")
    if isinstance(source, Historic):
        return source.history(draws=draws, threads=threads)
    pairs = list(source) if isinstance(source, Iterable) else []
    if not pairs or not all(
        isinstance(p, tuple | list) and len(p) == 2 and isinstance(p[1], Historic) for p in pairs
    ):
        raise InputError(
            "A history needs a process, a model, a fit or a posterior, or a list of "
            f"(weight, fit), not a {type(source).__name__}."
        )
    total = sum(checks.number(weight, "The weight of a fit", 0) for weight, _ in pairs)
    if not total:
        raise InputError("At least one fit needs a weight above 0.")
    draws = checks.whole_number(draws, "draws", 1)
    sources = [
        each.times(weight / total) for weight, fit in pairs if weight for each in fit.history_sources(draws)
    ]
    return History(tuple(sources), threads)


def ancestral_states(
    source: Process | Model | Historic | Iterable[tuple[float, Historic]],
    tree: Tree | None = None,
    traits: Any = None,
    *,
    hidden: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The chance of each state at each node, tips included, given the whole tree and all its tips.

    There is a row for each node number and a column for each state. At a split it is the state just before.

    Args:
        hidden: False sums over hidden classes, which leaves a column for each observed state.
        options: Those of `history`, such as `root` and `threads`.
    """
    return history(source, tree, traits, **options).ancestral_states(hidden=hidden)
