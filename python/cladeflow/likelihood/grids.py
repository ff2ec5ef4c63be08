"""The parts of the likelihood of a continuous trait.

On a grid, the trait's own motion is where most of the error lies. So each grid gives only the ratio of the
model's likelihood to that of the motion alone, and the motion's exact likelihood takes its place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .. import _core
from ..data import Tree
from ..data.values import TipValues
from ..errors import InputError
from ..models.brownian import Motion
from ..models.compiler import compile_process
from ..models.grids import Grid, Origin
from ..models.process import Process
from ..models.quasse import QuaSSE
from .root import Root

_TOLERANCE = 1e-4
"""For each part. It is well under the error of the grids."""
_WIDEST_GAP, _GAP_PER_TIP = 1.0, 0.05
"""Two grids that follow the rates differ by far less than this in the log-likelihood."""


def rooted(model: QuaSSE, tree: Tree, root: Root) -> QuaSSE:
    """The model, knowing where and when the trait starts."""
    origin = Origin((), root.stem_age or (tree.root_age + tree.root_edge) * (root.condition == "stem"))
    if isinstance(root.weights, str):
        return model.with_family(origin=origin)
    if not isinstance(root.weights, dict):
        raise InputError("For a continuous trait, give the root's weights by value, as in cf.Root({1.5: 1}).")
    values = (model.family.root_place(key)[0] for key in root.weights)
    return model.with_family(
        origin=origin._replace(values=tuple(each for each in values if each is not None))
    )


def weights_by_state(model: QuaSSE, root: Root) -> str | list[float]:
    """The name of a rule, or the root's weight for each discrete state at each value that it names."""
    if isinstance(root.weights, str):
        return root.weights
    return list(np.transpose([model.family.root_place(key)[1] for key in root.weights]).ravel().tolist())


def grid_parts(
    model: QuaSSE, tree: Tree, data: TipValues, root: Root, prepare: Callable[..., _core.Likelihood]
) -> Iterator[tuple[float, _core.Likelihood | _core.Brownian]]:
    """The model on each grid, then the motion alone on each, and last the exact motion."""
    gridding, parts = model.gridding, list(model.parts(data))
    grids = [grid for _, grid in gridding.weighted]
    accuracy = {"tolerance": _TOLERANCE, "negligible": gridding.negligible}
    for (weight, template, formula, tips), grid in zip(parts, grids, strict=True):
        own = replace(root, weights=_root_weights(root, model, grid, data))
        yield weight, prepare(template, formula, tree, tips, own, model.ancestors_recorded, **accuracy)
    flat = Root("equal", "none", oldest_age=root.oldest_age)
    motions = {
        name: each.without_jumps(gridding.splits, gridding.age) for name, each in model.motions.items()
    }
    for (weight, *_, tips), grid in zip(parts, grids, strict=True):
        alone = _motion_alone(model, motions, grid)
        tips = tips if data.states is None else gridding.tips(grid, replace(data, states=None))
        yield -weight, prepare(alone, compile_process(alone, model.names), tree, tips, flat, None, **accuracy)
    clades = {clade: motions[name] for name, clade in model.clades.items()}
    span = gridding.fine.upper - gridding.fine.lower
    yield (
        1.0,
        motions[None].on(tree, data, model.names, span=span, clades=clades, oldest_age=root.oldest_age),
    )


def extrapolated(parts: Sequence[tuple[float, _core.Part]], tips: int) -> _core.Part:
    """The whole, from what `grid_parts` gives."""
    *on_grids, exact = (part for _, part in parts)
    count = len(on_grids) // 2
    pairs = (part for grid in range(count) for part in on_grids[grid::count])
    return _core.Part.extrapolated([exact, *pairs], parts[0][0] - 1, _WIDEST_GAP + _GAP_PER_TIP * tips)


def _motion_alone(model: QuaSSE, motions: dict[str | None, Motion], grid: Grid) -> Process:
    background, *clades = (
        Process(grid.names, transitions=each.moves(grid.names, grid.step)) for each in motions.values()
    )
    return replace(background, clades=dict(zip(model.clades.values(), clades, strict=True)))


def _root_weights(root: Root, model: QuaSSE, grid: Grid, data: TipValues) -> str | list[float]:
    """The name of a rule, or a weight for each state. Neither depends on where the grid ends."""
    if root.weights == "equilibrium":
        raise InputError(
            'A trait that diffuses has no equilibrium. Use the root weights "likelihood" or "equal".'
        )
    given = {"*": 1.0} if root.weights == "equal" else root.weights
    if isinstance(given, str):
        return given
    weights = np.zeros((len(model.family.discrete_states), grid.size))
    for key, weight in given.items():
        value, states = model.family.root_place(key)
        if value is None:
            curve = grid.shares(np.nanmin(data.values), np.nanmax(data.values))
        else:
            curve = grid.densities(np.array([value]), np.zeros(1), model.gridding.coarse.step)[0]
        weights += weight * np.outer(states, curve / curve.sum())
    return list(weights.ravel().tolist())
