"""What all figures share: colours, text that stays text, and plain axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from ..errors import InputError

BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
INK, GREY, PALE = "#222222", "#8C8C8C", "#C8C8C8"
DISTINCT = (BLUE, ORANGE, GREEN, PINK, SKY, RED, "#F0E442", "#000000")
"""Okabe and Ito's colours, which stay apart under the common kinds of colour blindness."""
RATE_COLORS = ListedColormap(colormaps["viridis"](np.linspace(0, 0.93, 256))).with_extremes(bad=PALE)
"""Viridis, less the yellow that is lost on white paper."""
RATE_NAMES = {
    "birth": "Speciation rate",
    "death": "Extinction rate",
    "net": "Net diversification rate",
    "turnover": "Turnover",
}
AGE = "Time before present"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text that holds a user's names, in which `$` and `\\` mean nothing."""
ABOVE: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "borderaxespad": 0.1,
    "handlelength": 1.3,
}
"""For a legend that must cover nothing."""

_in_pyplot: ContextVar[bool] = ContextVar("in_pyplot", default=True)


@contextmanager
def off_screen() -> Iterator[None]:
    """Keeps new figures out of pyplot, and so out of the user's session."""
    token = _in_pyplot.set(False)
    try:
        yield
    finally:
        _in_pyplot.reset(token)


def palette(count: int) -> np.ndarray:
    """Rows of RGBA. Too many states for distinct hues are told apart by lightness."""
    return (
        to_rgba_array(DISTINCT[:count]) if count <= len(DISTINCT) else RATE_COLORS(np.linspace(0, 1, count))
    )


def shown(name: object, most: int = 60) -> str:
    """A name on one line of bounded length."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def axes(ax: Axes | None, size: tuple[float, float] = (4.6, 3.2)) -> Axes:
    """The user's axes, or new ones of this size in inches."""
    return panels(None if ax is None else [ax], 1, size)[0]


def panels(given: Any, count: int, size: tuple[float, float] = (2.4, 2.0), columns: int = 3) -> list[Axes]:
    """The user's axes, or a new grid of panels of this size."""
    if given is None:
        columns = min(count, columns)
        rows = math.ceil(count / columns)
        new = figure((size[0] * columns, size[1] * rows))
        given = [new.add_subplot(rows, columns, number + 1) for number in range(count)]
    chosen = list(np.ravel(given))
    if len(chosen) < count or not all(isinstance(ax, Axes) for ax in chosen):
        raise InputError(
            f"This plot needs {count} matplotlib axes. Give that many, or none for a new figure."
        )
    for ax in chosen[:count]:
        ax.spines[[side for side in ("top", "right") if side in ax.spines]].set_visible(False)
    return chosen[:count]


def figure(size: tuple[float, float]) -> Figure:
    if not _in_pyplot.get():
        return Figure(size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def legend(ax: Axes, entries: Mapping[str, Artist | tuple[Artist, ...]], **options: Any) -> Legend:
    """A legend whose labels are literal. Matplotlib's own drops those that begin with an underscore."""
    box = ax.legend(
        list(entries.values()), ["label"] * len(entries), frameon=False, fontsize="small", **options
    )
    for text, name in zip(box.get_texts(), entries, strict=True):
        text.set(text=shown(name), **LITERAL)
    return box


def name_rows(ax: Axes, names: Iterable[object]) -> None:
    """Labels rows 0, 1, ... from the top down."""
    labels = [shown(name) for name in names]
    ax.set_yticks(range(len(labels)), labels, **LITERAL)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def age_axis(ax: Axes, oldest: float, margin: float = 0.0) -> None:
    """Time runs to the right. Axes that already show older ages keep them."""
    if ax.xaxis_inverted():
        oldest = max(oldest, ax.get_xlim()[0] / (1 + margin))
    ax.set_xlim(oldest * (1 + margin), 0)
    ax.set_xlabel(AGE)
