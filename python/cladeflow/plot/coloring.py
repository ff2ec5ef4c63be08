"""From values by node to colours, and to the key that explains them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgba_array
from matplotlib.ticker import LogLocator, NullFormatter

from . import style


@dataclass(frozen=True)
class Stretches:
    """Parts of the branches above `nodes`, each from `tops` down to `ages`, with a row of `values`."""

    nodes: np.ndarray
    ages: np.ndarray
    tops: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class States:
    """Probabilities, nodes by states. A colour fades to grey as its state becomes no likelier than chance."""

    values: np.ndarray
    names: Sequence[str]
    at_nodes: np.ndarray | None = None
    """Where `values` are means along the branches."""
    stretches: Stretches | None = None
    """Of a stochastic map."""

    def colors(self, values: np.ndarray) -> np.ndarray:
        count, values = len(self.names), np.nan_to_num(values)
        certainty = np.clip((values.max(axis=1, keepdims=True) * count - 1) / max(count - 1, 1), count < 2, 1)
        hues = style.palette(count)[values.argmax(axis=1)]
        return np.asarray(certainty * hues + (1 - certainty) * to_rgba_array(style.PALE))


@dataclass(frozen=True)
class Rates:
    """One column of numbers by node."""

    values: np.ndarray
    name: str
    limits: tuple[float, float] | None = None
    at_nodes: np.ndarray | None = None
    stretches: Stretches | None = None
    """Of a stochastic map."""

    @cached_property
    def norm(self) -> Normalize:
        if self.limits is not None:
            low, high = self.limits
        else:
            # A few extreme branches of a large tree must not use up the scale.
            low, high = np.nanquantile(self.values, [0.002, 0.998], method="nearest")
            # Nor may rates that hardly differ be stretched over all of it.
            lacking = max(0.2 * abs(low + high) / 2 - (high - low), 0) if low or high else 2
            low, high = low - lacking / 2, high + lacking / 2
        return LogNorm(low, high) if low > 0 and 10 < high / low < 1e4 else Normalize(low, high)

    def colors(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(style.RATE_COLORS(self.norm(np.clip(values[:, 0], self.norm.vmin, self.norm.vmax))))

    def draw_key(self, ax: Axes) -> None:
        below, above = np.nanmin(self.values) < self.norm.vmin, np.nanmax(self.values) > self.norm.vmax
        bar = ax.figure.colorbar(
            ScalarMappable(self.norm, style.RATE_COLORS),
            ax=ax,
            location="left",
            shrink=0.35,
            aspect=16,
            fraction=0.04,
            pad=0.01,
            anchor=(1, 1),
            extend=("neither", "min", "max", "both")[int(below) + 2 * int(above)],
            format="{x:g}",
        )
        if isinstance(self.norm, LogNorm):
            bar.ax.yaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        bar.set_label(style.shown(self.name), **style.LITERAL)
        bar.ax.tick_params(labelsize="small")
        bar.ax.spines[:].set_visible(False)
