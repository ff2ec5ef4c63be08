"""Parameters: estimates with intervals, profiles and posteriors."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..errors import InputError
from ..fitting.estimate import Asked, Estimate, labelled, quantile
from ..posteriors.posterior import Sampled
from . import style

_COLUMNS = ["estimate", "lower", "upper"]


def estimates(source: Any, quantities: Asked = None, *, level: float = 0.95, ax: Any = None) -> Any:
    """Estimates with their intervals. An open end is an arrow.

    Rates differ in size, so each kind gets a panel, and a list of axes is returned. One `ax` takes them all.

    Args:
        source: Any result that has `intervals`, or the table that it gave. A dict of them is drawn
            side by side.
        quantities: As for `intervals`. By default, the free parameters.
    """
    sources = source if isinstance(source, Mapping) else {"": source}
    tables = {str(name): _intervals(each, quantities, level) for name, each in sources.items()}
    groups: dict[str, list[str]] = {}
    for row in dict.fromkeys(row for table in tables.values() for row in table.index):
        groups.setdefault("" if isinstance(ax, Axes) else re.split(r"[\[@.]", str(row))[0], []).append(row)
    if not groups:
        raise InputError("There is nothing to draw: no parameter is free.")
    sizes = [len(rows) * (1 + len(tables)) / 2 + 0.4 for rows in groups.values()]
    if ax is None:
        figure = style.figure((5.2, 0.5 + 0.24 * sum(sizes) + 0.33 * len(groups)))
        given = figure.subplots(len(groups), height_ratios=sizes)
    panels = style.panels(given if ax is None else ax, len(groups))
    key: dict[str, Artist] = {}
    for panel, rows in zip(panels, groups.values(), strict=True):
        key = _draw_intervals(panel, {name: table.reindex(rows) for name, table in tables.items()})
        style.name_rows(panel, rows)
    levels = {table.attrs.get("level", level) for table in tables.values()}
    panels[-1].set_xlabel(f"Estimate and {f'{100 * levels.pop():g}% ' * (len(levels) == 1)}interval")
    if len(key) > 1:
        style.legend(panels[0], key, ncols=3, **style.ABOVE)
    return ax if isinstance(ax, Axes) else panels


def _intervals(source: Any, quantities: Asked, level: float) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame) and set(_COLUMNS) <= set(source.columns):
        return source if quantities is None else source.loc[list(labelled(quantities, ()))]
    if not hasattr(source, "intervals"):
        raise InputError(
            f"A {type(source).__name__} has no intervals. Give a fit, a bootstrap, a posterior, or a table "
            "with the columns estimate, lower and upper."
        )
    table: pd.DataFrame = source.intervals(quantities, level=level)
    return table


def _draw_intervals(ax: Axes, tables: Mapping[str, pd.DataFrame]) -> dict[str, Artist]:
    values = np.array([table[_COLUMNS].to_numpy(float) for table in tables.values()])
    # An estimate that ran off towards an open end must not squeeze the rest.
    closed = np.abs(values[np.isfinite(values).all(axis=2)])
    values[..., 0][np.abs(values[..., 0]) > 5 * (closed.max(initial=0) or np.inf)] = np.nan
    finite = np.append(values[np.isfinite(values)], 0)
    span = np.ptp(finite) or 1.0
    left = finite.min() - span * (0.12 if (values == -np.inf).any() else 0)
    right = finite.max() + span * (0.12 if (values == np.inf).any() else 0)
    key: dict[str, Artist] = {}
    offsets = (np.arange(len(tables)) - (len(tables) - 1) / 2) * 0.7 / len(tables)
    for name, table, offset, color, marker in zip(
        tables, values, offsets, style.palette(len(tables)), cycle("osD^v")
    ):
        (middle, lower, upper), rows = table.T, np.arange(len(table)) + offset
        ax.hlines(rows, lower.clip(left, right), upper.clip(left, right), color=color)
        (key[name],) = ax.plot(middle, rows, marker, color=color, markersize=5)
        for end, is_open, arrow in ((left, lower == -np.inf, "<"), (right, upper == np.inf, ">")):
            ax.plot(np.full(is_open.sum(), end), rows[is_open], arrow, color=color, markerfacecolor="white")
    ax.axvline(0, color=style.PALE, linewidth=0.8, zorder=0)
    ax.set_xlim(left - 0.03 * span, right + 0.03 * span)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return key


def profile(fit: Estimate, quantity: str, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """The profile likelihood of any quantity. Its interval is where the curve lies above the dashed line."""
    if not isinstance(fit, Estimate):
        raise InputError(f"A profile is that of a fit, not of a {type(fit).__name__}.")
    fall = quantile(level) ** 2 / 2
    table, ax = fit.profile(quantity, level=1 - (1 - level) / 10), style.axes(ax)
    ax.plot(table["value"], table["loglik"] - fit.loglik, color=style.BLUE)
    ax.plot(fit.value(quantity), 0, "o", color=style.BLUE, clip_on=False)
    cut = ax.axhline(-fall, color=style.GREY, linestyle="--", linewidth=1)
    style.legend(ax, {f"{100 * level:g}% interval": cut}, **style.ABOVE)
    ax.set_xlabel(style.shown(quantity), **style.LITERAL)
    ax.set_ylabel("Log-likelihood, less its maximum")
    return ax


def posterior(
    result: Sampled, quantities: Asked = None, *, level: float = 0.95, ax: Any = None
) -> list[Axes]:
    """A panel for each quantity: its draws, their median and interval, and a free parameter's prior."""
    if not isinstance(result, Sampled):
        raise InputError(f"A {type(result).__name__} is no posterior. Give a result of cf.sample.")
    asked = labelled(quantities, result.names)
    rows = result.intervals(asked, level=level)[_COLUMNS].to_numpy()
    panels = style.panels(ax, len(asked), (2.4, 1.8), columns=2 if len(asked) == 4 else 3)
    key: dict[str, Artist] = {}
    for panel, (label, text), (median, lower, upper) in zip(panels, asked.items(), rows, strict=True):
        draws = result.values(text)
        draws = draws[np.isfinite(draws)]
        counts, edges = np.histogram(draws, 36, tuple(np.quantile(draws, [0.001, 0.995])))
        density = counts / len(draws) / np.diff(edges)
        key["Posterior"] = panel.stairs(density, edges, fill=True, color=style.SKY)
        if text in result.priors:
            grid = np.linspace(edges[0], edges[-1], 200)
            (key["Prior"],) = panel.plot(grid, result.priors[text].density(grid), "--", color=style.RED)
        panel.hlines(0, lower, upper, color=style.INK, linewidth=2.5, zorder=3, clip_on=False)
        panel.plot(median, 0, "o", color=style.INK, markerfacecolor="white", zorder=4, clip_on=False)
        panel.set(yticks=[], ylim=(0, 1.15 * density.max()))
        panel.spines["left"].set_visible(False)
        panel.set_xlabel(style.shown(label, 34), **style.LITERAL)
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    style.legend(panels[0], key, ncols=2, **style.ABOVE)
    return panels
