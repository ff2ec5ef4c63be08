"""Neutral traits on the user's own tree, made to resemble the observed one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data import TipData
from ..data.values import TipValues
from ..fitting.fitting import Fit
from ..fitting.fitting import fit as fitted
from ..fitting.notes import pulled_speciation
from ..histories.history import History
from ..histories.source import Source
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models.clades import node_classes
from ..models.expressions import evaluate
from ..models.process import Process, Pulse
from ..models.quasse import QuaSSE
from ..runtime import Cached, derive_seed, random_stream
from ..simulation import Simulator
from .clades import Clades

CANDIDATES = 40
_BATCH_TIPS = 200_000
_OBSERVATION = ("sampling", "reveal", "fossil_rate", "removal")


@dataclass(frozen=True, eq=False)
class NeutralTraits(Cached):
    """Draws from a fit in which the trait has no effect.

    How far a neutral trait can mislead depends on how common its states are and how often it changed, and a
    rate fitted to a few changes fixes neither. So each draw is the nearest of several in those two respects,
    which makes the test all but conditional on them.
    """

    fit: Fit

    def draw(self, seed: int, replicate: int) -> TipData:
        data = self.fit.data
        batch = max(_BATCH_TIPS // len(data.kinds), 1)
        nearest = [
            self._nearest(self._states(derive_seed(seed, replicate, first), min(batch, CANDIDATES - first)))
            for first in range(0, CANDIDATES, batch)
        ]
        return recorded_like(data, min(nearest, key=lambda pair: pair[0])[1])

    def _nearest(self, states: np.ndarray) -> tuple[float, np.ndarray]:
        distances = ((self._looks(states) - self._observed) ** 2).sum(axis=0)
        return float(distances.min()), states[:, distances.argmin()]

    def _looks(self, states: np.ndarray) -> np.ndarray:
        """For each column of states by tip: the count of each state, and the changes, on a log scale."""
        data = self.fit.data
        shares = states[:, None] == np.arange(len(data.labels))[:, None]
        shares[data.unknown[data.kinds]] = False
        return np.asarray(np.log1p(np.vstack([shares.sum(axis=0), self._clades.changes(shares)])))

    @cached_property
    def _observed(self) -> np.ndarray:
        data = self.fit.data
        return self._looks(data.weights.argmax(axis=1)[data.kinds, None])

    @cached_property
    def _clades(self) -> Clades:
        return Clades(self.fit.tree)

    def _states(self, seed: int, count: int) -> np.ndarray:
        """Tips by draws."""
        source, process = self._source, self.fit.process
        if isinstance(source, Simulator):
            return np.column_stack([each.records() for each in source.core.draw(seed, 0, count, 1)])
        states = source.stochastic_maps(count, seed=seed, hidden=False).state_numbers[:, : self.fit.n_tips].T
        if process.miscoding is None:
            return states
        random, labels = random_stream(seed, 1), len(process.labels)
        chances = process.miscoding[[process.observed.index(label) for label in process.labels]].astype(float)
        is_wrong = random.random(states.shape) < chances[states]
        return np.asarray((states + is_wrong * random.integers(1, labels, states.shape)) % labels)

    @cached_property
    def _source(self) -> Simulator | History:
        """A trait is simply run down the tree, unless the tree itself says something of its states. Then it
        is drawn given the tree, as a stochastic map for tips that could be in any state."""
        fit, data = self.fit, self.fit.data
        at_root = fit.ancestral_states().iloc[-1].fillna(1).tolist()
        if not _shows_in_tree(fit.process):
            return Simulator(_trait_alone(fit.process), fit.tree, root_state=at_root)
        kinds = data.unknown[data.kinds].astype(np.uint32)
        blank = TipData(data.labels, kinds, np.ones((2, len(data.labels))), np.array([False, True]))
        likelihood = Likelihood(fit.model, fit.tree, blank, root=replace(fit.root, weights=at_root))
        return History((Source.at(likelihood, [fit.x]),))


@dataclass(frozen=True, eq=False)
class NeutralValues(Cached):
    """Brownian motion down the tree, from a fit in which a continuous trait has no effect.

    Jumps at speciation are added to it, and any discrete trait is drawn on its own.
    """

    fit: Fit

    def draw(self, seed: int, replicate: int) -> TipValues:
        fit, random = self.fit, random_stream(seed, replicate)
        tree, data, model = fit.tree, fit.data, fit.model
        assert isinstance(model, QuaSSE)
        lengths, free = np.append(tree.lengths[:-1], 0), dict(zip(fit.names, fit.x, strict=True))
        classes, steps = node_classes(tree, list(model.clades.values())), random.standard_normal(tree.n_nodes)
        jumps = self._jumps(classes, lengths, random) if model.family.jumps else 0.0
        for number, motion in enumerate(model.motions.values()):
            diffusion, drift, jump = evaluate([*motion], free, tree.ages + lengths / 2)
            own = drift * lengths + np.sqrt(diffusion * lengths + jump * jumps) * steps
            steps = np.where(classes == number, own, steps)
        values = Clades(tree).along_paths(steps) + data.errors * random.standard_normal(tree.n_tips)
        values += np.mean((data.values - values)[data.known])
        states = self._states.draw(derive_seed(seed, 1), replicate) if model.has_states else None
        return TipValues(np.where(data.known, values, np.nan), data.errors, states)

    def _jumps(self, classes: np.ndarray, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """By edge: one if it is the daughter that jumped, and one for each unseen split at which it was."""
        tree = self.fit.tree
        middles = tree.ages + lengths / 2
        rates = [np.interp(middles, self._ages, each) for each in self._unseen]
        counts = random.poisson(np.choose(classes, rates) * lengths)
        order = random.permutation(tree.n_nodes - 1)
        counts[order[np.unique(tree.parents[order], return_index=True)[1]]] += 1
        return np.asarray(counts)

    @cached_property
    def _ages(self) -> np.ndarray:
        return np.linspace(0, self.fit.likelihood.reach, 200)

    @cached_property
    def _unseen(self) -> list[np.ndarray]:
        """By clade and age, the rate at which a lineage jumps away from a sister that leaves no sample."""
        ages, processes = self._ages, (replace(each, clades=None) for each in self.fit.process.classes)
        rates = (each.birth_and_death(ages)[0] - pulled_speciation(each, ages) for each in processes)
        return [np.maximum(each.mean(axis=1), 0) for each in rates]

    @cached_property
    def _states(self) -> NeutralTraits:
        fit, model = self.fit, self.fit.model
        assert isinstance(model, QuaSSE)
        root = Root(oldest_age=fit.root.oldest_age)
        return NeutralTraits(
            fitted(model.discrete_part(), fit.tree, fit.data.states, root=root, seed=0, threads=1)
        )


def _shows_in_tree(process: Process) -> bool:
    """Whether states change at speciation, or differ in how they are sampled."""
    by_state = (getattr(each, name) for each in process.classes for name in _OBSERVATION)
    return process.changes_at_speciation or any(
        each is not None and len(set(each.tolist())) > 1 for each in by_state
    )


def _trait_alone(process: Process) -> Process:
    return Process(
        process.states,
        process.observed,
        transitions=process.transitions,
        miscoding=process.miscoding,
        pulses=[Pulse(pulse.age, transition=pulse.transition) for pulse in process.pulses],
        clades={clade: _trait_alone(inner) for clade, inner in process.clades.items()},
    )


def recorded_like(data: TipData, states: np.ndarray) -> TipData:
    """These states, with each tip as unknown or as ambiguous as it is in the real data.

    A tip's record is the real one, with the weights of its likeliest state and of its new state swapped.
    """
    count = len(data.labels)
    pairs, kinds = np.unique(data.kinds.astype(np.int64) * count + states, return_inverse=True)
    old, new = np.divmod(pairs, count)
    weights, rows = data.weights[old], np.arange(len(pairs))
    likeliest = weights.argmax(axis=1)
    weights[rows, likeliest], weights[rows, new] = weights[rows, new], weights[rows, likeliest]
    table, merged = np.unique(np.column_stack([weights, data.unknown[old]]), axis=0, return_inverse=True)
    return TipData(data.labels, merged[kinds].astype(np.uint32), table[:, :-1].copy(), table[:, -1] > 0)
