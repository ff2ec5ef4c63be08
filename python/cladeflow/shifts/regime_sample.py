"""The posterior of the regime model, and its tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..data.preorder import Preorder
from ..fitting import summary
from ..histories.through_time import TAIL
from ..models import checks
from ..runtime import PathLike, merged_seeds, thread_count
from ..runtime.chains import Chains, Draws
from .counts import describe_counts, shift_counts
from .regime_model import RegimeModel
from .tables import RateTables

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd

    from ..data import Tree
    from .sensitivity import PriorSensitivity

NOTABLE_ERROR = 0.03


@dataclass(frozen=True, eq=False, repr=False)
class RegimeSample(RateTables):
    """Draws from the posterior of the regime model, with burn-in already dropped."""

    model: RegimeModel
    chains: Chains
    seeds: tuple[int, ...]
    """One for each run that was merged into this."""

    @property
    def tree(self) -> Tree:  # type: ignore[override]
        return self.model.tree

    @property
    def converged(self) -> bool:
        return self.chains.converged

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """The effective sample size and R-hat of each monitored value."""
        return self.chains.diagnostics()

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A row per draw: its `chain`, `shifts`, `shift_rate`, `loglik` and `log_prior`, and the shares of
        recent proposals that were `accepted`, or that `failed` for lack of a likelihood."""
        import pandas as pd

        chain = np.repeat(np.arange(len(self.chains.draws)), len(self.chains.draws[0]))
        return pd.DataFrame({"chain": chain, **self._pooled.values}).rename_axis("draw")

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row per regime in each `draw`: the `node` below it, its `age`, `birth`, `death` and `trend`."""
        import pandas as pd

        places = {"draw": self._event_draws, "node": self._preorder.nodes[self._event_positions]}
        rest = dict(zip(("age", "birth", "death", "trend"), self._events.T[1:], strict=True))
        return pd.DataFrame(places | rest)

    @cached_property
    def shift_counts(self) -> pd.DataFrame:
        """By number of shifts: its `prior`, its `posterior`, and its `bayes_factor` against 0, or against a
        common number if 0 was not drawn. A number never drawn has no factor."""
        return shift_counts(self._pooled.values["shifts"], self.model.expected_shifts)

    def credible_set(self, probability: float = 0.95, marginal_odds: float = 5.0) -> pd.DataFrame:
        """The most probable configurations of shifts that together reach `probability`.

        A configuration is a set of `nodes`. It leaves out shifts on branches with less than these marginal
        odds, which are as frequent under the prior.
        """
        import pandas as pd

        checks.fraction(probability, "probability")
        branches, shifts = self._branch_shifts(), self._shifted_branches
        # On a very short branch, a draw or two by chance would pass any threshold of odds.
        core = (branches["marginal_odds"] >= marginal_odds) & (
            branches["probability"] * len(self._pooled) >= 5
        )
        draws, nodes = shifts[:, core[shifts[1]]]
        by_draw = np.split(nodes, np.searchsorted(draws, np.arange(1, len(self._pooled))))
        configurations, counts = zip(
            *Counter(tuple(part.tolist()) for part in by_draw).most_common(), strict=True
        )
        table = pd.DataFrame({"nodes": configurations, "probability": np.divide(counts, len(by_draw))})
        table["cumulative"] = np.cumsum(counts) / len(by_draw)
        return table.iloc[: np.searchsorted(table["cumulative"], probability) + 1]

    def prior_sensitivity(
        self,
        expected_shifts: Iterable[float] | None = None,
        *,
        rate_scales: Iterable[float] = (0.2,),
        threads: int | None = None,
        executor: Executor | None = None,
        checkpoint: PathLike | None = None,
    ) -> PriorSensitivity:
        """Samples again under other priors, and says which conclusions hold under all of them.

        Args:
            expected_shifts: Prior means of the number of shifts; by default a tenth and ten times this one.
            rate_scales: Factors on the prior means of the rates, each tried at this run's `expected_shifts`.
                A fifth of the default means is about the tree's own rate, where shifts are hardest to see.
            checkpoint: Each new run keeps a file of this name with its number added, and resumes from it.
        """
        from .sensitivity import rerun

        return rerun(self, expected_shifts, rate_scales, threads, executor, checkpoint)

    def merge(self, *others: RegimeSample) -> RegimeSample:
        """One result from runs that differ only in their seeds, such as the jobs of an array."""
        names = [field.name for field in fields(RegimeModel)]
        seeds = merged_seeds((self, *others), lambda run: {name: getattr(run.model, name) for name in names})
        return RegimeSample(self.model, self.chains.merge(*(other.chains for other in others)), seeds)

    def write_bamm(self, folder: PathLike = ".") -> tuple[Path, ...]:
        """Writes `event_data.txt`, `mcmc_out.txt` and the tree to load them with, for BAMMtools."""
        from .bamm_output import output_paths, write_bamm

        paths = output_paths(folder)
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        write_bamm(self, *paths)
        return paths

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `cladeflow shifts --json` prints them."""
        return self._record() | {
            "seed": self.seeds[0],
            "diagnostics": self.diagnostics.to_dict("index"),
            "credible_set": self.credible_set().to_dict("records"),
        }

    def __repr__(self) -> str:
        model, prior = self.model, self.model.prior
        kind = (
            "Constant"
            if not prior.trend
            else "Time-varying"
            if prior.varying == 1
            else "Constant or time-varying"
        )
        trend = f", trend sd {prior.trend:.3g}" if prior.trend else ""
        trend += f" with chance {prior.varying:g}" if prior.varying < 1 else ""
        lines = [
            f"{kind} rate regimes on {self.tree.n_tips:,} tips"
            + (", from the prior alone" if model.prior_only else ""),
            f"Priors: {model.expected_shifts:g} expected shifts, mean birth {prior.birth:.3g}, "
            f"mean death {prior.death:.3g}{trend}",
            self.chains.verdict(),
        ]
        blocks = [lines, [describe_counts(self.shift_counts)], [self._describe_shifts()]]
        return summary.page(blocks, (), self.notes)

    def _notes(self) -> Iterator[str]:
        if (error := self._probability_errors().max()) > NOTABLE_ERROR:
            yield (
                f"The probability of a shift on a branch has a Monte Carlo error of up to {error:.2f}. "
                "Raise ess to lower it."
            )
        if failed := self._pooled.values["failed"].mean():
            yield f"A share of {failed:.2g} of the proposals had no likelihood and was rejected."

    @property
    def _preorder(self) -> Preorder:
        return self.model.order

    @cached_property
    def _pooled(self) -> Draws:
        return Draws.join(self.chains.draws)

    @property
    def _events(self) -> np.ndarray:
        records: np.ndarray | None = self._pooled.records
        assert records is not None
        return records

    @cached_property
    def _event_positions(self) -> np.ndarray:
        return self._events[:, 0].astype(np.int64)

    @cached_property
    def _event_draws(self) -> np.ndarray:
        draws: np.ndarray = np.cumsum(self._event_positions == 0) - 1
        return draws

    @cached_property
    def _shifted_branches(self) -> np.ndarray:
        """Two rows, of draw and node, with a column for each branch that holds a shift in a draw."""
        positions = self._event_positions
        first = (positions > 0) & (np.diff(positions, prepend=0) != 0)
        return np.stack([self._event_draws[first], self._preorder.nodes[positions[first]]])

    @cached_property
    def _on_tree(self) -> _core.RegimeDraws:
        return _core.RegimeDraws(self._preorder.parents, self._preorder.ages, self._events)

    def _any_shift(self) -> tuple[float, bool]:
        none = self.shift_counts["posterior"].iloc[0]
        return (1 - none) / max(none, 1 / len(self._pooled)) / self.model.expected_shifts, none == 0

    def _tip_rates(self) -> np.ndarray:
        order = self._preorder
        return self._on_tree.rates(True, TAIL, thread_count())[np.argsort(order.nodes[order.is_tip])]

    def _branch_rates(self) -> np.ndarray:
        return self._on_tree.rates(False, TAIL, thread_count())[self._preorder.positions[:-1]]

    def _branch_shifts(self) -> dict[str, np.ndarray]:
        positions, lengths, draws = self._preorder.positions[:-1], self.model.open_lengths, len(self._pooled)
        hits = np.bincount(self._shifted_branches[1], minlength=len(positions))
        # The count on one branch is geometric too, so its mean is also the odds that it is not 0.
        prior_odds = self.model.expected_shifts * lengths[positions] / lengths.sum()
        against = np.divide(1, prior_odds, out=np.zeros(len(positions)), where=prior_odds > 0)
        return {
            "expected_shifts": np.bincount(self._event_positions, minlength=len(lengths))[positions] / draws,
            "probability": hits / draws,
            "probability_error": self._probability_errors(),
            "prior_probability": prior_odds / (1 + prior_odds),
            # With a shift in every draw, this is only as high as the sample can show.
            "bayes_factor": hits / np.maximum(draws - hits, 1) * against,
            "marginal_odds": hits / draws * (1 + prior_odds) * against,
        }

    def _probability_errors(self) -> np.ndarray:
        """Monte Carlo standard errors, from long stretches of chain: a deep shift can outlast many draws."""
        stretches, branches = max(8, len(self.chains.draws)), self.tree.n_nodes - 1
        stretch_of = np.arange(len(self._pooled)) * stretches // len(self._pooled)
        draws, nodes = self._shifted_branches
        hits = np.bincount(stretch_of[draws] * branches + nodes, minlength=stretches * branches)
        shares = hits.reshape(stretches, branches) / np.bincount(stretch_of)[:, None]
        errors: np.ndarray = shares.std(axis=0, ddof=1) / np.sqrt(stretches)
        return errors

    def _rates_at(self, ages: np.ndarray, node: int) -> np.ndarray:
        order, enclosing = self._preorder, self._on_tree.enclosing()
        top = order.positions[node]
        in_clade = np.zeros(len(order.nodes), bool)
        in_clade[top + 1 : order.ends[top]] = True
        summaries = []
        for age in ages:
            # Tips alone are alive today, even where a branch has no length.
            alive = in_clade & (
                (order.ages < age) & (age <= order.ages[order.parents]) if age else order.is_tip
            )
            below = order.count(alive)
            started = np.flatnonzero((self._events[:, 1] >= age) & (below[self._event_positions] > 0))
            positions, (_, starts, birth, death, trend) = (
                self._event_positions[started],
                self._events[started].T,
            )
            ceded = np.bincount(enclosing[started], below[positions] * (positions > 0), len(enclosing))
            shares = (below[positions] - ceded[started]) / below[0]
            birth, death = (
                np.bincount(self._event_draws[started], shares * rate)
                for rate in (birth_after(birth, trend, starts - age), death)
            )
            rates = np.stack([birth, death, birth - death])
            summaries.append(np.column_stack([rates.mean(1), *np.quantile(rates, [TAIL, 1 - TAIL], axis=1)]))
        return np.array(summaries)


def birth_after(birth: np.ndarray, trend: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
    rates: np.ndarray = birth * (1 - np.sign(trend) * np.expm1(-np.abs(trend) * elapsed))
    return rates
