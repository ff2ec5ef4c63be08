"""Stochastic maps: whole histories of the state along the tree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..data import Tree
from ..data.wording import counted, note_lines
from ..errors import InputError
from ..models import checks
from ..runtime import Cached, PathLike, Saveable, random_stream, write_csv
from .source import KINDS, Source

if TYPE_CHECKING:
    import pandas as pd

MOST_STATES = 2**29
"""The limit on maps times nodes."""


@dataclass(frozen=True, eq=False, repr=False)
class StochasticMaps(Cached, Saveable):
    """Histories of the state, each drawn at random given the tree and its tips. They are numbered from 0."""

    tree: Tree
    states: tuple[str, ...]
    state_numbers: np.ndarray
    """By map and node: the position in `states` of the state just before the split. -1 beyond `origin`."""
    columns: dict[str, np.ndarray]
    """`changes` as arrays, with numbers for states and events."""
    origin: float
    """The oldest age that counts."""
    seed: int
    notes: tuple[str, ...] = ()
    """That the data are small or lopsided."""
    is_continuous: bool = False
    """Whether the trait is. Its states are then the points of a grid."""

    def __len__(self) -> int:
        return len(self.state_numbers)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """Each change: its `map`, the `node` below its branch, its `age`, `from`, `to` and `event`.

        Those of a map come oldest first. A change at speciation lies at the very top of a daughter's branch.
        """
        import pandas as pd

        order = np.lexsort((-self.columns["age"], self.columns["map"]))
        table = pd.DataFrame({name: column[order] for name, column in self.columns.items()})
        for name, names in (("from", self.states), ("to", self.states), ("event", KINDS)):
            table[name] = pd.Categorical.from_codes(table[name].to_numpy(), pd.Index(names))
        return table

    @cached_property
    def counts(self) -> pd.DataFrame:
        """By map: the number of changes between each pair of states, as `a->b`, by any event."""
        import pandas as pd

        size = len(self.states)
        pairs, column = np.unique(
            self.columns["from"].astype(int) * size + self.columns["to"], return_inverse=True
        )
        counts = np.zeros((len(self), len(pairs)), int)
        np.add.at(counts, (self.columns["map"], column), 1)
        names = [f"{self.states[pair // size]}->{self.states[pair % size]}" for pair in pairs]
        return pd.DataFrame(counts, pd.RangeIndex(len(self), name="map"), names)

    @cached_property
    def times(self) -> pd.DataFrame:
        """By map: the total length of branch in each state."""
        import pandas as pd

        lengths, size = self._tops - self.tree.ages, len(self.states)
        times = np.array([np.bincount(row + 1, lengths, size + 1)[1:] for row in self.state_numbers])
        # A branch counts for the state at its foot, and each change mends the stretch above itself.
        above = self._tops[self.columns["node"]] - self.columns["age"]
        np.add.at(times, (self.columns["map"], self.columns["from"]), above)
        np.subtract.at(times, (self.columns["map"], self.columns["to"]), above)
        return pd.DataFrame(times.clip(0), pd.RangeIndex(len(self), name="map"), list(self.states))

    @cached_property
    def frequencies(self) -> pd.DataFrame:
        """By node: the share of maps in each state. With many maps it nears `ancestral_states`."""
        import pandas as pd

        shares = {
            state: (self.state_numbers == number).mean(axis=0) for number, state in enumerate(self.states)
        }
        frame = pd.DataFrame(shares).rename_axis("node")
        return frame.where(frame.sum(axis=1) > 0)

    @cached_property
    def _tops(self) -> np.ndarray:
        tops = np.minimum(self.tree.ages[self.tree.parents], self.origin)
        tops[-1] = self.origin
        return np.asarray(np.maximum(tops, self.tree.ages))

    def segments(self, number: int = 0) -> pd.DataFrame:
        """One map, as stretches in one `state` from the age `top` to `age`, by `node` and youngest first."""
        import pandas as pd

        number = checks.whole_number(number, "The number of a map", 0, len(self) - 1)
        own = {name: column[self.columns["map"] == number][::-1] for name, column in self.columns.items()}
        nodes = np.concatenate([np.arange(self.tree.n_nodes), own["node"]])
        order = np.argsort(nodes, kind="stable")
        nodes, ages = nodes[order], np.concatenate([self.tree.ages, own["age"]])[order]
        tops = np.where(nodes == np.roll(nodes, -1), np.roll(ages, -1), self._tops[nodes])
        states = np.concatenate([self.state_numbers[number], own["from"]])[order]
        named = pd.Categorical.from_codes(states, pd.Index(self.states))
        return pd.DataFrame({"node": nodes, "age": ages, "top": tops, "state": named})

    def write(self, path: PathLike, number: int = 0) -> None:
        """Writes all `changes` as CSV if the name ends in .csv, and otherwise one map as NEXUS.

        That tree has a one-child node at each change, and the annotation `state` for the edge above a node.
        """
        if Path(path).suffix.lower() == ".csv":
            write_csv(self.changes, path)
            return
        segments, tree = self.segments(number), self.tree
        nodes, ages = segments["node"].to_numpy(), segments["age"].to_numpy()
        feet = np.searchsorted(nodes, np.arange(tree.n_nodes))
        is_last = np.append(nodes[1:] != nodes[:-1], True)
        parents = np.where(is_last, feet[tree.parents[nodes]], np.arange(len(nodes)) + 1)
        # With the tips first, each node is still below its parent, so the tree keeps these numbers.
        order = np.concatenate([feet[: tree.n_tips], np.delete(np.arange(len(nodes)), feet[: tree.n_tips])])
        numbers = np.argsort(order)
        mapped = Tree.from_arrays(
            np.append(numbers[parents[order[:-1]]], -1),
            ages=ages[order],
            names=tree.tip_names,
            labels={numbers[feet[node]]: label for node, label in tree.labels.items()},
            root_edge=max(self.origin - ages[-1], 0.0),
        )
        states = [
            None if code < 0 else self.states[code] for code in segments["state"].cat.codes.to_numpy()[order]
        ]
        mapped.write(path, format="nexus", annotations={"state": states})

    def __repr__(self) -> str:
        heading = f"{counted(len(self), 'stochastic map')} on {self.tree.n_tips:,} tips, seed {self.seed}"
        counts = self.counts[self.counts.mean().nlargest(12).index].assign(all=self.counts.sum(axis=1))
        table = counts.quantile([0.025, 0.975]).set_axis(["95%: lower", "upper"]).T
        table.insert(0, "mean changes", counts.mean())
        return "\n".join([heading, table.to_string(float_format="{:.4g}".format), *note_lines(self.notes)])


def raw_maps(
    sources: Sequence[Source], count: int, seed: int, threads: int
) -> Iterator[tuple[Source, np.ndarray, dict[str, np.ndarray]]]:
    """The core's maps, shared out at random among the draws of the parameters."""
    points = [(source, x) for source in sources for x in source.draws]
    weights = np.concatenate([source.weights for source in sources])
    shares = (
        random_stream(seed, 0).multinomial(count, weights / weights.sum()) if len(points) > 1 else [count]
    )
    first = 0
    for (source, x), share in zip(points, map(int, shares), strict=True):
        if share:
            yield source, x, source.cores[0].maps(x, seed, first, share, threads)
        first += share


