"""Marginal states and one stochastic map, in units of the likelihood's time.

Usage: python benches/history.py [--threads 1] [--most 1000000]

The likelihood and the history are both prepared once, and then called through their public methods.
"""

import argparse
import time

import cladeflow as cf
import numpy as np
from castor import random_rates
from common import best_time, duration, heading, report

SIZES = (1_000, 10_000, 100_000, 1_000_000)


def measure(states: int, tips: int, threads: int) -> None:
    process = cf.Process(range(states), **random_rates(states, seed=states) | {"sampling": 1})
    truth = cf.simulate(process, tips=tips, seed=1)
    likelihood = cf.Likelihood(truth.process, truth.tree, truth.tip_data, threads=threads)
    history = cf.history(truth.process, truth.tree, truth.tip_data, threads=threads)
    clock, nothing = time.process_time if threads == 1 else time.perf_counter, np.empty(0)
    history.ancestral_states()  # The first table imports pandas.
    unit = best_time(lambda: likelihood(nothing), 0.3, clock=clock)
    for name, call, most in (
        ("all marginals", history.ancestral_states, 6),
        ("one stochastic map", lambda: history.stochastic_maps(1, seed=1), 30),
        ("expected counts", history.event_counts, None),
    ):
        if most or tips <= 100_000:
            seconds = best_time(call, 0.3, clock=clock)
            note = f"{duration(seconds)} against {duration(unit)}"
            report(f"{tips:,} tips: {name}", seconds / unit, "times", at_most=most, note=note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--most", type=int, default=SIZES[-1])
    arguments = parser.parse_args()
    for states in (2, 4):
        heading(f"{states} states")
        for tips in SIZES:
            if tips <= arguments.most:
                measure(states, tips, arguments.threads)
