"""At the true parameters, the gradient of the log-likelihood averages zero over simulated data.

This ties the simulator to the likelihood. A new model is one more row of `MODELS`, and a new feature one more
row of `FEATURES`, which is then tried alone and with each other feature.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations

import cladeflow as cf
import numpy as np
import pytest
from cladeflow import _core
from plain.summaries import z_score

AGE = 2.5
ROOT = cf.Root("equal", "herr_als")
SAMPLING = {"0": 0.5, "1": 0.8}
TWO_TRAITS = {"a": ["0", "1"], "b": ["0", "1"]}
TREE = cf.Tree.from_newick(
    "((t1:1.5,(t2:0.3,(a:0.1,b:0.1):0.2):1.2):1,((c:0.7,d:0.2):0.8,(e:0.4,f:0.4,g:0.1):1.3):0.5);"
)
LIKE = cf.Tree.from_newick("((a:2.2,b:2.2):0.3,c:2.5);")
"""The clade of a and b begins at the root."""
OLDEST_AGE = 2.0
CURVE = cf.Curve([0, 0.8, 1.5, 3], [1, 0.2, 1.4, 0.5])


def own_model(speed=1.2, risk=0.4, change=0.5):
    return cf.Process(["0", "1"], birth=[speed, speed**2], death=risk * speed, transitions=change)


def hump(age, height=1.0, tilt=0.3):
    return height * (1 + 0.5 * np.sin(2 * age + tilt))


MODELS = {
    "BirthDeath": cf.BirthDeath(sampling=0.4),
    "BiSSE": cf.BiSSE(sampling=SAMPLING),
    "a state never sampled": cf.BiSSE(sampling={"0": 0, "1": 1}),
    "MuSSE": cf.MuSSE(["a", "b", "c"], sampling=0.7),
    "MuSSE with main effects": cf.MuSSE(TWO_TRAITS, effects="main", sampling=0.7),
    "40 ordered states": cf.MuSSE(range(40), transitions="ordered", depends="neither", sampling=0.7).tie(
        "transition[*]"
    ),
    "HiSSE": cf.HiSSE(rates="turnover", sampling=SAMPLING),
    "CID": cf.CID(sampling=SAMPLING),
    "MiSSE": cf.MiSSE(3, sampling=0.7),
    "MuHiSSE": cf.MuHiSSE(TWO_TRAITS, sampling=0.7),
    "SecSSE": cf.SecSSE(["0", "1"], dual=True, sampling=0.7),
    "BiSSEness": cf.BiSSEness(sampling=SAMPLING),
    "ClaSSE": cf.ClaSSE(["0", "1"], sampling=SAMPLING),
    "GeoSSE": cf.GeoSSE(["A", "B", "C"], sampling=0.5),
    "GeoHiSSE": cf.GeoHiSSE(sampling=0.5),
    "knots": cf.BirthDeath(sampling=0.7).vary("birth", cf.Knots([0, 1, 2])),
    "linear trend": cf.BiSSE(sampling=0.7).vary("transition", cf.Trend("linear")),
    "function of age": cf.BiSSE(sampling=0.7).vary("birth", hump),
    "own model": cf.Custom(own_model),
    "Mk": cf.Mk(["a", "b", "c"]),
    "hidden Mk": cf.Mk(["0", "1"], hidden=2),
    "Mk with time, a pulse, a clade and miscoding": cf.Mk(["0", "1"])
    .split({"inner": ["t1", "t2"]}, "transition[0->1]")
    .vary("transition[1->0]", cf.Epochs([1]))
    .pulse("shock", 0.7, transition=True)
    .miscoding(),
}

# A dict holds keywords of the constructor. A function takes the model to another.
FEATURES = {
    "hidden states": {"hidden": 2},
    "change at speciation": {"events": [("0", "0", "1"), ("1", "0", "0")]},
    "reveal": {"reveal": {"0": 0.9, "1": 0.5}},
    "epochs": lambda model: model.vary("death", cf.Epochs([0.9])),
    "trend": lambda model: model.vary("transition", cf.Trend("exponential")),
    "environment": lambda model: model.vary("birth", cf.Trend("exponential", of=CURVE)),
    "mass extinction": lambda model: model.pulse("crash", 0.6, depends="observed"),
    "instant change": lambda model: model.pulse("shock", 1.3, transition=True),
    "fossils": lambda model: model.fossils(removal=None, ancestors=True),
    "fossils without ancestors": lambda model: model.fossils(removal=None, ancestors=False),
    "miscoding": lambda model: model.miscoding(depends="observed"),
    "clades": lambda model: model.split({"inner": ["a", "b"]}, "death", sampling={"inner": 0.4}),
    "oldest age": {},
}
FEATURE_SETS = [
    names
    for count in (1, 2)
    for names in combinations(FEATURES, count)
    if names != ("fossils", "fossils without ancestors")
]

RANGES = {"birth": (0.8, 1.5), "death": (0.2, 0.6), "turnover": (1.2, 2.2), "slope": (-0.1, 0.2)}
"""True values by kind of parameter. Any other lies between 0.2 and 0.6."""


def truth(model):
    random = np.random.default_rng(1)
    x = np.array([random.uniform(*RANGES.get(each.kind, (0.2, 0.6))) for each in model.parameters])
    slowed = np.array([each.name.startswith(("cladogenesis", "vicariance")) for each in model.parameters])
    return np.where(slowed | isinstance(model, cf.GeoSSE), 0.5 * x, x)


def with_features(names):
    features = [FEATURES[name] for name in names]
    keywords = {key: value for each in features if isinstance(each, dict) for key, value in each.items()}
    model = cf.ClaSSE(["0", "1"], sampling=SAMPLING, **{"events": []} | keywords)
    for feature in filter(callable, features):
        model = feature(model)
    return model


def slopes(function, x):
    return np.array([(function(x + step) - function(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))])


def log_founding(model, x):
    """The chance that a root in the first state splits into the clade and a sister, which both survive."""
    process = model.process(x)
    rest, inner = (_core.survival(each.formula, [AGE])[0] for each in process.classes)
    splits = (split for split in process.at(AGE).splits() if split[0] == 0)
    return np.log(sum(rate * (inner[j] * rest[k] + inner[k] * rest[j]) for _, j, k, rate in splits))


def scores(model, count, *, seed=1, at=None, oldest_age=None, **options):
    """The gradient at `at`, by default the truth, for each data set."""
    x, root, given = truth(model), replace(ROOT, oldest_age=oldest_age), 0.0
    if model.is_mk:
        options["tree"] = TREE
    else:
        options |= {"like": LIKE, "sampled_ancestors": model.ancestors_recorded is not False}
    if model.clades and not model.is_mk and not oldest_age:
        root, options["root_state"] = (
            cf.Root([1] + [0] * (len(model.family.cells) - 1), "none"),
            model.template.states[0],
        )
        given = slopes(partial(log_founding, model), x)

    def score(each):
        own = model.with_clades(list(each.process.clades)) if model.clades else model
        likelihood = cf.Likelihood(own, each.tree, each.tip_data, root=root, threads=1)
        return likelihood.value_and_grad(x if at is None else at)[1] - given

    simulations = cf.simulate_many(
        model.process(x), count, seed=seed, threads=1, oldest_age=oldest_age, **options
    )
    return np.array([*map(score, simulations)])


def off_zero(model, gradients, limit=3.5):
    # A parameter that the gradient ignores would pass unseen.
    assert np.ptp(gradients, axis=0).all()
    return {name for name, z in zip(model.names, z_score(gradients, 0), strict=True) if not abs(z) < limit}


def biased(model, count, **options):
    """Scores are skewed, so a small sample only raises suspects. A fresh and larger one decides."""
    suspects = off_zero(model, scores(model, count, **options), limit=3)
    return suspects and suspects & off_zero(model, scores(model, 8 * count, seed=2, **options))


@pytest.mark.parametrize("name", MODELS)
def test_each_model(name):
    model = MODELS[name]
    assert not biased(model, 300 if len(model.labels) < 20 else 60)


@pytest.mark.parametrize("names", FEATURE_SETS, ids=" and ".join)
def test_each_feature_and_each_pair(names):
    model = with_features(names)
    assert not biased(model, 150, oldest_age=OLDEST_AGE if "oldest age" in names else None)


def test_mk_beyond_an_oldest_age():
    assert not biased(MODELS["Mk"], 300, oldest_age=1.2)


def test_gillespie_with_every_feature():
    model = with_features([name for name in FEATURES if name not in ("fossils without ancestors", "clades")])
    assert not biased(model, 300, method="gillespie")


def test_a_clade_once_its_founding_is_taken_out():
    # A named clade is given to have begun and survived. The likelihood is not conditioned on that, and so
    # holds the chance of it as a factor.
    like, stem = cf.Tree.from_newick("((a:1.5,b:1.5):1,c:2.5);"), 1.5

    def split(clade):
        return cf.BirthDeath(sampling=0.6).split({"inner": clade}, "birth", "death")

    model = split(["a"])
    x = truth(model)

    def log_founding(x):
        rates = dict(zip(model.names, x, strict=True))
        birth, net = rates["birth@inner"], rates["birth@inner"] - rates["death@inner"]
        survival = 0.6 * net / (0.6 * birth + (net - 0.6 * birth) * np.exp(-net * stem))
        return np.log(rates["birth"] * survival)

    founding = slopes(log_founding, x)
    gradients = [
        cf.Likelihood(split(*each.process.clades), each.tree, root=ROOT).value_and_grad(x)[1] - founding
        for each in cf.simulate_many(model.process(x), 500, like=like, seed=1)
    ]
    assert not off_zero(model, np.array(gradients))


def test_a_wrong_rate_shows():
    model = MODELS["BiSSE"]
    assert "birth[0]" in biased(model, 150, at=truth(model) * [1.25, 1, 1, 1, 1, 1])
