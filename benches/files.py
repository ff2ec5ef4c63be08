"""Reading and writing trees beside castor, and how time and memory grow with ten times the tips.

Each size runs in a process of its own, so that its peak memory is its own, and each counts its best of three
rounds. castor writes 17 digits, which is what it needs to read back the same, and does not wait for the disk.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cladeflow as cf
import numpy as np
from cladeflow.runtime import atomic_write
from common import best_time, duration, heading, peak_megabytes, report, report_ratio, run_r, timed

USUAL = 1_000_000
CASTOR = """
tree <- NULL
read <- best_time(function() tree <<- castor::read_tree(file = input$tree), at_least = 2)
write <- best_time(function() castor::write_tree(tree, file = input$copy, digits = 17), at_least = 2)
report(list(read = read, write = write))
"""


def make_files(folder: Path, tips: int) -> None:
    """A pure-birth tree with every digit of its lengths, and a shuffled table of two states."""
    rng = np.random.default_rng(1)
    simulated = cf.simulate(cf.Process(states=["0"], birth=[1.0]), tips=tips, seed=1)
    simulated.tree.write(folder / "tree.nwk")
    with (folder / "traits.csv").open("w") as file:
        file.write("species,state\n")
        for part in np.array_split(rng.permutation(tips) + 1, 100):
            file.write("".join(f"t{tip},{tip % 2}\n" for tip in part.tolist()))


def measure(folder: Path, repeats: int) -> dict[str, float]:
    """The least processor time for each step, and the memory that all of them add to an idle process."""
    cf.Tree.from_newick("(a:1,b:1);")
    idle, figures = peak_megabytes(), {}

    def step(name, call):
        seconds, result = timed(call, time.process_time)
        figures[name] = min(seconds, figures.get(name, seconds))
        return result

    def once():
        tree = step("read a tree", lambda: cf.read_tree(folder / "tree.nwk"))
        step("write it", lambda: tree.write(folder / "copy.nwk"))
        step("repair its dates", tree.dated)
        step("drop a tip", lambda: tree.drop_tips([tree.tip_name(0)]))
        step(
            "read and match a table",
            lambda: cf.match_traits(tree, cf.read_traits(folder / "traits.csv"), "01"),
        )

    for _ in range(repeats):
        once()
    return figures | {"memory": peak_megabytes() - idle}


def apart(job: str, folder: Path, count: int) -> dict[str, float]:
    command = [sys.executable, __file__, job, folder, str(count)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def beside_castor(folder: Path) -> None:
    heading(f"A Newick file of {USUAL:,} tips, with full-precision lengths")
    castor = run_r(CASTOR, tree=folder / "tree.nwk", copy=folder / "castor.nwk")
    tree = cf.read_tree(folder / "tree.nwk")
    read = best_time(lambda: cf.read_tree(folder / "tree.nwk"))
    write = best_time(lambda: tree.write(folder / "copy.nwk"))
    report_ratio("Read", ours=read, peer=castor["read"], at_least=20)
    report_ratio("Write, flushed to the disk", ours=write, peer=castor["write"], at_least=15)
    text = (folder / "tree.nwk").read_bytes()

    def copy() -> None:
        with atomic_write(folder / "copy.nwk") as file:
            file.write(text)

    report_ratio("The same, if the text took no time to make", ours=best_time(copy), peer=castor["write"])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart("make", folder, USUAL)
        usual = apart("measure", folder, 3)
        beside_castor(folder)
        apart("make", folder, 10 * USUAL)
        large = apart("measure", folder, 3)
    heading(f"Processor time and memory per tip at {10 * USUAL:,} tips, against that at {USUAL:,}")
    for step, cost in usual.items():
        show = "{:,.0f} MB".format if step == "memory" else duration
        note = f"{show(large[step])} against {show(cost)}"
        report(step.capitalize(), large[step] / cost / 10, "times", at_most=2, note=note)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        job = {"make": make_files, "measure": measure}[sys.argv[1]]
        print(json.dumps(job(Path(sys.argv[2]), int(sys.argv[3]))))
