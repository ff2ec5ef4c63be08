"""Small conversions of what users type, each with a message that says how to mend it."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from ..data.wording import listed
from ..errors import InputError

MAX_STATES = 4096
MAX_RATES = 100_000


def number(value: Any, what: str, lower: float = -math.inf, upper: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    if not lower <= float(value) <= upper:
        allowed = f"at least {lower:g}" if upper == math.inf else f"between {lower:g} and {upper:g}"
        raise InputError(f"{what} is {value}, but must be {allowed}.")
    return float(value)


def positive(value: Any, what: str) -> float:
    if number(value, what) <= 0:
        raise InputError(f"{what} must be above 0, not {value}.")
    return float(value)


def fraction(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{what} must be a fraction above 0 and at most 1, not {value!r}.")
    return float(value)


def whole_number(value: Any, what: str, lower: int, upper: float = math.inf) -> int:
    if not isinstance(value, Integral) and not number(value, what).is_integer():
        raise InputError(f"{what} must be a whole number, not {value!r}.")
    return int(number(value, what, lower, upper))


def choice(value: Any, what: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{what} is {value!r}, but must be one of {listed([*map(repr, options)])}.")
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
        raise InputError(f"{what} names {listed(repeated)} more than once.")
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
            f"The ages of {what} must rise from the present into the past, unlike [{listed(values)}]."
        )
    return values


def interval(bounds: Any, what: str) -> tuple[float, float]:
    """A pair of bounds, in which None is no bound."""
    pair = sequence(bounds, f"The bounds of {what}")
    if len(pair) != 2:
        raise InputError(f"The bounds of {what} must be (lower, upper), not {bounds!r}.")
    lower, upper = (
        endless if bound in (None, endless) else number(bound, f"Each bound of {what}")
        for bound, endless in zip(pair, (-math.inf, math.inf), strict=True)
    )
    if lower >= upper:
        raise InputError(f"The bounds of {what} must rise, unlike {bounds!r}. For one value, use fix.")
    return lower, upper


def starts_and_bounds(
    arguments: Iterable[inspect.Parameter], start: Any, bounds: Any
) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """The parameters of a user's function, from its arguments and what the user says of them."""
    arguments = list(arguments)
    named = {each.name: each.default for each in arguments if each.kind != each.VAR_KEYWORD}
    start, bounds = mapping(start, "start"), mapping(bounds, "bounds")
    starts = named | start
    takes_any = len(named) < len(arguments)
    if strangers := [name for name in (*start, *bounds) if name not in (starts if takes_any else named)]:
        raise InputError(f"The function has no parameter {listed(strangers)}. It has {listed(named)}.")
    if lacking := [name for name, value in starts.items() if value is inspect.Parameter.empty]:
        raise InputError(
            f"A fit needs a start for {listed(lacking)}. Give the function defaults, or use start=."
        )
    limits = {name: interval(pair, name) for name, pair in bounds.items()}
    return {
        identifier(name, "The parameter"): number(value, f"The start of {name}", *limits.get(name, ()))
        for name, value in starts.items()
    }, limits


def quantity_count(count: int) -> None:
    if count > MAX_RATES:
        raise InputError(
            f"The model would have {count:,} kinds of event, and the limit is {MAX_RATES:,}. Merge states, "
            "or allow fewer changes, as with transitions='ordered' or max_range=2."
        )
