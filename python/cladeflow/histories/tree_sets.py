"""The history of a result on a set of trees."""

from __future__ import annotations

from collections.abc import Collection

from ..data import Tree
from ..errors import InputError
from ..models import checks
from .historic import Historic
from .history import DRAWS, History


class OverTrees(Historic):
    """Every tree counts alike. A clade's values are means over the trees that have it."""

    @property
    def by_tree(self) -> Collection[Historic]:
        """The result on each tree that did not fail."""
        raise NotImplementedError

    def history(self, tree: Tree | None = None, *, draws: int = DRAWS, threads: int | None = None) -> History:
        """States, rates and events, averaged over the trees. Its `support` says how many have each clade.

        Args:
            tree: The one whose nodes the tables number, such as a summary tree. By default the first.
            draws: For posteriors, how many draws the trees share out. Each gives at least one.
        """
        count = len(self.by_tree)
        share = max(checks.whole_number(draws, "draws", 1) // count, 1)
        sources = tuple(
            source.times(1 / count) for each in self.by_tree for source in each.history_sources(share)
        )
        first = sources[0].likelihood.tree
        target = first if tree is None else Tree.from_object(tree)
        if set(target.tip_names).isdisjoint(first.tip_names):
            raise InputError("This tree shares no tip with the first of the set. Check its names.")
        return History(sources, threads, target)
