"""Model weights, the dependence test and adequacy."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..conclusions.adequacy_result import Adequacy, JointAdequacy
from ..conclusions.comparison import CRITERIA, Comparison
from ..conclusions.dependence import DependenceTest
from ..errors import InputError
from . import style
from .time import lineage_axes

_STATISTICS = {
    "imbalance": "Imbalance",
    "gamma": "Gamma",
    "root_age": "Age of the root",
    "spread": "Standard deviation of the trait",
    "scatter": "Scatter of states",
    "scatter_of_values": "Scatter of values",
}


def _expect(result: object, kind: type, maker: str) -> None:
    if not isinstance(result, kind):
        raise InputError(f"This plot takes a result of cf.{maker}, not a {type(result).__name__}.")


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """The weight of each model, and whether the trait matters in it."""
    _expect(result, Comparison, "compare on one tree")
    rows = result.records()
    ax = style.axes(ax, (4.8, 1.1 + 0.3 * len(rows)))
    colors = [style.ORANGE if row["trait_dependent"] else style.BLUE for row in rows]
    bars = ax.barh(range(len(rows)), [row["weight"] for row in rows], 0.65, color=colors)
    labels = [
        f"same as {style.shown(row['same_as'])}" if row["same_as"] else f"{row['weight']:.2f}" for row in rows
    ]
    ax.bar_label(bars, labels, padding=3, size="small", **style.LITERAL)
    style.name_rows(ax, result.weights)
    ax.set(xlim=(0, 1.1), xticks=np.linspace(0, 1, 6), xlabel=f"{CRITERIA[result.criterion]} weight")
    ax.spines["bottom"].set_bounds(0, 1)
    if len(set(colors)) > 1:
        key = {"The trait matters": Patch(color=style.ORANGE), "It does not": Patch(color=style.BLUE)}
        style.legend(ax, key, ncols=2, **style.ABOVE)
    return ax


def dependence_test(test: DependenceTest, *, ax: Axes | None = None) -> Axes:
    """The trait's likelihood ratio among those of neutral traits, and what the chi-squared test expects."""
    from scipy.special import chdtr

    _expect(test, DependenceTest, "dependence_test")
    ax = style.axes(ax)
    edges = np.linspace(0, 1.05 * max(test.neutral.max(), test.statistic, 3 * test.df), 41)
    bars, line = _among(ax, test.neutral, test.statistic, edges)
    expected = len(test.neutral) * np.diff(chdtr(test.df, edges))
    naive = ax.stairs(expected, edges, baseline=None, color=style.INK, linestyle=":", linewidth=1.2)
    key = {f"The trait, p = {test.p_value:.2g}": line, "Neutral traits": bars, "Chi-squared": naive}
    style.legend(ax, key, ncols=3, **style.ABOVE)
    ax.set(
        xlabel="Likelihood ratio (twice the gain in lnL)", ylabel="Traits", xlim=(-edges[1] / 4, edges[-1])
    )
    return ax


def adequacy(result: Adequacy | JointAdequacy, *, ax: Any = None) -> list[Axes]:
    """A panel for each statistic, and each clade of a joint fit, with the real data among the replicates."""
    is_joint = isinstance(result, JointAdequacy)
    _expect(result, JointAdequacy if is_joint else Adequacy, "adequacy")
    clades = result.clades if isinstance(result, JointAdequacy) else {"": result}
    counts = [len(each.values) for each in clades.values()]
    panels = style.panels(ax, sum(counts), (2.5, 2.1), min(max(counts), 5) if is_joint else 3)
    for (clade, each), count, end in zip(clades.items(), counts, np.cumsum(counts), strict=True):
        key = _statistics(each, panels[end - count : end])
        for panel in panels[end - count : end]:
            panel.set_title(style.shown(clade, 18), loc="left", size="small", **style.LITERAL)
    # The clade's name stands where the key would.
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1.12), "ncols": 2} if is_joint else style.ABOVE
    style.legend(panels[0], key, **place)
    return panels


def _statistics(result: Adequacy, panels: list[Axes]) -> dict[str, Artist]:
    """Draws one in each panel, and gives the entries of a key."""
    for panel, (name, values), p_value in zip(
        panels, result.values.items(), result.table["p_value"], strict=True
    ):
        if name == "lineages":
            table = result.lineages
            bars: Artist = panel.fill_between(
                table.index, table["lower"], table["upper"], color=style.SKY, lw=0
            )
            line: Artist = panel.plot(table["observed"], color=style.RED)[0]
            lineage_axes(panel, table.index.max())
        else:
            bars, line = _among(panel, values[1:], values[0], np.histogram_bin_edges(values, 24))
            label = _STATISTICS.get(name) or f"Frequency of {name.removeprefix('frequency[')[:-1]}"
            panel.set_xlabel(style.shown(label, 34), **style.LITERAL)
            panel.set_yticks([])
            panel.spines["left"].set_visible(False)
            panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        panel.set_title(
            f"p = {p_value:.2g}", loc="right", size="small", weight="bold" if p_value <= 0.05 else None
        )
    return {"Observed": line, "Simulated": bars}


def _among(ax: Axes, simulated: np.ndarray, observed: float, edges: np.ndarray) -> tuple[Artist, Artist]:
    bars = ax.stairs(np.histogram(simulated, edges)[0], edges, fill=True, color=style.SKY)
    return bars, ax.axvline(observed, color=style.RED, linewidth=2)
