"""200 bootstrap replicates of a 10,000-tip BiSSE fit, on one and on two one-core Dask workers.

Usage: python benches/cluster.py [REPLICATES]

The scheduler and the workers are real processes on loopback. They and this script share the machine's cores.
"""

import sys
import time
from pathlib import Path

import cladeflow as cf
import numpy as np
from common import duration, heading, report, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from loopback import loopback_cluster


def processor_seconds(client):
    """So far: of this script, of the scheduler, and of all workers."""
    workers = sum(client.run(time.process_time).values())
    return np.array([time.process_time(), client.run_on_scheduler(time.process_time), workers])


def main(replicates):
    model = cf.BiSSE(["a", "b"], sampling=0.5)
    simulation = cf.simulate(model.process([1, 1.5, 0.3, 0.6, 0.1, 0.2]), tips=10_000, seed=1)
    fit = cf.fit(model, simulation.tree, simulation.traits, seed=1)
    local_seconds, local = timed(lambda: fit.bootstrap(replicates, seed=1, threads=1))
    two_threads, _ = timed(lambda: fit.bootstrap(replicates, seed=1, threads=2))
    seconds = {}
    with loopback_cluster(workers=2) as cluster:
        fit.bootstrap(8, seed=0, executor=cluster.client)  # Imports are not replicates.
        addresses = list(cluster.client.nthreads())
        for count in (1, 2):
            executor = cluster.client.get_executor(workers=addresses[:1] if count == 1 else None)
            before = processor_seconds(cluster.client)
            seconds[count], result = timed(lambda on=executor: fit.bootstrap(replicates, seed=1, executor=on))
            script, scheduler, workers = processor_seconds(cluster.client) - before
            if not result.replicates.equals(local.replicates):
                sys.exit("The cluster gave other numbers than the local run.")
    heading(f"{replicates} bootstrap replicates of a 10,000-tip fit")
    note = f"{duration(seconds[2])} against {duration(seconds[1])}"
    report("Two one-core workers against one", seconds[1] / seconds[2], "times", at_least=1.7, note=note)
    report("Two local threads against one", local_seconds / two_threads, "times")
    note = f"{duration(seconds[1])} against {duration(local_seconds)}"
    report("Time on one worker over time on one local thread", seconds[1] / local_seconds, "times", note=note)
    note = f"{duration(script)} and {duration(scheduler)}, against {duration(workers)}"
    report(
        "Processor time of script and scheduler over two workers'", (script + scheduler) / workers, note=note
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
