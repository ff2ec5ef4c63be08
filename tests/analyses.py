"""Every long analysis at a small size, as a function of `threads`, `executor` and `checkpoint`."""

from dataclasses import replace
from functools import cache

import cladeflow as cf
from cladeflow.runtime import fingerprint

MODEL = cf.BiSSE(["a", "b"], sampling=1)
PROCESS = MODEL.process([1, 2, 0.3, 0.6, 0.2, 0.2])
YULE = cf.BirthDeath(sampling=1).fix({"death": 0})
CHAINS = {"chains": 2, "ess": 50, "seed": 1}


@cache
def simulated(tips=60, seed=1):
    simulation = cf.simulate(PROCESS, tips=tips, seed=seed)
    return simulation.tree, simulation.traits


@cache
def fitted():
    return cf.fit(MODEL, *simulated(), seed=1)


def trees(count):
    return [simulated(30, seed)[0] for seed in range(count)]


def clades():
    return {name: cf.Likelihood(MODEL, *simulated(seed=seed)) for seed, name in enumerate(["one", "two"], 1)}


ANALYSES = {
    "fit": lambda **run: cf.fit(MODEL, *simulated(), starts=6, seed=1, **run),
    "profile": lambda **run: fitted().intervals(["birth[a]", "birth[b]"], method="profile", **run),
    "bootstrap": lambda **run: fitted().bootstrap(6, seed=1, **run),
    "fit_trees": lambda **run: cf.fit_trees(YULE, trees(4), seed=1, **run),
    "fit_jointly": lambda **run: cf.fit_jointly(clades(), shared="death", starts=4, seed=1, **run),
    "compare": lambda **run: cf.compare(*simulated(), models=[MODEL.null(1), MODEL], seed=1, **run),
    "dependence_test": lambda **run: cf.dependence_test(
        *simulated(), sampling=1, replicates=19, seed=1, **run
    ),
    "adequacy": lambda **run: cf.adequacy(fitted(), 39, seed=1, **run),
    "sample": lambda **run: cf.sample(YULE, trees(1)[0], warmup=50, **CHAINS, **run),
    "sample_trees": lambda **run: cf.sample(YULE, trees(3), warmup=50, **CHAINS, **run),
    "sample_regimes": lambda **run: cf.sample_regimes(trees(1)[0], sampling=1, **CHAINS, **run),
    "rate_shifts": lambda **run: cf.rate_shifts(trees(1)[0], sampling=1, levels=2, starts=4, seed=1, **run),
}


def digest(result):
    """Of all that a result holds, but for the threads that it would go on to use."""
    return fingerprint(replace(result, threads=None) if hasattr(result, "threads") else result)


@cache
def unbroken(name):
    """The result on one thread."""
    return ANALYSES[name](threads=1)
