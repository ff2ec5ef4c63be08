"""The number of shifts: its prior against its posterior."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..errors import InputError
from ..shifts.sensitivity import PriorSensitivity
from . import style


def shift_counts(result: Any, *, ax: Any = None) -> Any:
    """The prior and the posterior of the number of shifts.

    Args:
        result: From `rate_shifts` or `sample_regimes`; or from their `prior_sensitivity`, which gives a panel
            for each prior and so takes and returns a list of axes.
    """
    if isinstance(result, PriorSensitivity):
        panels = style.panels(ax, len(result.runs), (3.4, 2.4), columns=2)
        last = max(_last_count(run.shift_counts["posterior"]) for run in result.runs.values())
        for panel, (name, run) in zip(panels, result.runs.items(), strict=True):
            _draw(panel, run.shift_counts, last)
            panel.set_title(name, size="medium", loc="left")
        return panels
    table = getattr(result, "shift_counts", None)
    if table is None:
        raise InputError(f"A {type(result).__name__} has no count of shifts. Give a result of rate_shifts.")
    return _draw(style.axes(ax), table, _last_count(table["posterior"]))


def _last_count(posterior: pd.Series[float]) -> int:
    last = int(np.searchsorted(np.cumsum(posterior), 0.999))
    return max(last + 1 + last // 8, 4)


def _draw(ax: Axes, table: pd.DataFrame, last: int) -> Axes:
    """The legend says how much of the prior lies off the page, so that none of it is hidden."""
    table = table.reindex(range(last + 1), fill_value=0)
    edges = np.arange(last + 2) - 0.5
    bars = ax.bar(table.index, table["posterior"], 0.8 if last < 60 else 1, color=style.BLUE, linewidth=0)
    prior = ax.stairs(table["prior"], edges, baseline=None, color=style.ORANGE, linewidth=1.8, zorder=3)
    beyond = 1 - table["prior"].sum()
    name = "Prior" if beyond < 0.005 else f"Prior ({beyond:.0%} above {last})"
    style.legend(ax, {"Posterior": bars[0], name: prior}, loc="upper right")
    ax.set(xlabel="Number of shifts", ylabel="Probability", xlim=(edges[0], edges[-1]))
    ax.set_ylim(0, 1.25 * table[["prior", "posterior"]].to_numpy().max())
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    return ax
