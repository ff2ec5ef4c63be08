"""The tree, coloured by state or rate."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.textpath import TextToPath
from matplotlib.ticker import MaxNLocator

from ..data import TipData, match_traits
from ..errors import InputError
from ..models import checks
from ..shifts.tables import RateTables
from . import style
from .coloring import Rates, States, Stretches
from .layout import FAN_DEGREES, Layout
from .sources import coloring_of, tips_of, tree_of

SMALLEST_FONT = 4.5
MOST_PIES = 120
STRIP = (0.012, 0.04)
"""Where the strip of tip states begins and ends, as shares of the root's age."""


def tree(
    source: Any,
    color: Any = None,
    *,
    layout: str = "rectangular",
    number: int = 0,
    traits: Any = None,
    labels: bool | None = None,
    shifts: bool = True,
    limits: tuple[float, float] | None = None,
    detail: int = 500,
    ax: Axes | None = None,
) -> Axes:
    """Draws a tree, or the tree of a result.

    Args:
        source: A tree, a simulation, a fit, a comparison, a posterior, a history, stochastic maps, or a
            result of rate shifts.
        color: "state", "hidden" (states with their hidden classes), "value" (a continuous trait),
            "birth", "death" or "net". Or values by node number: numbers, states, or a frame of probabilities.
            By default, what the result is about.
        layout: "rectangular" or "fan".
        number: Of stochastic maps, the one to draw.
        traits: Shown as a strip beside the tips. By default, those that the result holds.
        labels: Whether to write the tips' names. By default, if they fit.
        shifts: Whether to mark the supported shifts of a result that has them.
        limits: The ends of the colour scale, to share it between figures.
        detail: A clade with less than one part in this many of the tips is drawn as a wedge, in the mean
            colour of its branches.
    """
    fan = checks.choice(layout, "layout", ["rectangular", "fan"]) == "fan"
    drawn = tree_of(source)
    if drawn.root_age <= 0:
        raise InputError("Every branch of this tree has length 0, so there is nothing to draw.")
    coloring = coloring_of(source, drawn, color, number)
    if limits is not None:
        if not isinstance(coloring, Rates) or np.shape(limits) != (2,) or not limits[0] < limits[1]:
            raise InputError("limits must be (lowest, highest), for a tree that is coloured by numbers.")
        coloring = replace(coloring, limits=limits)
    data = tips_of(source) if traits is None else match_traits(drawn, traits)
    plan = Layout(drawn, fan, drawn.n_tips if labels else checks.whole_number(detail, "detail", 1, 10**9))

    height = np.clip(1.2 + 0.105 * drawn.n_tips, 2.2, 9.5)
    picture = _Picture(style.axes(ax, (7.2, 6.8) if fan else (6.8, height)), plan)
    picture.branches(coloring)
    if isinstance(coloring, States):
        picture.add_states(coloring.names)
        if drawn.n_tips <= MOST_PIES:
            picture.pies(coloring)
    if data is not None and len(data.labels) > 1:
        picture.strip(data, coloring)
    if shifts and isinstance(source, RateTables):
        picture.shifts(source)
    if labels or (labels is None and picture.font_size >= SMALLEST_FONT and not plan.wedges.size):
        picture.names()
    picture.frame()
    if isinstance(coloring, Rates):
        coloring.draw_key(picture.ax)
    return picture.ax


