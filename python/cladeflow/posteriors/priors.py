"""Prior distributions, the defaults that scale with a tree, and the choice among them by name."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.wording import listed
from ..errors import InputError
from ..models import checks
from ..models.model import Model
from ..models.names import NameIndex, Pattern
from ..models.parameters import Parameter
from ..search.space import Units

FAMILIES = {
    "lognormal": ("median", "sigma"),
    "exponential": ("mean",),
    "gamma": ("shape", "mean"),
    "normal": ("mean", "sd"),
    "uniform": ("lower", "upper"),
    "beta": ("a", "b"),
}
SIGMA = 1.5
"""Of default priors on rates: 95% of each lies within a factor of 19 of its median."""
_FAR = 1000
"""Standard deviations from its mean beyond which a normal prior needs no bound."""
_TERMS = ("origin", "linear", "square", "log", "log_square", "log_complement")
_SHARES = {"birth": 1.0, "death": 0.5, "turnover": 1.5, "transition": 0.1, "fossil": 0.5}


@dataclass(frozen=True, repr=False)
class Prior:
    """The prior of one parameter. Make one with `Prior.lognormal` and its like, or from text with `parse`.

    In a posterior it is cut off at the parameter's bounds, which are then `lower` and `upper`.
    """

    family: str
    arguments: tuple[float, ...]
    lower: float
    upper: float

    @classmethod
    def lognormal(cls, median: float, sigma: float) -> Prior:
        """`sigma` is the standard deviation of the natural logarithm."""
        return cls._positive("lognormal", median, sigma)

    @classmethod
    def exponential(cls, mean: float) -> Prior:
        """By its mean, not its rate."""
        return cls._positive("exponential", mean)

    @classmethod
    def gamma(cls, shape: float, mean: float) -> Prior:
        return cls._positive("gamma", shape, mean)

    @classmethod
    def beta(cls, a: float, b: float) -> Prior:
        return replace(cls._positive("beta", a, b), upper=1.0)

    @classmethod
    def normal(cls, mean: float, sd: float) -> Prior:
        arguments = (
            checks.number(mean, "The mean of a normal prior"),
            checks.positive(sd, "In a normal prior, sd"),
        )
        return cls("normal", arguments, -math.inf, math.inf)

    @classmethod
    def uniform(cls, lower: float, upper: float) -> Prior:
        lower, upper = (checks.number(end, "Each end of a uniform prior") for end in (lower, upper))
        if not lower < upper:
            raise InputError(f"A uniform prior needs lower below upper, not {lower:g} and {upper:g}.")
        return cls("uniform", (lower, upper), lower, upper)

    @classmethod
    def _positive(cls, family: str, *arguments: float) -> Prior:
        named = zip(arguments, FAMILIES[family], strict=True)
        checked = tuple(checks.positive(value, f"In a {family} prior, {name}") for value, name in named)
        return cls(family, checked, 0.0, math.inf)

    @classmethod
    def parse(cls, text: Any) -> Prior:
        """From text such as `lognormal(0.1, 1.5)` or `exponential(mean=0.1)`."""
        if isinstance(text, Prior):
            return text
        match = isinstance(text, str) and re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text.lower())
        if match and (names := FAMILIES.get(match[1])):
            parts = [part.rpartition("=") for part in match[2].split(",")]
            given = {key.strip() or name: value for (key, _, value), name in zip(parts, names, strict=False)}
            if len(parts) == len(names) and given.keys() == set(names):
                prior: Prior = getattr(cls, match[1])(*(_number_or_text(given[name]) for name in names))
                return prior
        forms = (f"{family}({', '.join(names)})" for family, names in FAMILIES.items())
        raise InputError(f"{text!r} is not a prior. Give a cf.Prior, or text: {listed(forms)}.")

    def within(self, parameter: Parameter) -> Prior:
        cut = replace(self, lower=max(self.lower, parameter.lower), upper=min(self.upper, parameter.upper))
        if not cut.lower < cut.upper or not cut.lower < cut.quantile(0.5) < cut.upper:
            raise InputError(
                f"The prior {self} leaves no room for {parameter.name}, which lies between "
                f"{parameter.lower:g} and {parameter.upper:g}. Give it another."
            )
        return cut

    def _distribution(self) -> tuple[Any, tuple[float, ...]]:
        """SciPy's, without the cut, and its arguments. Freezing them would take far longer than a call."""
        from scipy import stats

        first, last = self.arguments[0], self.arguments[-1]
        return {
            "lognormal": (stats.lognorm, (last, 0, first)),
            "exponential": (stats.expon, (0, first)),
            "gamma": (stats.gamma, (first, 0, last / (first or 1))),
            "normal": (stats.norm, self.arguments),
            "uniform": (stats.uniform, (first, last - first)),
            "beta": (stats.beta, self.arguments),
        }[self.family]

    def _tails(self, x: ArrayLike) -> np.ndarray:
        """The uncut chance of lying above `x`."""
        distribution, arguments = self._distribution()
        return np.asarray(distribution.sf(x, *arguments))

    def quantile(self, probability: ArrayLike) -> np.ndarray:
        (distribution, arguments), (above, beyond) = (
            self._distribution(),
            self._tails([self.lower, self.upper]),
        )
        return np.asarray(distribution.isf(above + np.asarray(probability) * (beyond - above), *arguments))

    def cdf(self, x: ArrayLike) -> np.ndarray:
        above, beyond = self._tails([self.lower, self.upper])
        return np.asarray(np.clip((above - self._tails(x)) / (above - beyond), 0, 1))

    def density(self, x: ArrayLike) -> np.ndarray:
        (distribution, arguments), (above, beyond) = (
            self._distribution(),
            self._tails([self.lower, self.upper]),
        )
        inside = (self.lower <= np.asarray(x)) & (np.asarray(x) <= self.upper)
        return np.where(inside, distribution.pdf(x, *arguments) / (above - beyond), 0.0)

    def for_core(self) -> list[float]:
        """The bounds, the spread, and the weight of each function of the parameter in the log density."""
        lower, upper = self.lower, self.upper
        match (self.family, *self.arguments):
            case ("lognormal", float(median), float(sigma)):
                weights = {"log": math.log(median) / sigma**2 - 1, "log_square": -0.5 / sigma**2}
            case ("exponential", float(mean)):
                weights = {"linear": -1 / mean}
            case ("gamma", float(shape), float(mean)):
                weights = {"log": shape - 1, "linear": -shape / mean}
            case ("normal", float(mean), float(sd)):
                weights = {"origin": mean, "square": -0.5 / sd**2}
                # A climb steps by multiples of its distance from a bound, and a far one would hurl it.
                lower = lower if lower > mean - _FAR * sd else -math.inf
                upper = upper if upper < mean + _FAR * sd else math.inf
            case ("beta", float(a), float(b)):
                weights = {"log": a - 1, "log_complement": b - 1}
            case _:
                weights = {}
        spread = float(np.ptp(self.quantile([0.25, 0.75])))
        return [lower, upper, spread, *(weights.get(term, 0.0) for term in _TERMS)]

    def __repr__(self) -> str:
        named = zip(FAMILIES[self.family], self.arguments, strict=True)
        return f"{self.family}({', '.join(f'{name}={value:.3g}' for name, value in named)})"


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip()


