"""Small conversions of what users type, each with a message that says how to mend it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from ..errors import InputError

MAX_STATES = 4096


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def number(value: Any, what: str, lower: float = -math.inf, upper: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    if not lower <= float(value) <= upper:
        allowed = f"at least {lower:g}" if upper == math.inf else f"between {lower:g} and {upper:g}"
        raise InputError(f"{what} is {value}, but must be {allowed}.")
    return float(value)


def whole_number(value: Any, what: str, lower: int, upper: float = math.inf) -> int:
    if not isinstance(value, Integral) and not number(value, what).is_integer():
        raise InputError(f"{what} must be a whole number, not {value!r}.")
    return int(number(value, what, lower, upper))


def choice(value: Any, what: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{what} is {value!r}, but must be one of {listing(map(repr, options))}.")
    return value


def sequence(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | Mapping | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, not {values!r}.")
    return list(values)


def mapping(values: Any, what: str) -> dict[str, Any]:
    if not hasattr(values, "items"):
        raise InputError(f"{what} must be a dict, not {values!r}.")
    return {str(key): value for key, value in values.items()}


def state_names(names: Any, what: str = "states", fewest: int = 1) -> tuple[str, ...]:
    texts = tuple(str(name) for name in sequence(names, what))
    if not fewest <= len(texts) <= MAX_STATES:
        raise InputError(f"{what} has {len(texts)} names, but needs from {fewest} to {MAX_STATES}.")
    if repeated := [name for name, count in Counter(texts).items() if count > 1]:
        raise InputError(f"{what} names {listing(repeated)} more than once.")
    return texts


def identifier(name: Any, what: str) -> str:
    if not isinstance(name, str) or not name.replace("_", "a").isalnum():
        raise InputError(
            f"{what} {name!r} becomes part of parameter names, so use only letters, digits and _."
        )
    return name


def increasing_ages(ages: Any, what: str) -> tuple[float, ...]:
    values = tuple(number(age, f"Each age of {what}", 0) for age in sequence(ages, f"The ages of {what}"))
    if not values or list(values) != sorted(set(values)):
        raise InputError(
            f"The ages of {what} must rise from the present into the past, unlike [{listing(values)}]."
        )
    return values
