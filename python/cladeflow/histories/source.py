"""One likelihood at some values of its parameters: what a history is averaged over."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from .. import _core
from ..likelihood.likelihood import Likelihood
from ..models.clades import node_classes
from ..models.process import Process
from ..runtime import Cached

KINDS = ("transition", "pulse transition", "speciation", "unseen speciation")
ALONG, AT_FOOT, CHANGES = slice(0, 5), slice(5, 10), slice(10, 13)
"""The columns of the core's table of branches. The first two hold moments of the rates."""


class Part(NamedTuple):
    weight: float
    template: Process
    likelihood: _core.Likelihood


class Event(NamedTuple):
    """States are numbers, and `other` is -1 but for the second daughter of a split."""

    kind: str
    state: int
    to: int
    other: int


@dataclass(frozen=True, eq=False)
class Source(Cached):
    likelihood: Likelihood
    draws: np.ndarray
    """A row of free parameters for each."""
    weights: np.ndarray
    """By draw."""

    @classmethod
    def at(cls, likelihood: Likelihood, draws: Sequence[Any] | np.ndarray) -> Source:
        rows = np.array(draws, float).reshape(len(draws), len(likelihood.names))
        return cls(likelihood, rows, np.full(len(rows), 1 / len(rows)))

    def times(self, weight: float) -> Source:
        return replace(self, weights=weight * self.weights)

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        return zip(self.weights.tolist(), self.draws, strict=True)

    def sum(self, table_of: TableOf) -> np.ndarray:
        """The weighted sum over the draws of a table by node, with NaN beyond the oldest age that counts."""
        total = None
        for weight, x in self:
            table = table_of(self, x)
            if weight != 1:
                table *= weight
            total = table if total is None else np.add(total, table, out=total)
        assert total is not None
        oldest = self.likelihood.root.oldest_age
        if oldest is not None and self.cores[0].origin == oldest:
            total[self.likelihood.tree.ages >= oldest] = np.nan
        return total

    @cached_property
    def parts(self) -> list[Part]:
        """The heaviest first. Where grids are extrapolated, that is the finest, and it alone gives states."""
        templates = (template for _, template, *_ in self.likelihood.model.parts(self.likelihood.data))
        pairs = zip(self.likelihood.parts, templates, strict=False)  # Those that follow correct a grid.
        parts = [Part(weight, template, cast(_core.Likelihood, core)) for (weight, core), template in pairs]
        return sorted(parts, key=lambda part: -part.weight)

    @cached_property
    def cores(self) -> list[_core.History]:
        tree = self.likelihood.tree
        return [_core.History(part.likelihood, tree.parents, tree.ages) for part in self.parts]

    @property
    def template(self) -> Process:
        return self.parts[0].template

    @cached_property
    def events(self) -> list[Event]:
        return [Event(*event) for event in self.cores[0].events()]

    @cached_property
    def event_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """By event: the state before it, and its position in `KINDS`."""
        rows = [(event.state, KINDS.index(event.kind)) for event in self.events]
        before, kinds = np.array(rows, np.int16).reshape(-1, 2).T
        return before, kinds

    @cached_property
    def classes(self) -> np.ndarray:
        """By node, the number of its process."""
        tree, clades = self.likelihood.tree, list(self.template.clades)
        return node_classes(tree, clades).astype(np.intp) if clades else np.zeros(tree.n_nodes, np.intp)

    def process(self, x: np.ndarray) -> Process:
        return self.template.substitute(dict(zip(self.likelihood.names, x.tolist(), strict=True)))

    def expected(self, x: np.ndarray, threads: int, **options: Any) -> dict[str, np.ndarray]:
        """The core's tables. Those of rates are combined over the parts, as the likelihood is."""
        tables = [core.expected(x, threads, **options) for core in self.cores]
        if len(tables) > 1:
            for name, rates in (("branches", np.s_[:, : AT_FOOT.stop]), ("through_time", np.s_[:, 1:])):
                terms = zip(self.parts, tables, strict=True)
                tables[0][name][rates] = sum(part.weight * table[name][rates] for part, table in terms)
        return tables[0]

    def tip_moments(self, x: np.ndarray, threads: int) -> np.ndarray:
        """By node, the columns `AT_FOOT` for tips and 0 for the rest. Marginals cost less than branches."""
        tree, values = self.likelihood.tree, dict(zip(self.likelihood.names, x.tolist(), strict=True))
        table = np.zeros((tree.n_nodes, 5))
        moments, classes, is_fossil = table[: tree.n_tips], self.classes[: tree.n_tips], tree.tip_ages > 0
        for weight, template, core in self.parts:
            chances = core.marginals(x, threads)[: tree.n_tips]
            for number, process in enumerate(template.substitute(values).classes):
                fossils = np.flatnonzero(is_fossil & (classes == number))
                birth, death = np.maximum(process.birth_and_death(np.append(0, tree.ages[fossils])), 0)
                powers = np.stack([birth, death, birth**2, death**2, (birth - death) ** 2], axis=2)
                means = chances @ powers[0]
                means[fossils] = (chances[fossils, None] @ powers[1:])[:, 0]
                moments += (weight * (classes == number))[:, None] * means
            moments[chances @ np.ones(chances.shape[1]) == 0] = np.nan
        return table

    def numbers(self, names: Sequence[str], hidden: bool) -> np.ndarray:
        """For each state, the position in `names` of itself, or else of what it shows."""
        position = {name: number for number, name in enumerate(names)}
        return np.array([position[name] for name in self.template.shown(hidden)])


TableOf = Callable[[Source, np.ndarray], np.ndarray]
"""Makes a table by node, at one draw of the parameters."""
