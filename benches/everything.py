"""Times every public function and command on awkward inputs, and ranks them by distance from their need.

    python benches/everything.py [PART ...] [SHAPE ...]

The parts are in `everything_calls.py` and the shapes in `awkward.py`. Naming a shape runs every call on it.
Times are CPU seconds on one thread. A call's need is 20 ms, which nobody notices, plus some yardsticks:

    pass        a Python dict of the tip names
    likelihood  one evaluation of the input's own model, once prepared
    kernel      that of BiSSE on an ordinary tree of as many tips, times (states / 2) ** 2
    grid        that of QuaSSE on the ordinary tree
    figure      a PNG of one line on one pair of axes
    start       a process that imports NumPy and pandas
"""

import ast
import compileall
import contextlib
import importlib
import inspect
import io
import os
import pickle
import pkgutil
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cladeflow as cf
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from awkward import SHAPES, ordinary
from cladeflow.cli import COMMANDS
from cladeflow.runtime.threads import thread_share
from common import best_time, duration, heading, report, timed
from everything_calls import GIVEN, PARTS

SMALL = 60
UNNOTICED = 0.02
PATIENCE = 5
FILES = {
    "tree.nwk": "files",
    "fit.cladeflow": "fit_file",
    "1.cladeflow": "boot_files",
    "model.toml": "model_file",
}


class Timing(NamedTuple):
    distance: float
    seconds: float
    call: str
    where: str
    outcome: str


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least(call):
    return best_time(call, budget=0.02, clock=cpu_seconds)


def drawn(axes):
    np.ravel(axes)[0].figure.savefig(io.BytesIO(), format="png")
    plt.close("all")


def brownian(tree):
    values = np.random.default_rng(1).normal(0, np.sqrt(0.02 * tree.lengths))
    for node in range(tree.n_nodes - 2, -1, -1):
        values[node] += values[tree.parents[node]]
    return values[: tree.n_tips].tolist()


def run_python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (PATIENCE, PATIENCE)),
    )
    if -done.returncode in (signal.SIGKILL, signal.SIGXCPU):
        raise TimeoutError(f"over {PATIENCE} s")
    if done.returncode == 2:
        raise cf.InputError(done.stderr)
    if done.returncode < 0 or "Traceback" in done.stderr:
        raise RuntimeError(f"status {done.returncode}, {done.stderr[-150:]}")


@contextlib.contextmanager
def patiently():
    """Stops a long call as Ctrl-C would. It polls, since a timer on CPU time would coarsen that clock."""
    deadline = cpu_seconds() + PATIENCE

    def check(*_):
        if cpu_seconds() > deadline:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        yield
    except KeyboardInterrupt:
        if cpu_seconds() > deadline:
            raise TimeoutError(f"over {PATIENCE} s") from None
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Workspace:
    """One input, with its own folder and whatever the calls have needed of `GIVEN`."""

    def __init__(self, shape, tips, folder):
        self.case, self.tips, self.folder = shape(tips), tips, tempfile.mkdtemp(dir=folder)
        tools = {"cf": cf, "pd": pd, "pickle": pickle, "Path": Path, "drawn": drawn, "brownian": brownian}
        self.names = self.case._asdict() | tools | {"at_start": self.at_start}
        self.failures = {}

    def at_start(self, model):
        """Prepares a richer model, and evaluates it where it equals the input's own."""
        tree, traits, own, params = self.case
        return cf.Likelihood(model, tree, traits)(model.start_from(own, params))

    def given(self, name):
        if name in self.failures:
            raise self.failures[name]
        if name not in self.names:
            try:
                call = self.prepared(GIVEN[name], "eval")
                with patiently():
                    self.names[name] = call()
            except Exception as error:
                self.failures[name] = error
                raise
        return self.names[name]

    def prepared(self, text, mode="exec"):
        os.chdir(self.folder)
        if text.startswith("cladeflow "):
            for file in FILES:
                if file in text:
                    self.given(FILES[file])
            return lambda: run_python("-m", *shlex.split(text))
        code = compile(text, text, mode)
        for name in {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)} & set(
            GIVEN
        ):
            self.given(name)
        return lambda: eval(code, self.names)

    def need(self, text):
        terms = (term.split() for term in text.split("+"))
        return UNNOTICED + sum(int(count) * self.yardstick(unit) for count, unit in terms)

    @cache  # noqa: B019
    def yardstick(self, unit):
        if unit.startswith("pass"):
            return least(self.prepared("dict(zip(names, range(len(names))))"))
        if unit.startswith("likelihood"):
            return least(self.prepared("lik(params)"))
        if unit.startswith("kernel"):
            states = len(self.given("process").states)
            return ordinary_time("lik(params)", self.tips) * (states / 2) ** 2
        if unit.startswith("grid"):
            return ordinary_time("cf.loglik(quasse, tree, sizes)", self.tips)
        return fixed_time(unit.removesuffix("s"))


