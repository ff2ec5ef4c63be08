"""Our error and castor's, at default settings, against the plain solver. Draws docs/figures/accuracy.png.

Usage: python benches/accuracy.py

Random trees follow Louca & Pennell (2020). For the hard cases, the exact values and castor's are those that
the reference cases record: some take the plain solver minutes.
"""

import sys
from pathlib import Path

import castor
import cladeflow as cf
import matplotlib.pyplot as plt
import numpy as np
from cladeflow.plot.style import BLUE, ORANGE
from common import heading, report

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from plain import Data, Solution  # noqa: E402
from plain.cases import CASES  # noqa: E402
from test_reference import data_of, process_of  # noqa: E402

SIZES = np.geomspace(10, 3000, 12).astype(int).tolist()
MODELS = {"BiSSE": (2, "o"), "HiSSE": (4, "^")}
TARGET, FLOOR = 1e-6, 1e-14
UNTIMED = "best_time <- function(...) 0\n"


def errors_on_a_random_tree(states, tips):
    rates, shows = castor.random_rates(states, seed=tips), np.arange(states) % 2
    process = cf.Process(range(states), observed=shows, **rates)
    simulation = cf.simulate(process, tips=tips, seed=tips)
    tree, shown = simulation.tree, np.eye(2)[shows].T
    codes = simulation.traits.to_series(tree).astype(int).to_numpy()
    data = Data(tree.parents, tree.ages, shown[codes], np.zeros(tips, bool))
    exact = Solution({"states": range(states), **rates}, data).loglik()
    theirs = castor.run_on(UNTIMED + castor.MUSSE, tree, codes, shown=shown, **rates)["loglik"]
    return abs(cf.loglik(process, tree, simulation.traits) - exact), abs(theirs - exact)


def errors_on_a_hard_case(case):
    """castor's is NaN where the case records no run of it."""
    exact = -np.inf if case["loglik"] is None else case["loglik"]
    ours = cf.loglik(process_of(case), *data_of(case), root=cf.Root(**case["root"]))
    theirs = case["peers"].get("castor", np.nan)
    return 0 if ours == exact else abs(ours - exact), abs(theirs - exact)


def draw(random, hard, path):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), sharey=True, layout="constrained")
    for side, (who, color) in enumerate([("cladeflow", BLUE), ("castor", ORANGE)]):
        for model, errors in random.items():
            style = {"color": color, "marker": MODELS[model][1], "label": f"{who}, {model}"}
            left.scatter(SIZES, np.maximum(errors[:, side], FLOOR), s=22, **style)
        errors = np.array(list(hard.values()))[:, side]
        right.scatter(range(len(hard)), np.maximum(errors, FLOOR), s=22, color=color)
        if (failed := np.flatnonzero(np.isinf(errors))).size:
            label = f"{who}: a finite value for impossible data"
            right.scatter(failed, [1e3] * len(failed), color=color, marker="x", label=label)
    left.set(
        xscale="log", yscale="log", xlabel="Tips", ylabel="Error in log-likelihood", title="Random trees"
    )
    left.legend(frameon=False, ncols=2, loc="upper left")
    right.set(title="Hard cases", ylim=(FLOOR / 3, 1e6))
    right.legend(frameon=False, loc="upper left")
    right.set_xticks(range(len(hard)), list(hard), rotation=55, ha="right", rotation_mode="anchor")
    for axes in (left, right):
        axes.axhline(TARGET, color="gray", linestyle=":", linewidth=1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def show(name, errors):
    ours, theirs = np.transpose(errors)
    finite = theirs[np.isfinite(theirs)]
    note = f"castor: median {np.median(finite):.2g}, largest {finite.max():.2g}"
    if len(finite) < len(theirs):
        note += f", wrongly finite on {np.isinf(theirs).sum()}, not run on {np.isnan(theirs).sum()}"
    report(f"{name}, {len(ours)} cases", ours.max(), at_most=TARGET, note=note)


if __name__ == "__main__":
    heading("Our largest error in the log-likelihood")
    random = {}
    for model, (states, _) in MODELS.items():
        random[model] = np.array([errors_on_a_random_tree(states, tips) for tips in SIZES])
        show(f"{model}, {SIZES[0]} to {SIZES[-1]:,} tips", random[model])
    hard = {
        name.removeprefix("hard_").replace("_", " "): errors_on_a_hard_case(case)
        for name, case in CASES.items()
        if name.startswith("hard_")
    }
    show("Hard", list(hard.values()))
    draw(random, hard, ROOT / "docs" / "figures" / "accuracy.png")
