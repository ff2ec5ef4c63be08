"""Effective samples per CPU second of the regime sampler, beside BAMM's, and a large tree to convergence.

Usage: python benches/regimes.py [whales] [fishes]

BAMM's figures are for version 2.5.0 with its whale example's settings, on one core of an AMD EPYC. Ours
count the whole call: tables, burn-in and diagnostics.
"""

import time

import cladeflow as cf
import published
from common import heading, peak_megabytes, report, run_parts, timed

BAMM = {False: {"loglik": 2.2, "shifts": 3.4}, True: {"loglik": 1.5, "shifts": 7.2}}
TARGETS = {False: 300, True: 30}


def against_bamm(varying: bool) -> None:
    heading(f"Whales, {'varying' if varying else 'constant'} regimes: effective samples per CPU second")
    tree = published.tree("whales")
    cf.sample_regimes(tree, sampling=1, chains=1, seed=0)  # Imports are not sampling.
    started = time.process_time()
    samples = [cf.sample_regimes(tree, sampling=1, varying=varying, seed=seed) for seed in range(1, 5)]
    seconds = time.process_time() - started
    for name, theirs in BAMM[varying].items():
        ours = sum(sample.diagnostics["ess"][name] for sample in samples) / seconds
        note = f"{ours:,.0f} against {theirs}"
        report(f"{name}, over BAMM", ours / theirs, "times", at_least=TARGETS[varying], note=note)


def whales() -> None:
    against_bamm(varying=False)
    against_bamm(varying=True)


def fishes() -> None:
    heading("7,824 fishes, constant regimes, 50 expected shifts, two threads")
    tree = published.tree("fishes 2013")
    started = time.process_time()
    seconds, sample = timed(
        lambda: cf.sample_regimes(tree, sampling=1, expected_shifts=50, threads=2, seed=1)
    )
    note = f"{time.process_time() - started:.0f} CPU s, {sample.chains.steps:,} proposals"
    report("Time to converge", seconds if sample.converged else float("inf"), "s", at_most=300, note=note)
    report("Posterior mean number of shifts", sample.draws["shifts"].mean())
    report(
        "Largest Monte Carlo error of a branch's probability", sample.branch_shifts["probability_error"].max()
    )
    report("Peak memory", peak_megabytes(), "MB")
    print(f"  {sample.chains.verdict()}")


if __name__ == "__main__":
    run_parts(whales, fishes)
