"""How long Ctrl-C takes to stop large calls, and the work that they left on other threads.

Usage: python benches/interruption.py [limit]

With `limit`, a tree of the most tips allowed is simulated, written, read and evaluated. That needs 12 GB.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import cladeflow as cf
import numpy as np
from common import heading, peak_megabytes, report

DELAYS = (0.1, 0.8)


def wait_after_ctrl_c(call, delay):
    """About 0 if the call ends first. The signal comes from outside, since a call may hold the GIL."""
    before, due = set(threading.enumerate()), time.perf_counter() + delay
    with subprocess.Popen(["sh", "-c", f"sleep {delay}; kill -INT {os.getpid()}"]) as sender:
        try:
            call()
            sender.wait()
        except KeyboardInterrupt:
            for thread in set(threading.enumerate()) - before:
                thread.join()
    return max(time.perf_counter() - due, 0)


def longest_deafness(call, clock=time.process_time):
    """The most time between two chances to hear a signal, which is the worst wait for Ctrl-C."""
    heard = [clock()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(clock()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*heard, clock()]).max()


def sweeps(folder):
    """Calls that pass over a huge tree several times, each pass of which must listen."""
    model = cf.BiSSE(["a", "b"], sampling=1)
    huge = cf.simulate(model.process([1, 1.5, 0.3, 0.6, 0.1, 0.2]), tips=10_000_000, seed=1)
    tree, traits = huge.tree, huge.traits
    return {
        "write": lambda: tree.write(folder / "tree.nwk"),
        "read_tree": lambda: cf.read_tree(folder / "tree.nwk").dated(),
        "save and load": lambda: (tree.save(folder / "saved"), cf.load(folder / "saved")),
        "drop_tips": lambda: tree.drop_tips(["t1"]),
        "resolve_polytomies": tree.resolve_polytomies,
        "lineages_through_time": tree.lineages_through_time,
        "write traits": lambda: traits.write(folder / "traits.csv"),
        "read and match them": lambda: cf.match_traits(tree, cf.read_traits(folder / "traits.csv")),
        "prepare a likelihood": lambda: cf.Likelihood(model, tree, traits, threads=1),
    }


def at_the_limit(folder):
    """By the clock on the wall, so that waits for the disk count."""
    process = cf.BiSSE(["a", "b"], sampling=1).process([1, 1.5, 0.3, 0.6, 0.1, 0.2])
    path, made = folder / "tree.nwk", {}

    def measure(name, call):
        seconds = longest_deafness(lambda: made.update({name: call()}), time.perf_counter)
        report(name, seconds, "s", at_most=1, note=f"peak {peak_megabytes() / 1e3:.1f} GB")
        return made.pop(name)

    simulation = measure("simulate", lambda: cf.simulate(process, tips=cf._core.MAX_TIPS, seed=1))
    tree, traits, simulation = simulation.tree, simulation.tip_data, None
    measure("loglik", lambda: cf.loglik(process, tree, traits, threads=1))
    measure("write", lambda: tree.write(path))
    # With all their digits, so many lengths are past the limit on the size of a file.
    tree = cf.Tree.from_arrays(tree.parents, lengths=tree.lengths.round(9))
    measure("write over that file", lambda: tree.write(path))
    tree = None
    measure("read_tree", lambda: cf.read_tree(path).dated())


def calls(folder):
    bisse, hisse = cf.BiSSE(["a", "b"], sampling=1), cf.HiSSE(["a", "b"], sampling=1)
    process = bisse.process([1, 1.5, 0.3, 0.6, 0.1, 0.2])
    huge, large = (cf.simulate(process, tips=tips, seed=1) for tips in (1_000_000, 20_000))
    tree, traits = huge.tree, huge.traits
    fit = cf.fit(bisse, large.tree, large.traits, seed=1)
    many = cf.Process(range(200), observed=["a", "b"] * 100, birth=1, death=0.5, transitions=0.01)
    tree.write(folder / "tree.nwk")
    return {
        "simulate, 10,000,000 tips": lambda: cf.simulate(process, tips=10_000_000),
        "read_tree, 1,000,000 tips": lambda: cf.read_tree(folder / "tree.nwk"),
        "loglik, 200 states, 1,000,000 tips": lambda: cf.loglik(many, tree, traits),
        "fit, HiSSE, 1,000,000 tips": lambda: cf.fit(hisse, tree, traits),
        "sample, 1,000,000 tips": lambda: cf.sample(bisse, tree, traits),
        "fit_trees, 20,000 tips": lambda: cf.fit_trees(hisse, [large.tree] * 20, large.traits),
        "bootstrap, 20,000 tips": lambda: fit.bootstrap(10_000),
        "stochastic_maps, 20,000 tips": lambda: fit.stochastic_maps(2000),
        "compare, 20,000 tips": lambda: cf.compare(large.tree, large.traits, sampling=1),
        "dependence_test, 20,000 tips": lambda: cf.dependence_test(large.tree, large.traits, sampling=1),
        "rate_shifts, 1,000,000 tips": lambda: cf.rate_shifts(tree, sampling=1),
        "sample_regimes, 20,000 tips": lambda: cf.sample_regimes(large.tree, sampling=1),
    }


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    if sys.argv[1:] == ["limit"]:
        heading(f"The longest that Ctrl-C can wait, anywhere in a call on {cf._core.MAX_TIPS:,} tips")
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(at_the_limit(Path(folder)))
    heading("Seconds from Ctrl-C until all work has stopped")
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls(Path(folder)).items():
            report(name, max(wait_after_ctrl_c(call, delay) for delay in DELAYS), "s", at_most=1)
        heading("The longest that Ctrl-C can wait, anywhere in a call on 10,000,000 tips")
        for name, call in sweeps(Path(folder)).items():
            report(name, longest_deafness(call), "s", at_most=1)