class _Picture:
    def __init__(self, ax: Axes, plan: Layout) -> None:
        self.ax, self.plan, self.tree = ax, plan, plan.tree
        width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        self.depth = min(width, height) / 2 if plan.fan else width
        """The points from the root to the edge of the axes."""
        across = 0.7 * self.depth * np.radians(FAN_DEGREES) if plan.fan else height
        self.row_height = across / self.tree.n_tips
        self.font_size = min(self.row_height * 0.95, 9)
        self.line_width = np.clip(0.3 * across / (len(plan.branches) / 2), 0.35, 1.6)
        self.reach = STRIP[0]
        """How far the drawing goes past the present, as a share of the root's age."""
        self.key: dict[str, Artist] = {}

    def branches(self, coloring: States | Rates | None) -> None:
        plan = self.plan
        lines: Any = style.INK if self.line_width > 0.5 else "#555555"
        wedges: Any = style.GREY
        if coloring is not None:
            lines = coloring.colors(coloring.values[plan.branches])
            wedges = coloring.colors(plan.wedge_means(coloring.values))
            if coloring.stretches is not None and coloring.at_nodes is not None:
                # The stretches cover all but the part that runs across, which is the parent's split.
                lines = coloring.colors(coloring.at_nodes[plan.parents[plan.branches]])
        # The backbone of a large tree stays in view.
        backbone = np.sqrt(plan.sizes[plan.branches] / self.tree.n_tips)
        widths = self.line_width + max(1.3 - self.line_width, 0) * backbone
        corners = list(plan.wedge_corners())
        self.ax.add_collection(PolyCollection(corners, facecolors=wedges, edgecolors="face", linewidths=0.15))
        self.ax.add_collection(
            LineCollection(
                plan.branch_lines(),
                colors=lines,
                linewidths=widths,
                joinstyle="miter",
                snap=False,
                rasterized=len(plan.branches) > 20_000,
            ),
            autolim=False,
        )
        if coloring is not None and coloring.stretches is not None:
            self._stretches(coloring, coloring.stretches, widths)

    def _stretches(self, coloring: States | Rates, stretches: Stretches, widths: np.ndarray) -> None:
        plan, by_node = self.plan, np.zeros(self.tree.n_nodes)
        by_node[plan.branches] = widths
        drawn = np.flatnonzero(by_node[stretches.nodes])
        nodes, ages = stretches.nodes[drawn], np.column_stack([stretches.tops, stretches.ages])[drawn]
        lines = LineCollection(
            list(plan.place(ages, plan.rows[nodes, None])),
            colors=coloring.colors(stretches.values[drawn]),
            linewidths=by_node[nodes],
            capstyle="butt",
            snap=False,
            rasterized=len(drawn) > 20_000,
        )
        self.ax.add_collection(lines, autolim=False)

    def add_states(self, names: Any, colors: Any = None) -> None:
        colors = style.palette(len(names)) if colors is None else colors
        # Of very many states, an even sample explains the scale.
        for state in range(0, len(names), 1 + len(names) // 17):
            self.key[names[state]] = Patch(color=colors[state])

    def pies(self, states: States) -> None:
        """At the nodes whose state is in doubt."""
        chances = states.values if states.at_nodes is None else states.at_nodes
        doubtful = np.flatnonzero(chances.max(axis=1) < 0.995)
        nodes = np.intersect1d(doubtful, [*self.plan.branches, self.plan.root])
        bounds = 360 * np.cumsum(np.pad(chances[nodes], [(0, 0), (1, 0)]), axis=1)
        which, state = np.nonzero(np.diff(bounds) > 1)
        x, y = self.plan.place(self.tree.ages[nodes[which]], self.plan.rows[nodes[which]]).T
        slices = self.ax.scatter(
            x,
            y,
            s=np.clip(0.6 * self.row_height, 2.8, 5) ** 2,
            c=style.palette(len(states.names))[state],
            edgecolors="white",
            linewidths=0.25,
            zorder=3,
            clip_on=False,
        )
        slices.set_paths(
            [Path.wedge(*bounds[row, column : column + 2]) for row, column in zip(which, state, strict=True)]
        )

    def strip(self, data: TipData, coloring: States | Rates | None) -> None:
        """Beside each run of tips, a bar divided by the shares of their states. Unknown ones stay blank."""
        count, n_tips = len(data.labels), self.tree.n_tips
        shares = data.weights / data.weights.sum(axis=1, keepdims=True) * ~data.unknown[:, None]
        edges = np.linspace(0, n_tips, min(n_tips, 300) + 1).round().astype(int)
        kinds = data.kinds[np.argsort(self.plan.first_rows[:n_tips])]
        means = np.add.reduceat(shares[kinds], edges[:-1]) / np.diff(edges)[:, None]
        ends = STRIP[0] + (STRIP[1] - STRIP[0]) * np.cumsum(np.pad(means, [(0, 0), (1, 0)]), axis=1)
        run, state = np.nonzero(means)
        arc = np.linspace(0, 1, 2 + (FAN_DEGREES // len(means) if self.plan.fan else 0))
        rows = edges[run, None] - 0.5 + np.diff(edges)[run, None] * np.append(arc, arc[::-1])
        ages = np.repeat(np.column_stack([ends[run, state], ends[run, state + 1]]), len(arc), axis=1)
        colors, names = style.palette(count), list(data.labels)
        if isinstance(coloring, States) and set(names) <= set(coloring.names):
            colors = style.palette(len(coloring.names))[[coloring.names.index(name) for name in names]]
        elif coloring is not None:
            # Hues are taken by the branches.
            colors = np.linspace([0.1, 0.1, 0.1, 1], [0.75, 0.75, 0.75, 1], count)
            names = [f"{name} at the tips" for name in names]
        bars = list(self.plan.place(-ages * self.tree.root_age, rows))
        self.ax.add_collection(PolyCollection(bars, facecolors=colors[state], edgecolors="face", lw=0.1))
        self.add_states(names, colors)
        self.reach = STRIP[1] + STRIP[0]

    def shifts(self, result: RateTables) -> None:
        """A disc midway along each branch with a supported shift, whose area is the shift's probability."""
        table = result.supported_shifts()
        nodes = table.index.to_numpy(int)
        largest = float(np.clip(60 / np.sqrt(len(nodes) + 1), 4, 14))
        ages = self.tree.ages[nodes] + self.tree.lengths[nodes] / 2
        x, y = self.plan.place(ages, self.plan.rows[nodes]).T
        self.ax.scatter(
            x,
            y,
            s=largest**2 * table["probability"].to_numpy(),
            facecolors=style.RED,
            edgecolors="white",
            linewidths=largest / 25,
            zorder=4,
        )
        for probability in (1, 0.25) if len(nodes) else ():
            self.key[f"Shift, probability {probability:g}"] = Line2D(
                [], [], linestyle="", marker="o", ms=largest * probability**0.5, color=style.RED, mec="white"
            )

    def names(self) -> None:
        tree, plan = self.tree, self.plan
        names = [style.shown(name.replace("_", " "), 40) for name in tree.tip_names]
        font = FontProperties(style="italic", size=max(self.font_size, 1))
        longest = sorted(names, key=len)[-10:]
        width = max(TextToPath().get_text_width_height_descent(name, font, False)[0] for name in longest)
        share = min(width / self.depth, 0.4)
        font.set_size(font.get_size() * min(1, share * self.depth / max(width, 1)))
        at_rim = plan.fan or self.reach > STRIP[0]  # Towards the middle of a fan, names would overlap.
        ages = (0 if at_rim else tree.tip_ages) - self.reach * tree.root_age
        rows = plan.rows[: tree.n_tips]
        angles = np.degrees(plan.angles(rows)) if plan.fan else np.zeros(tree.n_tips)
        for name, (x, y), angle in zip(names, plan.place(ages, rows), angles, strict=True):
            is_left = 90 < angle < 270
            turned: dict[str, Any] = {"rotation": angle - 180 * is_left, "rotation_mode": "anchor"}
            side = "right" if is_left else "left"
            self.ax.text(
                x, y, name, font=font, ha=side, va="center", in_layout=False, **turned, **style.LITERAL
            )
        self.reach = (1 + self.reach) / (1 - share) - 1

    def frame(self) -> None:
        ax, age = self.ax, self.tree.root_age
        ticks = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, age))
        ticks = ticks[ticks <= age]
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
        if self.plan.fan:
            self._rings(ticks)
        else:
            ax.set(xlim=(1.015 * age, -self.reach * age), xticks=ticks)
            ax.set_ylim(self.tree.n_tips * 1.01, -1 - 0.005 * self.tree.n_tips)
            ax.spines["bottom"].set_bounds(0, age)
            ax.set_xlabel(style.AGE, x=0.5 / (1 + self.reach))
        if self.key:
            style.legend(ax, self.key, ncols=min(len(self.key), 4), **style.ABOVE)

    def _rings(self, ticks: np.ndarray) -> None:
        ax, age = self.ax, self.tree.root_age
        ring = np.linspace(-0.5, self.tree.n_tips - 0.5, 200)
        rings = list(self.plan.place(ticks[:, None], ring))
        ax.add_collection(LineCollection(rings, colors="#E3E3E3", linewidths=0.5, zorder=0))
        for tick in ticks[ticks < 0.85 * age]:
            below: dict[str, Any] = {
                "xytext": (0, -1),
                "textcoords": "offset points",
                "ha": "center",
                "va": "top",
            }
            ax.annotate(f"{tick:g}", (age - tick, 0), size="x-small", color="#555555", **below)
        edge = age * (1 + self.reach)
        ax.set(xlim=(-edge, edge), ylim=(-edge, edge), aspect="equal", xticks=[])
        ax.spines["bottom"].set_visible(False)
