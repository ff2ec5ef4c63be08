"""The error of the estimates against the size of the tree, for BiSSE and HiSSE. About three CPU minutes."""

import cladeflow as cf
import numpy as np
import pandas as pd
from cladeflow.plot.style import DISTINCT
from common import heading, report
from studies import MODELS, arguments, panels, rows_of, save, simulated

SIZES = {"BiSSE": (100, 300, 1000, 3000, 10_000, 30_000, 100_000), "HiSSE": (300, 3000, 30_000)}
STARTS = {"BiSSE": 3, "HiSSE": 8}


def errors(name, tips, number):
    model = MODELS[name]
    truth, data = simulated(model, tips, number)
    fit = cf.fit(model, data.tree, data.tip_data, starts=STARTS[name], seed=number)
    true, found = model.process(truth), fit.process
    # Hidden classes have no names of their own, so they are paired with the truth in the closer way.
    orders = [np.roll(np.arange(len(true.states)), shift) for shift in range(0, len(true.states), 2)]
    order = min(orders, key=lambda order: np.abs(found.birth[order] - true.birth).sum())
    birth, death = found.birth[order], found.death[order]
    ratios = {
        "speciation": birth / true.birth,
        "net diversification": (birth - death) / (true.birth - true.death),
        "extinction": death / true.death,
        "transition": [fit.params[each] / truth[each] for each in truth if each.startswith("transition")],
    }
    return [(name, tips, rate, 100 * abs(ratio - 1)) for rate, values in ratios.items() for ratio in values]


def main():
    options = arguments(__doc__, bisse_sets=30, hisse_sets=8)
    counts = {"BiSSE": options.bisse_sets, "HiSSE": options.hisse_sets}
    items = [
        (name, tips, number) for name in MODELS for tips in SIZES[name] for number in range(counts[name])
    ]
    rows = pd.DataFrame(rows_of(errors, items), columns=["model", "tips", "rate", "error"])
    axes = panels(2)
    for ax, (name, own) in zip(axes, rows.groupby("model"), strict=True):
        medians = own.pivot_table("error", "tips", "rate", "median", sort=False)
        heading(f"{name}: median error in %, {counts[name]} data sets of each size, {STARTS[name]} starts")
        print(medians.round(1).to_string())
        for rate, color, marker in zip(medians, DISTINCT, "os^D", strict=False):
            ax.loglog(medians[rate], color=color, marker=marker, markersize=4, label=rate)
        ax.set(title=name, xlabel="Tips")
        for rate in ("speciation", "net diversification") if name == "BiSSE" else ():
            large = own[(own.tips > 10_000) & (own.rate == rate)]
            report(f"{rate}, above 10,000 tips", large.error.median(), "%", at_most=3)
    axes[0].set(ylabel="Median error (%)")
    axes[1].legend(frameon=False, loc="lower left", ncols=2)
    save(axes, "recovery")


if __name__ == "__main__":
    main()
