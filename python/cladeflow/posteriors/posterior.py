"""Draws from a posterior, and what they say."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Tree
from ..data.cautions import SMALL
from ..data.wording import listed
from ..errors import InputError
from ..fitting import notes
from ..fitting.estimate import Asked, labelled, quantile
from ..fitting.fitting import conventions
from ..fitting.quantities import Vocabulary
from ..fitting.summary import interval_records, interval_table, page, table
from ..histories.historic import Historic
from ..histories.source import Source
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models.expressions import evaluate
from ..models.model import Model
from ..runtime import Cached, Saveable, merged_seeds, random_stream
from ..runtime.chains import Chains
from ..search.space import Array
from .priors import Prior

if TYPE_CHECKING:
    import pandas as pd

MANY_DIVERGENCES = 0.01
"""The share of steps past which divergences raise a warning."""


class Sampled(Cached, Saveable, ABC):
    """What can be read off the draws, whether they come from one tree or from many."""

    model: Model
    priors: dict[str, Prior]

    @abstractmethod
    def column(self, name: str) -> Array:
        """The draws of one free parameter, or of one of the sampler's own values, such as `.loglik`."""

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether every parameter reached the wanted effective sample size, and an R-hat of 1.01."""

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]:
        """What to know before trusting the numbers."""

    @abstractmethod
    def _heading(self) -> list[str]: ...

    @abstractmethod
    def _conventions(self) -> list[str]: ...

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.priors)

    @property
    def params(self) -> dict[str, float]:
        """The median of each free parameter."""
        return {name: float(np.median(self.column(name))) for name in self.names}

    @property
    def divergence(self) -> float:
        """The share of steps after warm-up that diverged."""
        return float(self.column(".divergence").mean())

    @property
    def diverges(self) -> bool:
        return self.divergence > MANY_DIVERGENCES

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.model)

    def values(self, quantity: str) -> Array:
        """A parameter, a derived rate, or arithmetic on those, at each of `draws`.

        An example is `net_diversification[a] - net_diversification[b]`.
        """
        if quantity in self.names:
            return self.column(quantity)
        columns = {name: self.column(name) for name in self.names}
        (values,) = evaluate([self.vocabulary.parse(quantity)], columns)
        return np.array(np.broadcast_to(values, len(columns[self.names[0]])), float)

    def intervals(self, quantities: Asked = None, *, level: float = 0.95) -> pd.DataFrame:
        """The median as `estimate`, and an equal-tailed interval, of each parameter or of any `values`."""
        return interval_table(self._posterior_rows(quantities, level))

    def _posterior_rows(self, quantities: Asked = None, level: float = 0.95) -> dict[str, list[float]]:
        asked = labelled(quantities, self.names).items()
        return {name: np.quantile(self.values(text), _levels(level)).tolist() for name, text in asked}

    def _prior_rows(self, level: float) -> dict[str, list[float]]:
        return {name: prior.quantile(_levels(level)).tolist() for name, prior in self.priors.items()}

    def _rows(self, level: float) -> dict[str, list[float]]:
        priors = self._prior_rows(level)
        return {name: row + priors[name] for name, row in self._posterior_rows(None, level).items()}

    def _about_draws(self) -> Iterator[str]:
        if self.diverges:
            yield (
                f"{self.divergence:.1%} of the steps diverged, so part of the posterior may have been "
                "missed. Try target_accept=0.95. If rates can turn negative, or past their limits, bound "
                "them or narrow their priors."
            )
        # On the scale of its own prior's probability, a parameter that the data leave alone is uniform.
        places = {name: self.priors[name].cdf(row) for name, row in self._posterior_rows().items()}
        if vague := [name for name, (_, low, high) in places.items() if high - low > 0.85]:
            yield f"The data say little about {listed(vague)}: the posterior is mostly the prior."
        if far := [name for name, (middle, *_) in places.items() if not 0.005 < middle < 0.995]:
            yield f"The data put {listed(far)} far out in a tail of the prior. Check that a wider one agrees."

    def to_dict(self, quantities: Asked = None, level: float = 0.95) -> dict[str, Any]:
        """Plain values, as `--json` prints them. `params` are medians, and `loglik` is the mean."""
        priors = interval_records(self._prior_rows(level))
        return {
            "model": self.model.title,
            "loglik": float(self.column(".loglik").mean()),
            "params": self.params,
            "intervals": interval_records(self._posterior_rows(quantities, level)),
            "level": level,
            "priors": {name: {"prior": repr(prior), **priors[name]} for name, prior in self.priors.items()},
            "converged": self.converged,
            "divergence": self.divergence,
            "conventions": self._conventions(),
            "notes": list(self.notes),
        }

    def text(self, derived: Sequence[str] = (), level: float = 0.95) -> str:
        """What `print` shows, with a further table for any derived quantities."""
        header = ["", "median", f"{100 * level:g}%: lower", "upper"]
        priors = {name: repr(prior) for name, prior in self.priors.items()}
        blocks = [
            [*self._heading(), f"Divergent steps: {self.divergence:.2%}"],
            table([*header, "prior median", "lower", "upper"], self._rows(level), priors),
            table(header, self._posterior_rows(derived, level)),
        ]
        return page(blocks, self._conventions(), self.notes)

    def __repr__(self) -> str:
        return self.text()


def _levels(level: float) -> list[float]:
    quantile(level)
    return [0.5, (1 - level) / 2, (1 + level) / 2]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Sampled, Historic):
    """Draws of a model's free parameters, with the tree, data, priors and conventions. Print it."""

    model: Model
    """With fractions in place of any counts of species."""
    tree: Tree
    data: Any
    """The traits, matched to the tips."""
    root: Root
    priors: dict[str, Prior]
    chains: Chains
    seeds: tuple[int, ...]
    """One for each run that was merged into this."""

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.model, self.tree, self.data, root=self.root)

    def column(self, name: str) -> Array:
        return self.chains.stacked(name).ravel()

    def history_sources(self, draws: int) -> tuple[Source, ...]:
        rows = np.column_stack([self.column(name) for name in self.likelihood.names])
        kept = min(draws, len(rows))
        return (Source.at(self.likelihood, rows[np.arange(kept) * len(rows) // kept]),)

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A column for each free parameter, and a row for each `chain` and `draw`."""
        return self._frame({name: name for name in self.names})

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """By draw: `loglik`, `energy`, whether it was `diverging`, and its cost in `gradients`."""
        frame = self._frame({name: f".{name}" for name in ("loglik", "energy", "gradients")})
        return frame.assign(diverging=self.column(".divergence") > 0)

    def _frame(self, sources: dict[str, str]) -> pd.DataFrame:
        import pandas as pd

        counts = len(self.chains.draws), len(self.chains.draws[0])
        index = pd.MultiIndex.from_product([range(count) for count in counts], names=["chain", "draw"])
        return pd.DataFrame({name: self.column(source) for name, source in sources.items()}, index=index)

    @property
    def converged(self) -> bool:
        return self.chains.converged

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """By parameter: the posterior's median and interval, the prior's beside them, `ess` and `rhat`."""
        import pandas as pd

        columns = ["estimate", "lower", "upper", "prior_median", "prior_lower", "prior_upper"]
        frame = pd.DataFrame.from_dict(self._rows(level), orient="index", columns=columns)
        return frame.join(self.chains.diagnostics()).rename_axis("parameter")

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._about_draws(), *self.about_data())

    def about_data(self) -> Iterator[str]:
        if self.tree.n_tips < SMALL:
            yield f"The data are small ({self.tree.n_tips} tips), so the priors count for much."
        yield from notes.about_data(self.likelihood)
        if notes.rates_are_confounded(self.likelihood):
            yield (
                "Living tips cannot tell a change in speciation over time from one in extinction. What "
                "separates them here is the form of the model, and the priors."
            )

    def merge(self, *others: Posterior) -> Posterior:
        """One result from runs that differ only in their seeds, such as the jobs of an array."""
        names = ("model", "tree", "data", "root", "priors")
        seeds = merged_seeds((self, *others), lambda run: {name: getattr(run, name) for name in names})
        return replace(self, chains=self.chains.merge(*(other.chains for other in others)), seeds=seeds)

    def to_arviz(self) -> Any:
        """An `xarray.DataTree` with the groups `posterior`, `sample_stats` and `prior`, as in ArviZ 1.

        An older ArviZ takes it through `arviz.from_datatree`.
        Names with a slash, as in `birth[a/A]`, get a bar in its place, since xarray takes a slash for a path.
        """
        try:
            import xarray
        except ModuleNotFoundError:
            raise InputError("The export to ArviZ needs xarray: pip install 'cladeflow[arviz]'.") from None
        random = random_stream(self.seeds[0])
        prior = self.draws.apply(lambda column: self.priors[column.name].quantile(random.random(len(column))))
        groups = {
            "posterior": self.draws,
            "sample_stats": self.statistics.rename(columns={"gradients": "n_steps"}),
            "prior": prior,
        }
        renamed = {
            group: frame.rename(columns=lambda name: name.replace("/", "|"))
            for group, frame in groups.items()
        }
        return xarray.DataTree.from_dict({group: frame.to_xarray() for group, frame in renamed.items()})

    def to_dict(self, quantities: Asked = None, level: float = 0.95) -> dict[str, Any]:
        diagnostics = {
            name: {"ess": ess, "rhat": rhat} for name, (ess, rhat) in self.chains.diagnose().items()
        }
        return super().to_dict(quantities, level) | {"diagnostics": diagnostics, "seeds": list(self.seeds)}

    def _heading(self) -> list[str]:
        title = f"Posterior of {self.model.title} on {self.tree.n_tips:,} tips"
        return [f"{title} (seed {listed(map(str, self.seeds))})", self.chains.verdict()]

    def _conventions(self) -> list[str]:
        return conventions(self.likelihood)
