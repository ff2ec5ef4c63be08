"""How often dependence_test and plain BiSSE reject for neutral traits, and for traits that double speciation.

Usage: python benches/neutral_traits.py [whales] [power]. Both take about 6 CPU minutes together.

Each test has up to 199 replicates (39 for power) and stops once 10 (or 2) reach the trait's ratio. At the 5%
level that decides exactly as all of them would.
"""

import itertools
import time

import cladeflow as cf
import numpy as np
import published
from cladeflow.runtime import run_tasks
from common import heading, report, run_parts

RATES = (0.01, 0.1, 1, 10)
"""Changes per lineage over the root's age, as in Rabosky & Goldberg 2015."""
TRAITS_PER_RATE = 100
TREES = {300: 100, 1000: 50}


def balanced(simulator, count, seed):
    """The first replicates in which each state has a tenth of the tips or more."""
    draws = (simulator.draw(seed, number) for number in itertools.count())
    kept = (each for each in draws if min(each.tip_data.counts.values()) >= 0.1 * each.tree.n_tips)
    return [
        (each.tree, each.tip_data, seed * 10**6 + each.replicate) for each in itertools.islice(kept, count)
    ]


def p_values(replicates, case):
    tree, traits, seed = case
    test = cf.dependence_test(
        tree, traits, sampling=1, replicates=replicates, stop_after=(replicates + 1) // 20, seed=seed
    )
    return test.p_value, test.naive_p_value


def rejections(cases, replicates):
    """Rows of whether each of the two tests rejected."""
    return np.array(run_tasks(p_values, cases, shared=replicates, label="Tests"), float) <= 0.05


def show(name, rejected, **target):
    ours, plain = rejected.mean(axis=0)
    error = np.sqrt(ours * (1 - ours) / len(rejected))
    note = f"± {100 * error:.1f}; plain BiSSE {100 * plain:.0f}%"
    report(f"{name} ({len(rejected)})", 100 * ours, "%", note=note, **target)


def whales():
    heading("Neutral traits on the whales: rejections at the 5% level")
    tree, rejected = published.tree("whales"), []
    for seed, rate in enumerate(RATES, 1):
        simulator = cf.Simulator(cf.Process(["0", "1"], transitions=rate / tree.root_age), tree)
        rejected.append(rejections(balanced(simulator, TRAITS_PER_RATE, seed), 199))
        show(f"{rate:g} changes per lineage over the root's age", rejected[-1])
    show("All", np.vstack(rejected), at_most=7)


def power():
    heading("Speciation 0.1 and 0.2, extinction 0.03, transitions 0.01: rejections at the 5% level")
    process = cf.Process(["0", "1"], birth=[0.1, 0.2], death=0.03, transitions=0.01)
    for tips, count in TREES.items():
        cases = balanced(cf.Simulator(process, tips=tips), count, tips)
        show(f"Trees of {tips:,} tips", rejections(cases, 39))


if __name__ == "__main__":
    run_parts(whales, power)
    print(f"\n{time.process_time() / 60:.1f} CPU minutes")
