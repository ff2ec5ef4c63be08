"""How well each method recovers known shifts and tip rates, and how often it claims a false shift.

Usage: python benches/shift_recovery.py [--trees 100] [--fishes] [--method NAME]

The simulations take two CPU minutes. With --fishes, tip rates are also compared with those published for
11,638 fishes, which takes about five more.
"""

import argparse
from functools import partial

import cladeflow as cf
import numpy as np
import pandas as pd
import published
from common import heading, report, timed
from shift_methods import METHODS, Method, constant_rate_tree
from studies import in_parallel

AGE = 35.5
TIPS = (50, 150)


def with_shifts(number: int):
    """The variable-rate trees of the critique of BAMM, which all have a shift."""
    for attempt in range(1000):
        truth = cf.simulate_regimes(
            age=AGE,
            shift_rate=0.006,
            birth_prior=0.15,
            death_prior=0.05,
            min_tips=TIPS[0],
            max_tips=TIPS[1],
            seed=1000 * number + attempt,
        )
        if len(truth.shifts):
            return truth
    raise RuntimeError("No tree had a shift.")


def adjoin(tree: cf.Tree, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each node, whether any of the others is that node, its parent, its child or its sister."""
    nodes, parents = nodes[:, None], tree.parents
    near = (parents[nodes] == parents[others]) | (parents[nodes] == others) | (nodes == parents[others])
    return near.any(axis=1)


def births_before(truth) -> np.ndarray:
    """For each shift, the speciation rate that it replaced. Events are in preorder, so the last above it."""
    tree, births = truth.tree, []
    for number, node in enumerate(truth.events[1:, 0].astype(int), 1):
        while not len(above := np.flatnonzero(truth.events[:number, 0] == node)):
            node = tree.parents[node]
        births.append(truth.events[above[-1], 2])
    return np.array(births)


def recover(method: Method, number: int) -> dict[str, pd.DataFrame]:
    truth = with_shifts(number)
    tree, result = truth.tree, method(truth.tree, 1, number)
    true, claimed = truth.shifts.index.to_numpy(), result.supported_shifts().index.to_numpy()
    tips = result.tip_rates.join(truth.tip_rates.add_suffix("_true")).assign(tree=number)
    tips["one_rate"] = cf.sample_regimes(tree, sampling=1, expected_shifts=0, chains=1, seed=1).tip_rates[
        "birth"
    ]
    shifts = truth.shifts.assign(
        found=adjoin(tree, true, claimed),
        fold=np.exp(abs(np.log(truth.shifts["birth"] / births_before(truth)))),
    )
    return {"tips": tips, "shifts": shifts, "claims": pd.DataFrame({"right": adjoin(tree, claimed, true)})}


def report_share(measure: str, flags: pd.Series) -> None:
    report(measure, 100 * flags.mean(), "%", note=f"of {len(flags):,}")


def recovery(name: str, count: int) -> None:
    heading(f"{name}: {count} trees of {TIPS[0]} to {TIPS[1]} tips with known shifts")
    results = in_parallel(partial(recover, METHODS[name]), range(count), name)
    tips, shifts, claims = (pd.concat([result[part] for result in results]) for part in results[0])
    error, baseline = (100 * (tips[rate] / tips["birth_true"] - 1).abs() for rate in ("birth", "one_rate"))
    note = f"{baseline.median():.3g}% with one rate per tree"
    report("Median error of speciation at a tip", error.median(), "%", note=note)
    for rate in ("birth", "death"):
        report(f"Mean absolute error of {rate} at a tip", (tips[rate] - tips[f"{rate}_true"]).abs().mean())
        covered = tips[f"{rate}_true"].between(tips[f"{rate}_lower"], tips[f"{rate}_upper"])
        report_share(f"Tips whose 95% interval holds the true {rate}", covered)
    report(
        "Rank correlation of true and estimated speciation",
        tips["birth"].corr(tips["birth_true"], "spearman"),
    )
    report_share("Shifts found, on their branch or one that adjoins it", shifts["found"])
    report_share("  of those above fewer than 10 tips", shifts.query("tips < 10")["found"])
    report_share("  of those above 10 tips or more", shifts.query("tips >= 10")["found"])
    report_share(
        "  and that change speciation twofold or more", shifts.query("tips >= 10 and fold >= 2")["found"]
    )
    report_share("Supported branches that hold or adjoin a true shift", claims["right"])


def false_claims(name: str, count: int) -> None:
    def claims(seed: int) -> bool:
        tree = constant_rate_tree(0.15, 0.05, AGE, TIPS, seed)
        return len(METHODS[name](tree, 1, seed).supported_shifts()) > 0

    heading(f"{name}: {count} constant-rate trees of {TIPS[0]} to {TIPS[1]} tips")
    report_share("Trees with a supported shift", pd.Series(in_parallel(claims, range(count), name)))


def fishes(name: str) -> None:
    heading(f"{name}: rank correlation with the published tip rates of fishes, under one sampling fraction")
    tree = published.tree("fishes 2018")
    theirs = pd.read_csv(published.path("fishes-2018/tiprates.csv.xz"), index_col="species")
    theirs.index = theirs.index.str.replace(" ", "_")
    seconds, result = timed(lambda: METHODS[name](tree, tree.n_tips / published.FISH_SPECIES, 1))
    both = result.tip_rates.join(theirs, how="inner")
    for column in ("lambda.tc", "lambda.tv", "dr"):
        note = f"{both[column].count():,} tips"
        report(f"Speciation against {column}", both["birth"].corr(both[column], "spearman"), note=note)
    report("Time", seconds, "s", note="converged" if result.converged else "NOT CONVERGED")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--fishes", action="store_true")
    parser.add_argument("--method", choices=list(METHODS), action="append")
    arguments = parser.parse_args()
    for name in arguments.method or METHODS:
        if arguments.trees:
            recovery(name, arguments.trees)
            false_claims(name, arguments.trees)
        if arguments.fishes:
            fishes(name)
