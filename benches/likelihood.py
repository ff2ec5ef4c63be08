"""One likelihood through Python, beside castor's. Name parts to run only those: sizes, features, peers.

`sizes` also draws docs/figures/time.png.
"""

import sys
from functools import partial
from pathlib import Path

import cladeflow as cf
import numpy as np
from castor import musse_likelihood, random_rates, run_on
from common import best_time, heading, report, report_ratio
from matplotlib import pyplot

SIZES = (100, 1_000, 10_000, 100_000, 1_000_000)
HBD = """
call <- function() castor::loglikelihood_hbd(
  tree, rho0 = 0.1, age_grid = input$ages, lambda = input$birth, mu = input$death, condition = "crown")
report(list(seconds = best_time(call, budget = 0.5, at_least = 1)))
"""
MK = """
q <- input$transitions - diag(rowSums(input$transitions))
edges <- as.vector(t(tree$edge)) - 1
at_tips <- as.vector(diag(nrow(q))[, states])
call <- function() castor:::Mk_loglikelihood_CPP(
  tips, tree$Nnode, nrow(tree$edge), nrow(q), edges, tree$edge.length, as.vector(t(q)), at_tips,
  "custom", rep(1 / nrow(q), nrow(q)), -1, 0, 1e-3, 1000)
report(list(seconds = best_time(call, budget = 0.5, at_least = 1)))
"""


def simulated(states, tips, observed=None):
    rates = random_rates(states, seed=states)
    process = cf.Process(list(map(str, range(states))), observed=observed, **rates)
    return rates, process, cf.simulate(process, tips=tips, seed=1)


def seconds(process, sim, threads=1, gradient=False):
    traits = sim.tip_data if len(process.states) > 1 else None
    likelihood = cf.Likelihood(process, sim.tree, traits, threads=threads)
    return best_time(partial(likelihood.value_and_grad if gradient else likelihood, np.zeros(0)), 0.4)


def beside_castor(rates, process, sim):
    labels = np.array([process.labels.index(label) for label in process.observed])
    shown = 1.0 * (labels == np.arange(len(process.labels))[:, None])
    peer = musse_likelihood(sim.tree, labels[sim.state_numbers[: sim.tree.n_tips]], rates, shown)
    return {"ours": seconds(process, sim), "peer": peer["seconds"]}


def sizes():
    curves = {}
    for name, states, observed in [
        ("BiSSE", 2, None),
        ("MuSSE, 4 states", 4, None),
        ("HiSSE", 4, list("0101")),
        ("MuSSE, 8 states", 8, None),
    ]:
        heading(name)
        for tips in SIZES if states < 8 else SIZES[:-1]:
            rates, process, sim = simulated(states, tips, observed)
            times = curves.setdefault(name, {})[tips] = beside_castor(rates, process, sim)
            report_ratio(f"{tips:,} tips", **times, at_least=100 if states < 8 else 60)
            both = seconds(process, sim, gradient=True)
            report("  value and gradient, in values", both / times["ours"], at_most=4)
            if tips >= 100_000:
                report("  two threads against one", times["ours"] / seconds(process, sim, 2), at_least=1.7)
    figure, panels = pyplot.subplots(1, 2, figsize=(7, 3), sharey=True, layout="constrained")
    for axes, name in zip(panels, ("BiSSE", "HiSSE"), strict=True):
        for who, label, colour in [("peer", "castor", "#E69F00"), ("ours", "cladeflow", "#0072B2")]:
            axes.loglog(
                SIZES, [times[who] for times in curves[name].values()], "o-", color=colour, label=label
            )
        axes.set(title=name, xlabel="Tips")
    panels[0].set_ylabel("Seconds for one likelihood")
    panels[0].legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "figures" / "time.png", dpi=110)


def features():
    heading("Time against plain MuSSE with as many states, 10,000 tips")
    for count in (2, 3, 4, 8):
        rates, plain, sim = simulated(count, 10_000)
        states, birth = plain.states, rates.pop("birth")
        pairs = [(left, right) for left in states for right in states if left <= right]
        splits = [
            (parent, *pair, rate * (0.9 if pair == (parent, parent) else 0.1 / (len(pairs) - 1)))
            for parent, rate in zip(states, birth, strict=True)
            for pair in pairs
        ]
        ages = np.linspace(0, sim.tree.root_age, 10, endpoint=False)
        steps = cf.Steps(ages, np.outer(1 + 0.2 * np.sin(np.arange(10)), birth))
        for name, options in [
            ("every change at speciation", {"cladogenesis": splits}),
            ("10 epochs", {"birth": steps}),
        ]:
            ratio = seconds(cf.Process(states, **options, **rates), sim) / seconds(plain, sim)
            report(f"{count} states, {name}", ratio, at_most=1.5)


def peers():
    heading("Birth-death on a grid of 11 ages, against loglikelihood_hbd")
    for tips in (1_000, 1_000_000):
        sim = simulated(2, tips)[2]
        ages = np.linspace(0, 1.001 * sim.tree.root_age, 11)
        rates = {"birth": 7 + np.sin(np.arange(11)), "death": 2 + np.cos(np.arange(11))}
        curves = {name: cf.Linear(ages, values[:, None]) for name, values in rates.items()}
        ours = seconds(cf.Process(["any"], sampling=[0.1], **curves), sim)
        peer = run_on(HBD, sim.tree, np.zeros(tips, int), ages=ages, **rates)["seconds"]
        report_ratio(f"{tips:,} tips", ours=ours, peer=peer, at_least=30)
    heading("Mk with 3 states, against the likelihood inside fit_mk")
    for tips in (1_000, 100_000):
        rates, process, sim = simulated(3, tips)
        ours = seconds(cf.Process(process.states, transitions=rates["transitions"]), sim)
        peer = run_on(MK, sim.tree, sim.state_numbers[:tips], transitions=rates["transitions"])["seconds"]
        report_ratio(f"{tips:,} tips", ours=ours, peer=peer, at_least=50)
    heading("32 dense states")
    report_ratio("1,000 tips", **beside_castor(*simulated(32, 1_000)), at_least=500)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("sizes", "features", "peers"):
        {"sizes": sizes, "features": features, "peers": peers}[part]()
