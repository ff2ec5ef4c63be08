"""How often 95% Wald and profile intervals hold the true value, for BiSSE. About two CPU minutes."""

import cladeflow as cf
import pandas as pd
from cladeflow.plot.style import BLUE, ORANGE, PALE
from common import heading, report
from studies import MODELS, arguments, panels, rows_of, save, simulated

DIFFERENCE = "net_diversification[1] - net_diversification[0]"


def covered(tips, number):
    truth, data = simulated(MODELS["BiSSE"], tips, number)
    net = [truth[f"birth[{state}]"] - truth[f"death[{state}]"] for state in "01"]
    truth[DIFFERENCE] = net[1] - net[0]
    fit = cf.fit(MODELS["BiSSE"], data.tree, data.tip_data, seed=number)
    return [
        (
            method,
            "difference in net" if name == DIFFERENCE else name.partition("[")[0],
            100 * (lower <= truth[name] <= upper),
        )
        for method in ("wald", "profile")
        for name, (_, lower, upper) in fit.interval_rows(list(truth), method, 0.95).items()
    ]


def main():
    options = arguments(__doc__, sets=400, tips=1000)
    rows = rows_of(covered, [(options.tips, number) for number in range(options.sets)])
    shares = pd.DataFrame(rows, columns=["method", "quantity", "share"]).pivot_table(
        "share", "quantity", "method"
    )
    heading(f"Coverage over {options.sets} trees of {options.tips:,} tips")
    axes = panels(1)
    axes[0].axvspan(92, 98, color=PALE, alpha=0.4, linewidth=0)
    for method, color, marker in zip(shares, (BLUE, ORANGE), "os", strict=True):
        for quantity, share in shares[method].items():
            report(f"{method}, {quantity}", share, "%", at_least=92, at_most=98)
        axes[0].plot(
            shares[method], shares.index, marker, color=color, fillstyle="none", label=method.title()
        )
    axes[0].set(xlabel="Coverage of 95% intervals (%)", xlim=(min(85, shares.min(axis=None) - 1), 100))
    axes[0].legend(frameon=False, loc="lower left")
    save(axes, "coverage")


if __name__ == "__main__":
    main()
