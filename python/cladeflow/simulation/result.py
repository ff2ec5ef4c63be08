"""One simulated replicate. Its parts are made when they are first asked for."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data import TipData, Traits, Tree
from ..data.wording import counted
from ..errors import InputError
from ..models.clades import Clade
from ..models.process import Process
from ..runtime import Rebuilt, Saveable

if TYPE_CHECKING:
    import pandas as pd

    from .simulator import Simulator


class Simulation(Rebuilt, Saveable):
    """A tree, what its tips show, and the truth behind both."""

    _saved: ClassVar[tuple[str, ...]] = (
        "seed",
        "replicate",
        "attempts",
        "process",
        "tree",
        "tip_data",
        "sampled",
        "events",
        "_pools",
        "_history",
    )

    def __init__(self, simulator: Simulator, sample: _core.Sample, seed: int, replicate: int) -> None:
        self._simulator = simulator
        self._sample = sample
        self.seed = seed
        self.replicate = replicate
        self.tree = simulator.tree or Tree(sample.tree())

    @cached_property
    def attempts(self) -> int:
        """How many histories were drawn to get one that survived and had the right size."""
        return self._sample.attempts

    @cached_property
    def traits(self) -> Traits:
        """What each tip shows: its observed label, after any miscoding, or nothing if it is not revealed."""
        return Traits.from_codes(self.tree, self.tip_data.kinds, self.tip_data.labels)

    @cached_property
    def tip_data(self) -> TipData:
        """`traits` as arrays by tip number. Analyses take it too, and then have no names to match."""
        blank = self._simulator.no_tips
        return TipData(blank.labels, self._sample.records(), blank.weights, blank.unknown)

    @cached_property
    def process(self) -> Process:
        """The process, with its clades named by the tips of this tree."""
        process = self._simulator.process
        if not process.clades or process.is_mk:
            return process
        classes = self._pools // len(process.states)
        tops = [int(np.flatnonzero(classes == number)[-1]) for number in range(1, len(process.classes))]
        clades = [_clade_below(self.tree, top) for top in tops]
        return replace(process, clades=dict(zip(clades, process.clades.values(), strict=True)))

    @cached_property
    def state_numbers(self) -> NDArray[np.uint32]:
        """`node_states` as positions in `process.states`."""
        return self._pools % np.uint32(len(self.process.states))

    @cached_property
    def node_states(self) -> pd.Series[Any]:
        """The true state by node number, tips included. At an internal node, that just before the split."""
        import pandas as pd

        return pd.Series(self._named(self._pools), name="state").rename_axis("node")

    @cached_property
    def tip_states(self) -> pd.Series[Any]:
        """The true state by tip name."""
        return self.node_states.iloc[: self.tree.n_tips].set_axis(self.tree.tip_names).rename_axis("tip")

    @cached_property
    def sampled(self) -> NDArray[np.bool_]:
        """Whether each tip is a sample, living or fossil. Only a complete tree has other tips."""
        sampled = np.ones(self.tree.n_tips, bool)
        sampled[self._sample.unsampled()] = False
        return sampled

    @cached_property
    def events(self) -> pd.DataFrame:
        """How often each `event` befell a lineage in each `state`, and what it left (`to`, `other`).

        `in_tree` counts those that show as a node, a tip or a change of state. `total` counts all, and is
        missing where only the reconstructed process was drawn. Events that never happened are left out.
        """
        import pandas as pd

        table = self._event_table()
        # Small trees are quicker without the counts, and so are drawn again for them.
        tallies = self._sample.tallies() or self._simulator.core.tallied(self.seed, self.replicate).tallies()
        table[["total", "in_tree"]] = pd.DataFrame(tallies, dtype="Int64").reindex(columns=[0, 1])
        keys = ["event", "state", "to", "other"]
        # A step of a continuous trait leaves the discrete state beside it as it was.
        is_step = (table["event"] == "transition") & (table["state"] == table["to"])
        table = table[(table["total"] > 0) & ~is_step]
        table = table.groupby(keys, as_index=False, observed=True, dropna=False).sum()
        return (
            table.assign(total=None).astype({"total": "Int64"}) if self._simulator.is_reconstructed else table
        )

    @property
    def history(self) -> pd.DataFrame:
        """Each change of state, oldest first: the `node` below its edge, `age`, `from`, `to` and `event`."""
        if self._history is None:
            raise InputError("The history was not kept. Simulate with history=True.")
        return self._history

    @cached_property
    def _history(self) -> pd.DataFrame | None:
        changes = self._sample.changes()
        if changes is None:
            return None
        import pandas as pd

        nodes, ages, numbers, pools = changes
        events = self._event_table().iloc[numbers].reset_index(drop=True)
        columns = {"node": nodes, "age": ages, "from": events["state"], "to": self._named(pools)}
        history = pd.DataFrame(columns | {"event": events["event"]})
        # The founding of a clade changes a lineage's class, but need not change its state.
        return history[history["from"] != history["to"]].reset_index(drop=True)

    @cached_property
    def _pools(self) -> NDArray[np.uint32]:
        """By node: `class * states + state`."""
        return self._sample.pools()

    def _named(self, pools: NDArray[Any]) -> pd.Categorical[str]:
        import pandas as pd

        codes, names = pd.Index(self.process.shown(hidden=True)).factorize()
        is_state = pools < len(codes) * len(self.process.classes)
        return pd.Categorical.from_codes(np.where(is_state, codes[pools % len(codes)], -1), pd.Index(names))

    def _event_table(self) -> pd.DataFrame:
        import pandas as pd

        table = pd.DataFrame(self._simulator.core.events(), columns=["event", "state", "to", "other"])
        daughters = np.sort(table[["to", "other"]].to_numpy(int), axis=1)
        pools = {"state": table["state"].to_numpy(int), "to": daughters[:, 0], "other": daughters[:, 1]}
        named = {column: self._named(numbers) for column, numbers in pools.items()}
        return pd.DataFrame({"event": table["event"].astype("category")} | named)

    def _to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._saved}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Simulation:
        simulation = cls.__new__(cls)
        vars(simulation).update({name: state[name] for name in cls._saved})
        return simulation

    def __repr__(self) -> str:
        tree, states = self.tree, self.process.states
        counts = np.bincount(self.state_numbers[: tree.n_tips], minlength=len(states))
        shown = ", ".join(f"{state} {count:,}" for state, count in zip(states[:8], counts, strict=False))
        return (
            f"<Simulation of {counted(tree.n_tips, 'tip')}, root age {tree.root_age:.6g}, seed {self.seed}; "
            f"true states at the tips: {shown}{', ...' if len(states) > 8 else ''}>"
        )


def _clade_below(tree: Tree, top: int) -> Clade:
    """The clade of a node, named by one tip below each of its daughters."""
    a_daughter = np.arange(tree.n_nodes)
    a_daughter[tree.parents[:top]] = np.arange(top)
    tips = np.flatnonzero(tree.parents == top) if top >= tree.n_tips else np.array([top])
    while (tips >= tree.n_tips).any():
        tips = a_daughter[tips]
    return Clade([tree.tip_name(tip) for tip in tips])
