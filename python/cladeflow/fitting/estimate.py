"""What a fit to one tree and a joint fit to several have in common."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self

from ..errors import FitWarning, InputError
from ..models import checks
from ..models.expressions import evaluate
from ..models.names import Name
from ..runtime import PathLike, Saveable, all_results, run_tasks, start_run
from ..search.search import SAME, Optimum
from ..search.space import Array, Problem, Space
from . import notes, profile
from .quantities import RATES, Quantity, Vocabulary, is_skewed, natural_range
from .summary import Rows, Summary, interval_table
from .wald import Quadratic

if TYPE_CHECKING:
    import pandas as pd

    from .bootstrap import Bootstrap

Asked = str | Iterable[str] | Mapping[str, str] | None
_WIDE = 0.3
"""A standard error above this share of a rate is past what a quadratic describes."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Saveable):
    names: tuple[str, ...]
    """The free parameters."""
    optimum: Optimum
    seed: int

    @property
    def problem(self) -> Problem:
        raise NotImplementedError

    @property
    def vocabulary(self) -> Vocabulary:
        raise NotImplementedError

    def _heading(self) -> list[str]:
        """What was fitted to what, and then the conventions."""
        raise NotImplementedError

    @property
    def n_tips(self) -> int:
        raise NotImplementedError

    @property
    def cautions(self) -> tuple[str, ...]:
        """That the data are small or lopsided."""
        raise NotImplementedError

    @property
    def x(self) -> Array:
        """The estimates in the order of `names`."""
        return self.optimum.summit.x.copy()

    @property
    def params(self) -> dict[str, float]:
        """Every parameter by name: free, tied, fixed and defined."""
        return dict(self._values)

    @property
    def loglik(self) -> float:
        return self.optimum.summit.loglik

    @property
    def converged(self) -> bool:
        """Whether the measured slope and curvature leave less than 0.001 to gain."""
        return self.optimum.summit.converged

    @property
    def n_params(self) -> int:
        return len(self.names)

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.loglik

    @property
    def aicc(self) -> float:
        """With the number of tips as sample size."""
        spare = self.n_tips - self.n_params - 1
        return self.aic + 2 * self.n_params * (self.n_params + 1) / spare if spare > 0 else math.inf

    @property
    def bic(self) -> float:
        """With the number of tips as sample size."""
        return self.n_params * math.log(self.n_tips) - 2 * self.loglik

    @property
    def starts(self) -> int:
        return len(self.optimum.logliks)

    @property
    def starts_at_best(self) -> int:
        """How many starts ended within 0.01 of the best value."""
        return self.optimum.reached

    @property
    def at_bound(self) -> tuple[str, ...]:
        return tuple(name for name, side in zip(self.names, self.optimum.side, strict=True) if side)

    @property
    def unidentified(self) -> tuple[str, ...]:
        """The parameters along which the likelihood is flat, alone or together."""
        return tuple(name for name, flat in zip(self.names, self.quadratic.unidentified, strict=True) if flat)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know before trusting the estimates."""
        return self._summary.notes

    @property
    def conventions(self) -> tuple[str, ...]:
        """The counts of tips, the sampling and the root, in words."""
        return self._summary.heading[1:]

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        """Those that the model sets for each free parameter."""
        return self._summary.bounds

    @cached_property
    def quadratic(self) -> Quadratic:
        optimum = self.optimum
        return Quadratic(optimum.summit, optimum.jacobian, optimum.side, optimum.sizes)

    @cached_property
    def space(self) -> Space:
        return Space(self.problem, self.optimum.units)

    @property
    def covariance(self) -> pd.DataFrame:
        """The inverse of the observed information, with parameters at a bound held there."""
        import pandas as pd

        return pd.DataFrame(self.quadratic.covariance, index=list(self.names), columns=list(self.names))

    @property
    def rates(self) -> pd.DataFrame:
        """Birth, death, net diversification, turnover and extinction fraction, with a row for each state."""
        import pandas as pd

        rates = self._summary.rates
        return pd.DataFrame(list(rates.values()), pd.Index(list(rates), name="state"), list(RATES))

    def value(self, quantity: str) -> float:
        """The estimate of a parameter, a derived rate, or arithmetic such as `"birth[a] / birth[b]"`."""
        return self._quantity(quantity).value_and_gradient(self.x)[0]

    def intervals(
        self,
        quantities: Asked = None,
        *,
        method: str = "auto",
        level: float = 0.95,
        threads: int | None = None,
        executor: Executor | None = None,
        checkpoint: PathLike | None = None,
    ) -> pd.DataFrame:
        """Confidence intervals, with columns `estimate`, `lower` and `upper`. An infinite end is an open one.

        Args:
            quantities: By default the free parameters. Otherwise names or arithmetic on them, such as
                `"net_diversification[a] - net_diversification[b]"`, or a dict from row name to either.
            method: "wald", "profile", or "auto", which is `interval_method`. The table's `attrs` name it.
        """
        asked = labelled(quantities, self.names)
        method = self.interval_method(asked.values()) if method == "auto" else method
        run = {"threads": threads, "executor": executor}
        table = interval_table(self.interval_rows(asked, method, level, checkpoint=checkpoint, **run))
        table.attrs.update(method=method, level=level)
        return table

    def interval_method(self, quantities: Iterable[str] = ()) -> str:
        """Which of "wald" and "profile" suits. Wald's needs free parameters, and a likelihood near normal."""
        if not set(quantities) <= set(self.names):
            return "profile"
        optimum, errors = self.optimum, self.quadratic.errors
        if any(SAME < self.loglik - other < quantile(0.95) ** 2 / 2 for other in optimum.logliks):
            return "profile"
        for each, value, size, error in zip(
            self.problem.parameters, self.x, optimum.sizes, errors, strict=True
        ):
            if error > _WIDE * (value if is_skewed(each.kind, each.lower) else max(abs(value), size)):
                return "profile"
            if each.parts.hidden or min(value - each.lower, each.upper - value) < 2 * error:
                return "profile"
        return "profile" if optimum.side.any() else "wald"

    def interval_rows(
        self, quantities: Asked, method: str, level: float, *, checkpoint: PathLike | None = None, **run: Any
    ) -> dict[str, tuple[float, float, float]]:
        """As `intervals`, in a plain dict."""
        checks.choice(method, 'method, if not "auto",', ("wald", "profile"))
        z = quantile(level)
        asked = labelled(quantities, self.names)
        if method == "wald":
            known = vars(self)["_summary"].intervals if level == 0.95 and "_summary" in vars(self) else {}
            return {label: known.get(text) or self._wald(text, z) for label, text in asked.items()}
        values = {label: self.value(text) for label, text in asked.items()}
        opened, _ = start_run(checkpoint, self.seed, fit=self, quantities=asked, level=level)
        walks = [(text, side, z, 0) for text in asked.values() for side in (-1, 1)]
        ends = iter(self._walked(walks, checkpoint=opened, **run))
        return {label: (value, next(ends)[0][0], next(ends)[0][0]) for label, value in values.items()}

    def profile(
        self, quantity: str, *, points: int = 21, level: float = 0.99, threads: int | None = None
    ) -> pd.DataFrame:
        """The highest `loglik` at each of about `points` values of a quantity, across its interval."""
        import pandas as pd

        count = checks.whole_number(points, "points", 3, 10_000) // 2
        rows = [(self.value(quantity), self.loglik)]
        for side in self._walked(
            [(quantity, side, quantile(level), count) for side in (-1, 1)], threads=threads
        ):
            rows += side
        table = pd.DataFrame(sorted(rows), columns=["value", "loglik"])
        table.attrs.update(quantity=quantity, estimate=rows[0][0], loglik=self.loglik)
        return table

    def bootstrap(
        self,
        count: int = 200,
        *,
        band: float | None = None,
        starts: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        executor: Executor | None = None,
        checkpoint: PathLike | None = None,
    ) -> Bootstrap:
        """Fits the model again to `count` data sets that are simulated at the estimates to match the data.

        Args:
            band: A replicate's size lies within a factor `1 + band` of the tree's. By default 0.1; with named
                clades 1, for each clade and the background. `math.inf` allows any size.
            starts: For each replicate, the first from the estimates. By default 1, or 8 with hidden classes.
            checkpoint: A file that keeps finished replicates, so that the same call can resume.
        """
        from .bootstrap import bootstrap

        return bootstrap(self, count, band, starts, seed, checkpoint, threads=threads, executor=executor)

    def _quantity(self, text: str) -> Quantity:
        return Quantity(self.vocabulary.parse(text), self.names, self.optimum.sizes)

    def _wald(self, text: str, z: float) -> tuple[float, float, float]:
        quantity = self._quantity(text)
        value, gradient = quantity.value_and_gradient(self.x)
        (lowest, highest), skewed = natural_range(text), False
        if math.isinf(value) and quantity.columns:
            return value, lowest, highest
        if quantity.is_parameter:
            each = self.problem.parameters[quantity.columns[0]]
            lowest, highest, skewed = each.lower, each.upper, is_skewed(each.kind, each.lower)
        lower, upper = self.quadratic.interval(value, gradient, z, skewed=skewed)
        for push in (gradient * self.optimum.side)[self.space.at_limit(self.x)]:
            lower, upper = (-math.inf if push < 0 else lower), (math.inf if push > 0 else upper)
        return value, max(lower, lowest), min(upper, highest)

    def _walked(
        self, walks: list[tuple[str, int, float, int]], **run: Any
    ) -> list[list[tuple[float, float]]]:
        outcomes = all_results(run_tasks(_walk, walks, shared=self, label="Profiles", **run))
        gain = max((highest for highest, _ in outcomes), default=self.loglik) - self.loglik
        if gain > SAME:
            message = (
                f"A profile found a log-likelihood {gain:.3g} above the fit's. Fit again with more starts."
            )
            warnings.warn(message, FitWarning, stacklevel=4)
        return [points for _, points in outcomes]

    def _evaluated(self, values: Mapping[Name, Any]) -> dict[Name, float]:
        free = dict(zip(self.names, self.optimum.summit.x, strict=True))
        return dict(zip(values, map(float, evaluate([*values.values()], free)), strict=True))

    @cached_property
    def _values(self) -> dict[str, float]:
        return {str(name): value for name, value in self._evaluated(self.vocabulary.own).items()}

    @cached_property
    def _summary(self) -> Summary:
        rates: dict[str, list[float]] = {}
        for name, value in self._evaluated(self.vocabulary.derived).items():
            state = "/".join(part for part in (name.state, name.hidden) if part is not None)
            row = " ".join(part for part in (state, name.clade, name.coefficient) if part)
            rates.setdefault(row or "all", []).append(value)
        intervals = {name: self._wald(name, quantile(0.95)) for name in self.names}
        bounds = {each.name: (each.lower, each.upper) for each in self.problem.parameters}
        found = tuple(notes.about(self))
        return Summary(
            tuple(self._heading()), intervals, bounds, rates, found, self.interval_method() == "profile"
        )

    def text(self, rows: Rows | None = None, method: str = "wald", level: float = 0.95) -> str:
        """The printed result, with these intervals in place of Wald's."""
        return self._summary.text(self, rows, method, level)

    def to_dict(self, rows: Rows | None = None, method: str = "wald", level: float = 0.95) -> dict[str, Any]:
        """The result as plain values, as `cladeflow fit --json` prints it."""
        return self._summary.record(self, rows, method, level)

    def _to_state(self) -> dict[str, Any]:
        # With the numbers that need the model, so that a file shows them without the user's functions.
        names = [*(field.name for field in fields(self)), "_values", "_summary"]
        return {name: getattr(self, name) for name in names}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        estimate = object.__new__(cls)
        estimate.__dict__.update(state)
        return estimate

    def __getstate__(self) -> dict[str, Any]:
        kept = {field.name for field in fields(self)} | {"_values", "_summary"}
        return {name: value for name, value in vars(self).items() if name in kept}

    def __repr__(self) -> str:
        return self.text()


