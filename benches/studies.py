"""What the simulation studies of fits share. They follow Louca & Pennell (2020)."""

import argparse
from pathlib import Path

import cladeflow as cf
import numpy as np
from cladeflow.runtime import all_results, run_tasks

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
MODELS = {"BiSSE": cf.BiSSE(sampling=0.1), "HiSSE": cf.HiSSE(sampling=0.1)}
RANGES = {"birth": (5, 10), "death": (0, 5), "transition": (0.1, 0.5)}


def arguments(description, **defaults):
    """An option for each keyword. A list takes any number of values, and None stands for a path."""
    parser = argparse.ArgumentParser(description=description)
    for name, default in defaults.items():
        many = {"nargs": "*"} if isinstance(default, list) else {}
        kind = Path if default is None else int
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=kind, default=default, help=f"Default: {default}", **many
        )
    return parser.parse_args()


def simulated(model, tips, number):
    """Random rates, and the data set of this number and size that they gave."""
    random = np.random.default_rng([tips, number])
    truth = {each.name: random.uniform(*RANGES[each.kind]) for each in model.parameters}
    return truth, cf.simulate(model.process(truth), tips=tips, seed=int(random.integers(2**32)))


def in_parallel(function, items, label):
    """A study stops at any failure, since leaving data sets out would bias it."""
    return all_results(run_tasks(lambda _, item: function(item), items, label=label))


def rows_of(function, items):
    """All the rows that `function` gives, with each item as its arguments."""
    return [row for rows in in_parallel(lambda item: function(*item), items, "Data sets") for row in rows]


def panels(count):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
    return plt.subplots(
        1, count, figsize=(3.6 * count, 2.8), sharey=True, squeeze=False, layout="constrained"
    )[1][0]


def save(axes, name):
    axes[0].figure.savefig(FIGURES / f"{name}.png", dpi=110, metadata={"Software": None})
    print(f"\nDrew {FIGURES / name}.png")