@cache
def ordinary_time(call, tips):
    return least(Workspace(ordinary, tips, Path.cwd()).prepared(call))


@cache
def fixed_time(unit):
    if unit == "start":
        return least(lambda: run_python("-c", "import pandas"))
    return least(lambda: drawn(plt.subplots()[1].plot([0, 1])[0].axes))


def measure(workspace, text, need, where):
    started, outcome = None, ""
    try:
        call = workspace.prepared(text)
        started = cpu_seconds()
        with patiently():
            call()
    except Exception as error:
        kind = "stopped" if isinstance(error, TimeoutError) else f"FAILED, {type(error).__name__}"
        kind = "refused" if isinstance(error, cf.InputError) else kind
        outcome = f"{kind}{'' if started else ' in preparation'}: {' '.join(str(error).split())[:200]}"
    seconds = cpu_seconds() - started if started else 0
    return Timing(seconds / workspace.need(need), seconds, text, where, outcome)


def run_part(name, shapes, folder):
    part = PARTS[name]
    for tips in (SMALL, part.large):
        for turn, shape in enumerate(shapes):
            calls = list(part.calls.items())
            if not part.every_shape and len(shapes) == len(SHAPES):
                calls = calls[(turn + (tips == SMALL)) % len(shapes) :: len(shapes)]
            workspace = Workspace(SHAPES[shape], tips, folder)
            for text, need in calls:
                yield measure(workspace, text, need, f"{shape}, {tips:,}")


def show(timings):
    for each in timings:
        print(f"  {each.distance:7.1f} {duration(each.seconds):>8}  {each.where:<17} {each.call}", flush=True)
        if each.outcome:
            print(f"{'':20}{each.outcome}")


def untimed():
    """The public functions, plots and commands that no row calls."""
    text = " ".join([*GIVEN.values(), *(call for part in PARTS.values() for call in part.calls)])
    functions = [f"cf.{name}(" for name in cf.__all__ if inspect.isfunction(getattr(cf, name))]
    plots = [f"cf.plot.{name}(" for name in cf.plot.__all__]
    commands = [f"cladeflow {name} " for name in COMMANDS]
    return [name.strip("( ") for name in functions + plots + commands if name not in text]


def main(words):
    if set(words) - set(PARTS) - set(SHAPES):
        sys.exit(f"Name any of: {', '.join([*PARTS, *SHAPES])}.")
    compileall.compile_dir(Path(cf.__file__).parent, quiet=1)  # As pip does when it installs.
    for module in pkgutil.walk_packages(cf.__path__, "cladeflow."):  # Only the commands pay for imports.
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    thread_share.set(1)
    shapes = [word for word in words if word in SHAPES] or list(SHAPES)
    timings = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in [word for word in words if word in PARTS] or PARTS:
            seconds, found = timed(lambda name=name: list(run_part(name, shapes, folder)), cpu_seconds)
            heading(f"{name}: {len(found)} calls in {duration(seconds)}; the farthest from their need")
            show(sorted(found, reverse=True)[:8])
            timings += found
    heading("Refused, failed, or stopped and so farther than shown")
    show(each for each in timings if each.outcome)
    heading("All parts: times the need, time, input and call")
    show(sorted(timings, reverse=True)[:20])
    heading("In all")
    report("Median distance from the need", np.median([each.distance for each in timings]), "times")
    report("Largest distance", max(timings).distance, "times", at_most=10)
    report("Calls that were stopped", sum(each.outcome.startswith("stopped") for each in timings), at_most=0)
    report("Calls that failed", sum("FAILED" in each.outcome for each in timings), at_most=0)
    report("Functions and commands not timed", len(untimed()), at_most=0, note=", ".join(untimed()))


if __name__ == "__main__":
    main(sys.argv[1:])
