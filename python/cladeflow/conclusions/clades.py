"""Sums over the clades of a tree, and the statistics of shape and of states that follow from them."""

from __future__ import annotations

import numpy as np

from ..data import Tree
from ..data.preorder import Preorder


class Clades:
    """In preorder the tips of a clade are neighbours, so each sum is a difference of two running sums."""

    def __init__(self, tree: Tree) -> None:
        order = Preorder(tree)
        self._tips, self._parents = order.nodes[order.is_tip], tree.parents[:-1]
        self._starts: np.ndarray = (np.cumsum(order.is_tip) - order.is_tip)[order.positions]
        self._ends = self._starts + tree.tip_counts()

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From values by tip along the first axis, to sums by node."""
        running = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values[self._tips], axis=0, out=running[1:])
        return np.asarray(running[self._ends] - running[self._starts])

    def along_paths(self, values: np.ndarray) -> np.ndarray:
        """From values by node, to their sum from the root to each tip."""
        size = len(self._tips) + 1
        jumps = np.bincount(self._starts, values, size) - np.bincount(self._ends, values, size)
        return np.asarray(np.cumsum(jumps)[self._starts[: len(self._tips)]])

    def changes(self, shares: np.ndarray) -> np.ndarray:
        """How far the states' frequencies move from each clade to its daughters, summed over the tree.

        It is about twice the number of changes of a slow trait, and the order of daughters plays no part.

        Args:
            shares: Axes of tips, of states, and any more. A tip's shares sum to 1, or to 0 if it is unknown.
        """
        counts = self.sums(shares)
        known = counts.sum(axis=1, keepdims=True)
        frequencies = counts / np.maximum(known, 0.5)
        moves = np.abs(frequencies[:-1] - frequencies[self._parents]) * (known[:-1] > 0.5)
        return np.asarray(moves.sum(axis=(0, 1)) / 2)


def imbalance(tree: Tree) -> float:
    """The mean number of splits above a tip, less its expectation under pure birth (Sackin's index).

    A polytomy counts as the splits of its average resolution, and so adds no balance of its own.
    """
    daughters = tree.daughter_counts()[tree.n_tips :]
    depth = tree.tip_counts()[tree.n_tips :] @ _yule_depths(daughters) / tree.n_tips
    return float(depth - _yule_depths(np.array([tree.n_tips]))[0])


def _yule_depths(tips: np.ndarray) -> np.ndarray:
    return np.asarray(2 * (np.cumsum(1 / np.arange(1, tips.max() + 1))[tips - 1] - 1))


def gamma(tree: Tree) -> float:
    """Pybus and Harvey's statistic: above 0 if splits crowd towards the present, and 0 under pure birth."""
    internal = slice(tree.n_tips, None)
    splits = np.repeat(tree.ages[internal], tree.daughter_counts()[internal] - 1)
    if len(splits) < 2:
        return 0.0
    # The length of tree that has grown by each age. Fossil tips end their lineages.
    ages = np.concatenate([splits, tree.tip_ages])
    order = np.argsort(-ages, kind="stable")
    lineages = 1 + np.cumsum(np.where(order < len(splits), 1, -1))
    grown = np.cumsum(lineages[:-1] * -np.diff(ages[order]))
    at_splits = grown[order[1:] < len(splits)]
    return float((at_splits.mean() / grown[-1] - 0.5) * np.sqrt(12 * len(at_splits)))