def default_prior(parameter: Parameter, units: Units) -> Prior:
    """Rates are measured by the tree's splits per unit of branch length, so the time unit changes nothing.

    Their priors are log-normal: where turnover is high, true rates are many times that measure, and an
    exponential prior would pull them down.
    """
    rate, start = units.splits, parameter.start or 0.0
    if (search := parameter.search) is not None:
        usual = (
            Prior.lognormal(search.start, SIGMA)
            if search.lower > 0
            else Prior.normal(search.start, 2 * search.size)
        )
        return replace(usual, lower=search.lower, upper=search.upper)
    if parameter.kind in _SHARES:
        is_rare = parameter.kind == "birth" and parameter.neutral == 0
        return Prior.lognormal(rate * (0.1 if is_rare else _SHARES[parameter.kind]), SIGMA)
    if parameter.kind == "fraction":
        return Prior.exponential(0.5)
    if parameter.kind == "slope" and parameter.trend is not None:
        return Prior.normal(0, 2 * parameter.trend.slope_scale(units.age, rate))
    if parameter.parts.rate in ("miscoding", "jump"):
        return Prior.beta(1, 9)
    if math.isfinite(parameter.upper - parameter.lower):
        return Prior.uniform(parameter.lower, parameter.upper)
    if parameter.lower >= 0 < start:
        return Prior.lognormal(start, SIGMA)
    return Prior.normal(start, max(abs(start), 1))


def choose_priors(model: Model, units: Units, given: Any = None) -> dict[str, Prior]:
    """The prior of each free parameter. A full name overrules a pattern, and a pattern the default."""
    quantities = model.constraints.values
    free = {member: each.name for each in model.parameters for member in each.members}
    exact, index = {str(name): name for name in quantities}, NameIndex(quantities)
    by_name: dict[str, Prior] = {}
    by_pattern: dict[str, Prior] = {}
    for key, text in checks.mapping({} if given is None else given, "priors").items():
        prior, found = Prior.parse(text), by_name if key in exact else by_pattern
        names = [exact[key]] if key in exact else index.select_values(Pattern.parse(key))
        if not (chosen := [free[name] for name in names if name in free]):
            raise InputError(
                f"{key} is fixed or defined, so it takes no prior. The free parameters are "
                f"{listed(model.names)}."
            )
        for name in chosen:
            if found.setdefault(name, prior) != prior:
                raise InputError(f"{name} is given two priors, {found[name]} and {prior}. Keep one.")
    priors = by_pattern | by_name
    return {
        each.name: (priors.get(each.name) or default_prior(each, units)).within(each)
        for each in model.parameters
    }
