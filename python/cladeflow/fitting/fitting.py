"""Maximum likelihood for one model on one tree."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data import Tree
from ..data.cautions import cautions
from ..errors import FitWarning, InputError
from ..histories.historic import Historic
from ..histories.source import Source
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models import checks
from ..models.custom import Custom
from ..models.model import Model
from ..models.process import Process
from ..runtime import Checkpoint, PathLike, resolve_seed, start_run
from ..search.embedding import starts_from
from ..search.refinement import maximise_refined
from ..search.search import checked_starts, maximise, resume
from ..search.space import Array, Problem, Summit
from ..search.starts import is_plainest
from . import notes
from .estimate import Estimate
from .quantities import Vocabulary
from .summary import Rows

if TYPE_CHECKING:
    import pandas as pd

    from .replicates import Replicate

Start: TypeAlias = "Mapping[str, float] | Fit"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimate, Historic):
    """The maximum-likelihood estimates of a model, with its tree, data and conventions. Print it."""

    model: Model
    """With fractions in place of any counts of species."""
    tree: Tree
    data: Any
    """The traits, matched to the tips."""
    root: Root

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.model, self.tree, self.data, root=self.root)

    @cached_property
    def problem(self) -> Problem:
        return Problem.of(self.likelihood)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.model)

    @cached_property
    def process(self) -> Process:
        """The process at the estimates."""
        return self.model.process(self.x)

    @property
    def n_tips(self) -> int:
        return self.tree.n_tips

    @property
    def cautions(self) -> tuple[str, ...]:
        return cautions(self.n_tips, self.data)

    @property
    def fossil_names(self) -> list[str]:
        """The tips that were taken as fossils."""
        return self.tree.fossil_names() if self.model.has_fossils else []

    def history_sources(self, draws: int) -> tuple[Source, ...]:
        return (Source.at(self.likelihood, [self.x]),)

    def pulled_speciation(self, ages: ArrayLike | None = None) -> pd.DataFrame:
        """Speciation times the chance of leaving a sampled descendant, by age and state.

        Living tips identify this, even where they cannot tell speciation from extinction. With clades, it is
        the background's.
        """
        import pandas as pd

        if self.model.is_mk:
            raise InputError("Mk has no speciation, and so no pulled speciation rate.")
        given = np.linspace(0, self.likelihood.reach, 101) if ages is None else np.ravel(ages)
        grid = np.array([checks.number(age, "An age", 0) for age in given.tolist()])
        values = notes.pulled_speciation(self.process, grid)
        return pd.DataFrame(values, index=pd.Index(grid, name="age"), columns=list(self.process.states))

    def refit(
        self, tree: Tree | None = None, traits: Any = None, *, starts: int = 1, seed: int = 0
    ) -> Summit:
        """The same model on like data, as quickly as can be, for replicates.

        The first start is this fit's optimum, and any others are those of `fit`. The result has `x`, in the
        order of `names`, with `loglik` and `converged`. `TipData` is the quickest form of traits.
        """
        return resume(Problem.of(self.likelihood.on(tree, traits)), self.optimum, starts, seed)

    def replicates(
        self, count: int, *, band: float | None = None, seed: int | None = None
    ) -> Iterator[Replicate]:
        """Data sets simulated at the estimates to match the observed one, as for `bootstrap`."""
        from .replicates import Replicator

        source, seed = Replicator(self.likelihood, self.x, band), resolve_seed(seed)
        return (source.draw(seed, number) for number in range(checks.whole_number(count, "count", 0)))

    def to_dict(self, rows: Rows | None = None, method: str = "wald", level: float = 0.95) -> dict[str, Any]:
        record = {
            "model": self.model.title,
            **super().to_dict(rows, method, level),
            "root": vars(self.root).copy(),
        }
        if self.model.has_fossils:
            record["fossils"] = self.fossil_names
        if notes.rates_are_confounded(self.likelihood):
            ages = np.linspace(0, self.likelihood.reach, 21)
            rates = zip(
                self.process.states, notes.pulled_speciation(self.process, ages).T.tolist(), strict=True
            )
            record["pulled_speciation"] = {"ages": ages.tolist(), "rates": dict(rates)}
        return record

    def _heading(self) -> list[str]:
        return [f"{self.model.title} fitted to {self.n_tips:,} tips", *conventions(self.likelihood)]


def conventions(likelihood: Likelihood) -> list[str]:
    model = likelihood.model
    root = likelihood.root if model.is_mk else likelihood.root.on(likelihood.tree)
    weights = f"{root.weights} weights" if isinstance(root.weights, str) else f"weights {root.weights}"
    condition = (
        "not conditioned" if model.is_mk or root.condition == "none" else f"conditioned by {root.condition}"
    )
    ages = [
        f"{name} {age:g}"
        for name, age in (("stem age", root.stem_age), ("cut at age", root.oldest_age))
        if age
    ]
    states = [f"Tips: {likelihood.data}"] if model.has_trait else []
    return [*states, *model.notes(), f"Root: {', '.join([weights, condition, *ages])}"]


def fit(
    model: Model,
    tree: Tree,
    traits: Any = None,
    *,
    starts: int | None = None,
    start: Start | Sequence[Start] | None = None,
    seed: int | None = None,
    root: Root | str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> Fit:
    """Finds the parameters under which the tree and its traits are likeliest.

    Args:
        model: A model, or a function from named parameters with defaults to a `Process`.
        starts: How many points to climb from. By default the search goes on while it is likely to find
            new optima: a handful of starts for BiSSE, and up to 256 with hidden classes.
        start: Values by name, or an earlier fit of any model, or a list of those. These come first, and a
            parameter that they leave out starts as usual. With `starts=1` there is no other.
        seed: Fixes the result, whatever the threads or the executor. Without one, the result records its own.
        executor: Runs the starts: any `concurrent.futures.Executor`, or a Dask client.
        checkpoint: A file that keeps finished starts, so that the same call can resume.
    """
    likelihood = Likelihood(as_model(model), tree, traits, root=root, threads=threads)
    result = fit_likelihood(
        likelihood, starts=starts, start=start, seed=seed, executor=executor, checkpoint=checkpoint
    )
    warn_unless_converged(result)
    return result


def fit_likelihood(
    likelihood: Likelihood,
    *,
    starts: int | None = None,
    start: Start | Sequence[Start] | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> Fit:
    """As `fit`, for a prepared likelihood. Look at `converged`, since this gives no warning."""
    model, tree, data, root = likelihood.model, likelihood.tree, likelihood.data, likelihood.root
    several = start if isinstance(start, list | tuple) else [] if start is None else [start]
    given = [start_vector(model, each) for each in several]
    starts = checked_starts(starts)
    opened, seed = start_run(
        checkpoint, seed, model=model, tree=tree, traits=data, root=root, starts=starts, start=given
    )
    return _after_simpler(
        likelihood, starts, given, partial(searched, seed=seed, executor=executor, checkpoint=opened), {}
    )


def _after_simpler(
    likelihood: Likelihood,
    starts: int | None,
    given: Sequence[Array],
    search: Callable[[Likelihood, int | None, Sequence[Array]], Fit],
    made: dict[Model, Fit],
) -> Fit:
    """Fits the simpler models first, each as `fit` would, and starts from them too. So it fits no worse.

    With a set number of starts they get an eighth as many, and supply at most half of this model's.
    """
    model, fewer = likelihood.model, None if starts is None else starts // 8
    found = []
    for simpler in model.simpler() if fewer != 0 else ():
        if is_plainest(simpler.parameters):
            continue
        with suppress(InputError):  # It may be unable to give the data, as without a rate of miscoding.
            if simpler not in made:
                made[simpler] = _after_simpler(likelihood.on(model=simpler), fewer, (), search, made)
            found.append(starts_from(simpler, made[simpler].optimum, model))
    extra = [start for rank in zip_longest(*found) for start in rank if start is not None]
    room = None if starts is None else max(starts // 2 - len(given), 0)
    return search(likelihood, starts, [*given, *extra[:room]])


def searched(
    likelihood: Likelihood,
    starts: int | None,
    given: Sequence[Array],
    seed: int,
    executor: Executor | None,
    checkpoint: Checkpoint | None,
) -> Fit:
    """The search itself, which may be one stage of a longer run."""
    search = partial(
        maximise,
        starts=starts,
        given=given,
        seed=seed,
        threads=likelihood.threads,
        executor=executor,
        checkpoint=checkpoint,
    )
    problem, optimum = maximise_refined([likelihood], lambda only: Problem.of(*only), search)
    (likelihood,) = problem.likelihoods
    result = Fit(
        likelihood.names, optimum, seed, likelihood.model, likelihood.tree, likelihood.data, likelihood.root
    )
    vars(result)["likelihood"] = likelihood
    return result


def as_model(model: Any) -> Any:
    return Custom(model) if callable(model) and not isinstance(model, type) else model


def warn_unless_converged(result: Estimate) -> None:
    if not result.converged:
        warnings.warn("The fit did not converge. Print it for what to try.", FitWarning, stacklevel=3)


def start_vector(model: Model, start: Any) -> Array:
    if isinstance(start, Fit):
        values = model.start_from(start.model, start.x)
    elif hasattr(start, "items"):
        values = model.free_values(start)
    else:
        raise InputError(
            f"start must be a dict by name or an earlier fit, not {start!r}. For a count, use starts=."
        )
    for each in model.parameters:
        if each.name in values:
            checks.number(values[each.name], f"The start of {each.name}", each.lower, each.upper)
    return np.array([values.get(name, np.nan) for name in model.names])
