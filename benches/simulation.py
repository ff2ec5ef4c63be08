"""Simulation on one thread, beside castor's `simulate_dsse`: `python benches/simulation.py`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import cladeflow as cf
import numpy as np
from castor import DSSE_PARAMETERS
from common import best_time, heading, peak_megabytes, report, report_ratio, run_r

RATES = {"birth": [6, 9], "death": [2, 3], "transitions": [[0, 0.2], [0.4, 0]]}
"""About 2 events for each tip."""
BUSY_RATES = {"birth": [1, 2], "death": [0.5, 1], "transitions": [[0, 1], [2, 0]]}
"""About 5."""
PLANTS = cf.Process(
    ["H", "W"],
    birth=[5.10, 2.34],
    death=[5.076, 2.325],
    transitions=[[0, 0.00446], [0.00350, 0]],
    sampling=0.08,
)
PLANT_AGE = 440.2934

CASTOR = """
set.seed(1)
report(best_time(function() for (i in seq_len(input$count)) {
  made <- simulate_dsse(2, parameters = parameters, max_tips = input$tips / input$sampling,
                        sampling_fractions = input$sampling, include_labels = FALSE)
  stopifnot(made$success)
}, budget = 0, at_least = 1))
"""


def beside_castor(measure, rates, *, tips, sampling=1.0, count=1, at_least):
    process = cf.Process(["0", "1"], **rates, sampling=sampling)

    def ours():
        for simulation in cf.simulate_many(process, count, tips=tips, seed=1, threads=1):
            assert simulation.tree.n_tips == tips

    peer = run_r(DSSE_PARAMETERS + CASTOR, **rates, tips=tips, sampling=sampling, count=count)
    report_ratio(measure, ours=best_time(ours, at_least=5), peer=peer, at_least=at_least)


def time_per_event(states, tips):
    birth = np.linspace(6, 9, states)
    process = cf.Process(range(states), birth=birth, death=birth / 3, transitions=0.3 / (states - 1))
    simulator = cf.Simulator(process, tips=tips)
    events = simulator.draw(1).events["total"].sum()
    return best_time(lambda: simulator.draw(1), budget=0.5) / events


def compare(measure, first, second, at_most):
    note = f"{first * 1e9:.1f} ns against {second * 1e9:.1f} ns"
    report(measure, first / second, "times", at_most=at_most, note=note)


def scaling():
    heading("Time per event")
    small, large = 10_000, 10_000_000
    times = {(states, tips): time_per_event(states, tips) for states in (2, 64) for tips in (small, large)}
    for tips in (small, large):
        compare(f"64 states against 2, {tips:,} tips", times[64, tips], times[2, tips], 2)
    for states in (2, 64):
        compare(
            f"{large:,} tips against {small:,}, {states} states",
            times[states, large],
            times[states, small],
            2,
        )


def given_age():
    heading("Time per tip: the plant estimates at their age, against pure birth with the same sizes")

    def plants():
        return [each.tree.n_tips for each in cf.simulate_many(PLANTS, 10, age=PLANT_AGE, seed=1, threads=1)]

    sizes, pure_birth = plants(), cf.Process(["x"], birth=1)
    gillespie = best_time(lambda: [cf.simulate(pure_birth, tips=tips, seed=1).tree.n_tips for tips in sizes])
    measure = f"{min(sizes):,} to {max(sizes):,} tips"
    compare(measure, best_time(plants) / sum(sizes), gillespie / sum(sizes), 3)


def ten_million():
    """Runs in a process of its own, so that the peak is this job's."""
    process = cf.Process(["0", "1"], **RATES)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tree.nwk")
        simulation = cf.simulate(process, tips=10_000_000, seed=1)
        simulation.tree.write(path)
        tree = cf.read_tree(path)
    loglik = cf.loglik(process, tree, simulation.traits)
    note = f"log-likelihood {loglik:,.1f}"
    report("Simulate, write, read and evaluate", peak_megabytes() / 1e3, "GB", at_most=3, note=note)


if __name__ == "__main__":
    if sys.argv[1:] == ["memory"]:
        ten_million()
        sys.exit()
    heading("Peak memory at 10,000,000 tips")
    subprocess.run([sys.executable, __file__, "memory"], check=True)
    for rates in (RATES, BUSY_RATES):
        heading(f"Beside castor, with {rates}")
        beside_castor("1,000,000 tips", rates, tips=1_000_000, at_least=20)
        beside_castor("100,000 tips at sampling 0.1", rates, tips=100_000, sampling=0.1, at_least=30)
        beside_castor("10,000 trees of 200 tips", rates, tips=200, count=10_000, at_least=30)
    scaling()
    given_age()
