"""States known for 20% of one state's tips and 80% of the other's: the bias from ignoring that."""

import cladeflow as cf
import numpy as np
import pandas as pd
from cladeflow.plot.style import BLUE, GREY, ORANGE
from common import heading, report
from studies import MODELS, arguments, panels, rows_of, save, simulated

TRUE = cf.BiSSE(sampling=0.1, reveal={"0": 0.2, "1": 0.8})
FITTED = {"Ignored": MODELS["BiSSE"], "Modelled": TRUE}


def errors(tips, number):
    truth, data = simulated(TRUE, tips, number)
    rows = []
    for way, model in FITTED.items():
        fit = cf.fit(model, data.tree, data.tip_data, starts=3, seed=number)
        rows.append(
            {"way": way} | {name: 100 * (fit.params[name] / value - 1) for name, value in truth.items()}
        )
    return rows


def main():
    options = arguments(__doc__, sets=60, tips=10_000)
    table = pd.DataFrame(rows_of(errors, [(options.tips, number) for number in range(options.sets)]))
    medians = table.groupby("way").median()
    heading(f"Median signed error in %, over {options.sets} trees of {options.tips:,} tips")
    print(medians.T.round(1).to_string())
    for way, bias in medians.abs().iterrows():
        report(f"Largest bias, {way.lower()}", bias.max(), "%", note=bias.idxmax())
    axes = panels(2)
    for ax, (way, own), color in zip(axes, table.groupby("way"), (ORANGE, BLUE), strict=True):
        low, middle, high = np.percentile(own[medians.columns], [25, 50, 75], axis=0)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.errorbar(middle, medians.columns, xerr=[middle - low, high - middle], fmt="o", color=color)
        ax.set(title=f"Reveal fractions {way.lower()}", xlabel="Error (%): median and quartiles")
    axes[1].sharex(axes[0])
    axes[0].autoscale(axis="x")
    axes[0].invert_yaxis()
    save(axes, "reveal-bias")


if __name__ == "__main__":
    main()
