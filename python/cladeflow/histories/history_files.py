"""A history as one table by node, and as files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..runtime import PathLike, write_csv

if TYPE_CHECKING:
    import pandas as pd

    from .history import History

_PLACE = ["name", "parent", "age"]


def node_table(history: History, hidden: bool | None) -> pd.DataFrame:
    import pandas as pd

    tree, nodes = history.tree, pd.RangeIndex(history.tree.n_nodes, name="node")
    names = np.full(tree.n_nodes, None, object)
    names[: tree.n_tips] = tree.tip_names
    names[list(tree.labels)] = list(tree.labels.values())
    parts = [pd.DataFrame(dict(zip(_PLACE, (names, tree.parents, tree.ages), strict=True)), nodes)]
    if history.target is not None:
        parts.append(history.support.to_frame())
    if history.is_continuous:
        parts.append(history.ancestral_values().add_prefix("trait."))
    if history.has_states and len((states := history.ancestral_states(hidden=hidden)).columns) > 1:
        likeliest = states.dropna().idxmax(axis=1).rename("state")
        parts += [
            likeliest.to_frame(),
            states.max(axis=1).rename("state.prob").to_frame(),
            states.add_prefix("p."),
        ]
    if history.has_rates:
        parts.append(history.branch_rates)
    return pd.concat(parts, axis=1)


def write(history: History, path: PathLike, hidden: bool | None) -> None:
    table = node_table(history, hidden)
    if Path(path).suffix.lower() == ".csv":
        write_csv(table, path)
        return
    # An annotation's name keeps only its letters and digits, so states such as + and - need a number too.
    if not table.columns.map(lambda name: re.sub(r"[\W_]+", "_", name).strip("_")).is_unique:
        numbers = iter(range(1, len(table.columns)))
        table = table.rename(columns=lambda name: f"p{next(numbers)}{name[1:]}" if name[:2] == "p." else name)
    columns = {
        str(name): column.astype(object).where(column.notna(), None) if name == "state" else column
        for name, column in table.drop(columns=_PLACE).items()
    }
    history.tree.write(path, format="nexus", annotations=columns)