def draw_maps(
    sources: Sequence[Source], names: tuple[str, ...], hidden: bool, count: int, seed: int, threads: int
) -> StochasticMaps:
    tree = sources[0].likelihood.tree
    if count * tree.n_nodes > MOST_STATES:
        raise InputError(
            f"{count:,} maps of {tree.n_nodes:,} nodes are past the limit of {MOST_STATES:,} states in all. "
            f"Draw at most {MOST_STATES // tree.n_nodes:,} at a time, with a new seed for each batch."
        )
    batches = [
        _named(source, maps, names, hidden) for source, _, maps in raw_maps(sources, count, seed, threads)
    ]
    columns = batches[0]
    if len(batches) > 1:
        columns = {name: np.concatenate([batch[name] for batch in batches]) for name in columns}
    states, numbers = columns.pop("states"), np.arange(count, dtype=np.int32)
    if len(batches) > 1:  # Shuffled, so that the first few maps are a fair sample too.
        numbers = random_stream(seed, 1).permutation(numbers)
        states = states[np.argsort(numbers)]
    columns = {"map": np.repeat(numbers, columns.pop("sizes")), **columns}
    if any(len(source.template.states) > len(names) for source in sources):
        shows = columns["from"] != columns["to"]
        columns = {name: column[shows] for name, column in columns.items()}
    return StochasticMaps(tree, names, states, columns, min(each.cores[0].origin for each in sources), seed)


def _named(
    source: Source, maps: dict[str, np.ndarray], names: tuple[str, ...], hidden: bool
) -> dict[str, np.ndarray]:
    """With the numbers of `names` for states, and those of `KINDS` for events."""
    before, kinds = source.event_columns
    columns = {name: maps[name] for name in ("states", "sizes", "node", "age")}
    columns |= {"from": before[maps["event"]], "to": maps["to"], "event": kinds[maps["event"]]}
    if not hidden or source.template.states != names:
        numbers = np.append(source.numbers(names, hidden), -1).astype(np.int16)
        columns |= {name: numbers[columns[name]] for name in ("states", "from", "to")}
    return columns
