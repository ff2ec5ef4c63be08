"""Reversible-jump sampling of rate regimes."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import fields

import numpy as np

from ..data import Tree
from ..data.preorder import Preorder
from ..errors import InputError
from ..models import checks
from ..runtime import PathLike, random_stream, start_run
from ..runtime.chains import Draws, Leg, run_chains
from .branches import splitting_tree
from .prior import RatePrior
from .regime_model import Condition, RegimeModel
from .regime_sample import RegimeSample
from .sampling import Sampling, branch_fractions

State = tuple[np.ndarray, float]
"""The events of a draw, and its shift rate."""


def sample_regimes(
    tree: Tree,
    *,
    sampling: Sampling | None = None,
    expected_shifts: float = 1.0,
    varying: bool | float = False,
    birth_prior: float | None = None,
    death_prior: float | None = None,
    trend_prior: float | None = None,
    condition: Condition = "pooled",
    min_clade_size: int = 1,
    prior_only: bool = False,
    chains: int = 4,
    ess: float = 400,
    max_steps: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> RegimeSample:
    """Samples the number, places and rates of regimes of speciation and extinction on a dated tree.

    The priors are BAMM's. The likelihood is exact: extinction depends only on a lineage's regime and age,
    and lineages that left no trace shift like any other.

    Args:
        sampling: The fraction of living species in the tree, a `Richness`, or a `CladeSampling`.
        expected_shifts: The mean of the geometric prior on the number of shifts. With 0 there are none.
        varying: Let speciation rise or fall with time within each regime. A number between 0 and 1 is
            the prior chance that a regime does so, and is not constant.
        birth_prior: The mean of the exponential prior on speciation; by default that of `setBAMMpriors`.
        death_prior: The same for extinction. With 0 there is no extinction.
        trend_prior: The standard deviation of the prior on a varying regime's trend.
        condition: Divide by the survival of a root regime drawn from the prior (`"pooled"`), or by that
            of the root's own (`"root"`), which lets a dying root regime have two shifts for free.
        min_clade_size: Allow shifts only above clades with this many tips.
        prior_only: Leave the likelihood out.
        ess: Run until this effective sample size, and an R-hat of 1.01, for the log-likelihood, the number
            of shifts and their rate.
        max_steps: Give up, with a warning, after about this many proposals in each chain.
        checkpoint: A file from which the same call resumes, also with a higher `ess` or `max_steps`.
    """
    checks.choice(condition, "condition", ("pooled", "root"))
    varying = (
        float(varying) if isinstance(varying, bool | np.bool_) else checks.number(varying, "varying", 0, 1)
    )
    if trend_prior is not None and not varying:
        raise InputError("trend_prior is for regimes that vary with time. Add varying=True, or leave it out.")
    tree = splitting_tree(Tree.from_object(tree))
    fractions = branch_fractions(Preorder(tree), sampling)
    wide = RatePrior.wide((1 / fractions[: tree.n_tips]).sum(), tree.root_age, varying=varying > 0)
    prior = RatePrior(
        wide.birth if birth_prior is None else birth_prior,
        wide.death if death_prior is None else death_prior,
        wide.trend if trend_prior is None else trend_prior,
        varying or 1.0,
    )
    expected_shifts = checks.number(expected_shifts, "expected_shifts", 0)
    min_clade_size = checks.whole_number(min_clade_size, "min_clade_size", 1)
    model = RegimeModel(tree, fractions, prior, expected_shifts, condition, min_clade_size, prior_only)
    return sample_model(model, chains, ess, max_steps, seed, threads, executor, checkpoint)


def sample_model(
    model: RegimeModel,
    chains: int,
    ess: float,
    max_steps: int | None,
    seed: int | None,
    threads: int | None,
    executor: Executor | None,
    checkpoint: PathLike | None,
) -> RegimeSample:
    chains = checks.whole_number(chains, "chains", 1)
    _ = model.core  # Built once, before threads share it, and before a checkpoint is tied to bad settings.
    about = {field.name: getattr(model, field.name) for field in fields(model)}
    opened, seed = start_run(checkpoint, seed, analysis="regimes", chains=chains, **about)
    spacing = max(100, model.tree.n_tips // 2)
    result = run_chains(
        _advance,
        [_start(model, random_stream(seed, chain)) for chain in range(chains)],
        shared=model,
        monitored=("loglik", "shifts", "shift_rate"),
        seed=seed,
        ess=ess,
        max_steps=max(100_000_000, 100_000 * spacing) if max_steps is None else max_steps,
        spacing=spacing,
        first_draws=1400,
        burn_in=0.25,
        threads=threads,
        executor=executor,
        checkpoint=opened,
    )
    return RegimeSample(model, result, (seed,))


def _start(model: RegimeModel, random: np.random.Generator) -> State:
    """No shifts, and rates scattered widely about the estimate for pure birth."""
    birth = model.tree.n_tips / model.order.lengths.sum() * math.exp(random.normal())
    death = birth * random.uniform() if model.prior.death else 0.0
    events = np.array([[0, model.tree.root_age, birth, death, model.prior.trend * random.normal()]])
    return events, float(model.expected_shifts * random.uniform() / model.open_lengths.sum())


def _advance(model: RegimeModel, leg: Leg) -> tuple[State, Draws]:
    start, shift_rate = leg.state
    values, events = model.core.sample(start, shift_rate, leg.draws, leg.spacing, leg.seed)
    sizes = values["shifts"] + 1
    return (events[-sizes[-1] :], float(values["shift_rate"][-1])), Draws(values, events, sizes)
