"""What a tree plot shows of each kind of result."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..data import TipData, Tree
from ..data.values import states_in
from ..errors import InputError
from ..fitting.joint import JointFit
from ..histories.historic import Historic
from ..histories.history import History
from ..histories.maps import StochasticMaps
from ..histories.through_time import RATES
from ..histories.tree_sets import OverTrees
from ..models import checks
from ..runtime import Saveable
from ..shifts.tables import RateTables
from ..simulation import Simulation
from ..simulation.continuous import ContinuousSimulation
from . import style
from .coloring import Rates, States, Stretches

_STATES = ("state", "hidden")


def tree_of(source: Any) -> Tree:
    if isinstance(source, OverTrees):
        return source.default_history.tree
    if isinstance(tree := getattr(source, "tree", source), Tree):
        return tree
    if isinstance(source, JointFit):
        raise InputError("A joint fit has a tree for each clade. Draw one, as joint.histories[name].")
    if isinstance(source, Saveable):
        raise InputError(f"A {type(source).__name__} has no tree to draw. Give a fit or the like.")
    return Tree.from_object(source)


def history_of(source: Any) -> History | None:
    if isinstance(source, Historic):
        return source.default_history
    return source if isinstance(source, History) else None


def tips_of(source: Any) -> TipData | None:
    history = None if isinstance(source, RateTables) else history_of(source)
    data = states_in(history.sources[0].likelihood.data if history else getattr(source, "tip_data", None))
    if data is None:
        return None
    if history is None or history.target is None:
        return data
    tips = history.source_nodes[0][: history.tree.n_tips]
    return replace(data, kinds=data.kinds[tips]) if (tips >= 0).all() else None


def coloring_of(source: Any, tree: Tree, color: Any, number: int) -> States | Rates | None:
    if isinstance(source, StochasticMaps):
        if not (color is None or (isinstance(color, str) and color in _STATES)):
            raise InputError("A stochastic map is coloured by its states. For rates, give the fit.")
        return _from_map(source, number)
    if number:
        raise InputError(f"number chooses among stochastic maps, and a {type(source).__name__} has none.")
    if color is not None and not isinstance(color, str):
        return _from_values(tree, color)
    if isinstance(source, RateTables):
        return _from_values(tree, source.branch_rates[checks.choice(color or "birth", "color", RATES)])
    if isinstance(source, ContinuousSimulation) and color == "value":
        return _from_values(tree, pd.Series(source.node_values, name="value"))
    if isinstance(source, Simulation):
        states, is_observed = source.node_states, checks.choice(color or "state", "color", _STATES) == "state"
        if is_observed and states.dtype == "category" and len(source.process.labels) > 1:
            labels = dict(zip(source.process.shown(True), source.process.shown(False), strict=True))
            states = (
                states.astype(object)
                .map(labels)
                .astype(pd.CategoricalDtype([*dict.fromkeys(labels.values())]))
            )
        return _from_values(tree, states)
    if history := history_of(source):
        color = color or ("state" if history.sources[0].likelihood.model.has_trait else "birth")
        if checks.choice(color, "color", [*_STATES, *["value"] * history.is_continuous, *RATES]) in RATES:
            return _from_values(tree, history.branch_rates[color])
        if not history.has_states or color == "value":
            return _from_values(tree, history.ancestral_values()["mean"].rename("Trait"))
        hidden = color == "hidden"
        if hidden and len({frozenset(each.template.shown(True)) for each in history.sources}) > 1:
            raise InputError("These models have different hidden classes. Colour by state, or draw one fit.")
        along, at_nodes = history.branch_states(hidden=hidden), history.ancestral_states(hidden=hidden)
        return States(along.to_numpy(), list(along.columns), at_nodes.to_numpy())
    if color is not None:
        raise InputError(
            f"A tree alone has no {color!r} to show. Give a fit or another result in its place, or give "
            "color= one value for each node."
        )
    return None


def _from_map(maps: StochasticMaps, number: int) -> States | Rates:
    """A branch as a whole has the mean of its stretches, which is what a wedge needs."""
    segments = maps.segments(number).dropna()
    nodes, ages, tops = (segments[name].to_numpy() for name in ("node", "age", "top"))
    rows = np.eye(len(maps.states))
    if maps.is_continuous:
        rows = np.array([[float(state.partition("/")[0])] for state in maps.states])
    stretches = Stretches(nodes, ages, tops, rows[segments["state"].cat.codes.to_numpy()])
    sums, lengths = (
        np.zeros((maps.tree.n_nodes, rows.shape[1])),
        np.bincount(nodes, tops - ages, maps.tree.n_nodes),
    )
    np.add.at(sums, nodes, stretches.values * (tops - ages)[:, None])
    at_nodes = np.vstack([rows, np.full_like(rows[0], np.nan)])[maps.state_numbers[number]]
    means = np.divide(sums, lengths[:, None], out=at_nodes.copy(), where=lengths[:, None] > 0)
    if maps.is_continuous:
        return Rates(means, "Trait", at_nodes=at_nodes, stretches=stretches)
    return States(means, maps.states, at_nodes, stretches)


def _from_values(tree: Tree, color: Any) -> States | Rates:
    """Rows are nodes, and the root's may be left out."""
    if np.ndim(color) not in (1, 2) or len(color) not in (tree.n_nodes, tree.n_nodes - 1):
        raise InputError(
            f"color needs a value, or a row of probabilities, for each of the {tree.n_nodes:,} nodes, in the "
            "order of their numbers. For values at the tips alone, use traits=."
        )
    table = pd.DataFrame(color)
    if table.index.dtype.kind in "iu":
        table = table.sort_index()
    is_numeric = all(dtype.kind in "iuf" for dtype in table.dtypes)
    if np.ndim(color) == 1 and not is_numeric:
        table = pd.get_dummies(table.iloc[:, 0])
    elif not is_numeric:
        raise InputError("A table for color must hold probabilities, with a column for each state.")
    values = np.full((tree.n_nodes, table.shape[1]), np.nan)
    values[: len(table)] = table.to_numpy(float, na_value=np.nan)
    values[np.isinf(values)] = np.nan
    if np.isnan(values).all():
        raise InputError("color holds no value to show: every one is missing or infinite.")
    if np.ndim(color) == 1 and is_numeric:
        name = getattr(color, "name", None) or ""
        return Rates(values, style.RATE_NAMES.get(name, name))
    if np.nanmin(values) < -1e-6 or np.nansum(values, axis=1).max() > 1 + 1e-3:
        raise InputError("Each row of a table for color must be probabilities. For a rate, give one column.")
    return States(values, [str(name) for name in table.columns])
