"""Data simulated at the estimates to look like the observed data, for the bootstrap and for adequacy."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data import TipData
from ..data.values import TipValues, states_in
from ..likelihood.likelihood import Likelihood, sampled_ancestors
from ..models import checks
from ..models.clades import Clade, node_classes
from ..models.custom import Written
from ..models.model import Model
from ..models.process import Process
from ..models.quasse import QuaSSE
from ..runtime import Cached, random_stream, thread_count
from ..search.space import Array
from ..simulation import Simulation, Simulator

BAND = 0.1
CLADE_BAND = 1.0
"""Wider, since the background and every clade must fall within it at once."""


class Replicate(NamedTuple):
    likelihood: Likelihood
    """The same model and conventions on the new data, which are its `tree` and `data`."""
    simulation: Simulation
    """The truth, with every state that was then hidden."""


@dataclass(frozen=True, eq=False)
class Replicator(Cached):
    """Draws data sets at `x` that match those of `likelihood`.

    They have its root age, its named clades at their ages, its share of unknown and ambiguous states, and a
    number of tips within a factor `1 + band` of its own. The root's state is drawn from its probabilities
    given the data. Under Mk the tree stays as it is. Beyond any oldest age, the observed splits stay too.
    """

    likelihood: Likelihood
    x: Array
    band: float | None = None

    def draw(self, seed: int, number: int = 0) -> Replicate:
        """The replicate of this number, which depends on nothing else but the seed."""
        simulation = self.simulator.draw(seed, number)
        model, root, observed = self._model, self.likelihood.root, self.likelihood.tree
        if simulation.process.clades and not model.is_mk:
            model = _with_clades(model, list(simulation.process.clades))
        if root.condition == "stem" and root.stem_age is None:
            root = replace(root, stem_age=observed.root_age + observed.root_edge)
        record: Any = self._measured if isinstance(model, QuaSSE) else self._blurred
        data = record(simulation.tip_data, random_stream(simulation.seed, number))
        return Replicate(Likelihood(model, simulation.tree, data, root=root), simulation)

    @cached_property
    def simulator(self) -> Simulator:
        tree, process = self.likelihood.tree, self._process
        start: dict[str, Any] = {
            "root_state": self._root_state,
            "oldest_age": self.likelihood.root.oldest_age,
        }
        if process.is_mk:
            return Simulator(process, tree, **start)
        return Simulator(process, like=tree, size=self.sizes, sampled_ancestors=self._has_ancestors, **start)

    @cached_property
    def _counted(self) -> np.ndarray:
        """Whether each node is younger than the age beyond which the tree is ignored."""
        tree, reach = self.likelihood.tree, self.likelihood.reach
        return np.asarray(tree.ages < (reach if reach < tree.root_age else math.inf))

    @property
    def _root_state(self) -> Any:
        """From the root or, if that is ignored, from the first node of each lineage that counts."""
        is_first = self._counted & np.append(~self._counted[self.likelihood.tree.parents[:-1]], True)
        chances = self.likelihood.parts[0][1].marginals(self.x, thread_count())[is_first]
        if isinstance(model := self.likelihood.model, QuaSSE):
            states, weights = model.family.discrete_states, defaultdict[str, float](float)
            for row in chances.reshape(len(chances), len(states), -1):
                for state, own in zip(states, row, strict=True):
                    if own.any():
                        weights[f"{own @ model.gridding.fine.points / own.sum()}/{state}"] += own.sum()
            return dict(weights)
        return chances.sum(axis=0) if chances.any() else None

    @cached_property
    def sizes(self) -> tuple[tuple[int, int], ...] | None:
        """The fewest and the most tips: of the tree, or of its background and each clade. None is any."""
        tree, clades = self.likelihood.tree, list(self._process.clades)
        if self.band == math.inf or self._process.is_mk:
            return None
        default = CLADE_BAND if clades else BAND
        factor = 1 + (default if self.band is None else checks.number(self.band, "band", 0, 1e6))
        classes = node_classes(tree, clades)[: tree.n_tips][self._counted[: tree.n_tips]]
        counts = np.bincount(classes, minlength=len(clades) + 1).tolist()
        return tuple((math.ceil(count / factor), math.floor(count * factor)) for count in counts)

    @cached_property
    def _process(self) -> Process:
        model = self.likelihood.model
        # Errors of measurement are added afterwards, since each tip may have its own.
        return (model.with_family(error=0.0) if isinstance(model, QuaSSE) else model).process(self.x)

    @cached_property
    def _has_ancestors(self) -> bool:
        return bool(self.likelihood.model.ancestors_recorded or sampled_ancestors(self.likelihood.tree).any())

    @cached_property
    def _model(self) -> Model:
        """A replicate that happens to have no sampled ancestor must still count as recording them."""
        return self.likelihood.model.with_ancestors(self._has_ancestors)

    def _measured(self, true: TipValues, random: np.random.Generator) -> TipValues:
        """The simulated values, each recorded like an observed tip drawn at random."""
        observed = self.likelihood.data
        like = random.integers(len(observed.values), size=len(true.values))
        values = random.normal(true.values, observed.errors[like])
        states = true.states and self._blurred(true.states, random)
        return TipValues(np.where(observed.known[like], values, np.nan), observed.errors[like], states)

    @property
    def _states(self) -> TipData:
        states = states_in(self.likelihood.data)
        assert states is not None
        return states

    def _blurred(self, clear: TipData, random: np.random.Generator) -> TipData:
        """The simulated labels, recorded as vaguely and as often left unknown as the observed ones."""
        observed, kinds = self._states, clear.kinds.copy()
        unknown, is_unknown = len(clear.labels), observed.unknown[observed.kinds]
        weights, chances = self._vague_kinds
        for label, cumulative in enumerate(chances if len(weights) else ()):
            tips = np.flatnonzero(clear.kinds == label)
            chosen = np.searchsorted(cumulative, random.random(len(tips)))
            kinds[tips] = np.where(chosen < len(weights), unknown + 1 + chosen, label)
        if self._process.reveal is None and self._process.is_mk:
            kinds[is_unknown] = unknown
        elif self._process.reveal is None:
            kinds[random.choice(len(kinds), round(is_unknown.mean() * len(kinds)), replace=False)] = unknown
        table = np.vstack([clear.weights, weights])
        return TipData(clear.labels, kinds, table, np.arange(len(table)) == unknown)

    @cached_property
    def _vague_kinds(self) -> tuple[Array, Array]:
        """The weights of each ambiguous record, and by label the cumulative chances of being recorded so.

        A record's chance is in proportion to its weight for the label, as the likelihood assumes, and is
        such that it is expected as often as it was seen.
        """
        data = self._states
        known = ~data.unknown & (data.kind_counts > 0)
        weights, shares = data.weights[known], data.kind_counts[known] / max(data.kind_counts[known].sum(), 1)
        vague = np.count_nonzero(weights, axis=1) > 1
        frequencies = np.full(len(data.labels), 1 / len(data.labels))
        for _ in range(100 if vague.any() else 0):  # Expectation and maximisation.
            frequencies *= (shares / (weights @ frequencies)) @ weights
        chances = weights[vague].T * (shares[vague] / (weights[vague] @ frequencies))
        return weights[vague], chances.cumsum(axis=1)


def _with_clades(model: Model, clades: Sequence[Clade]) -> Model:
    """The model with its clades named by the tips of another tree."""
    family = model.family
    if not model.clades and isinstance(family, Written):

        def renamed(process: Process) -> Process:
            return replace(process, clades=dict(zip(clades, process.clades.values(), strict=True)))

        own = replace(
            family,
            function=lambda **values: renamed(family.call(values)),
            takes_dict=False,
            example=renamed(family.example),
            traced=family.traced and renamed(family.traced),
        )
        return model.changed(family=own)
    return model.with_clades(clades)
