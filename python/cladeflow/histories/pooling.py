"""Tables by node from several trees, as one table for the clades of one of them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..data import Tree
from ..data.preorder import Preorder
from ..runtime import random_stream


class SharedClades:
    """A clade is known by the sum of a random number for each of its tips' names."""

    def __init__(self, target: Tree) -> None:
        self._target = target
        keys = random_stream(0).integers(-(2**63), 2**63, target.n_tips + 1, np.int64)
        self._stranger, self._keys = keys[-1], dict(zip(target.tip_names, keys.tolist(), strict=False))
        self._sums = self._sums_of(target)

    def _sums_of(self, tree: Tree) -> np.ndarray:
        order, keys = Preorder(tree), np.zeros(tree.n_nodes, np.int64)
        keys[: tree.n_tips] = [self._keys.get(name, self._stranger) for name in tree.tip_names]
        return np.asarray(order.count(keys[order.nodes])[order.positions])

    def nodes_in(self, tree: Tree) -> np.ndarray:
        """By node of the target: the youngest node of this tree that has the same tips, or else -1."""
        sums, nodes = np.unique(self._sums_of(tree), return_index=True)
        places = np.searchsorted(sums, self._sums).clip(max=len(sums) - 1)
        return np.asarray(np.where(sums[places] == self._sums, nodes[places], -1))

    def ancestor_in(self, tree: Tree, node: int) -> int:
        """The common ancestor in this tree of the tips below a node of the target."""
        target = self._target
        if node == target.n_nodes - 1:
            return tree.n_nodes - 1
        tips = np.flatnonzero(Preorder(target).below(node)[: target.n_tips])
        return tree.mrca([target.tip_name(tip) for tip in tips.tolist()])


def pooled(tables: Iterable[tuple[float, np.ndarray, np.ndarray]]) -> np.ndarray:
    """The mean of each row over the trees that have it.

    Args:
        tables: For each tree its weight, its table times that weight, and the result of `nodes_in`.
    """
    total, weights = np.zeros((1, 1)), np.zeros((1, 1))
    for weight, table, nodes in tables:
        is_there = (nodes >= 0)[:, None] & ~np.isnan(table[nodes])
        total, weights = total + np.where(is_there, table[nodes], 0), weights + weight * is_there
    return np.asarray(total / np.where(weights > 0, weights, np.nan))
