"""Effective samples per second of a BiSSE posterior on 1,000 tips, beside plain samplers over castor.

Usage: python benches/sampling.py

Our figure is for whole calls on one thread: starts, warm-up and diagnostics included. How many likelihoods
a plain sampler needs for an effective sample does not depend on who computes them, so that is counted in a
long run over ours, and each is charged at castor's time. The plain samplers start in the posterior, are tuned
from our draws for free, and pay nothing for their own arithmetic.
"""

import time

import castor
import cladeflow as cf
import numpy as np
from cladeflow.runtime.chains import ess_and_rhat
from common import heading, report

EVALUATIONS = 80_000
SEEDS = 4
STATES = ["0", "1"]


class Density:
    """The log posterior under the default, log-normal priors, with a count of its calls."""

    def __init__(self, posterior):
        self.likelihood, self.calls = posterior.likelihood, 0
        self.medians, self.sigmas = np.transpose([prior.arguments for prior in posterior.priors.values()])

    def __call__(self, x):
        if x.min() <= 0:
            return -np.inf
        self.calls += 1
        return self.likelihood(x) - np.sum((np.log(x / self.medians) / self.sigmas) ** 2 / 2 + np.log(x))


def slice_sampler(density, draws, random):
    """One parameter at a time, stepping out and shrinking (Neal 2003), as is usual for these models."""
    x, widths = draws[-1].copy(), np.ptp(np.quantile(draws, [0.05, 0.95], axis=0), axis=0)
    height = density(x)
    while True:
        for step in np.diag(widths):
            level, lower = height - random.exponential(), -random.random()
            upper = lower + 1
            while density(x + lower * step) > level:
                lower -= 1
            while density(x + upper * step) > level:
                upper += 1
            while (height := density(x + (move := random.uniform(lower, upper)) * step)) < level:
                lower, upper = (move, upper) if move < 0 else (lower, move)
            x = x + move * step
        yield x


def single_moves(density, draws, random):
    """Metropolis on one parameter at a time, each with the best step for its spread given the others."""
    x, steps = draws[-1], np.diag(2.38 / np.sqrt(np.diag(np.linalg.inv(np.cov(draws.T)))))
    height = density(x)
    while True:
        for step in steps:
            proposal = x + step * random.standard_normal()
            if (proposed := density(proposal)) > height - random.exponential():
                x, height = proposal, proposed
        yield x


def metropolis(density, draws, random):
    """All parameters at once, with an ideal normal proposal: the posterior's own covariance, scaled."""
    x, factor = draws[-1], np.linalg.cholesky(np.cov(draws.T) * 2.38**2 / draws.shape[1])
    height = density(x)
    while True:
        proposal = x + factor @ random.standard_normal(len(x))
        if (proposed := density(proposal)) > height - random.exponential():
            x, height = proposal, proposed
        yield x


def main():
    rates = castor.random_rates(2, seed=1)
    simulation = cf.simulate(cf.Process(STATES, **rates), tips=1000, seed=1)
    data, model = (simulation.tree, simulation.traits), cf.BiSSE(STATES, sampling=0.1)
    codes = simulation.traits.to_series(simulation.tree).astype(int)
    castor_seconds = castor.musse_likelihood(simulation.tree, codes, rates)["seconds"]

    ess_and_rhat(np.random.default_rng(0).random((2, 10)))  # Imports are not sampling.
    started = time.process_time()
    runs = [cf.sample(model, *data, seed=seed, threads=1) for seed in range(SEEDS)]
    seconds, posterior = time.process_time() - started, runs[0]
    ours = sum(run.chains.worst()[0] for run in runs) / seconds

    heading("BiSSE posterior, 1,000 tips: the smallest effective sample size per CPU second")
    report("Ours", ours, "per s", note=f"{posterior.statistics['gradients'].mean():.1f} gradients a draw")
    for name, sampler in (
        ("a slice sampler", slice_sampler),
        ("Metropolis by single moves", single_moves),
        ("Metropolis given the true covariance", metropolis),
    ):
        density, chain = Density(posterior), []
        for x in sampler(density, posterior.draws.to_numpy(), np.random.default_rng(1)):
            chain.append(x)
            if density.calls >= EVALUATIONS:
                break
        cost = density.calls / ess_and_rhat(np.array([chain]))[0]
        gap = np.abs((np.mean(chain, axis=0) - posterior.draws.mean()) / posterior.draws.std()).max()
        note = (
            f"{cost:.0f} likelihoods of {castor_seconds * 1e3:.1f} ms a sample; means agree to {gap:.2f} sd"
        )
        report(f"Against {name} over castor", ours * cost * castor_seconds, "times", at_least=300, note=note)


if __name__ == "__main__":
    main()
