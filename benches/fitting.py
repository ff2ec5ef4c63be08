"""Whole fits: the plants beside castor's likelihood, two threads against one, memory, Mk, and refits."""

import subprocess
import sys
import tempfile
from pathlib import Path

import cladeflow as cf
import numpy as np
import published
from castor import musse_likelihood, run_on
from common import best_time, duration, heading, report, report_ratio, run_parts, timed
from studies import MODELS, simulated

BISSE = MODELS["BiSSE"]
FIT_MK = """
suppressMessages(library(castor))
call <- function() fit <<- fit_mk(tree, 3, states, rate_model = input$pattern, root_prior = "flat")
seconds <- best_time(call, budget = 0.5, at_least = 1)
report(list(transitions = fit$transition_matrix, seconds = seconds))
"""
# The high-water mark in getrusage is inherited from a larger parent, and that in /proc is not.
MILLION = """
import re, sys, cladeflow as cf
tree, traits = cf.read_tree(sys.argv[1]), cf.read_traits(sys.argv[2])
assert cf.fit(cf.BiSSE(sampling=0.1), tree, traits, starts=2, seed=1).converged
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def plants():
    heading("Plant woodiness: 31,749 tips, 20 starts, all cores")
    files = published.path(published.TREES["plants"]), published.path(published.WOODINESS)
    tree, traits = published.tree("plants"), published.woodiness()
    model = cf.BiSSE(["H", "W"], sampling=0.08)
    runs = [timed(lambda: cf.fit(model, tree, traits, starts=20, seed=1)) for _ in range(3)]
    seconds, fit = min(seconds for seconds, _ in runs), runs[0][1]
    rates = {name: getattr(fit.process, name) for name in ("birth", "death", "sampling")}
    rates["transitions"] = np.array(
        [[0, fit.params["transition[H->W]"]], [fit.params["transition[W->H]"], 0]]
    )
    peer = musse_likelihood(fit.tree, fit.data.kinds, rates, fit.data.weights)
    note = f"{duration(seconds)} against {duration(peer['seconds'])} for one"
    report("The fit, in castor's likelihood evaluations", seconds / peer["seconds"], at_most=3, note=note)
    report("Starts that reached the best value", fit.starts_at_best, note=f"lnL {fit.loglik:.2f}")
    report("Gradients that the starts took", fit.optimum.evaluations)
    flags = "--column woodiness --unknown variable --model bisse --sampling 0.08 --starts 20 --seed 1 --json"
    command = [sys.executable, "-m", "cladeflow", "fit", *files, *flags.split()]
    report(
        "The whole command", timed(lambda: subprocess.run(command, check=True, capture_output=True))[0], "s"
    )


def threads():
    heading("BiSSE on 100,000 tips, 8 starts")
    data = simulated(BISSE, 100_000, 0)[1]
    one, two = (
        best_time(
            lambda count=count: cf.fit(BISSE, data.tree, data.tip_data, starts=8, seed=1, threads=count)
        )
        for count in (1, 2)
    )
    report_ratio("Two threads against one", ours=two, peer=one, at_least=1.7)


def memory():
    heading("BiSSE on 1,000,000 tips, from files, two starts at once")
    data = simulated(BISSE, 1_000_000, 0)[1]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "tree.nwk"), Path(folder, "traits.csv")]
        data.tree.write(files[0])
        data.traits.write(files[1])
        seconds, kilobytes = timed(lambda: subprocess.check_output([sys.executable, "-c", MILLION, *files]))
    report(
        "Peak memory of the process", int(kilobytes) * 1024 / 1e6, "MB", at_most=500, note=duration(seconds)
    )


def mk():
    heading("Mk with three states, one start and one thread, against castor's fit_mk")
    for tips in (1000, 100_000):
        tree = simulated(BISSE, tips, 0)[1].tree
        process = cf.Process(["a", "b", "c"], transitions=np.random.default_rng(1).uniform(0.1, 0.5, (3, 3)))
        data = cf.simulate(process, tree, seed=1).tip_data
        for ours, theirs in (("equal", "ER"), ("free", "ARD")):
            model = cf.Mk(process.states, transitions=ours)

            def fit(model=model, tree=tree, data=data):
                return cf.fit(model, tree, data, starts=1, seed=1, threads=1, root=cf.Root("equal"))

            peer = run_on(FIT_MK, tree, data.kinds, pattern=theirs)
            found = cf.Process(process.states, transitions=peer["transitions"])
            score = cf.loglik(found, tree, data, root=cf.Root("equal"))
            report("Our log-likelihood above that at castor's estimates", fit().loglik - score)
            report_ratio(
                f"{tips:,} tips, {ours} rates", ours=best_time(fit, 0.5), peer=peer["seconds"], at_least=50
            )


def refits():
    heading("BiSSE on 87 tips, on one thread")
    data, other = (simulated(BISSE, 87, number)[1] for number in (0, 1))
    fit = cf.fit(BISSE, data.tree, data.tip_data, seed=1, threads=1)
    whole = best_time(lambda: cf.fit(BISSE, other.tree, other.tip_data, seed=1, threads=1), 0.5)
    report("A default fit", 1000 * whole, "ms")
    report(
        "A refit to another tree", 1000 * best_time(lambda: fit.refit(other.tree, other.tip_data), 0.5), "ms"
    )


if __name__ == "__main__":
    run_parts(*[plants] * published.FOLDER.is_dir(), threads, memory, mk, refits)
