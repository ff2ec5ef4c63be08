"""The mean rates of the lineages of a clade, by age."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Tree
from ..data.preorder import Preorder
from ..errors import InputError
from ..models import checks
from .maps import raw_maps
from .source import CHANGES, Source

if TYPE_CHECKING:
    import pandas as pd

RATES = ("birth", "death", "net")
TAIL = 0.025
"""Intervals leave this much of the posterior on each side."""
POINTS = 100
_NODES_PER_CHANGE = 10
"""About what it costs to draw a change of state, of which a continuous trait has very many."""


def clade_ages(tree: Tree, clade: int | Iterable[str] | None, points: int) -> tuple[int, np.ndarray]:
    """The node of a clade, and evenly spaced ages from the present back to it."""
    node = root = tree.n_nodes - 1
    if isinstance(clade, str):
        node = tree.node(clade)
    elif isinstance(clade, Integral):
        node = int(clade)
    elif clade is not None:
        node = tree.mrca(checks.sequence(getattr(clade, "tips", clade), "The clade"))
    if not tree.n_tips <= node <= root or tree.ages[node] == 0:
        raise InputError(
            f"{clade!r} is not a clade that spans any time. Name two tips or more, "
            f"or give a node number from {tree.n_tips} to {root}."
        )
    return node, np.linspace(0, tree.ages[node], checks.whole_number(points, "points", 2, 10_000))


def rate_table(rates: np.ndarray, index: Any, name: str) -> pd.DataFrame:
    """From an array by row, by each of `RATES`, and by the mean and the two ends of its interval."""
    import pandas as pd

    columns = [rate + bound for rate in RATES for bound in ("", "_lower", "_upper")]
    return pd.DataFrame(rates.reshape(len(rates), -1), index=pd.Index(index, name=name), columns=columns)


def map_count(nodes: int, changes: float, most: int, budget: int) -> int:
    """How many maps to draw for a summary: fewer where each costs more. The budget is in nodes."""
    return max(40, min(most, int(budget / (nodes + _NODES_PER_CHANGE * changes))))


def rates_at(
    sources: Sequence[Source],
    ages: np.ndarray,
    node: int | Sequence[int],
    seed: int,
    threads: int,
    means: np.ndarray | None = None,
) -> np.ndarray:
    """The array for `rate_table`. It has NaN at ages where the clade has no lineage that counts.

    Args:
        node: The clade, or the clade in the tree of each source.
        means: Those of `exact_means`, if an earlier pass over the tree gave them.
    """
    tree = sources[0].likelihood.tree
    nodes, changes = np.broadcast_to(node, len(sources)).tolist(), 0.0
    members = {
        each: Preorder(each.likelihood.tree).below(own) for each, own in zip(sources, nodes, strict=True)
    }
    if means is None:
        means = np.zeros((len(ages), 2))
        for source in sources:
            for weight, x in source:
                tables = source.expected(x, threads, members=members[source], ages=ages)
                means += weight * exact_means(tables)
                changes += weight * tables["branches"][members[source], CHANGES.start].mean() * tree.n_nodes
    drawn = [
        _mean_rates(source, x, maps, members[source], ages)
        for source, x, maps in raw_maps(
            sources, map_count(tree.n_nodes, changes, 1000, 2_500_000), seed, threads
        )
    ]
    means = _with_net(means)
    # By this rule the ends hold their share of further maps, however few were drawn.
    lower, upper = np.quantile(_with_net(np.concatenate(drawn)), [TAIL, 1 - TAIL], axis=0, method="weibull")
    return around(means, lower, upper)


def exact_means(tables: dict[str, np.ndarray]) -> np.ndarray:
    """By age, the mean speciation and extinction, from the tables of `Source.expected`."""
    sums = tables["through_time"]
    return _over(sums[:, 1:], sums[:, :1])


def around(means: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The three along a last axis. Rare and extreme values can put a mean past an end, which then follows."""
    return np.stack([means, np.minimum(lower, means), np.maximum(upper, means)], axis=-1)


def _mean_rates(
    source: Source, x: np.ndarray, maps: dict[str, np.ndarray], members: np.ndarray, ages: np.ndarray
) -> np.ndarray:
    """By map and age, the mean speciation and extinction of the members' lineages."""
    tree, states = source.likelihood.tree, len(source.template.states)
    rates = np.concatenate([np.stack(each.birth_and_death(ages), 2) for each in source.process(x).classes], 1)
    pools = rates.shape[1]

    def cells(times: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The cell, but for the state, of the first age above each time. The present is above its tips."""
        rows = np.where(times == 0, 0, np.searchsorted(ages, times, "right"))
        return np.asarray(rows * pools + source.classes[nodes] * states)

    def tops(nodes: np.ndarray) -> np.ndarray:
        return cells(np.minimum(tree.ages[tree.parents[nodes]], source.cores[0].origin), nodes)

    nodes = np.flatnonzero(members & (maps["states"][0] >= 0))
    feet, heads = cells(tree.ages[nodes], nodes), tops(nodes)
    changed, before = maps["node"], source.event_columns[0][maps["event"]]
    lows, highs, kept = cells(maps["age"], changed), tops(changed), members[changed]
    means, ends = [], np.cumsum(maps["sizes"])
    for row, start, end in zip(maps["states"], ends - maps["sizes"], ends, strict=True):
        # A branch counts for the state at its foot, and each change mends the stretch above itself.
        own, at = row[nodes], start + np.flatnonzero(kept[start:end])
        gained = [feet + own, lows[at] + before[at], highs[at] + maps["to"][at]]
        lost = [heads + own, highs[at] + before[at], lows[at] + maps["to"][at]]
        size = (len(ages) + 1) * pools
        steps = np.bincount(np.concatenate(gained), minlength=size) - np.bincount(
            np.concatenate(lost), minlength=size
        )
        lineages = steps.reshape(-1, pools).cumsum(axis=0)[:-1]
        means.append(_over((lineages[:, None] @ rates)[:, 0], lineages.sum(axis=1, keepdims=True)))
    return np.array(means)


def _over(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def _with_net(rates: np.ndarray) -> np.ndarray:
    return np.concatenate([rates, rates[..., :1] - rates[..., 1:]], axis=-1)
