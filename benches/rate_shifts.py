"""The speed of rate_shifts: on 11,638 fishes, beside castor on the same 36 states, and by size of tree.

Usage: python benches/rate_shifts.py [fishes] [castor] [plants] [scaling] [million]

On two cores each part takes well under a minute, but for `million`, which takes over one.
"""

from functools import partial

import cladeflow as cf
import numpy as np
import published
from castor import musse_likelihood
from cladeflow.shifts.rate_classes import ROOT
from common import best_time, duration, heading, peak_megabytes, report, report_ratio, run_parts, timed


def analyse(tree: cf.Tree, sampling: float, **options: object) -> cf.RateShifts:
    """The fit, and every table of tips and branches."""
    result = cf.rate_shifts(tree, sampling=sampling, seed=1, **options)
    _ = result.tip_rates, result.branch_rates, result.branch_shifts
    return result


def fish_tree() -> tuple[cf.Tree, float]:
    tree = published.tree("fishes 2018")
    return tree, tree.n_tips / published.FISH_SPECIES


def castor() -> None:
    heading("The 11,638 fishes, at the fitted rates of the 36 classes")
    tree, sampling = fish_tree()
    result = analyse(tree, sampling)
    tree, (births, deaths, _) = result.tree, result.classes.rates.T
    others = 1 - np.eye(len(births))
    rates = {"birth": births, "death": deaths, "sampling": np.full(len(births), sampling)}
    rates["transitions"] = others * result.params["shift_rate"] / (len(births) - 1)
    peer = musse_likelihood(tree, np.zeros(tree.n_tips, int), rates, shown=np.ones((1, len(births))))
    ours = best_time(partial(cf.Likelihood(result.process, tree, root=ROOT, threads=1), {}))
    report_ratio("One likelihood on one thread, against castor", ours=ours, peer=peer["seconds"])
    report("  castor's error in it", abs(peer["loglik"] - cf.loglik(result.process, tree)))


def fishes() -> None:
    heading("The 11,638 fishes, on two threads")
    tree, sampling = fish_tree()
    seconds, result = timed(lambda: analyse(tree, sampling, threads=2))
    report("The whole analysis", seconds, "s", at_most=4, note=f"log-likelihood {result.loglik:.2f}")
    report(
        "  with fitting='two-step'",
        timed(lambda: analyse(tree, sampling, threads=2, fitting="two-step"))[0],
        "s",
    )
    report("The posterior of the number of shifts, from maps", timed(lambda: result.shift_counts)[0], "s")
    report("Rates through time, with intervals from maps", timed(result.rates_through_time)[0], "s")


def plants() -> None:
    heading("The 31,749 plants at sampling 0.1, on two threads")
    tree = published.tree("plants")
    seconds, result = timed(lambda: analyse(tree, 0.1, threads=2))
    note = f"log-likelihood {result.loglik:.2f}, {len(result.search.logliks)} climbs"
    report("The whole analysis", seconds, "s", note=note)


def by_size(*sizes: int) -> None:
    heading("The whole analysis of simulated trees, on two threads")
    per_tip = []
    for tips in sizes:
        tree = cf.simulate_rate_shifts(birth=1, death=0.3, shift_rate=0.01, tips=tips, seed=1).tree
        seconds, result = timed(partial(analyse, tree, 1, starts=1, threads=2))
        per_tip.append(seconds / tips)
        note = f"{duration(per_tip[-1])} a tip, {len(result.search.logliks)} climbs"
        report(f"{tips:,} tips", seconds if result.converged else float("inf"), "s", note=note)
    report("Time per tip, the largest tree over the smallest", per_tip[-1] / per_tip[0], at_most=1.5)
    report("Peak memory", peak_megabytes(), "MB", at_most=4000)


def scaling() -> None:
    by_size(10_000, 100_000)


def million() -> None:
    by_size(10_000, 1_000_000)


if __name__ == "__main__":
    run_parts(fishes, castor, plants, scaling, million)
