"""Draws as the files that BAMMtools loads."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..data import Tree
from ..data.preorder import Preorder
from ..errors import InputError
from ..runtime import PathLike, atomic_write

if TYPE_CHECKING:
    from .regime_sample import RegimeSample


def output_paths(folder: PathLike) -> tuple[Path, ...]:
    return tuple(
        Path(folder).expanduser() / name for name in ("event_data.txt", "mcmc_out.txt", "event_tree.tre")
    )


def plain_names(tree: Tree) -> list[str]:
    """Tip names that R reads alike from a tree and from a table. It would take NA as no tip, and 01 as 1."""
    names = [re.sub(r"""[\s,;:()\[\]'"]""", "_", name) for name in tree.tip_names]
    names = [f"_{name}" if re.fullmatch(r"NA|0\d+|\d+\.\d*", name) else name for name in names]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} tips would be called {name} in files for BAMMtools. Rename one of them.")
    return names


def write_bamm(sample: RegimeSample, events_path: Path, trace_path: Path, tree_path: Path) -> None:
    """The chains follow one another, and a draw's number serves as its generation."""
    import pandas as pd

    order, events, draws = sample.model.order, sample.events, sample.draws
    names, positions = np.array(plain_names(sample.tree), object), order.positions[events["node"]]
    # BAMMtools accepts a time that is off its branch, and then gives wrong rates in silence.
    if not events["age"].between(order.ages[positions], order.ages[order.parents[positions]]).all():
        raise InputError("This result is damaged: a shift does not lie on its branch.")
    first, last = (tips[positions] for tips in order.spanning_tips)
    event_table = {
        "generation": events["draw"] + 1,
        "leftchild": names[first],
        "rightchild": np.where(first == last, "NA", names[last]),
        "abstime": sample.tree.root_age - events["age"],
        "lambdainit": events["birth"],
        "lambdashift": events["trend"],
        "muinit": events["death"],
        "mushift": 0,
    }
    trace_table = {
        "generation": draws.index + 1,
        "N_shifts": draws["shifts"],
        "logPrior": draws["log_prior"],
        "logLik": draws["loglik"],
        "eventRate": draws["shift_rate"] * sample.model.open_lengths.sum(),
        "acceptRate": draws["accepted"],
    }
    for path, table in ((events_path, event_table), (trace_path, trace_table)):
        with atomic_write(path) as file:
            pd.DataFrame(table).to_csv(file, index=False, lineterminator="\n")
    _binary_tree(order, names.tolist()).write(tree_path)


def _binary_tree(order: Preorder, names: list[str]) -> Tree:
    """Each polytomy as a ladder with its last child on top, so that its first and last tip still span it."""
    parents, ages = order.tree.parents.tolist(), order.tree.ages.tolist()
    children = np.bincount(order.parents[1:], minlength=len(parents))
    rungs: dict[int, int] = {}
    for position in np.flatnonzero(children[order.parents[1:]] > 2)[::-1] + 1:
        parent = int(order.parents[position])
        rung = parents[order.nodes[position]] = rungs.get(parent, int(order.nodes[parent]))
        children[parent] -= 1
        if children[parent] > 1:
            rungs[parent] = len(parents)
            parents.append(rung)
            ages.append(ages[rung])
    return Tree.from_arrays(parents, ages=ages, names=names)
