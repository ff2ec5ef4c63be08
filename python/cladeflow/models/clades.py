"""Clades, named by their tips so that they hold across a set of trees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.wording import listed
from ..errors import InputError
from . import checks

if TYPE_CHECKING:
    from ..data import Tree


@dataclass(frozen=True)
class Clade:
    """The most recent common ancestor of these tips, all that descends from it, and the edge above it."""

    tips: Sequence[str]

    def __post_init__(self) -> None:
        tips = sorted(self.tips) if isinstance(self.tips, set | frozenset) else self.tips
        names = tuple(str(name) for name in checks.sequence(tips, "The tips of a Clade"))
        if not names:
            raise InputError("A Clade needs the name of at least one tip.")
        object.__setattr__(self, "tips", names)

    def __repr__(self) -> str:
        return f"Clade([{listed([*map(repr, self.tips)], 4)}])"


def node_classes(tree: Tree, clades: Sequence[Clade]) -> np.ndarray:
    """For each node, 1 + the index of the smallest clade that holds it, or 0 for the background."""
    nodes = [tree.mrca(clade.tips) for clade in clades]
    root, counts = len(tree.parents) - 1, Counter(nodes)
    for clade, node in zip(clades, nodes, strict=True):
        if node == root:
            raise InputError(
                f"{clade} spans the whole tree, which leaves no background. Name a smaller clade."
            )
        if counts[node] > 1:
            raise InputError(f"{clade} is the same clade as another on this tree. Name each clade once.")
    # Each node points ever further up, until it reaches the top of a clade or the root.
    tops = tree.parents.copy()
    tops[[*nodes, root]] = [*nodes, root]
    while not np.array_equal(further := tops[tops], tops):
        tops = further
    classes = np.zeros(root + 1, np.uint32)
    classes[nodes] = np.arange(1, len(nodes) + 1)
    return np.asarray(classes[tops])
