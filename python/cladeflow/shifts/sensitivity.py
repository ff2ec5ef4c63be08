"""One analysis under several priors, and what holds under all of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..models import checks
from ..runtime import PathLike, Saveable, derive_seed
from .counts import describe_counts
from .regime_sample import RegimeSample
from .regimes import sample_model
from .tables import STRONG, RateTables

if TYPE_CHECKING:
    import pandas as pd

POSITIVE = 3.0
"""The Bayes factor from which evidence is worth a mention."""


def rerun(
    sample: RegimeSample,
    expected_shifts: Iterable[float] | None,
    rate_scales: Iterable[float],
    threads: int | None,
    executor: Executor | None,
    checkpoint: PathLike | None,
) -> PriorSensitivity:
    model, own = sample.model, sample.model.expected_shifts
    if not own:
        raise InputError("This run allows no shifts. Start from one whose expected_shifts is above 0.")
    means = (own / 10, own * 10) if expected_shifts is None else expected_shifts
    if not isinstance(means, Iterable) or not isinstance(rate_scales, Iterable):
        raise InputError("Give expected_shifts and rate_scales as lists of numbers, such as [0.1, 10].")
    models = {
        f"{mean:g} expected": replace(model, expected_shifts=mean)
        for mean in sorted({own, *(checks.positive(mean, "expected_shifts") for mean in means)})
    }
    for scale in sorted({checks.positive(scale, "A rate scale") for scale in rate_scales} - {1}):
        prior = replace(model.prior, birth=scale * model.prior.birth, death=scale * model.prior.death)
        models[f"{own:g} expected, rate priors x {scale:g}"] = replace(model, prior=prior)
    if len(models) < 2:
        raise InputError("Give at least one prior that differs from this run's.")
    for other in models.values():
        other.knots()  # Refuses a prior that is past a limit, before any run is made.
    runs = {}
    for number, (name, other) in enumerate(models.items()):
        if (other.expected_shifts, other.prior) == (own, model.prior):
            runs[name] = sample
        else:
            chains, ess = len(sample.chains.draws), sample.chains.target_ess
            seed = derive_seed(sample.seeds[0], number)
            path = None if checkpoint is None else f"{checkpoint}-{number}"
            runs[name] = sample_model(other, chains, ess, None, seed, threads, executor, path)
    return PriorSensitivity(runs)


@dataclass(frozen=True, eq=False, repr=False)
class PriorSensitivity(Saveable):
    """Results of either model under several priors, by a name for each prior."""

    runs: Mapping[str, RateTables]

    @cached_property
    def shift_counts(self) -> pd.DataFrame:
        """Every run's table, indexed by `priors` and `shifts`."""
        import pandas as pd

        return pd.concat({name: run.shift_counts for name, run in self.runs.items()}, names=["priors"])

    @cached_property
    def shifts(self) -> pd.DataFrame:
        """The branches with a shift under any prior: whether it is `robust`, and its Bayes factor under each.

        A shift is robust if it is supported under one prior and has a strong Bayes factor under all, and
        if all of them favour some shift over none.
        """
        import pandas as pd

        nodes = np.unique(np.concatenate([run.supported_shifts().index for run in self.runs.values()]))
        tables = {name: run.branch_shifts.loc[nodes] for name, run in self.runs.items()}
        factors = pd.DataFrame({name: table["bayes_factor"] for name, table in tables.items()})
        clades = next(iter(tables.values()))[["first_tip", "last_tip", "tips"]]
        has_any = all(run._any_shift()[0] > POSITIVE for run in self.runs.values())
        table = clades.assign(robust=(factors > STRONG).all(axis=1) & has_any).join(factors)
        return table.loc[factors.min(axis=1).sort_values(ascending=False, kind="stable").index]

    @cached_property
    def conclusions(self) -> tuple[str, ...]:
        """What holds under every prior, and what depends on the prior, in words."""
        unsettled = [name for name, run in self.runs.items() if not run.converged]
        warning = [f"Trust none of this yet: the runs with {'; '.join(unsettled)} did not converge."]
        found = [self._on_any_shift(), self._on_the_count(), *self._on_branches(), self._on_tip_rates()]
        return tuple(warning + found if unsettled else found)

    def _on_any_shift(self) -> str:
        factors, bounded = zip(*(run._any_shift() for run in self.runs.values()), strict=True)
        low, high = min(factors), max(factors)
        span = f"Bayes factor for any shift against none: {low:.3g} to {high:.3g}{' or more' * any(bounded)}"
        if low > POSITIVE:
            strength = "strongly" if low > STRONG else "moderately or more"
            return f"Holds under every prior: the data favour at least one shift, {strength} ({span})."
        if high <= POSITIVE:
            return f"Holds under every prior: the data give no clear sign of a shift ({span})."
        return f"Depends on the prior: whether there is any shift at all ({span})."

    def _on_the_count(self) -> str:
        means = [run.branch_shifts["expected_shifts"].sum() for run in self.runs.values()]
        steady = max(means) - min(means) <= max(0.5, 0.2 * min(means))
        opening = "Holds under every prior" if steady else "Depends on the prior"
        return (
            f"{opening}: the number of shifts, whose posterior mean is {min(means):.3g} to {max(means):.3g}."
        )

    def _on_branches(self) -> list[str]:
        if self.shifts.empty:
            return ["Holds under every prior: no single branch has strong support for a shift."]
        sentences = []
        for opening, robust in (("Holds under every prior", True), ("Depends on the prior", False)):
            rows = self.shifts[self.shifts["robust"] == robust]
            names = [
                first if tips == 1 else f"the {tips} tips from {first} to {last}"
                for first, last, tips in rows[["first_tip", "last_tip", "tips"]].head(5).to_numpy()
            ]
            if names:
                more = f"; and {len(rows) - 5} more" if len(rows) > 5 else ""
                sentences.append(f"{opening}: strong support for a shift above {'; '.join(names)}{more}.")
        return sentences

    def _on_tip_rates(self) -> str:
        births = np.array([run.tip_rates["birth"] for run in self.runs.values()])
        spread = np.quantile(births.max(0) / births.min(0), 0.95) - 1
        opening = "Holds under every prior" if spread <= 0.2 else "Depends on the prior"
        return f"{opening}: speciation at the tips, which moves by up to {spread:.0%} for 19 tips in 20."

    def __repr__(self) -> str:
        tables = [f"Prior: {name}\n{describe_counts(run.shift_counts)}" for name, run in self.runs.items()]
        return "\n\n".join([*tables, "\n".join(self.conclusions)])
