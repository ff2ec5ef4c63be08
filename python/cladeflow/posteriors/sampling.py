"""Drawing from the posterior of a model's parameters, with the No-U-Turn sampler."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from .. import _core
from ..data import Tree
from ..errors import InputError
from ..fitting.fitting import Start, as_model, start_vector
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models import checks, vectors
from ..models.model import Model
from ..models.parameters import Parameter
from ..runtime import (
    Cached,
    PathLike,
    derive_seed,
    random_stream,
    run_tasks,
    split_by_number,
    start_run,
)
from ..runtime.chains import Chains, ConvergenceWarning, Draws, Leg, run_chains
from ..runtime.threads import thread_count
from ..search.space import Array, Problem, Space, Units
from .posterior import Posterior
from .posterior_set import PosteriorSet
from .priors import Prior, choose_priors, default_prior

ROOT = Root("equal", "herr_als")
"""Likelihood weights at the root depend on the data, and so make no probability model."""
FIRST_DRAWS = 500
CLIMBS_PER_CLASS = 3


@dataclass(frozen=True, eq=False)
class Settings:
    """What decides the draws, apart from the data and the seed."""

    priors: dict[str, Prior]
    start: Array
    """NaN where the user gave none."""
    chains: int
    warmup: int
    target_accept: float


@dataclass(frozen=True, eq=False)
class Target(Cached):
    likelihood: Likelihood
    settings: Settings

    @cached_property
    def units(self) -> Units:
        return Units.of([self.likelihood])

    @cached_property
    def sampler(self) -> _core.Sampler:
        landscape = Space(Problem.of(self.likelihood), self.units).landscape
        priors = [prior.for_core() for prior in self.settings.priors.values()]
        return _core.Sampler(landscape, priors, _ridges(self.likelihood.model.parameters))

    def starts(self, seed: int) -> Array:
        """Points from the bulk of the priors, and of the default ones, since the user's may be very wide."""
        model, random = self.likelihood.model, random_stream(seed)
        count = CLIMBS_PER_CLASS * len(model.family.hidden) ** 2
        columns = []
        for parameter, prior, given in zip(
            model.parameters, self.settings.priors.values(), self.settings.start, strict=True
        ):
            levels, (lowest, highest) = random.uniform(0.1, 0.9, count), prior.quantile([1e-6, 1 - 1e-6])
            default = default_prior(parameter, self.units)
            column = default.quantile(levels)
            if default.family == "normal":  # Far from its mean, a slope can make a rate negative.
                column[::3] = default.arguments[0]
            unsuited = (column < lowest) | (column > highest) | (np.arange(count) % 3 == 2)
            column[unsuited] = prior.quantile(levels[unsuited])
            columns.append(column if np.isnan(given) else np.full(count, np.clip(given, lowest, highest)))
        return np.unique(np.column_stack(columns), axis=0)

    def ordered(self, draws: Array) -> Array:
        """With hidden classes in a fixed order, wherever neither the model nor the priors tell them apart."""
        if len(self.likelihood.model.family.hidden) == 1:
            return draws
        priors, moved = list(self.settings.priors.values()), draws.copy()
        orders = vectors.class_orders(self.likelihood.model, draws)
        _, firsts, kinds = np.unique(orders, axis=0, return_index=True, return_inverse=True)
        for kind, draw in enumerate(draws[firsts]):
            sources = np.argmax(self.likelihood.ordered(draw)[:, None] == draw, axis=1)
            if [priors[source] for source in sources] == priors:
                moved[kinds == kind] = draws[kinds == kind][:, sources]
        return moved


def _ridges(parameters: Sequence[Parameter]) -> list[tuple[int, int]]:
    """The place of each birth rate, with that of the death rate of the same lineages."""
    deaths = [(place, each) for place, each in enumerate(parameters) if each.kind == "death"]
    pairs = {
        place: other
        for place, birth in enumerate(parameters)
        if birth.kind == "birth"
        for other, death in deaths
        if death.birth == birth.name or birth.parts._replace(rate="death") in death.members
    }
    return list(pairs.items())


def _advance(target: Target, leg: Leg) -> tuple[Any, Draws]:
    settings, state, threads = target.settings, leg.state, thread_count()
    if state is None:
        state = target.sampler.start(target.starts(leg.seed).tolist(), derive_seed(leg.seed, 1), threads)
    near_normal = len(target.likelihood.model.family.hidden) == 1
    plan = settings.warmup, settings.target_accept, near_normal, leg.draws, leg.spacing
    state, values = target.sampler.advance(state, plan, leg.seed, threads)
    columns = target.ordered(values.pop("parameters")).T
    # A user's own parameter may have any name that is a word, so the sampler's values begin with a dot.
    statistics = {f".{name}": column for name, column in values.items()}
    return state, Draws(dict(zip(settings.priors, columns, strict=True)) | statistics)


