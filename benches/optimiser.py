"""The default fit against the best of 200 starts and against castor, and whole fits timed beside castor's.

castor takes about 15 s for each HiSSE data set. `--cache FOLDER` keeps its optima for the next run.
"""

import hashlib
import json
import subprocess
import time

import cladeflow as cf
import numpy as np
from castor import run_on
from cladeflow.plot.style import BLUE, GREY, ORANGE
from common import best_time, heading, report, report_ratio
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
    patience = starts * max(120, data.tree.n_tips / 100)  # Seconds. castor can hang, even on one trial.
    try:
        return run_on(
            FIT, data.tree, data.tip_data.kinds, hidden=name == "HiSSE", starts=starts, timeout=patience
        )
    except subprocess.TimeoutExpired:
        return {"success": False, "seconds": np.nan}


def cached_castor_fit(name, data, folder):
    if folder is None:
        return castor_fit(name, data, 1)
    digest = hashlib.sha256(data.tree.to_newick().encode() + data.tip_data.kinds.tobytes()).hexdigest()
    path = folder / f"{name}-{digest[:16]}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(castor_fit(name, data, 1)))
    return json.loads(path.read_text())


def score(name, data, found):
    """Our log-likelihood at castor's optimum, or NaN if it gave none."""
    if not found["success"]:
        return np.nan
    template = MODELS[name].template
    rates = {
        "birth": found["birth_rates"],
        "death": found["death_rates"],
        "transitions": found["transition_matrix"],
    }
    process = cf.Process(template.states, template.observed, sampling=0.1, **rates)
    return cf.loglik(process, data.tree, data.tip_data)


def gaps(name, number, options):
    """How far the best of 200 starts, and castor's one trial, lie above the default fit; and its starts."""
    model, data = MODELS[name], simulated(MODELS[name], options.tips, number)[1]
    default = cf.fit(model, data.tree, data.tip_data, seed=2 * number)
    many = cf.fit(model, data.tree, data.tip_data, seed=2 * number + 1, starts=200)
    peer = np.nan
    if name == "BiSSE" or number < options.castor_hisse_sets:
        peer = score(name, data, cached_castor_fit(name, data, options.cache))
    return [(many.loglik - default.loglik, peer - default.loglik, default.starts)]


def study(options):
    axes, close = panels(2), []
    for ax, name, count in zip(axes, MODELS, (options.bisse_sets, options.hisse_sets), strict=True):
        many, peer, starts = np.array(rows_of(gaps, [(name, number, options) for number in range(count)])).T
        peer = peer[~np.isnan(peer)]
        close += list(many <= 0.01)
        heading(f"{name}: {count} data sets of {options.tips:,} tips; median {np.median(starts):g} starts")
        note = f"worst by {many.max():.3g}"
        report("Within 0.01 of the best of 200 starts", 100 * np.mean(many <= 0.01), "%", note=note)
        report("Above the best of 200 starts by more than 0.01", np.sum(many < -0.01), "sets")
        report(
            f"Below castor, of the {peer.size} sets that it fitted", np.sum(peer > 1e-6), "sets", at_most=0
        )
        report("Above castor by more than 0.01", np.sum(peer < -0.01), "sets")
        ax.axhline(0, color=GREY, linewidth=0.8)
        for values, color, label in ((many, BLUE, "best of 200 starts"), (peer, ORANGE, "castor, one trial")):
            places = np.linspace(0, 100, values.size)
            ax.plot(places, np.sort(-values), ".", color=color, label=f"{label} (n = {values.size})")
        ax.set_yscale("symlog", linthresh=0.01)
        ax.set(title=name, xlabel="Data sets, in order (%)")
        ax.legend(frameon=False, loc="lower right")
    heading("Both models")
    report("Within 0.01 of the best of 200 starts", 100 * np.mean(close), "%", at_least=99)
    axes[0].set(ylabel="Lead of the default fit in lnL", ylim=(min(axes[0].get_ylim()[0], -1), None))
    save(axes, "optimiser")


def time_whole_fit(name, tips, starts):
    data = simulated(MODELS[name], tips, 0)[1]
    found = castor_fit(name, data, starts)

    def fit():
        return cf.fit(MODELS[name], data.tree, data.tip_data, starts=starts, seed=1, threads=1)

    ours = best_time(fit, clock=time.process_time)
    label = f"{name}, {tips:,} tips, {starts} start(s) each"
    report_ratio(label, ours=ours, peer=found["seconds"], at_least=300)
    report("  our log-likelihood above castor's", fit().loglik - score(name, data, found))


def main():
    options = arguments(
        __doc__,
        bisse_sets=100,
        hisse_sets=100,
        castor_hisse_sets=100,
        tips=300,
        cache=None,
        timed_tips=[1000, 100_000],
        timed_hisse_tips=[1000],
        timed_starts=1,
    )
    if options.bisse_sets and options.hisse_sets:
        study(options)
    heading("Whole fits on one thread, in CPU time, against castor's fit_musse")
    for tips in options.timed_tips:
        time_whole_fit("BiSSE", tips, options.timed_starts)
    for tips in options.timed_hisse_tips:
        time_whole_fit("HiSSE", tips, options.timed_starts)


if __name__ == "__main__":
    main()
