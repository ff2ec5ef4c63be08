"""Trees of other libraries, known by their attributes, so that none has to be installed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError


def arrays_of(tree: Any) -> dict[str, Any]:
    """The keywords of `Tree.from_arrays`."""
    if hasattr(tree, "seed_node"):  # DendroPy
        return _walk(
            tree.seed_node,
            lambda node: (
                node.child_nodes(),
                node.edge.length,
                node.taxon.label if node.taxon else node.label,
            ),
        )
    if hasattr(tree, "find_clades"):  # Biopython, whose trees and clades both have a root
        return _walk(tree.root, lambda clade: (clade.clades, clade.branch_length, clade.name))
    if hasattr(tree, "traverse") and hasattr(tree, "dist"):  # ete
        return _walk(tree, lambda node: (node.children, node.dist, node.name))
    if hasattr(tree, "num_trees") and hasattr(tree, "first"):
        if tree.num_trees != 1:
            raise InputError(
                f"This tree sequence holds {tree.num_trees:,} trees. Choose one, as by .first()."
            )
        return _tskit(tree.first())
    if hasattr(tree, "parent_array"):
        return _tskit(tree)
    if isinstance(tree, Sequence) and not isinstance(tree, str | bytes):
        raise InputError(
            f"Expected a tree, not {type(tree).__name__}. From a set of trees choose one, as in trees[0], or "
            "fit them all with cf.fit_trees."
        )
    raise InputError(
        f"Expected a tree, not {type(tree).__name__}. Use cf.read_tree(path) or cf.Tree.from_newick(text), "
        "or give a tree from DendroPy, Biopython, ete or tskit."
    )


def _walk(root: Any, parts: Callable[[Any], tuple[Iterable[Any], float | None, object]]) -> dict[str, Any]:
    parents: list[int] = []
    lengths, names, labels = [], [], {}
    stack = [(root, -1)]
    while stack:
        node, parent = stack.pop()
        children, length, name = parts(node)
        children = list(children)
        if not children:
            names.append("" if name is None else name)
        elif name:
            labels[len(parents)] = name
        stack.extend((child, len(parents)) for child in reversed(children))
        parents.append(parent)
        lengths.append(np.nan if length is None else length)
    return {"parents": parents, "lengths": lengths, "names": names if any(names) else None, "labels": labels}


def _tskit(tree: Any) -> dict[str, Any]:
    if tree.num_roots != 1:
        raise InputError(f"This tskit tree has {tree.num_roots} roots. Give one that has fully coalesced.")
    nodes = np.sort(tree.preorder())
    above = tree.parent_array[nodes]
    tips = nodes[tree.num_children_array[nodes] == 0]
    return {
        "parents": np.where(above < 0, -1, np.searchsorted(nodes, above)),
        "ages": tree.tree_sequence.nodes_time[nodes],
        "names": [f"n{tip}" for tip in tips.tolist()],  # As in tskit's own Newick.
    }