def _run(target: Target, **options: Any) -> Chains:
    states, names = [None] * target.settings.chains, target.likelihood.names
    return run_chains(_advance, states, shared=target, monitored=names, first_draws=FIRST_DRAWS, **options)


def _run_on_tree(shared: tuple[Any, ...], task: tuple[Tree, int]) -> Chains:
    (model, traits, root, settings, limits), (tree, seed) = shared, task
    return _run(Target(Likelihood(model, tree, traits, root=root), settings), seed=seed, **limits)


@overload
def sample(model: Model, tree: Tree, traits: Any = None, **options: Any) -> Posterior: ...
@overload
def sample(model: Model, tree: Sequence[Tree], traits: Any = None, **options: Any) -> PosteriorSet: ...
def sample(  # type: ignore[misc]
    model: Model,
    tree: Tree | Sequence[Tree],
    traits: Any = None,
    *,
    priors: Mapping[str, Prior | str] | None = None,
    chains: int = 4,
    ess: float = 1000,
    max_steps: int = 20_000,
    warmup: int | None = None,
    target_accept: float = 0.8,
    start: Start | None = None,
    seed: int | None = None,
    root: Root | str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> Posterior | PosteriorSet:
    """Draws from the posterior until the chains agree. Given several trees, it does so on each.

    Args:
        priors: By parameter name or pattern. The others get defaults that scale with the (first) tree.
        ess: The effective sample size that every parameter must reach, with an R-hat of at most 1.01.
        max_steps: Each chain gives up after about this many steps. The result then says so, and warns.
        warmup: The steps in which each chain tunes itself. They are not kept. By default 150, or 300 with
            hidden classes or more than 10 parameters.
        target_accept: Nearer to 1, steps are shorter: slower, with fewer divergences.
        start: Values by name, or a fit, from which each chain climbs to its mode. By default each climbs
            from random points of its own.
        seed: Fixes the result, whatever the threads or the executor. Without one, the result records its own.
        root: By default equal weights with `herr_als`.
        executor: Runs the chains, or the trees of a set: any `concurrent.futures.Executor`, or a Dask client.
        checkpoint: A file from which the same call resumes. On one tree, `ess` and `max_steps` may be raised.
    """
    model, root = as_model(model), ROOT if root is None else Root.of(root)
    is_set = isinstance(tree, Sequence) and not isinstance(tree, str)
    trees = tuple(map(Tree.from_object, tree if is_set else [tree]))  # type: ignore[arg-type]
    if not trees:
        raise InputError("The set of trees is empty.")
    first = Likelihood(model, trees[0], traits, root=root)
    if not first.names:
        raise InputError("The model has no free parameter to sample. For its likelihood, use cf.loglik.")
    if warmup is None:
        warmup = 150 if len(first.model.family.hidden) == 1 and len(first.names) <= 10 else 300
    settings = Settings(
        choose_priors(first.model, Units.of([first]), priors),
        start_vector(first.model, {} if start is None else start),
        checks.whole_number(chains, "chains", 1, 1024),
        checks.whole_number(warmup, "warmup", 50, 10**6),
        checks.number(target_accept, "target_accept", 0.5, 0.999),
    )
    limits = {
        "ess": checks.number(ess, "ess", 1),
        "max_steps": checks.whole_number(max_steps, "max_steps", 1),
    }
    about = {"model": model, "root": root, **vars(settings)}
    result: Posterior | PosteriorSet
    if is_set:
        opened, seed = start_run(checkpoint, seed, **about, **limits, trees=trees, traits=traits)
        tasks = [(each, derive_seed(seed, number)) for number, each in enumerate(trees)]
        shared = model, traits, root, settings, limits
        outcomes = run_tasks(
            _run_on_tree,
            tasks,
            shared=shared,
            threads=threads,
            executor=executor,
            checkpoint=opened,
            label="trees",
        )
        runs, failures = split_by_number(outcomes)
        posteriors = {
            number: _posterior(
                Likelihood(model, trees[number], traits, root=root), settings, run, tasks[number][1]
            )
            for number, run in runs.items()
        }
        result = PosteriorSet(posteriors, failures, seed)
    else:
        opened, seed = start_run(checkpoint, seed, **about, tree=first.tree, traits=first.data)
        drawn = _run(
            Target(first, settings),
            seed=seed,
            **limits,
            threads=threads,
            executor=executor,
            checkpoint=opened,
        )
        result = _posterior(first, settings, drawn, seed)
    if result.diverges:
        message = f"{result.divergence:.1%} of the steps diverged. Print the posterior for what to try."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _posterior(likelihood: Likelihood, settings: Settings, chains: Chains, seed: int) -> Posterior:
    model, tree, data, root = likelihood.model, likelihood.tree, likelihood.data, likelihood.root
    return Posterior(model, tree, data, root, settings.priors, chains, (seed,))
