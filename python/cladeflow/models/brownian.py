"""Brownian motion on a given tree, in closed form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data import Tree
from ..data.values import TipValues
from ..errors import InputError
from .clades import Clade, node_classes
from .compiler import compile_process
from .expressions import Value, apply, is_number, parameter
from .process import Process


class Motion(NamedTuple):
    """The variance and the mean of the trait's change, per unit of time."""

    diffusion: Value
    drift: Value = 0.0

    def jumps(self, step: float) -> tuple[Value, Value]:
        """The rates of steps up and down. They have this drift exactly, and are never negative."""
        push = self.drift * step
        total = self.diffusion if is_number(push, 0) else apply("sqrt", self.diffusion**2 + push**2)
        return (total + push) / (2 * step**2), (total - push) / (2 * step**2)

    def _carrier(self, step: float) -> Process:
        """The three rates that the core reads. A rate of 0 would be left out, so none is less than 1e-300."""
        up, down = (rate * step for rate in self.jumps(step))
        rates = (rate + 1e-300 for rate in (self.diffusion, up, down))
        return Process(
            ("a", "b", "c"), transitions=dict(zip([("a", "b"), ("b", "c"), ("c", "b")], rates, strict=True))
        )

    def on(
        self,
        tree: Tree,
        data: TipValues,
        names: Sequence[str],
        *,
        span: float,
        clades: Mapping[Clade, Motion] | None = None,
        oldest_age: float | None = None,
    ) -> _core.Brownian:
        """The density of the tips' values, with the root anywhere in a range as wide as `span`."""
        inner = {clade: motion._carrier(span / 100) for clade, motion in (clades or {}).items()}
        formula = compile_process(replace(self._carrier(span / 100), clades=inner), names)
        classes = node_classes(tree, list(inner)) if inner else np.zeros(tree.n_nodes, np.uint32)
        means, variances = np.full((2, tree.n_nodes), np.nan)
        means[: tree.n_tips], variances[: tree.n_tips] = data.values, data.errors**2
        parents, ages = tree.parents, tree.ages
        if oldest_age is not None and oldest_age < tree.root_age:
            parents, means = (
                np.where(ages[parents] >= oldest_age, -1, parents),
                np.where(ages >= oldest_age, np.nan, means),
            )
            ages = np.minimum(ages, oldest_age)
        return _core.Brownian(formula, parents, ages, classes, means, variances, span)

    @classmethod
    def estimate(cls, tree: Tree, data: TipValues) -> tuple[float, float]:
        """About the likeliest diffusion, and the largest change along an edge in its standard deviations."""
        variance = float(np.nanvar(data.values))
        core = cls(parameter("diffusion")).on(tree, data, ["diffusion"], span=variance**0.5)
        best = variance / tree.root_age
        for reach in (1e3, 3.0):
            tried = best * np.geomspace(1 / reach, reach, 13)
            values = [core.value([each], 1) for each in tried]
            best = float(tried[np.argmax(values)])
        if max(values) == -np.inf:
            raise InputError(
                "Some tips have no time between them and no measurement error, so their values have no "
                "density. Give an error above 0."
            )
        means, lengths = core.marginals([best], 1)[:, 0], tree.lengths[:-1]
        changes = np.abs(means[:-1] - means[tree.parents[:-1]])[lengths > 0] / np.sqrt(
            best * lengths[lengths > 0]
        )
        tips = data.known & (data.errors > 0)
        misses = np.abs(means[: tree.n_tips] - data.values)[tips] / data.errors[tips]
        return best, float(max(changes.max(), misses.max(initial=0)))
