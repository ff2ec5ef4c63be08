"""How often do 95% bootstrap intervals hold the truth? `python benches/bootstrap_coverage.py [DATA_SETS]`.

The full study fits 36,000 trees of 1,000 tips, which takes about 8 minutes of CPU time.
"""

import sys

import cladeflow as cf
import numpy as np
from cladeflow.runtime import run_tasks, split_failures
from common import duration, heading, report, timed

MODEL = cf.BiSSE(["0", "1"], sampling=1)
TRUTH = dict(zip(MODEL.names, [1, 2, 0.5, 1, 1, 2], strict=True))
TIPS, REPLICATES = 1000, 119


def covered(_, seed):
    simulation = cf.simulate(MODEL.process(TRUTH), tips=TIPS, seed=seed)
    result = cf.fit(MODEL, simulation.tree, simulation.tip_data, seed=seed).bootstrap(REPLICATES, seed=seed)
    rows = result.interval_rows().items()
    return [lower <= TRUTH[name] <= upper for name, (_, lower, upper) in rows], result.n_failed


def main(count=300):
    seconds, outcomes = timed(lambda: run_tasks(covered, range(count), label="Data sets"))
    results, failures = split_failures(outcomes)
    heading(f"{count} BiSSE data sets of {TIPS:,} tips, {REPLICATES} replicates each, in {duration(seconds)}")
    # A data set that failed counts as a miss.
    for name, hits in zip(MODEL.names, np.sum([hits for hits, _ in results], axis=0), strict=True):
        target = {"at_least": 92, "at_most": 98} if name.startswith("birth") else {}
        report(f"Coverage of {name}", 100 * hits / count, "%", **target)
    report("Data sets that failed", len(failures))
    report("Replicates that failed", sum(failed for _, failed in results))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
