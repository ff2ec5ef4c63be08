"""Where each branch of a tree goes, and which clades are too small to draw branch by branch."""

from __future__ import annotations

import numpy as np

from ..data import Tree

FAN_DEGREES = 344
"""The fan leaves a gap for its time axis."""
LINES_PER_ROW = 8
"""So many fill a row, even on the rim of a fan."""


class Layout:
    """Tips take rows 0, 1, ..., with the smaller of two sister clades first. Arrays are by node number.

    Args:
        detail: About how many rows can be told apart. Clades narrower than one of them become wedges.
    """

    def __init__(self, tree: Tree, fan: bool, detail: int) -> None:
        self.tree, self.fan = tree, fan
        self.root = tree.n_nodes - 1
        self.parents = np.append(tree.parents[:-1], self.root)
        self.sizes = tree.tip_counts()
        self.first_rows = self._first_rows()
        is_open = self.sizes > tree.n_tips / detail
        is_open[: tree.n_tips] = False
        is_open[self.root] = True
        drawn = np.flatnonzero(is_open[self.parents[:-1]])
        self.joints = self.parents
        """The node from which each line starts."""
        if len(drawn) > 2 * LINES_PER_ROW * detail:
            is_kept = self._thinned(drawn, is_open, LINES_PER_ROW * detail)
            nearest = _follow(np.where(is_kept, np.arange(tree.n_nodes), self.parents))
            drawn, self.joints = drawn[is_kept[drawn]], nearest[self.parents]
        self.branches = drawn[np.argsort(self.sizes[drawn], kind="stable")]
        """Those drawn as lines. The largest clades come last, and so lie on top."""
        self.wedges = drawn[~is_open[drawn] & (drawn >= tree.n_tips)]
        self._stand_ins = _follow(np.where(is_open[self.parents], np.arange(tree.n_nodes), self.parents))
        self.rows = self._rows(drawn, is_open)

    def _thinned(self, drawn: np.ndarray, is_open: np.ndarray, lines: int) -> np.ndarray:
        """Which nodes to keep where lines would lie on top of each other, as in ladders and polytomies.

        Of the tips and wedges that share one of `lines` bands, that with the oldest parent stands for all.
        A run of branches that is left without side branches becomes one line, while its age hardly changes.
        """
        tree, ends = self.tree, drawn[~is_open[drawn]]
        ends = ends[np.argsort(-tree.ages[self.parents[ends]], kind="stable")]
        _, firsts = np.unique(self.first_rows[ends] * lines // tree.n_tips, return_index=True)
        ends = np.concatenate([ends[firsts], ends[self.sizes[ends] * lines > tree.n_tips]])
        periods = (tree.ages * (lines / tree.root_age)).astype(int)
        open_daughters = np.bincount(self.parents[:-1][is_open[:-1]], minlength=tree.n_nodes)
        is_kept = is_open & ((open_daughters != 1) | (periods != periods[self.parents]))
        is_kept[np.concatenate([ends, self.parents[ends], [self.root]])] = True
        return np.asarray(is_kept)

    def _first_rows(self) -> np.ndarray:
        by_parent = np.lexsort((self.sizes[:-1], self.parents[:-1]))
        before = np.cumsum(self.sizes[by_parent]) - self.sizes[by_parent]
        is_first = np.diff(self.parents[by_parent], prepend=-1) != 0
        rows = np.zeros(self.tree.n_nodes, np.int64)
        rows[by_parent] = before - np.maximum.accumulate(before * is_first)
        # Each round doubles the stretch of the path to the root that has been summed.
        above = self.parents
        while (above != self.root).any():
            rows, above = rows + rows[above], above[above]
        return rows

    def _rows(self, drawn: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        """A node lies midway between its outer daughters."""
        rows: np.ndarray = self.first_rows + (self.sizes - 1) / 2
        low: dict[int, float] = {}
        high: dict[int, float] = {}
        for node, parent in zip(
            [*drawn.tolist(), self.root], [*self.joints[drawn].tolist(), -1], strict=True
        ):
            row = rows[node] = (low[node] + high[node]) / 2 if node in low else rows[node]
            low[parent], high[parent] = min(low.get(parent, row), row), max(high.get(parent, row), row)
        is_skipped = is_open.copy()
        is_skipped[drawn] = False
        rows[is_skipped] = rows[self.joints[is_skipped]]
        return rows

    def wedge_means(self, values: np.ndarray) -> np.ndarray:
        """For each wedge, the mean of each column over its branches, by length. NaN is left out."""
        inside = self._stand_ins != np.arange(self.tree.n_nodes)
        weights = (self.tree.lengths * inside)[:, None] * np.isfinite(values)
        sums, totals = (
            np.column_stack([np.bincount(self._stand_ins, column)[self.wedges] for column in table.T])
            for table in (weights * np.nan_to_num(values), weights)
        )
        return np.asarray(np.divide(sums, totals, out=values[self.wedges], where=totals > 0))

    def angles(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(np.radians((360 - FAN_DEGREES) / 8 + (rows + 0.5) * FAN_DEGREES / self.tree.n_tips))

    def place(self, ages: np.ndarray | float, rows: np.ndarray) -> np.ndarray:
        """Points on the axes, along a new last axis."""
        ages, rows = np.broadcast_arrays(ages, rows)
        if not self.fan:
            return np.stack([ages, rows], axis=-1)
        radii, angles = self.tree.root_age - ages, self.angles(rows)
        return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=-1)

    def branch_lines(self) -> list[np.ndarray]:
        """Each runs across from its parent's row, which in a fan is an arc, and then along to its node."""
        nodes, parents, ages = self.branches, self.joints[self.branches], self.tree.ages
        starts, ends = self.rows[parents], self.rows[nodes]
        steps = np.ones(len(nodes), int)
        if self.fan:
            steps += (np.abs(ends - starts) * FAN_DEGREES / self.tree.n_tips).astype(int)
        line = np.repeat(np.arange(len(nodes)), steps + 2)
        stops = np.cumsum(steps + 2)
        share = (np.arange(len(line)) - (stops - steps - 2)[line]) / steps[line]
        points = self.place(
            np.where(share > 1, ages[nodes][line], ages[parents][line]),
            starts[line] + np.minimum(share, 1) * (ends - starts)[line],
        )
        return [points[start:stop] for start, stop in zip([0, *stops[:-1]], stops, strict=True)]

    def wedge_corners(self) -> np.ndarray:
        """Each spans its clade's rows, from its root to its youngest tip."""
        nodes, tree = self.wedges, self.tree
        youngest = np.full(tree.n_nodes, np.inf)
        np.minimum.at(youngest, self._stand_ins[: tree.n_tips], tree.tip_ages)
        first = self.first_rows[nodes] - 0.5
        return self.place(
            np.column_stack([tree.ages[nodes], youngest[nodes], youngest[nodes]]),
            np.column_stack([self.rows[nodes], first, first + self.sizes[nodes]]),
        )


def _follow(pointers: np.ndarray) -> np.ndarray:
    """Where each chain of pointers ends."""
    while not np.array_equal(further := pointers[pointers], pointers):
        pointers = further
    return pointers
