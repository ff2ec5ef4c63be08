"""Numbers as people write them, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..errors import InputError

_WITH_POINT = re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?")
_STAND_INS = [-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999]
_TYPOGRAPHY = str.maketrans({"−": "-", "\xa0": "", "\u202f": "", "\u2009": ""})


def as_number(text: str) -> float | None:
    """One cell, whichever its decimal mark."""
    plain = text.translate(_TYPOGRAPHY).replace(",", ".")
    try:
        return float(plain) if _WITH_POINT.fullmatch(plain) else None
    except ValueError:
        return None


def read_numbers(texts: _core.Texts, decimal: str | None = None) -> NDArray[np.float64]:
    """A column of cells, with NaN where there is no number. The whole column settles the decimal mark."""
    numbers = texts.numbers()
    if decimal != "," and not any(map(_has_digit, texts.take(np.flatnonzero(np.isnan(numbers))))):
        return numbers
    cells = [text.translate(_TYPOGRAPHY) for text in texts]
    if (decimal or _decimal_mark(cells)) == ".":
        plain = [cell.replace(",", "") if _WITH_POINT.fullmatch(cell) else "" for cell in cells]
    else:
        plain = [
            cell.replace(".", "").replace(",", ".") if _WITH_COMMA.fullmatch(cell) else "" for cell in cells
        ]
    return _core.Texts(plain).numbers()


def refuse_stand_ins(numbers: NDArray[np.float64]) -> None:
    """Many databases write -999 for no value. It is known by lying far below all the rest."""
    if not (numbers <= max(_STAND_INS)).any():
        return
    is_suspect = np.isin(numbers, _STAND_INS)
    rest = numbers[~is_suspect & ~np.isnan(numbers)]
    if rest.size:
        floor = 0 if rest.min() >= 0 else rest.min() - np.ptp(rest)
        if (found := np.unique(numbers[is_suspect & (numbers < floor)])).size:
            raise InputError(
                f"{found[0]:g} lies far below the other numbers, which begin "
                f"at {rest.min():g}, and may mean no value. If so, list it in unknown=. If it was measured, "
                f"write it as {found[0] - 1e-6:.6f}."
            )


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _decimal_mark(cells: Sequence[str]) -> str:
    examples: dict[tuple[bool, bool], str] = {}
    for cell in cells:
        if ("," in cell or "." in cell) and _has_digit(cell):
            examples.setdefault((bool(_WITH_POINT.fullmatch(cell)), bool(_WITH_COMMA.fullmatch(cell))), cell)
    point, comma, either = (examples.get(fits) for fits in [(True, False), (False, True), (True, True)])
    if point and comma:
        raise InputError(
            f"Numbers have both a decimal point ({point}) and a decimal comma ({comma}). Use one."
        )
    if either and not (point or comma):
        raise InputError(
            f'The mark in {either} may be a decimal mark or may group thousands. Say which with decimal="," '
            'or decimal=".", or write the numbers with a decimal point and no grouping.'
        )
    return "," if comma else "."


def as_floats(values: ArrayLike, what: str) -> NDArray[np.float64]:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, not {values!r}.") from None
