"""What happened where on the tree: states, rates and events, given all the data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import iadd
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Tree
from ..data.cautions import cautions
from ..errors import InputError
from ..models import checks
from ..runtime import Cached, PathLike, Saveable, resolve_seed, thread_count
from . import description, history_files, through_time
from .ancestral_values import COLUMNS, is_continuous, node_values
from .event_counts import count_by_branch, count_events
from .maps import StochasticMaps, draw_maps
from .pooling import SharedClades, pooled
from .source import ALONG, CHANGES, Source, TableOf

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 200
"""How many draws of a posterior are averaged over, by default."""


@dataclass(frozen=True, eq=False, repr=False)
class History(Cached, Saveable):
    """The past of a tree under one model, a posterior or several weighted fits. Tables are made on demand.

    A branch has the number of the node below it, and the root's is its stem, if one counts. Nodes beyond the
    oldest age that counts have NaN.

    Wherever `hidden` is asked, False sums over hidden classes. By default they are shown, unless there are
    several models, whose classes mean different things.
    """

    sources: tuple[Source, ...]
    threads: int | None = None
    target: Tree | None = None
    """For sources on a set of trees, the one whose clades the tables show."""

    def __post_init__(self) -> None:
        thread_count(self.threads)
        tree, first = self.tree, self.sources[0]
        for source in self.sources[1:]:
            if self.target is None and not _are_alike(tree, source.likelihood.tree):
                raise InputError("These fits are to different trees, so their nodes cannot be averaged.")
            are_grids = is_continuous(first) and is_continuous(source)
            one, other = (each.likelihood.model if are_grids else each.template for each in (first, source))
            if set(one.labels) != set(other.labels):
                raise InputError("These fits have different observed states, so they cannot be averaged.")

    @property
    def tree(self) -> Tree:
        """The tree whose nodes the tables number."""
        return self.sources[0].likelihood.tree if self.target is None else self.target

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """That the data are small or lopsided."""
        return cautions(self.tree.n_tips, self.sources[0].likelihood.data)

    @property
    def support(self) -> pd.Series[float]:
        """By node: the share of a set's trees that have its clade. Where none has, the tables hold NaN."""
        weights = [source.weights.sum() for source in self.sources]
        shares = np.average(np.array(self.source_nodes) >= 0, axis=0, weights=weights)
        return _by_node(shares[:, None], ["support"])["support"]

    @cached_property
    def _clades(self) -> SharedClades:
        return SharedClades(self.tree)

    @cached_property
    def source_nodes(self) -> list[np.ndarray]:
        """For each source, by node of `tree`: the node of its own tree with the same clade, or else -1."""
        return [self._clades.nodes_in(source.likelihood.tree) for source in self.sources]

    def ancestral_states(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """By node, tips included: the chance of each state just before the split, given all the data."""
        threads = thread_count(self.threads)
        return self._by_state(lambda source, x: source.parts[0].likelihood.marginals(x, threads), hidden)

    def ancestral_values(self) -> pd.DataFrame:
        """By node, tips included: a continuous trait's `mean` and `sd`, with a normal 95% interval."""
        return _by_node(node_values(self.sources[0], self._mean, thread_count(self.threads)), COLUMNS)

    @property
    def is_continuous(self) -> bool:
        """Whether a trait is. Without a discrete one beside it, the states are the points of a grid."""
        return is_continuous(self.sources[0])

    @property
    def has_states(self) -> bool:
        """Whether the tables of states show discrete ones."""
        return not self.is_continuous or len(self.sources[0].likelihood.model.labels) > 1

    def tip_states(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """The rows of `ancestral_states` for the tips, by name. They fill in what was not observed."""
        states = self.ancestral_states(hidden=hidden).iloc[: self.tree.n_tips]
        return states.set_axis(self.tree.tip_names).rename_axis("tip")

    def branch_states(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """By branch: the expected share of its length that was spent in each state."""
        threads = thread_count(self.threads)
        return self._by_state(lambda source, x: source.cores[0].expected(x, threads)["shares"], hidden)

    @cached_property
    def tip_rates(self) -> pd.DataFrame:
        """By tip name: the mean of `birth`, `death` and `net` at the tip, each with its `_sd`."""
        self._needs_speciation()
        threads = thread_count(self.threads)
        rates = self._rates(self._mean(lambda source, x: source.tip_moments(x, threads))[: self.tree.n_tips])
        return rates.set_axis(self.tree.tip_names).rename_axis("tip")

    @cached_property
    def branch_rates(self) -> pd.DataFrame:
        """By branch: the same, for a random point along it. The means are those of the whole branch."""
        return self._rates(self._branches[:, ALONG])

    @cached_property
    def branch_changes(self) -> pd.DataFrame:
        """By branch: the `expected` changes along it, hidden ones too, and the `probability` of any."""
        return _by_node(self._branches[:, CHANGES][:, :2], ["expected", "probability"])

    def event_counts(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """By name: each `event`, its `state`, what it left (`to`, `other`), and its `expected` count.

        These are the events on the lineages of the tree. In an unseen speciation, `other` left no sample.
        """
        return count_events(self.sources, *self._names(hidden), thread_count(self.threads))

    def branch_event_counts(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """By branch: the expected count of each event. A speciation counts for the branch that ends in it."""
        threads = thread_count(self.threads)
        return _by_node(*count_by_branch(self.sources, *self._names(hidden), threads, self._mean))

    def rates_through_time(
        self, clade: int | Iterable[str] | None = None, points: int = through_time.POINTS, *, seed: int = 0
    ) -> pd.DataFrame:
        """By age: the mean rates of a clade's lineages, with 95% intervals.

        Args:
            clade: A node number, or tip names whose common ancestor is meant. By default the whole tree.
            points: The number of ages, evenly spaced from the present to the clade's first split. Over a
                set of trees, that is where it is youngest.
            seed: For the stochastic maps that give the intervals. The means are exact.
        """
        self._needs_speciation()
        node, ages = through_time.clade_ages(self.tree, clade, points)
        nodes: int | list[int] = node
        if self.target is not None:
            trees = [source.likelihood.tree for source in self.sources]
            nodes = [self._clades.ancestor_in(tree, node) for tree in trees]
            youngest = min(tree.ages[own] for tree, own in zip(trees, nodes, strict=True))
            ages = np.linspace(0, youngest, len(ages))
        rates = through_time.rates_at(
            self.sources, ages, nodes, resolve_seed(seed), thread_count(self.threads)
        )
        return through_time.rate_table(rates, ages, "age")

    def stochastic_maps(
        self, count: int = 100, *, seed: int | None = None, hidden: bool | None = None
    ) -> StochasticMaps:
        """Whole histories of the state, drawn at random given the data. Each draws its own parameters too."""
        count = checks.whole_number(count, "The number of maps", 1)
        if self.target is not None:
            raise InputError("A map lies on one tree. Draw maps from the result on each tree of the set.")
        maps = draw_maps(
            self.sources, *self._names(hidden), count, resolve_seed(seed), thread_count(self.threads)
        )
        return replace(maps, notes=self.notes, is_continuous=not self.has_states)

    def table(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """By node: its place, its likeliest state, each state's chance, and its branch's rates."""
        return history_files.node_table(self, hidden)

    def write(self, path: PathLike, *, hidden: bool | None = None) -> None:
        """Writes `table` as CSV if the name ends in .csv, and otherwise as NEXUS for FigTree and ggtree."""
        history_files.write(self, path, hidden)

    @property
    def has_rates(self) -> bool:
        """False under Mk, which has no speciation."""
        return not any(source.template.is_mk for source in self.sources)

    def _needs_speciation(self) -> None:
        if not self.has_rates:
            raise InputError("Mk takes the tree as given, so it has no rates of speciation or extinction.")

    def _names(self, hidden: bool | None) -> tuple[tuple[str, ...], bool]:
        """The columns of a table of states, and whether they show hidden classes."""
        first = self.sources[0].template
        if hidden not in (None, True, False):
            raise InputError(f"hidden must be True, False or None, not {hidden!r}.")
        if hidden and any(set(each.template.shown(True)) != set(first.shown(True)) for each in self.sources):
            raise InputError("These models have different hidden classes. Sum over them, with hidden=False.")
        shown = len(self.sources) == 1 if hidden is None else hidden
        if not (self.has_states or shown):  # Each fit has its own grid.
            points = {point for source in self.sources for point in source.template.labels}
            return tuple(sorted(points, key=float)), False
        return tuple(dict.fromkeys(first.shown(shown))), shown

    def _by_state(self, table_of: TableOf, hidden: bool | None) -> pd.DataFrame:
        names, shown = self._names(hidden)

        def named(source: Source, x: np.ndarray) -> np.ndarray:
            if shown and source.template.states == names:
                return table_of(source, x)
            return np.asarray(table_of(source, x) @ np.eye(len(names))[source.numbers(names, shown)])

        return _by_node(self._mean(named), names)

    def _mean(self, table_of: TableOf) -> np.ndarray:
        """The weighted mean of a table by node."""
        if self.target is not None:
            pairs = zip(self.sources, self.source_nodes, strict=True)
            return pooled((source.weights.sum(), source.sum(table_of), nodes) for source, nodes in pairs)
        return reduce(iadd, (source.sum(table_of) for source in self.sources))

    @cached_property
    def _branches(self) -> np.ndarray:
        def branches(source: Source, x: np.ndarray) -> np.ndarray:
            tables = source.expected(x, thread_count(self.threads))
            tables["branches"][~tables["shares"].any(axis=1)] = np.nan
            return tables["branches"]

        return self._mean(branches)

    def _rates(self, moments: np.ndarray) -> pd.DataFrame:
        self._needs_speciation()
        means = np.column_stack([moments[:, :2], moments[:, 0] - moments[:, 1]])
        variances = moments[:, 2:] - means**2
        # What is left below this is the error of the series, which a square root would make visible.
        spreads = np.sqrt(np.where(variances < 1e-8 * moments[:, 2:], 0, variances))
        columns = [rate + part for rate in through_time.RATES for part in ("", "_sd")]
        return _by_node(np.stack([means, spreads], axis=2).reshape(len(means), -1), columns)

    def to_dict(self, *, hidden: bool | None = None) -> dict[str, Any]:
        """Plain values, as `cladeflow history --json` prints them."""
        return description.record(self, hidden)

    def describe(self, *, hidden: bool | None = None) -> str:
        """The root's state, the commonest changes and the range of the tip rates, in words."""
        return description.text(self, hidden)

    def __repr__(self) -> str:
        return self.describe()


def _are_alike(tree: Tree, other: Tree) -> bool:
    return (
        np.array_equal(other.parents, tree.parents)
        and other.tip_names == tree.tip_names
        and np.allclose(other.ages, tree.ages, 0, 1e-3 * tree.root_age)
    )


def _by_node(table: np.ndarray, columns: Iterable[str]) -> pd.DataFrame:
    import pandas as pd

    rows = pd.RangeIndex(len(table), name="node")
    return pd.DataFrame(table, rows, _index(tuple(columns)).copy(), copy=False)


@lru_cache(64)
def _index(names: tuple[str, ...]) -> pd.Index[str]:
    """Making an index of text takes longer than the marginals of a thousand tips."""
    import pandas as pd

    return pd.Index(names)
