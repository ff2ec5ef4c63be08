"""A tree in preorder, where every clade is one run of positions."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .tree import Tree


class Preorder:
    """Arrays are by position. The root is at 0 and is its own parent; a clade stops before its `ends`."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.positions, sizes = tree.core.preorder()
        """By node number."""
        self.nodes = np.empty_like(self.positions)
        self.nodes[self.positions] = np.arange(len(sizes))
        self.ends = np.arange(len(sizes)) + sizes[self.nodes]
        self.parents = self.positions[tree.parents[self.nodes]]
        self.ages = tree.ages[self.nodes]
        self.lengths = self.ages[self.parents] - self.ages
        self.is_tip = self.nodes < tree.n_tips

    def below(self, node: int) -> np.ndarray:
        """By node number, whether it descends from this node."""
        top = self.positions[node]
        return np.asarray((top < self.positions) & (self.positions < self.ends[top]))

    def count(self, flags: np.ndarray, positions: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How many flagged nodes lie in the clade at each position."""
        before = np.concatenate([[0], np.cumsum(flags)])
        counts: np.ndarray = before[self.ends[positions]] - before[:-1][positions]
        return counts

    @cached_property
    def tips(self) -> np.ndarray:
        """The number of tips in each clade."""
        return self.count(self.is_tip)

    @cached_property
    def spanning_tips(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the first and last tip of each clade, whose common ancestor is its root."""
        first = self.nodes[self.is_tip][np.cumsum(self.is_tip) - self.is_tip]
        return first, self.nodes[self.ends - 1]
