"""Simulation-based calibration (Talts et al. 2018): the rank of the truth in posteriors of its data."""

import warnings

import cladeflow as cf
import numpy as np
from scipy import stats

PRIORS = {
    "birth": cf.Prior.gamma(12, 1.0),
    "turnover": cf.Prior.lognormal(1.3, 0.4),
    "death": cf.Prior.exponential(0.3),
    "extinction_fraction": cf.Prior.beta(1.5, 3),
    "transition": cf.Prior.lognormal(0.3, 0.8),
    "vicariance": cf.Prior.lognormal(0.5, 0.5),
    "dispersal": cf.Prior.lognormal(0.3, 0.6),
    "hidden_transition": cf.Prior.lognormal(0.2, 0.6),
}
KEPT = 49


def ranks(model, replicates, *, age, sizes, **options):
    """For each replicate, the rank of the truth among `KEPT` draws: of each parameter, and of the likelihood.

    Data of another size are dropped with their parameters, which leaves the posterior of the others as it is.
    """
    priors = {each.name: PRIORS[each.parts.rate] for each in model.parameters}
    random, rows = np.random.default_rng(1), []
    while len(rows) < replicates:
        truth = np.array([prior.quantile(random.random()) for prior in priors.values()])
        seed = int(random.integers(2**32))
        simulation = cf.simulate(model.process(truth), age=age, seed=seed)
        if not sizes[0] <= simulation.tree.n_tips <= sizes[1]:
            continue
        traits = simulation.traits if model.has_trait else None
        with warnings.catch_warnings(action="ignore", category=cf.ConvergenceWarning):
            posterior = cf.sample(model, simulation.tree, traits, priors=priors, seed=seed, **options)
        draws = np.column_stack([posterior.draws, posterior.statistics["loglik"]])
        likelihood = posterior.likelihood
        spaced = draws[np.arange(KEPT) * len(draws) // KEPT]
        rows.append((spaced < [*likelihood.ordered(truth), likelihood(truth)]).sum(axis=0))
    return dict(zip([*model.names, "loglik"], np.transpose(rows), strict=True))


def p_value(ranks):
    """Of uniformity, against a shift and against too much or too little spread."""
    places = (ranks + np.random.default_rng(0).random(len(ranks))) / (KEPT + 1)
    return min(1.0, 2 * min(stats.kstest(each, "uniform").pvalue for each in (places, abs(2 * places - 1))))
