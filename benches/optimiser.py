"""The default fit against the best of 200 starts and against castor, and whole fits timed beside castor's.

The defaults take over half an hour of CPU time, most of it for HiSSE's 200 starts and for castor.
"""

import time

import cladeflow as cf
import numpy as np
from castor import run_on
from cladeflow.plot.style import BLUE, GREY, ORANGE
from common import heading, report, report_ratio
from studies import MODELS, arguments, panels, rows_of, save, simulated

FIT = """
hidden <- input$hidden
pattern <- if (hidden) matrix(c(0, 1, 3, 0, 2, 0, 0, 3, 3, 0, 0, 1, 0, 3, 2, 0), 4, byrow = TRUE) else "ARD"
set.seed(1)
seconds <- system.time(fit <- castor::fit_musse(
  tree, Nstates = 2 + 2 * hidden, NPstates = 2, proxy_map = if (hidden) c(1, 2, 1, 2), tip_pstates = states,
  sampling_fractions = 0.1, transition_rate_model = pattern, root_prior = "likelihoods",
  root_conditioning = "madfitz", Ntrials = input$starts, verbose = FALSE))[["user.self"]]
report(c(list(success = fit$success, seconds = seconds), fit$parameters))
"""


def castor_fit(name, data, starts):
    """castor's seconds, and our log-likelihood at its optimum."""
    found = run_on(FIT, data.tree, data.tip_data.kinds, hidden=name == "HiSSE", starts=starts)
    if not found["success"]:
        return found["seconds"], -np.inf
    template = MODELS[name].template
    rates = {
        "birth": found["birth_rates"],
        "death": found["death_rates"],
        "transitions": found["transition_matrix"],
    }
    process = cf.Process(template.states, template.observed, sampling=0.1, **rates)
    return found["seconds"], cf.loglik(process, data.tree, data.tip_data)


def gaps(name, tips, number, with_castor):
    """How far the best of 200 starts, and castor's one trial, lie above the default fit; and its starts."""
    model, data = MODELS[name], simulated(MODELS[name], tips, number)[1]
    default = cf.fit(model, data.tree, data.tip_data, seed=2 * number)
    many = cf.fit(model, data.tree, data.tip_data, seed=2 * number + 1, starts=200)
    peer = castor_fit(name, data, 1)[1] if with_castor else np.nan
    return [(many.loglik - default.loglik, peer - default.loglik, default.starts)]


def time_whole_fit(name, tips, starts):
    data = simulated(MODELS[name], tips, 0)[1]
    peer, score = castor_fit(name, data, starts)
    times = []
    for _ in range(3):
        started = time.process_time()
        fit = cf.fit(MODELS[name], data.tree, data.tip_data, starts=starts, seed=1, threads=1)
        times.append(time.process_time() - started)
    report_ratio(f"{name}, {tips:,} tips, {starts} start(s) each", ours=min(times), peer=peer, at_least=300)
    report("  our log-likelihood above castor's", fit.loglik - score)


def main():
    options = arguments(
        __doc__,
        bisse_sets=100,
        hisse_sets=100,
        tips=300,
        castor_sets=10,
        timed_tips=[1000, 100_000],
        timed_starts=1,
    )
    axes, close = panels(2), []
    for ax, name, count in zip(axes, MODELS, (options.bisse_sets, options.hisse_sets), strict=True):
        items = [(name, options.tips, number, number < options.castor_sets) for number in range(count)]
        many, peer, starts = np.array(rows_of(gaps, items)).T
        peer = peer[~np.isnan(peer)]
        close += list(many <= 0.01)
        heading(f"{name}: {count} data sets of {options.tips:,} tips; median {np.median(starts):g} starts")
        report(
            "Within 0.01 of the best of 200 starts",
            100 * np.mean(many <= 0.01),
            "%",
            note=f"worst by {many.max():.3g}",
        )
        report(f"Below castor, in {peer.size} sets", np.sum(peer > 1e-6), "sets", at_most=0)
        report("Above castor by more than 0.01", np.sum(peer < -0.01), "sets")
        ax.axhline(0, color=GREY, linewidth=0.8)
        for values, color, label in ((many, BLUE, "best of 200 starts"), (peer, ORANGE, "castor, one trial")):
            ax.plot(
                np.linspace(0, 100, values.size),
                np.sort(-values),
                ".",
                color=color,
                label=f"{label} (n = {values.size})",
            )
        ax.set_yscale("symlog", linthresh=0.01)
        ax.set(title=name, xlabel="Data sets, in order (%)")
        ax.legend(frameon=False, loc="upper left")
    heading("Both models")
    report("Within 0.01 of the best of 200 starts", 100 * np.mean(close), "%", at_least=99)
    axes[0].set(ylabel="Default fit's lnL less the other's")
    save(axes, "optimiser")
    heading("Whole fits on one thread, in CPU time, against castor's fit_musse")
    for tips in options.timed_tips:
        time_whole_fit("BiSSE", tips, options.timed_starts)


if __name__ == "__main__":
    main()
