"""QuaSSE: one likelihood on the primates, and growth in tips and a whole fit on the fishes. One thread."""

import time

import cladeflow as cf
import numpy as np
import published
from common import best_time, duration, heading, report, timed

LIMIT = -837.5839
"""The primates' log-likelihood on ever finer grids."""
CLOCK = time.process_time


def primates() -> None:
    heading("Primates, 233 tips")
    tree = published.tree("primates")
    traits = cf.read_traits(published.path("primates-bamm/primates_logmass.txt"))
    x = np.array([0.1, 0.25, 0.5, 2, 0.08, 0.03])
    likelihood = cf.Likelihood(cf.QuaSSE(sampling=1, error=0.2), tree, traits, threads=1)
    report(
        "Error of the log-likelihood", abs(likelihood(x) - LIMIT), at_most=0.001, note=f"{likelihood(x):.4f}"
    )
    report("One likelihood", 1e3 * best_time(lambda: likelihood(x), clock=CLOCK), "ms", at_most=10)
    report("With its gradient", 1e3 * best_time(lambda: likelihood.value_and_grad(x), clock=CLOCK), "ms")
    exact = cf.Likelihood(cf.QuaSSE(sampling=1), tree, traits, threads=1)
    report("One likelihood, with no measurement error", 1e3 * best_time(lambda: exact(x), clock=CLOCK), "ms")
    jumping = cf.Likelihood(cf.QuaSSE(sampling=1, error=0.2, jumps=True), tree, traits, threads=1)
    mixed = [*x[:-1], 0.015, 0.05]
    report("One likelihood, with jumps", 1e3 * best_time(lambda: jumping(mixed), clock=CLOCK), "ms")
    whole_fit(likelihood.model, tree, traits)


def fishes() -> None:
    heading("Fishes, 7,824 tips")
    tree = published.tree("fishes 2013").dated(fossils=False)
    traits = cf.read_traits(published.path("fishes-2013/fishmorph.txt"))
    x, costs = np.array([0.4, 0.45, 3, 2, 0.37, 0.01]), []
    for tips in (tree.n_tips // 8, tree.n_tips // 3, tree.n_tips):
        dropped = np.random.default_rng(1).permutation(tree.tip_names)[tips:].tolist()
        model = cf.QuaSSE(sampling=cf.Richness(32_000), error=0.2, step=0.14)
        likelihood = cf.Likelihood(model, tree.drop_tips(dropped), traits, threads=1)
        costs.append(best_time(lambda likelihood=likelihood: likelihood(x), clock=CLOCK) / tips)
        report(
            f"One likelihood, per tip, at {tips:,} tips",
            1e6 * costs[-1],
            "µs",
            note=duration(costs[-1] * tips),
        )
    report("Time per tip, on the whole tree against an eighth", costs[-1] / costs[0], "times", at_most=1.2)
    whole_fit(cf.QuaSSE(sampling=cf.Richness(32_000), error=0.2), tree, traits, at_most=60)


def whole_fit(model: cf.Model, tree: cf.Tree, traits: cf.Traits, at_most: float | None = None) -> None:
    seconds, fit = timed(lambda: cf.fit(model, tree, traits, seed=1, threads=1), CLOCK)
    note = f"lnL {fit.loglik:.3f}, {fit.starts_at_best} of {fit.starts} starts. {fit.model.notes()[-1]}"
    report("A whole fit of a sigmoid", seconds, "s", at_most=at_most, note=note)


if __name__ == "__main__":
    primates()
    fishes()
