"""Brownian motion on a given tree, in closed form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _core
from ..data import Tree
from ..data.values import TipValues
from ..errors import InputError
from .clades import Clade, node_classes
from .compiler import compile_process
from .expressions import Value, apply, is_number, parameter, timed
from .process import Process

if TYPE_CHECKING:
    from .grids import Grid

_INSTANT = 1e-8
"""As a share of the tree's age."""
_SHARES = (0.0, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0)
"""Of a trait's variance, that may be due to jumps."""


class Motion(NamedTuple):
    """The variance and the mean of the trait's change, per unit of time."""

    diffusion: Value
    drift: Value = 0.0
    jump: Value = 0.0
    """The variance of the jump that one daughter makes at each split."""

    def moves(self, names: Sequence[str], step: float) -> dict[tuple[str, str], Value]:
        """The steps between neighbouring points."""
        (up, down), pairs = self._steps(step), list(pairwise(names))
        return dict.fromkeys(pairs, up) | dict.fromkeys((pair[::-1] for pair in pairs), down)

    def landings(self, grid: Grid) -> list[dict[int, Value]]:
        """By point, the chance of each point as the end of a jump.

        A jump is a walk on the grid with the same variance, so that it errs as diffusion does, and can be
        far shorter than a step. Its chances are Bessel functions, whose ratios are a continued fraction.
        """
        steps, variance = grid.longest_jump, self.jump / grid.step**2
        ratios = [variance / (steps + 0.5 + apply("sqrt", (steps + 0.5) ** 2 + variance * variance))]
        for length in range(steps, 0, -1):
            ratios.append(variance / (2.0 * length + variance * ratios[-1]))
        weights = list(accumulate([1.0, *ratios[:0:-1]], lambda weight, ratio: weight * ratio))
        total = 1.0 + 2.0 * sum(weights[1:])
        chances = [apply("maximum", weight / total, 0.0) for weight in weights]
        landings: list[dict[int, Value]] = [{} for _ in range(grid.size)]
        for point, ends in enumerate(landings):
            for length in range(-steps, steps + 1):
                end = min(max(point + length, -1 - point - length), 2 * grid.size - 1 - point - length)
                ends[end] = ends.get(end, 0.0) + chances[abs(length)]
        return landings

    def without_jumps(self, splits: float, age: float) -> Motion:
        """A Brownian motion that is about as smooth, on a tree with so many splits per unit of length.

        Each tip gains its share of a jump at the last instant, and the other jumps are spread over all edges.
        They count twice, since a path that has all the jumps must be no outlier.
        """
        last = timed("steps", [0.0, _INSTANT * age], [0.5 / (_INSTANT * age), 0.0])
        return Motion(self.diffusion + self.jump * (splits + last), self.drift)

    def _steps(self, step: float) -> tuple[Value, Value]:
        """The rates of steps up and down. They have this drift exactly, and are never negative."""
        push = self.drift * step
        total = self.diffusion if is_number(push, 0) else apply("sqrt", self.diffusion**2 + push**2)
        return (total + push) / (2 * step**2), (total - push) / (2 * step**2)

    def _carrier(self, step: float) -> Process:
        """The three rates that the core reads. A rate of 0 would be left out, so none is less than 1e-300."""
        up, down = (rate * step for rate in self._steps(step))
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
    def estimate(cls, tree: Tree, data: TipValues, jumps: bool) -> tuple[float, float]:
        """About the likeliest variance per unit of time, by diffusion and any jumps together.

        Then the largest change along an edge, in its standard deviations.
        """
        variance, splits = float(np.nanvar(data.values)), splits_per_length(tree)
        pace, share = parameter("pace"), parameter("share") if jumps else 0.0
        motion = cls(pace * (1.0 - share), jump=pace * share / splits).without_jumps(
            splits / 2, tree.root_age
        )
        core = motion.on(tree, data, ["pace", "share"], span=variance**0.5)
        best = variance / tree.root_age, 0.0
        for reach in (1e3, 3.0):
            tried = list(product(best[0] * np.geomspace(1 / reach, reach, 13), _SHARES if jumps else [0.0]))
            values = [core.value(each, 1) for each in tried]
            best = tried[np.argmax(values)]
        if max(values) == -np.inf:
            raise InputError(
                "Some tips have no time between them and no measurement error, so their values have no "
                "density. Give an error above 0."
            )
        means, lengths = core.marginals(best, 1)[:, 0], tree.lengths[:-1]
        diffusion, jump = float(best[0] * (1 - best[1])), float(best[0] * best[1] / splits)
        variances = diffusion * lengths + jump / 2
        changes = np.abs(means[:-1] - means[tree.parents[:-1]])[variances > 0] / np.sqrt(
            variances[variances > 0]
        )
        tips = data.known & (data.errors > 0)
        misses = np.abs(means[: tree.n_tips] - data.values)[tips] / data.errors[tips]
        return float(best[0]), float(max(changes.max(), misses.max(initial=0)))


def splits_per_length(tree: Tree) -> float:
    return (tree.n_tips - 1) / float(tree.lengths[:-1].sum())
