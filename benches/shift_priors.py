"""How far the number of shifts follows its prior, on 100 constant-rate trees and on the whales.

Usage: python benches/shift_priors.py [--trees 100] [--figure docs/figures/shift-priors.svg]

Each tree has the age and size of the whale tree, and one posterior draw of its constant rates. This takes
about four CPU minutes.
"""

import argparse
from pathlib import Path

import cladeflow as cf
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import published
from cladeflow.shifts.tables import STRONG
from common import heading, report
from shift_methods import METHODS, constant_rate_tree
from studies import in_parallel

EXPECTED_SHIFTS = (0.1, 1, 10)
SHOWN = 20
"""Counts from this one up share the last bar."""


def analyse(tree: cf.Tree, birth: float, death: float, seed: int, **run: float) -> pd.DataFrame:
    """A row for each pair of priors, with the posterior of each count and a few summaries."""
    rows = {}
    for rates, priors in (("centred", {"birth_prior": birth, "death_prior": death}), ("wide", {})):
        for expected in EXPECTED_SHIFTS:
            sample = cf.sample_regimes(tree, sampling=1, expected_shifts=expected, seed=seed, **priors, **run)
            counts = sample.draws["shifts"]
            posterior = np.bincount(counts.clip(upper=SHOWN), minlength=SHOWN + 1) / len(counts)
            rows[rates, expected] = dict(enumerate(posterior)) | {
                "mean": counts.mean(),
                "factor": posterior[1] / max(posterior[0], 1 / len(counts)) * (1 + expected) / expected,
                "claims": float(len(sample.supported_shifts()) > 0),
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["rates", "expected"])


def summarise(title: str, results: pd.DataFrame) -> None:
    heading(title)
    groups = results.groupby(["rates", "expected"])
    table = {
        "prior P(0)": groups[0].mean().index.get_level_values("expected").map(lambda mean: 1 / (1 + mean)),
        "posterior P(0)": groups[0].mean(),
        "posterior mean": groups["mean"].mean(),
        "median BF, 1 to 0": groups["factor"].median(),
        "share with BF > 3": groups["factor"].agg(lambda factors: (factors > 3).mean()),
        "share with a supported branch": groups["claims"].mean(),
    }
    print(pd.DataFrame(table).to_string(float_format="{:.3f}".format))


def draw(studies: dict[str, pd.DataFrame], path: Path) -> None:
    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "cladeflow"})
    panels = [(title, rates) for title in studies for rates in ("centred", "wide")]
    figure, axes = plt.subplots(
        len(panels), 3, figsize=(8, 7), sharex="col", sharey="col", layout="constrained"
    )
    counts = np.arange(SHOWN + 1)
    for row, (title, rates) in zip(axes, panels, strict=True):
        row[0].set_ylabel(f"{title},\n{rates} rate priors")
        for axis, expected, last in zip(row, EXPECTED_SHIFTS, (4, 8, SHOWN), strict=True):
            means = studies[title].groupby(["rates", "expected"]).mean().loc[rates, expected]
            prior = (expected / (1 + expected)) ** counts / (1 + expected)
            for offset, name, law, colour in (
                (-0.2, "prior", prior, "#b0b0b0"),
                (0.2, "posterior", means[counts].to_numpy(float), "#0b6aa8"),
            ):
                heights = [*law[:last], 1 - law[:last].sum()]
                axis.bar(counts[: last + 1] + offset, heights, 0.4, color=colour, label=name)
            ticks = counts[: last + 1 : last // 4]
            axis.set_xticks(ticks, [*map(str, ticks[:-1]), f"{last}+"])
            axis.text(0.97, 0.92, f"posterior mean {means['mean']:.2f}", ha="right", transform=axis.transAxes)
            axis.spines[["top", "right"]].set_visible(False)
    for top, bottom, expected in zip(axes[0], axes[-1], EXPECTED_SHIFTS, strict=True):
        top.set_title(f"expected_shifts = {expected:g}")
        bottom.set_xlabel("number of shifts")
    axes[0, 0].legend(loc="center right", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None})


def main(count: int, figure: Path) -> None:
    whales = published.tree("whales")
    constant = cf.sample_regimes(whales, sampling=1, expected_shifts=0, condition="root", seed=1).events
    rates = constant[["birth", "death"]].sample(count, random_state=1).to_numpy().tolist()
    size = (whales.n_tips, whales.n_tips)
    trees = [constant_rate_tree(*pair, whales.root_age, size, seed) for seed, pair in enumerate(rates)]
    simulated = in_parallel(lambda n: analyse(trees[n], *rates[n], n, chains=2), range(count), "trees")
    studies = {
        f"{count} constant-rate trees": pd.concat(simulated),
        "The whales": analyse(whales, constant["birth"].mean(), constant["death"].mean(), 1, ess=1000),
    }
    for title, results in studies.items():
        summarise(title, results)
    draw(studies, figure)
    heading(f"Branches with a Bayes factor above {STRONG:g}, however improbable their shift")
    for name, method in METHODS.items():

        def strong(tree: cf.Tree, method=method) -> int:
            return int((method(tree, 1, 1).branch_shifts["bayes_factor"] > STRONG).sum())

        found = np.array(in_parallel(strong, trees, name))
        report(
            f"{name}: per constant-rate tree", found.mean(), note=f"any in {(found > 0).mean():.0%} of trees"
        )
        report(f"{name}: on the whales", strong(whales))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument(
        "--figure", type=Path, default=Path(__file__).parents[1] / "docs/figures/shift-priors.svg"
    )
    arguments = parser.parse_args()
    main(arguments.trees, arguments.figure)
