"""What Python adds to the core: per call, and in building and preparing models. Run with no arguments."""

import time
import tracemalloc

import cladeflow as cf
import numpy as np
from cladeflow.data import TipData
from common import best_time, heading, report

MODEL = cf.BiSSE(sampling=0.5)
X = np.array([0.3, 0.5, 0.1, 0.2, 0.05, 0.05])


def seconds(call, budget=0.5):
    return best_time(call, budget, clock=time.process_time)


def small_trees():
    heading("100 tips, one thread")
    sim = cf.simulate(MODEL.process(X), tips=100, seed=1)
    lik = cf.Likelihood(MODEL, sim.tree, sim.traits, threads=1)
    named, other = MODEL.values(X), TipData.from_codes(np.arange(100) % 2, MODEL.labels)
    report("lik(array)", 1e6 * seconds(lambda: lik(X)), "µs")
    report("lik(dict)", 1e6 * seconds(lambda: lik(named)), "µs")
    report("The core alone", 1e6 * seconds(lambda: lik.core.value(X, 1)), "µs")
    report("The same model on other traits", 1e6 * seconds(lambda: lik.on(traits=other)), "µs")
    report(
        "cf.loglik of a new process",
        1e6 * seconds(lambda: cf.loglik(MODEL.process(X), sim.tree, sim.traits)),
        "µs",
    )


def large_trees():
    heading("1,000,000 tips")
    sim = cf.simulate(MODEL.process(X), tips=1_000_000, seed=1)
    tree, traits = sim.tree, sim.traits
    lik = cf.Likelihood(MODEL, tree, traits)
    report("Matching traits and preparing", 1e3 * seconds(lambda: cf.Likelihood(MODEL, tree, traits)), "ms")
    report("Preparing with matched traits", 1e3 * seconds(lik.on), "ms")
    tracemalloc.start()
    lik.on()
    report("  peak memory of Python's part", tracemalloc.get_traced_memory()[1] / 1e6, "MB")
    tracemalloc.stop()


def building():
    heading("Building and compiling a model")
    models = {
        "HiSSE": lambda: cf.HiSSE(sampling=1),
        "MuSSE, 32 dense states": lambda: cf.MuSSE(range(32), sampling=1),
        "Mk, 256 dense states, equal rates": lambda: cf.Mk(range(256), transitions="equal"),
        "GeoSSE, 8 regions": lambda: cf.GeoSSE(list("ABCDEFGH"), sampling=1),
    }
    for name, build in models.items():
        report(name, 1e3 * seconds(lambda build=build: build().formula, 0.2), "ms")


if __name__ == "__main__":
    small_trees()
    large_trees()
    building()
