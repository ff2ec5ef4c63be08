"""The speed of rate_shifts: on 11,638 fishes, beside castor on the same 36 states, and by size of tree.

Usage: python benches/rate_shifts.py [--million] [--no-castor]

With --million the sizes go on to 1,000,000 tips, which takes several minutes more.
"""

import argparse
from functools import partial

import cladeflow as cf
import numpy as np
import published
from castor import musse_likelihood
from cladeflow.shifts.rate_classes import ROOT
from common import best_time, duration, heading, peak_megabytes, report, report_ratio, timed


def analyse(tree: cf.Tree, sampling: float, **options: object) -> cf.RateShifts:
    """The fit, and every table of tips and branches."""
    result = cf.rate_shifts(tree, sampling=sampling, seed=1, **options)
    _ = result.tip_rates, result.branch_rates, result.branch_shifts
    return result


def beside_castor(result: cf.RateShifts, sampling: float) -> None:
    tree, (births, deaths, _) = result.tree, result.classes.rates.T
    others = 1 - np.eye(len(births))
    rates = {"birth": births, "death": deaths, "sampling": np.full(len(births), sampling)}
    rates["transitions"] = others * result.params["shift_rate"] / (len(births) - 1)
    peer = musse_likelihood(tree, np.zeros(tree.n_tips, int), rates, shown=np.ones((1, len(births))))
    ours = best_time(partial(cf.Likelihood(result.process, tree, root=ROOT, threads=1), {}))
    report_ratio("One likelihood on one thread, against castor", ours=ours, peer=peer["seconds"])
    report("  castor's error in it", abs(peer["loglik"] - cf.loglik(result.process, tree)))


def fishes(with_castor: bool) -> None:
    heading("The 11,638 fishes, on two threads")
    tree = published.tree("fishes 2018")
    sampling = tree.n_tips / published.FISH_SPECIES
    seconds, result = timed(lambda: analyse(tree, sampling, threads=2))
    report("The whole analysis", seconds, "s", at_most=4, note=f"log-likelihood {result.loglik:.2f}")
    report(
        "  with fitting='two-step'",
        timed(lambda: analyse(tree, sampling, threads=2, fitting="two-step"))[0],
        "s",
    )
    report("The posterior of the number of shifts, from maps", timed(lambda: result.shift_counts)[0], "s")
    report("Rates through time, with intervals from maps", timed(result.rates_through_time)[0], "s")
    if with_castor:
        beside_castor(result, sampling)


def scaling(sizes: list[int]) -> None:
    heading("Simulated trees, with one start on two threads")
    rates, whole, held = {"birth": 1, "death": 0.3, "shift_rate": 0.01}, [], []
    for tips in sizes:
        tree = cf.simulate_rate_shifts(**rates, tips=tips, seed=1).tree
        seconds, _ = timed(partial(analyse, tree, 1, starts=1, threads=2))
        whole.append(seconds / tips)
        held.append(timed(partial(analyse, tree, 1, threads=2, **rates))[0] / tips)
        note = f"{duration(whole[-1])} a tip, or {duration(held[-1])} with the hyperparameters held"
        report(f"{tips:,} tips", seconds, "s", note=note)
    report("Time per tip, the largest tree over the smallest: held", held[-1] / held[0], at_most=1.5)
    report("  with the search, whose number of steps varies", whole[-1] / whole[0])
    report("Peak memory", peak_megabytes(), "MB", at_most=4000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true")
    parser.add_argument("--no-castor", action="store_true")
    arguments = parser.parse_args()
    if published.FOLDER.is_dir():
        fishes(not arguments.no_castor)
    scaling([10_000, 100_000, *([1_000_000] * arguments.million)])
