"""What a tree plot shows of each kind of result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..data import Tree
from ..errors import InputError
from ..shifts.tables import RateTables
from ..simulation import Simulation
from . import style
from .coloring import Rates, States


def tree_of(source: Any) -> Tree:
    return source.tree if isinstance(getattr(source, "tree", None), Tree) else Tree.from_object(source)


def coloring_of(source: Any, tree: Tree, color: Any) -> States | Rates | None:
    if color is None:
        if isinstance(source, RateTables):
            color = "birth"
        elif isinstance(source, Simulation):
            color = "state"
        else:
            return None
    return _from_values(tree, _named(source, color) if isinstance(color, str) else color)


def _named(source: Any, color: str) -> pd.DataFrame | pd.Series[Any]:
    if isinstance(source, RateTables):
        rate = style.choice(color, ["birth", "death", "net"], "color")
        return source.branch_rates[rate]
    if isinstance(source, Simulation):
        style.choice(color, ["state"], "color")
        return source.node_states
    raise InputError(
        f"A tree alone has no {color!r} to show. Give a fit or another result in its place, or give color= "
        "one value for each node."
    )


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
