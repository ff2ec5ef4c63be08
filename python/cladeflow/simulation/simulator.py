"""Drawing one replicate, or many."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from ..data import TipData, Tree
from ..errors import InputError
from ..models import checks
from ..models.clades import node_classes
from ..models.process import Process
from ..models.quasse import ContinuousProcess
from ..runtime import Cached, resolve_seed, thread_count
from .continuous import ContinuousSimulation, Lattice
from .plan import checked_tree, plan_trees, root_weights
from .result import Simulation

BATCH_BYTES = 2**20
"""About how much each thread draws ahead of an iterator's reader. It is little enough to stay in cache."""


@dataclass(frozen=True, eq=False)
class Simulator(Cached):
    """A simulation that is prepared once and drawn from many times. The options are those of `simulate`."""

    process: Process
    tree: Tree | None = None
    _: KW_ONLY
    tips: int | None = None
    age: float | None = None
    events: int | None = None
    size: Any = None
    like: Tree | None = None
    oldest_age: float | None = None
    root_state: Any = None
    complete: bool = False
    history: bool = False
    sampled_ancestors: bool = True
    method: str = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.process, Process):
            raise InputError(
                f"Simulation needs a cf.Process, not a {type(self.process).__name__}. From a model, take "
                "model.process(params); from a fit, fit.process."
            )
        _ = self.core  # Faults show now, and not at the first draw.

    @cached_property
    def core(self) -> _core.Simulator:
        if self.lattice is not None:
            return self.lattice.simulator.core
        return self._of_traits() if self.process.is_mk else self._of_trees()

    @cached_property
    def lattice(self) -> Lattice | None:
        """For a continuous trait, the fine grid on which it moves."""
        return (
            Lattice.under(self, self.process.model) if isinstance(self.process, ContinuousProcess) else None
        )

    @property
    def cut(self) -> float:
        """`oldest_age`, or infinity."""
        return math.inf if self.oldest_age is None else checks.positive(self.oldest_age, "oldest_age")

    def _result(self, sample: _core.Sample, seed: int, replicate: int) -> Simulation:
        if self.lattice is None:
            return Simulation(self, sample, seed, replicate)
        return ContinuousSimulation(self.lattice, sample, seed, replicate)

    @cached_property
    def no_tips(self) -> TipData:
        """The kinds of record, which all replicates share."""
        return TipData.from_codes(np.empty(0, np.uint32), self.process.labels)

    @property
    def is_reconstructed(self) -> bool:
        """Whether only the lineages that leave a sample are drawn."""
        return self.core.is_reconstructed

    def draw(self, seed: int | None = None, replicate: int = 0) -> Simulation:
        """The replicate of this number. It depends on nothing but the options, the seed and the number."""
        seed, replicate = resolve_seed(seed), checks.whole_number(replicate, "replicate", 0, 2**62)
        return self._result(self.core.draw(seed, replicate, 1, 1)[0], seed, replicate)

    def draw_many(
        self, count: int, *, seed: int | None = None, threads: int | None = None
    ) -> Iterator[Simulation]:
        """Replicates 0 to `count - 1`, in order, drawn a few at a time on all cores."""
        count = checks.whole_number(count, "The number of replicates", 0, 2**62)
        return self._stream(count, resolve_seed(seed), thread_count(threads))

    def _stream(self, count: int, seed: int, threads: int) -> Iterator[Simulation]:
        done, batch, drawn_bytes = 0, threads, 0
        while done < count:
            samples = self.core.draw(seed, done, min(batch, count - done), threads)
            drawn_bytes += sum([sample.footprint for sample in samples])
            samples.reverse()
            while samples:  # Each is let go as it is handed over.
                yield self._result(samples.pop(), seed, done)
                done += 1
            # Sizes vary, so a batch never outgrows the evidence for its size.
            batch = max(min(threads * BATCH_BYTES * done // drawn_bytes, done), threads)

    def _of_trees(self) -> _core.Simulator:
        if self.tree is not None:
            checked_tree(self.tree, "The second argument")
            raise InputError(
                "A process with speciation grows its own tree. For a trait on this tree, leave out birth and "
                "death (Mk). For trees of its age, give it as like=."
            )
        plan = plan_trees(
            self.process,
            tips=self.tips,
            age=self.age,
            events=self.events,
            like=self.like,
            oldest_age=self.cut,
            size=self.size,
            root_state=self.root_state,
            method=self.method,
            complete=self.complete,
            history=self.history,
            sampled_ancestors=self.sampled_ancestors,
        )
        return _core.Simulator.of_trees(self.process.formula, plan)

    def _of_traits(self) -> _core.Simulator:
        of_growth = [self.tips, self.age, self.events, self.size, self.like]
        grows = any(option is not None for option in of_growth) or self.complete or self.method != "auto"
        if self.tree is None or grows:
            raise InputError(
                "A process without birth or cladogenesis (Mk) only moves a trait along a given tree. Call "
                "cf.simulate(process, tree), with no option that shapes a tree; or give it a birth rate."
            )
        process, tree = self.process, checked_tree(self.tree, "tree")
        classes = node_classes(tree, list(process.clades)) if process.clades else None
        weights = root_weights(process, self.root_state)
        oldest = self.cut if self.cut < tree.root_age else math.inf
        return _core.Simulator.of_traits(
            process.formula, tree.core, classes, weights, oldest, bool(self.history)
        )


def simulate(
    process: Process,
    tree: Tree | None = None,
    *,
    tips: int | None = None,
    age: float | None = None,
    events: int | None = None,
    size: Any = None,
    like: Tree | None = None,
    oldest_age: float | None = None,
    root_state: Any = None,
    complete: bool = False,
    history: bool = False,
    sampled_ancestors: bool = True,
    method: str = "auto",
    seed: int | None = None,
) -> Simulation:
    """A tree and its traits, grown under a process; or, under Mk, a trait on the given tree.

    Args:
        tips: Exactly this many sampled living tips. The tree ends just before the next event. If rates or
            pulses depend on age, its root has the age at which that many are expected.
        age: The root's age, given that both of its daughters leave a sample. With `tips`, both hold.
        events: Stop after this many events.
        size: `(fewest, most)` samples, fossils included. Without an age, that at which they are expected.
        like: A tree that gives the age, and the ages at which the process's named clades begin.
        oldest_age: Keeps the splits of the given tree from this age on. Each lineage that crosses it starts
            there in a state of its own, drawn by `root_state`.
        root_state: A state or an observed label, or weights as a dict or a list. Equal by default.
            For a continuous trait, its value, which is 0 by default, or weights by value. Beside a
            discrete trait, also a state, or both, as in "1.5/woody".
        complete: Keep the lineages that died out or were not sampled.
        history: Keep every change of state along the tree.
        sampled_ancestors: Keep the fossils that have sampled descendants, as tips on edges of length 0.
        method: "reconstructed" draws only the lineages that leave a sample, and is chosen where it is valid:
            with an age, unless the tree is complete. "gillespie" draws them all.
    """
    return Simulator(
        process,
        tree,
        tips=tips,
        age=age,
        events=events,
        size=size,
        like=like,
        oldest_age=oldest_age,
        root_state=root_state,
        complete=complete,
        history=history,
        sampled_ancestors=sampled_ancestors,
        method=method,
    ).draw(seed)


def simulate_many(
    process: Process, count: int, *, seed: int | None = None, threads: int | None = None, **options: Any
) -> Iterator[Simulation]:
    """An iterator over `count` replicates of `simulate`, drawn on all cores, a few at a time.

    A seed gives the same replicates whatever the threads, and the first is that of `simulate`.
    """
    return Simulator(process, **options).draw_many(count, seed=seed, threads=threads)