def labelled(quantities: Asked, default: Iterable[str]) -> dict[str, str]:
    if isinstance(quantities, Mapping):
        return dict(quantities)
    texts = default if quantities is None else [quantities] if isinstance(quantities, str) else quantities
    return {text: text for text in checks.sequence(texts, "The quantities")}


def quantile(level: float) -> float:
    if not 0 < checks.number(level, "level") < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, unlike {level}.")
    return NormalDist().inv_cdf((1 + level) / 2)


def _walk(estimate: Estimate, task: tuple[str, int, float, int]) -> tuple[float, list[tuple[float, float]]]:
    """The highest log-likelihood met, and that many points of one side of a profile, or else its end."""
    text, side, z, count = task
    quantity = estimate._quantity(text)
    value = estimate.value(text)
    if quantity.columns and math.isinf(value) and not count:
        if side * value > 0:
            return estimate.loglik, [(value, math.nan)]
        # A ratio to a rate of 0 still has one finite end, which is that of its inverse.
        highest, [(end, _)] = _walk(estimate, (f"1 / ({text})", -side, z, 0))
        return highest, [(1 / end if end else value, math.nan)]
    if not quantity.columns or not math.isfinite(value):
        # A constant is its own interval. Any other quantity with no finite estimate has no profile to follow.
        end = math.nan if quantity.columns else value
        return estimate.loglik, [] if count else [(end, math.nan)]
    walk = profile.Walk(estimate.space, estimate.optimum, estimate.quadratic, quantity, side, z)
    points = (
        [(point.value, point.loglik) for point in walk.curve(count)] if count else [(walk.end(), math.nan)]
    )
    return max(point.loglik for point in walk.points), points
