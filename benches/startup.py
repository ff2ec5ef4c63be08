"""What a user waits for before any work: the import, the help, and each command on a tree of 30 tips.

Each figure is the least of several new processes. They take turns, so that a busy moment favours none.
"""

import compileall
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import cladeflow as cf
from cladeflow.cli import COMMANDS
from common import duration, heading, report, timed

NUMPY = ["-c", "import numpy"]
MODEL_FILE = """
model = "birth-death"
sampling = 1
[parameters]
birth = 1
death = 0.5
"""
DATA = "tree.nwk traits.csv --model bisse --sampling 1"
FIT = f"{DATA} --seed 1"
LEAST_WORK = {
    "adequacy": "fit.cladeflow -n 39 --seed 1",
    "bootstrap": "fit.cladeflow -n 2 --seed 1",
    "check": "tree.nwk traits.csv",
    "compare": "tree.nwk traits.csv --sampling 1 --starts 1 --seed 1",
    "demo": "--tips 30",
    "fit": f"{FIT} --intervals wald",
    "history": "fit.cladeflow",
    "joint": f"--clade a '{DATA}' --clade b '{DATA}' --share '*' --intervals wald --seed 1",
    "merge": "1.cladeflow 2.cladeflow",
    "plot": "fit.cladeflow --out figure.png --overwrite",
    "report": f"{FIT} --skip test --skip intervals --skip adequacy --skip shifts --overwrite",
    "sample": f"{FIT} --ess 100",
    "shifts": "tree.nwk --sampling 1 --seed 1",
    "simulate": "model.toml --tips 30 --seed 1 --out simulated --overwrite",
    "test": f"{FIT} -n 1",
}


def least_seconds(calls, rounds, folder=None):
    """By name, from the arguments of Python."""

    def once(arguments):
        command = [sys.executable, *arguments]
        return timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))[0]

    times = [{name: once(arguments) for name, arguments in calls.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in calls}


def beside_numpy(calls, rounds, folder=None, at_most=None):
    seconds = least_seconds({"numpy": NUMPY} | calls, rounds, folder)
    for name in calls:
        note = f"{duration(seconds[name])} against {duration(seconds['numpy'])}"
        report(name, seconds[name] / seconds["numpy"], "times", at_most=at_most, note=note)


def command(text):
    return ["-m", "cladeflow", *shlex.split(text)]


def write_inputs(folder):
    model = cf.BiSSE(sampling=1)
    simulation = cf.simulate(model.process([1, 1.5, 0.3, 0.6, 0.3, 0.3]), tips=30, seed=1)
    simulation.tree.write(folder / "tree.nwk")
    simulation.traits.write(folder / "traits.csv")
    (folder / "model.toml").write_text(MODEL_FILE)
    fit = cf.fit(model, simulation.tree, simulation.traits, seed=1)
    fit.save(folder / "fit.cladeflow")
    for seed in (1, 2):
        fit.bootstrap(2, seed=seed).save(folder / f"{seed}.cladeflow")


if __name__ == "__main__":
    compileall.compile_dir(Path(cf.__file__).parent, quiet=1)  # As pip does when it installs.
    heading("Time of a new process, against one that imports NumPy")
    first = {"import cladeflow": ["-c", "import cladeflow"], "cladeflow --help": command("--help")}
    beside_numpy(first, rounds=9, at_most=1.5)
    beside_numpy({f"cladeflow {name} --help": command(f"{name} --help") for name in sorted(COMMANDS)}, 3)
    heading("Each command with next to no work")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        calls = {f"cladeflow {name}": command(f"{name} {LEAST_WORK[name]}") for name in sorted(COMMANDS)}
        beside_numpy(calls, 3, folder)
