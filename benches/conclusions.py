"""The time of dependence_test, compare and the plots, on published data and on all cores.

Usage: python benches/conclusions.py [test] [plants]
"""

import io
import time

import cladeflow as cf
import published
from common import heading, report, run_parts, timed
from matplotlib import pyplot


def measure(name, call, at_most=None):
    started = time.process_time()
    seconds, result = timed(call)
    report(name, seconds, "s", at_most=at_most, note=f"{time.process_time() - started:.1f} s of CPU")
    return result


def test():
    heading("Whales, 87 tips")
    tree = published.tree("whales")
    for speed, rate in (("slow", 0.02), ("fast", 0.3)):
        traits = cf.simulate(cf.Process(["a", "b"], transitions=rate), tree, seed=3).traits
        name = f"dependence_test, 999 replicates, {speed} trait"
        measure(name, lambda traits=traits: cf.dependence_test(tree, traits, sampling=1, seed=1), 10)


def plants():
    heading("Plants, 31,749 tips")
    tree = published.tree("plants")
    traits = published.woodiness()
    comparison = measure("compare", lambda: cf.compare(tree, traits, sampling=0.08, seed=1), 60)
    # Near the estimates, since the search takes minutes on this tree and only the plots are timed.
    shifts = cf.rate_shifts(tree, sampling=0.08, birth=2.35, death=1.51, shift_rate=2.2e-4, seed=1)
    plots = {
        "the tree and its traits": lambda: cf.plot.tree(tree, traits=traits),
        "averaged states, as a fan": lambda: cf.plot.tree(comparison, layout="fan"),
        "averaged net diversification": lambda: cf.plot.tree(comparison, "net"),
        "averaged rates through time": lambda: cf.plot.rates_through_time(comparison),
        "shifts, as a fan": lambda: cf.plot.tree(shifts, layout="fan"),
        "rates through time under shifts": lambda: cf.plot.rates_through_time(shifts),
        "the number of shifts": lambda: cf.plot.shift_counts(shifts),
        "lineages through time": lambda: cf.plot.lineages(tree),
    }
    for name, draw in plots.items():
        measure(f"Plot of {name}, to PNG", lambda draw=draw: draw().figure.savefig(io.BytesIO(), dpi=300), 3)


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    run_parts(test, plants)
