"""Fits of the same data, ranked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import TYPE_CHECKING, Any, NamedTuple

from ..data import Tree
from ..data.wording import listed
from ..errors import InputError
from ..fitting import summary
from ..fitting.fitting import Fit
from ..histories.historic import Historic
from ..histories.source import Source
from ..runtime import Cached, Saveable
from ..search.embedding import is_dependent
from ..search.search import SAME
from .ladder import Nesting, chi_squared_tail, nesting

if TYPE_CHECKING:
    import pandas as pd

CRITERIA = {"aic": "AIC", "aicc": "AICc", "bic": "BIC"}
_IDENTICAL = 1e-5
_NEGLIGIBLE = 1e-12
_CLEAR = 0.9


class RatioTest(NamedTuple):
    simpler: str
    richer: str
    statistic: float
    df: int
    p_value: float
    caution: str


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Cached, Historic, Saveable):
    """Print it for the ranking. `comparison["BiSSE"]` is a fit, and so is `comparison.best`.

    Its states, rates and history are averaged over the models by their weights.
    """

    fits: Mapping[str, Fit]
    criterion: str
    nestings: Mapping[tuple[str, str], Nesting]
    """For each pair of a simpler model and a richer one that holds it."""
    seed: int

    @classmethod
    def of(cls, fits: Mapping[str, Fit], criterion: str, seed: int) -> Comparison:
        if not any(math.isfinite(getattr(fit, criterion)) for fit in fits.values()):
            raise InputError(
                "With so few tips, no model has an AICc. Use fewer parameters, or criterion='aic'."
            )
        pairs = {(one, other): nesting(fits[one], fits[other]) for one, other in permutations(fits, 2)}
        return cls(dict(fits), criterion, {pair: how for pair, how in pairs.items() if how is not None}, seed)

    def __getitem__(self, name: str) -> Fit:
        if name not in self.fits:
            raise InputError(f"No model here is named {name!r}. They are: {listed(self.fits, 20)}.")
        return self.fits[name]

    def history_sources(self, draws: int) -> tuple[Source, ...]:
        weights = {name: weight for name, weight in self.weights.items() if weight > _NEGLIGIBLE}
        return tuple(
            source.times(weight / sum(weights.values()))
            for name, weight in weights.items()
            for source in self.fits[name].history_sources(draws)
        )

    def ancestral_states(self, *, hidden: bool | None = None) -> pd.DataFrame:
        """By node, tips included: the chance of each observed state, averaged over the models."""
        return super().ancestral_states(hidden=bool(hidden))

    @property
    def tree(self) -> Tree:
        return self.best.tree

    @property
    def best(self) -> Fit:
        return self.fits[self.best_name]

    @property
    def best_name(self) -> str:
        return next(iter(self.weights))

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits.values())

    @cached_property
    def collapsed(self) -> dict[str, str]:
        """For each fit that found nothing beyond a simpler one, that one's name."""
        kept: list[str] = []
        collapsed = {}
        for name, fit in sorted(self.fits.items(), key=lambda pair: pair[1].n_params):
            for other in kept:
                if abs(fit.loglik - self.fits[other].loglik) < (
                    SAME if (other, name) in self.nestings else _IDENTICAL
                ):
                    collapsed[name] = other
                    break
            else:
                kept.append(name)
        return collapsed

    @cached_property
    def weights(self) -> dict[str, float]:
        """By the criterion, the best first. A collapsed fit has none, as it only repeats a simpler one."""
        scores = {name: getattr(fit, self.criterion) for name, fit in self.fits.items()}
        least = min(scores.values())
        support = {
            name: math.exp((least - score) / 2) * (name not in self.collapsed)
            for name, score in scores.items()
        }
        order = sorted(scores, key=lambda name: (-support[name], scores[name]))
        return {name: support[name] / sum(support.values()) for name in order}

    @property
    def dependence_weight(self) -> float:
        """The summed weight of the models in which the trait matters."""
        return sum(weight for name, weight in self.weights.items() if is_dependent(self.fits[name].model))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, the best first. `delta` and `weight` are by the criterion."""
        import pandas as pd

        return pd.DataFrame(self.records()).set_index("model")

    def records(self) -> list[dict[str, Any]]:
        """The rows of `table`."""
        rows = []
        for name, weight in self.weights.items():
            fit = self.fits[name]
            rows.append(
                {
                    "model": name,
                    **{column: getattr(fit, column) for column in ("n_params", "loglik", *CRITERIA)},
                    "delta": getattr(fit, self.criterion) - getattr(self.best, self.criterion),
                    "weight": weight,
                    "trait_dependent": is_dependent(fit.model),
                    "converged": fit.converged,
                    "same_as": self.collapsed.get(name, ""),
                }
            )
        return rows

    @property
    def tests(self) -> pd.DataFrame:
        """Likelihood-ratio tests of nested models. Where chi-squared does not hold, `caution` says why, and
        there is no `p_value`."""
        import pandas as pd

        return pd.DataFrame(list(self._tests()), columns=list(RatioTest._fields))

    def _tests(self) -> Iterator[RatioTest]:
        for (simpler, richer), how in self.nestings.items():
            null, fit = self.fits[simpler], self.fits[richer]
            statistic, df = 2 * (fit.loglik - null.loglik), fit.n_params - null.n_params
            faults = {
                "a fit missed its optimum": statistic < -2 * SAME or not (null.converged and fit.converged),
                "some parameters have no effect under the null": how.has_idle_parameters
                or simpler in self.collapsed,
                "the null lies on a boundary": how.on_boundary,
                "rates vary in ways that the null leaves out": self._is_outdone(simpler, richer),
            }
            caution = next((reason for reason, holds in faults.items() if holds), "")
            if df:
                p_value = math.nan if caution else chi_squared_tail(statistic, df)
                yield RatioTest(simpler, richer, max(statistic, 0.0), df, p_value, caution)

    def _is_outdone(self, simpler: str, richer: str) -> bool:
        """Whether this tests the trait where another model shows rates to vary for other reasons."""
        null, classes = self.fits[simpler], len(self.fits[richer].model.family.hidden)
        larger = (fit for fit in self.fits.values() if len(fit.model.family.hidden) > classes)
        rivals = (fit for fit in self.fits.values() if not is_dependent(fit.model))
        tests_trait = is_dependent(self.fits[richer].model) and not is_dependent(null.model)
        return tests_trait and (
            any(fit.aic < null.aic - 2 for fit in rivals)
            or any(fit.aic < self.fits[richer].aic - 2 for fit in larger if is_dependent(fit.model))
        )

    @property
    def verdict(self) -> str:
        name, share = self.best_name, self.dependence_weight
        text = f"{name} is best by {CRITERIA[self.criterion]}, with a weight of {self.weights[name]:.2f}."
        if len({is_dependent(fit.model) for fit in self.fits.values()}) > 1:
            reading = "which leaves the question open" if 1 - _CLEAR < share < _CLEAR else ""
            text += f" Models in which the trait matters hold {share:.2f} in all{reading and ', '}{reading}."
        return text

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the ranking, and then the notes of the best fit."""
        notes = [
            f"{name} collapsed onto {other}, so it has no weight." for name, other in self.collapsed.items()
        ]
        behind = [
            richer
            for simpler, richer in self.nestings
            if self.fits[richer].loglik < self.fits[simpler].loglik - SAME
        ]
        if stuck := [name for name, fit in self.fits.items() if not fit.converged or name in behind]:
            notes.append(f"These fits did not reach their optimum, and may rank too low: {listed(stuck)}.")
        if lone := [name for name, fit in self.fits.items() if fit.starts_at_best == 1 < fit.starts]:
            notes.append(
                f"Only one start reached the best value of {listed(lone)}. More starts may find better."
            )
        if is_dependent(self.best.model):
            sets = [len(fit.model.family.hidden) for fit in self.fits.values() if not is_dependent(fit.model)]
            if max(sets, default=0) < len(self.best.model.labels) * len(self.best.model.family.hidden):
                notes.append(
                    f"No model without the trait has as many sets of rates as {self.best_name}, which may "
                    "win by that alone. Add its null, model.null()."
                )
            notes.append(
                "Weights are not a test. cf.dependence_test says how often a neutral trait does as well."
            )
        own = (note for note in self.best.notes if not note.startswith("Only one start"))
        return notes + [note if note in self.best.cautions else f"{self.best_name}: {note}" for note in own]

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `cladeflow compare --json` prints it."""
        names = ("criterion", "verdict", "dependence_weight", "converged", "seed", "notes")
        return {
            "best": self.best_name,
            **{name: getattr(self, name) for name in names},
            "models": self.records(),
            "tests": [test._asdict() for test in self._tests()],
            "fits": {name: fit.to_dict() for name, fit in self.fits.items()},
        }

    def __repr__(self) -> str:
        heading = [f"{len(self.fits)} models on {self.best.n_tips:,} tips (seed {self.seed})", self.verdict]
        rows = {
            row["model"]: [
                str(row["n_params"]),
                *(f"{row[column]:.2f}" for column in ("loglik", *CRITERIA, "delta")),
                f"{row['weight']:.3f}",
            ]
            for row in self.records()
        }
        ranking = summary.table(["", "parameters", "lnL", *CRITERIA.values(), "delta", "weight"], rows)
        tests = {
            f"{test.richer} against {test.simpler}": [
                f"{test.statistic:.2f}",
                str(test.df),
                f"{test.p_value:.2g}",
            ]
            for test in self._tests()
            if not test.caution
        }
        blocks = [heading, ranking, summary.table(["Likelihood-ratio tests", "ratio", "df", "p"], tests)]
        return summary.page(blocks, self.best.conventions, self.notes)
