"""Lineages and rates through time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ..errors import InputError
from ..histories.tree_sets import OverTrees
from ..models import checks
from ..shifts.tables import RateTables
from . import style
from .sources import history_of, tree_of

DASHES = ("-", "--", "-.", ":")
"""Lines differ in more than colour."""


def lineages(source: Any, *, ax: Axes | None = None, **line: Any) -> Axes:
    """The number of lineages through time, on a logarithmic scale.

    Args:
        source: A tree, or a result that holds one. Several trees give their median, and a band that holds
            95% of them at each age.
        line: Matplotlib's options for the line, such as `color` and `label`.
    """
    if isinstance(source, OverTrees):
        source = list(source.by_tree)
    trees = [tree_of(each) for each in source] if isinstance(source, Sequence) else [tree_of(source)]
    if not trees:
        raise InputError("There is no tree to draw: the list is empty.")
    ax, oldest = style.axes(ax), max(tree.root_age for tree in trees)
    line = {"color": style.INK} | line
    if len(trees) == 1 and trees[0].n_tips <= 5000:
        table = trees[0].lineages_through_time()
        counts = table["lineages"].to_numpy()
        ax.step([oldest, *table["age"], 0], [1, *counts, counts[-1]], where="post", **line)
    else:
        ages = np.linspace(0, oldest, 2000)
        lower, median, upper = np.quantile(
            [tree.lineages(ages) for tree in trees], [0.025, 0.5, 0.975], axis=0
        )
        ax.plot(ages, median, **line)
        if len(trees) > 1:
            ax.fill_between(ages, lower, upper, color=line["color"], alpha=0.2, linewidth=0)
    lineage_axes(ax, oldest)
    return ax


def lineage_axes(ax: Axes, oldest: float) -> None:
    style.age_axis(ax, oldest, margin=0.02)
    ax.set_yscale("log", nonpositive="mask")
    ax.set_ylabel("Lineages")
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_minor_formatter("{x:,.0f}" if ax.get_ylim()[1] < 10 else "")


def rates_through_time(
    source: Any,
    rates: str | Iterable[str] = ("birth", "death"),
    *,
    clades: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Rates against age, each with its 95% band.

    Args:
        source: A result of rate shifts, a posterior, a fit or a comparison; or a frame by age with columns
            such as `birth`, `birth_lower` and `birth_upper`. A fit's band takes its estimates as exact.
        rates: Any of "birth", "death" and "net".
        clades: A curve for each name, in place of the whole tree's. A clade is a node number, a label or
            some tips that span it, and None is the whole tree.
    """
    tables = _tables(source, clades)
    rates = [rates] if isinstance(rates, str) else list(rates)
    known = [rate for rate in style.RATE_NAMES if all(rate in table for table in tables.values())]
    names = [style.RATE_NAMES[checks.choice(rate, "rates", known)] for rate in rates or [""]]
    ax = style.axes(ax)
    key: dict[str, Artist] = {}
    colors = iter(style.palette(len(tables) * len(rates)))
    for group, table in tables.items():
        for rate, name, dash in zip(rates, names, cycle(DASHES)):
            color = next(colors)
            label = ": ".join([group] * bool(group) + [name] * (len(rates) > 1))
            (key[label],) = ax.plot(table.index, table[rate], color=color, linestyle=dash)
            if f"{rate}_lower" in table:
                band = table[f"{rate}_lower"], table[f"{rate}_upper"]
                ax.fill_between(table.index, *band, color=color, alpha=0.2, linewidth=0)
    style.age_axis(ax, max(table.index.max() for table in tables.values()))
    ax.set_ylabel(names[0] if len(rates) == 1 else "Rate per lineage")
    if ax.dataLim.y0 >= 0:
        ax.set_ylim(0, 1.1 * ax.dataLim.y1 or None)
    else:
        ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=0)
    if len(key) > 1:
        style.legend(ax, key)
    return ax


def _tables(source: Any, clades: Mapping[str, Any] | None) -> dict[str, pd.DataFrame]:
    if isinstance(source, pd.DataFrame) and clades is None:
        return {"": source}
    result = source if isinstance(source, RateTables) else history_of(source)
    if result is None:
        raise InputError(f"A {type(source).__name__} has no rates through time. Give a fit or the like.")
    if clades is not None and not isinstance(clades, Mapping):
        raise InputError(
            "clades must be a dict, such as {'dolphins': ['Orcinus_orca', 'Delphinus_delphis']}."
        )
    return {str(name): result.rates_through_time(clade) for name, clade in (clades or {"": None}).items()}
