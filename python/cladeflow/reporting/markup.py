"""Pieces of a page. They are elements and never strings of HTML, so that every name stays text."""

from __future__ import annotations

import base64
import io
import math
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd
from matplotlib import style as settings

from ..plot import style

_LOOK = {"svg.hashsalt": "cladeflow", "font.size": 9.5}
"""The salt makes the same results give the same page."""


def tag(name: str, /, *content: Element | str, **attributes: str) -> Element:
    element = Element(name, {key.rstrip("_"): value for key, value in attributes.items()})
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + part
        else:
            element.text = (element.text or "") + part
    return element


def bullets(items: Iterable[Element | str], kind: str = "plain") -> Element:
    return tag("ul", *(tag("li", item) for item in items), class_=kind)


def table(frame: pd.DataFrame, caption: str, formats: Mapping[str, str] | None = None) -> Element:
    """The columns, without the index. Numbers get three digits, unless `formats` has their column."""
    kinds = ["number" if dtype.kind in "iuf" else "text" for dtype in frame.dtypes]
    head = tag(
        "tr",
        *(tag("th", str(name), class_=kind, scope="col") for name, kind in zip(frame, kinds, strict=True)),
    )
    patterns = [(formats or {}).get(name, ".3g") for name in frame.columns]
    rows = (
        tag(
            "tr",
            *(
                tag("td", _cell(value, pattern), class_=kind)
                for value, pattern, kind in zip(row, patterns, kinds, strict=True)
            ),
        )
        for row in frame.itertuples(index=False)
    )
    return tag(
        "div", tag("table", tag("caption", caption), tag("thead", head), tag("tbody", *rows)), class_="wide"
    )


def _cell(value: Any, pattern: str) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else format(value, pattern).replace("inf", "∞")


def figure(caption: str, draw: Callable[..., Any], *data: Any, **options: Any) -> Element:
    """A plot as a vector image, which a reader can save for a paper."""
    image = io.BytesIO()
    with style.off_screen(), settings.context(["default", _LOOK]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        drawn = np.ravel(draw(*data, **options))[0].figure
        drawn.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    width = str(round(drawn.get_figwidth() * 110))
    source = _address(image.getvalue(), "image/svg+xml")
    return tag("figure", tag("img", src=source, alt=caption, width=width), tag("figcaption", caption))


def download(name: str, about: str, write: Callable[[Path], None]) -> Element:
    """A link that holds the file itself."""
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        address = _address(path.read_bytes(), "application/octet-stream")
    return tag("span", tag("a", name, href=address, download=name), f": {about}")


def _address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
