"""How a rate varies with age, in terms of coefficients that can be fitted."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..data import Curve
from ..errors import InputError
from ..runtime import HoldsCode
from . import checks, rates
from .expressions import AGE, Value, apply, timed
from .parameters import Quantity, own_quantity

_MANY_POINTS, _WINDOWS = 400, 100


class Shape:
    def coefficients(self, rate: Quantity) -> dict[str, Quantity]:
        raise NotImplementedError

    def rate(self, coefficients: Mapping[str, Value]) -> Value:
        raise NotImplementedError

    def check_reach(self, age: float) -> None:
        """Refuses an age at which the rate is not known."""

    def smoothed(self, age: float) -> Shape:
        """Nearly the same back to this age, and far quicker to follow. Itself if it is quick as it is."""
        return self

    @property
    def levels(self) -> dict[str, float]:
        """The coefficients that are the rate itself at some age, and those ages."""
        return {}


@dataclass(frozen=True)
class _Levels(Shape):
    ages: Sequence[float]
    operator: ClassVar[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "ages", checks.increasing_ages(self.ages, type(self).__name__))

    def coefficients(self, rate: Quantity) -> dict[str, Quantity]:
        return dict.fromkeys(self.levels, rate)

    def rate(self, coefficients: Mapping[str, Value]) -> Value:
        return timed(self.operator, self.levels.values(), coefficients.values())


class Epochs(_Levels):
    """A rate for each interval between these ages: `epoch1` from the present, then `epoch2`, and so on."""

    operator = "steps"

    @property
    def levels(self) -> dict[str, float]:
        return {f"epoch{number}": age for number, age in enumerate(sorted({0.0, *self.ages}), 1)}


class Knots(_Levels):
    """A rate at each age, `knot1` at the youngest, with straight lines between and level beyond."""

    operator = "linear"

    @property
    def levels(self) -> dict[str, float]:
        return {f"knot{number}": age for number, age in enumerate(self.ages, 1)}


@dataclass(frozen=True)
class Trend(Shape, HoldsCode):
    """A rate that follows x, which is the age or a measured curve. A slope above 0 means faster in the past.

    Args:
        form: "exponential" is `intercept * exp(slope * x)`, and "linear" is `intercept + slope * x`, or 0
            where that is negative. Or a function `f(x, a=0.1, b=0.0)`: its other arguments are the
            coefficients, and their defaults are where a fit starts.
        of: A `Curve`, which must span the tree.
        window: Follows the curve's mean in windows of this width, and not each measurement. That is
            another model, and a quicker one, since a likelihood takes a step for every point of the curve.
        start: For a function, starts in place of its defaults.
        bounds: For a function, `(lower, upper)` by coefficient. By default, one that starts above 0 stays
            at or above 0, and the others have no bounds.
        ceiling: The rate levels off at this value. For a change of state, a fit sets it by default to where
            the trait is saturated, which is as far as it takes a constant rate.
    """

    form: str | Callable[..., Any]
    of: Curve | None = None
    window: float | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    ceiling: float | None = None

    def __post_init__(self) -> None:
        if callable(self.form):
            arguments = list(inspect.signature(self.form).parameters.values())[1:]
            start, bounds = checks.starts_and_bounds(arguments, self.start, self.bounds)
            object.__setattr__(self, "start", start)
            object.__setattr__(self, "bounds", bounds)
        else:
            checks.choice(self.form, "The form of a Trend", ("linear", "exponential"))
            if self.start or self.bounds:
                raise InputError("start and bounds are for a function. Use the model's bound for a slope.")
        if self.of is not None and not isinstance(self.of, Curve):
            raise InputError("of must be a curve, from cf.read_curve(path) or cf.Curve(ages, values).")
        if self.window is not None and (checks.number(self.window, "window", 0) == 0 or self.of is None):
            raise InputError("window is a width above 0 over which to average the curve given in of=.")
        if self.ceiling is not None:
            checks.positive(self.ceiling, "ceiling")
        if self.of is not None and self.of.ages[0] > 0:
            raise InputError(
                f"The curve starts at age {self.of.ages[0]:g} and does not span the tree. Extend it to 0."
            )

    @cached_property
    def _covariate(self) -> Value:
        if self.of is None:
            return AGE
        ages = np.append(0.0, self.of.ages[self.of.ages > 0])
        values = self.of(ages)
        if self.window is not None and self.window > np.diff(ages).min():
            windows = np.unique(ages // self.window, return_inverse=True)[1]
            middles, means = (np.bincount(windows, each) / np.bincount(windows) for each in (ages, values))
            ages = np.unique([0.0, *middles, ages[-1]])
            values = np.interp(ages, middles, means)
        return timed("curve", ages.tolist(), values.tolist())

    def coefficients(self, rate: Quantity) -> dict[str, Quantity]:
        if callable(self.form):
            return {name: own_quantity(start, self.bounds.get(name)) for name, start in self.start.items()}
        return {"intercept": rate, "slope": Quantity("slope", -math.inf, start=0.0, neutral=0.0)}

    def rate(self, coefficients: Mapping[str, Value]) -> Value:
        rate = self._unlimited(coefficients)
        return rate if self.ceiling is None else apply("minimum", rate, float(self.ceiling))

    def _unlimited(self, coefficients: Mapping[str, Value]) -> Value:
        if callable(self.form):
            return rates.call(self.form, self._covariate, coefficients)
        change = coefficients["slope"] * self._covariate
        if self.form == "linear":
            return apply("maximum", coefficients["intercept"] + change, 0.0)
        return coefficients["intercept"] * apply("exp", change)

    def check_reach(self, age: float) -> None:
        if self.of is not None and self.of.ages[-1] * rates.CURVE_REACH < age:
            raise InputError(
                f"The curve ends at age {self.of.ages[-1]:.8g}, so it does not span the tree, which goes "
                f"back to {age:.8g}. Give a longer curve, or ignore the rest with cf.Root(oldest_age=...)."
            )

    def smoothed(self, age: float) -> Shape:
        if self.of is None or (self.window or 0) > age / _MANY_POINTS:
            return self
        is_dense = np.count_nonzero(self.of.ages < age) > _MANY_POINTS
        return replace(self, window=age / _WINDOWS) if is_dense else self

    def slope_scale(self, root_age: float, rate: float) -> float:
        """A slope that changes a rate of this size by about its own size over the tree."""
        reach = root_age
        if self.of is not None:
            reach = float(np.abs(self.of.values[self.of.ages <= root_age]).max()) or 1.0
        return (rate if self.form == "linear" else 1.0) / reach

    def __repr__(self) -> str:
        form = getattr(self.form, "__name__", None) or repr(self.form)
        given = (
            f", {name}={value}" for name in ("of", "window") if (value := getattr(self, name)) is not None
        )
        ceiling = "" if self.ceiling is None else f", ceiling={self.ceiling:.4g}"
        return f"Trend({form}{''.join(given)}{ceiling})"
