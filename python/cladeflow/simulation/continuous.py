"""A continuous trait is simulated as a walk on a lattice so fine that its steps do not show."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data import TipData, Traits
from ..data.cells import cell_texts
from ..data.table import Table
from ..data.values import TipValues
from ..data.wording import counted
from ..errors import InputError
from ..models import checks
from ..models.grids import JUMP_REACH, Grid
from ..models.process import Process
from ..models.quasse import QuaSSE
from ..runtime import random_stream
from .plan import checked_tree
from .result import Simulation

if TYPE_CHECKING:
    import pandas as pd

    from .simulator import Simulator

_REACH = 7
"""How far the lattice goes, in standard deviations of the change from the root to the present."""
_STEPS_PER_SD = 30
_STEPS_PER_JUMP = 5
_PILOTS = 12


@dataclass(frozen=True, eq=False)
class Lattice:
    model: QuaSSE
    """On the lattice."""
    simulator: Simulator

    @classmethod
    def under(cls, simulator: Simulator, model: QuaSSE) -> Lattice:
        if not isinstance(model.family.error, float):
            raise InputError(
                "The errors are given by tip, and a new tree has other tips. Simulate from a model with one "
                "number for error, or use fit.bootstrap(), which deals out the observed errors."
            )
        if simulator.events is not None or simulator.history:
            raise InputError(
                "A continuous trait changes all the time, so its changes can be neither counted nor listed. "
                "Leave out events and history."
            )
        if simulator.like is not None:
            age = checked_tree(simulator.like, "like").root_age
            return cls._for_age(simulator, model, min(age, simulator.cut))
        if simulator.age is not None:
            return cls._for_age(simulator, model, checks.number(simulator.age, "age", 0))
        # How long a tree takes to reach its size shows only by growing some.
        age = 5 / (_fastest_birth(simulator, model) or 5)
        for _ in range(_PILOTS):
            lattice = cls._for_age(simulator, model, age)
            grown = max(lattice.simulator.draw(0, pilot).tree.root_age for pilot in range(3))
            if age / 2 < grown < 1.5 * age:
                break
            age = grown
        return lattice

    @classmethod
    def _for_age(cls, simulator: Simulator, model: QuaSSE, age: float) -> Lattice:
        demand, roots = model.demand(np.empty(0), age or 1.0), _roots(simulator, model)
        root, span = min(roots), max(roots) - min(roots)
        jumps = 1 + age * _fastest_birth(simulator, model) if demand.jump else 0.0
        deviation, jump = math.sqrt(demand.variance + demand.jump * jumps), math.sqrt(demand.jump)
        whole = 2 * _REACH * deviation + 2 * (demand.fall + demand.rise + span)
        states = len(model.family.discrete_states)
        # Each point has a kind of speciation for each length of jump.
        step = max(deviation / _STEPS_PER_SD, jump / _STEPS_PER_JUMP, whole * states / 4000)
        # Forward in time, the trait goes the other way from its ancestors.
        reaches = (demand.rise, demand.fall + span)
        below, above = (math.ceil((_REACH * deviation + each) / step) for each in reaches)
        grid = Grid(
            root - (below + 0.5) * step, root + (above + 0.5) * step, below + 1 + above, JUMP_REACH * jump
        )
        model, weights = model.on_grid(grid), np.zeros((states, grid.size))
        for value, by_state in roots.items():
            weights[:, below + round((value - root) / step)] += by_state
        return cls(model, replace(simulator, process=model.template, root_state=weights.ravel().tolist()))


def _roots(simulator: Simulator, model: QuaSSE) -> dict[float, np.ndarray]:
    """For each value that the root may have, the weight of each discrete state."""
    given, roots = simulator.root_state, dict[float, np.ndarray]()
    if not (hasattr(given, "items") and len(given)):
        given = {"*" if given is None else given if np.ndim(given) == 0 else str(given): 1.0}
    for key, weight in given.items():
        value, states = model.family.root_place(key)
        weights = checks.number(weight, "Each weight in root_state", 0) * states
        roots[value or 0.0] = roots.get(value or 0.0, 0.0) + weights
    return roots


def _fastest_birth(simulator: Simulator, model: QuaSSE) -> float:
    """At the root."""
    rates = model.process({}).rates([*_roots(simulator, model)])
    return float(rates.filter(regex="^birth").to_numpy().max())


class ContinuousSimulation(Simulation):
    """A tree with a continuous trait. `node_states` and `tip_states` are its true values.

    Beside a discrete trait they are the true states, and `node_values` alone has the values.
    """

    _saved: ClassVar[tuple[str, ...]] = (*Simulation._saved, "node_values")

    def __init__(self, lattice: Lattice, sample: _core.Sample, seed: int, replicate: int) -> None:
        super().__init__(lattice.simulator, sample, seed, replicate)
        self._model = lattice.model

    @cached_property
    def _noise(self) -> np.random.Generator:
        return random_stream(self.seed, self.replicate, 1)

    @cached_property
    def node_values(self) -> NDArray[np.float64]:
        """By node: the true value, which lies anywhere within its cell of the lattice."""
        grid = self._model.family.grid
        within = grid.step * self._noise.uniform(-0.5, 0.5, self.tree.n_nodes)
        within[-1] = 0.0
        return np.asarray(grid.points[self._pools % grid.size] + within)

    @cached_property
    def tip_data(self) -> TipValues:  # type: ignore[override]
        """The measured values by tip number. Analyses take it too, and then have no names to match."""
        true, error = self.node_values[: self.tree.n_tips], self._model.family.error
        values = np.where(self.sampled, self._noise.normal(true, error), np.nan)
        labels, points = self._model.labels, self._model.family.points
        states = (
            TipData.from_codes(self._sample.records() // points, labels) if self._model.has_states else None
        )
        return TipValues(values, np.full(len(true), error), states)

    @cached_property
    def traits(self) -> Traits:
        """What was measured at each tip, with its error. Any discrete state is in a second column."""
        if states := self.tip_data.states:
            names, shown = Traits.from_codes(self.tree, states.kinds, states.labels).table.columns
            table = Table((names, cell_texts(self.tip_data.values), shown), ("tip", "value", "state"))
            return Traits(table, ("value", "state"))
        return Traits.from_object(dict(zip(self.tree.tip_names, self.tip_data.values.tolist(), strict=True)))

    @cached_property
    def process(self) -> Process:
        clades = list(super().process.clades)
        return self._model.with_clades(clades).process({})

    @cached_property
    def node_states(self) -> pd.Series[Any]:
        import pandas as pd

        if self.tip_data.states:
            return super().node_states
        return pd.Series(self.node_values, name="value").rename_axis("node")

    def __repr__(self) -> str:
        return (
            f"<Simulation of {counted(self.tree.n_tips, 'tip')}, root age {self.tree.root_age:.6g}, seed "
            f"{self.seed}; {self.tip_data}>"
        )
