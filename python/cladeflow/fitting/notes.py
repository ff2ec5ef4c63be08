"""What a reader must know before trusting an estimate."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from ..data import Tree
from ..data.cautions import about_size, about_states
from ..data.wording import counted, listed
from ..likelihood.likelihood import Likelihood, sampled_ancestors
from ..models.expressions import depends_on_age
from ..models.process import Process
from ..models.quasse import QuaSSE
from ..search.refinement import about_grid
from ..search.space import Array

if TYPE_CHECKING:
    from .estimate import Estimate

_FEW_SPLITS = 0.01
"""The share of splits that may lie in polytomies without a note."""


def about(fit: Estimate) -> Iterator[str]:
    yield from _about_search(fit)
    problem = fit.problem
    yield from about_size(fit.n_tips)
    for likelihood, slots in zip(problem.likelihoods, problem.slots, strict=True):
        yield from about_data(likelihood)
        if isinstance(likelihood.model, QuaSSE):
            yield from about_grid(likelihood.model, likelihood.tree.n_tips)
        if rates_are_confounded(likelihood):
            ages = np.linspace(0, likelihood.reach, 5)
            process = likelihood.model.process(fit.x[list(slots)])
            yield _about_time(ages, pulled_speciation(process, ages), process)


def _about_search(fit: Estimate) -> Iterator[str]:
    optimum = fit.optimum
    if not fit.converged:
        yield (
            f"The search stopped with about {optimum.summit.shortfall:.2g} left to gain, so these are not "
            "maximum-likelihood estimates. Try more starts, bounds, or a simpler model."
        )
    elif optimum.reached == 1 < fit.starts:
        yield "Only one start reached the best value, so a better one may exist. Try more starts."
    if optimum.failures:
        yield f"{counted(len(optimum.failures), 'start')} failed. The first: {optimum.failures[0]}"
    limited = list(compress(fit.problem.parameters, fit.space.at_limit(fit.x)))
    if saturated := [each.name for each in limited if each.kind == "transition"]:
        yield (
            f"At the search's limit, where the trait is saturated: {listed(saturated, 8)}. The data show "
            "only that change is fast, and the ratios of its rates."
        )
    if runaway := [each.name for each in limited if each.kind != "transition"]:
        yield (
            f"At the search's limit, with the likelihood still rising: {listed(runaway, 8)}. Such a value "
            "is no estimate. Simplify the model, or set the limit yourself with .bound()."
        )
    if fit.unidentified:
        yield (
            f"Not identified, since the likelihood is flat along them: {listed(fit.unidentified, 8)}. Fix "
            "or tie some, or use a simpler model."
        )


def about_data(likelihood: Likelihood) -> Iterator[str]:
    """Rare states, polytomies, a lone outgroup, and the tips taken as fossils."""
    yield from about_states(likelihood.data)
    if not likelihood.model.is_mk:
        yield from about_polytomies(likelihood.tree)
    yield from likelihood.tree.notes()
    if likelihood.model.has_fossils:
        fossils = likelihood.fossil_names
        which = f": {listed(fossils)}. fossil_names lists them all" if fossils else ""
        yield f"{counted(len(fossils), 'tip')} of {likelihood.tree.n_tips:,} taken as fossils{which}."
        if (
            fossils
            and likelihood.model.ancestors_recorded is None
            and not sampled_ancestors(likelihood.tree).any()
        ):
            yield (
                "The tree shows no sampled ancestors, so the likelihood allows for any that it left out, and "
                "the fossil rate is only weakly identified. If there are none, use .fossils(ancestors=True)."
            )


def about_polytomies(tree: Tree) -> Iterator[str]:
    """Those that edges of length 0 resolve count too, since the likelihood is the same."""
    daughters = tree.daughter_counts()
    is_empty = (tree.lengths[:-1] == 0) & (daughters[:-1] > 1) & (daughters[tree.parents[:-1]] > 1)
    count = int((daughters[daughters > 2] - 2).sum() + is_empty.sum())
    if count > _FEW_SPLITS * tree.n_tips:
        yield (
            f"Polytomies put {count:,} of the {tree.n_tips - 1:,} splits at the same instant as another. "
            "They read as bursts of speciation, and can pass for a fast state, an effect of the trait or a "
            "shift. If they stand for doubt, use trees that resolve and date them; edges of length 0 change "
            "nothing."
        )


def rates_are_confounded(likelihood: Likelihood) -> bool:
    """Whether diversification varies with age, with only living tips to show it."""
    model = likelihood.model
    if model.is_mk or (model.has_fossils and likelihood.tree.tip_ages.any()):
        return False
    for process in model.template.classes:
        rates = [*(split[3] for split in process.splits()), *process.death.tolist()]
        kills = any(
            not isinstance(each, float) or each < 1
            for pulse in process.pulses
            for each in pulse.survival.tolist()
        )
        if kills or depends_on_age(*rates):
            return True
    return False


def pulled_speciation(process: Process, ages: Array) -> Array:
    """Speciation times the chance of leaving a sampled descendant, by age and state, in the background."""
    survival = np.array(_core.survival(process.formula, ages.tolist())).reshape(len(ages), -1)
    return np.asarray(process.birth_and_death(ages)[0] * survival)


def _about_time(ages: Array, pulled: Array, process: Process) -> str:
    curves = [
        f"{f'{state}: ' if len(process.states) > 1 else ''}{', '.join(f'{value:.3g}' for value in column)}"
        for state, column in zip(process.states[:4], pulled.T, strict=False)
    ]
    return (
        "Speciation and extinction through time cannot be identified from living tips alone: endless other "
        "histories fit exactly as well, and only the form assumed picks this one. What they share is the "
        f"pulled speciation rate, which at ages {', '.join(f'{age:.3g}' for age in ages)} is "
        f"{'; '.join(curves)}. pulled_speciation() gives it at any age."
    )
