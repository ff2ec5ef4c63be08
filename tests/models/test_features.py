"""Each feature and each pair, against the plain solver on a process that is written out by hand."""

from itertools import combinations

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.data import TipData
from plain import Data, Solution

LIVING = "(((a:1.5,b:1.5):2,f1:3.5):1.5,((f2:3,f3:3):1,(c:3,(d:0.75,f4:0.75):2.25):1):1);"
WITH_FOSSILS = "(((a:1.5,b:1.5):2,f1:1.25):1.5,((f2:0.5,f3:2):1,(c:3,(d:0.75,f4:0.25):2.25):1):1);"
CODES = np.array([0, 0, 1, 0, 1, 1, 2, 0])
CURVE = cf.Curve([0, 1.3, 2.2, 6], [1.0, 3.0, 0.5, 2.0])
FEATURES = {
    "hidden": {"birth[0/B]": 0.6, "birth[1/B]": 0.2, "hidden_transition": 0.25},
    "cladogenesis": {"change": 0.3, "asymmetry": 0.6},
    "epochs": {"transition[0->1].epoch2": 0.4},
    "trend": {"birth.slope": -0.2},
    "curve": {"death[1].slope": 0.05},
    "function": {"transition[1->0].level": 0.3, "transition[1->0].wave": 0.5},
    "pulse": {"survival[0].event": 0.4, "survival[1].event": 0.8, "jump[0->1].event": 0.2},
    "clade": {"death[0]@inner": 0.35},
    "fossils": {"fossil_rate[0]": 0.1, "fossil_rate[1]": 0.35, "removal": 0.3},
    "miscoding": {"miscoding": 0.1},
}


def wave(age, level=0.1, wave=0.0):
    return level * (1 + wave * np.sin(age))


def model_with(features, ancestors=None):
    options = {"sampling": [0.8, 0.5], "hidden": 2 if "hidden" in features else 1}
    model = (cf.BiSSEness if "cladogenesis" in features else cf.HiSSE)(["0", "1"], **options)
    methods = {
        "epochs": lambda: model.vary("transition[0->1]", cf.Epochs([1.7])),
        "trend": lambda: model.vary("birth", cf.Trend("exponential")),
        "curve": lambda: model.vary("death[1]", cf.Trend("linear", of=CURVE)),
        "function": lambda: model.vary("transition[1->0]", wave),
        "pulse": lambda: model.pulse(
            "event", age=2.6, survival=True, transition=["0->1"], depends="observed"
        ),
        "clade": lambda: model.split({"inner": ["c", "d"]}, "death[0]", sampling={"inner": 0.3}),
        "fossils": lambda: model.fossils(removal=None, ancestors=ancestors),
        "miscoding": lambda: model.miscoding(),
    }
    for feature in methods.keys() & features:
        model = methods[feature]()
    values = {}
    base = {"birth[0]": 0.5, "birth[1]": 0.9, "death[0]": 0.2, "death[1]": 0.4, "transition[0->1]": 0.15}
    for given in (base, {"transition[1->0]": 0.3}, *map(FEATURES.get, features)):
        values |= model.free_values(given)
    return model, values


def plain_process(features, inner):
    classes = 2 if "hidden" in features else 1
    states = [f"{label}{hidden}" for hidden in "AB"[:classes] for label in "01"]
    size = len(states)

    def birth(age):
        return np.array([0.5, 0.9, 0.6, 0.2][:size]) * np.exp(-0.2 * age * ("trend" in features))

    def death(age):
        return [
            0.35 if inner else 0.2,
            0.4 + 0.05 * np.interp(age, CURVE.ages, CURVE.values) * ("curve" in features),
        ] * classes

    def transitions(age):
        up = 0.4 if "epochs" in features and age >= 1.7 else 0.15
        within = [[0, up], [wave(age, 0.3, 0.5 * ("function" in features)), 0]]
        return (
            [[*within[0], 0.25, 0], [*within[1], 0, 0.25], [0.25, 0, *within[0]], [0, 0.25, *within[1]]]
            if classes > 1
            else within
        )

    def timed(rate, *by):
        return rate if set(by) & set(features) else rate(0)

    process = {"states": states, "birth": timed(birth, "trend"), "death": timed(death, "curve")}
    process["transitions"] = timed(transitions, "epochs", "function")
    process["sampling"] = [0.3] * size if inner else [0.8, 0.5] * classes
    # Pulses that do nothing make the solver stop at each kink and jump.
    stops = {"curve": [1.3, 2.2], "epochs": [1.7]}
    process["pulses"] = [{"age": age} for feature in features for age in stops.get(feature, [])]
    if "cladogenesis" in features:
        process["birth"], process["cladogenesis"] = (
            None,
            [
                (
                    states[i],
                    states[i ^ left],
                    states[i ^ right],
                    timed(lambda age, i=i, share=share: birth(age)[i] * share, "trend"),
                )
                for i in range(size)
                for left, right, share in [(0, 0, 0.7), (0, 1, 0.18), (1, 1, 0.12)]
            ],
        )
    if "pulse" in features:
        jumps = np.kron(np.eye(classes), [[0.8, 0.2], [0, 1]])
        process["pulses"].append({"age": 2.6, "survival": [0.4, 0.8] * classes, "transition": jumps})
    if "fossils" in features:
        process |= {"fossil_rate": [0.1, 0.35] * classes, "removal": [0.3] * size}
    return process


@pytest.mark.parametrize(
    "features", [*combinations(FEATURES, 1), *combinations(FEATURES, 2), tuple(FEATURES)], ids="+".join
)
def test_against_the_plain_solver_and_differences(features):
    tree = cf.Tree.from_newick(WITH_FOSSILS if "fossils" in features else LIVING)
    model, values = model_with(features)
    lik = cf.Likelihood(model, tree, TipData.from_codes(CODES, ["0", "1"]))

    error = 0.1 * ("miscoding" in features)
    matches = np.tile(
        np.array([[1 - error, error], [error, 1 - error], [1, 1]])[CODES], len(model.family.hidden)
    )
    inside = [*tree.tips(["c", "d", "f4"]), tree.mrca(["d", "f4"]), tree.mrca(["c", "d"])]
    classes = np.isin(np.arange(tree.n_nodes), inside) * int("clade" in features)
    data = Data(tree.parents, lik.tree.ages, matches, CODES == 2, classes, ancestors_recorded=False)
    processes = [plain_process(features, inner) for inner in range(classes.max() + 1)]
    assert lik(values) == pytest.approx(Solution(processes, data).loglik(), abs=1e-6)

    x = model.vector(values)
    differences = [(lik(x + step) - lik(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))]
    assert lik.value_and_grad(x)[1] == pytest.approx(differences, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("form", ["exponential", "linear"])
@pytest.mark.parametrize("of", [None, CURVE], ids=["age", "curve"])
def test_a_level_trend_still_has_its_gradient(form, of):
    lik = cf.Likelihood(
        cf.BirthDeath(sampling=0.5).vary("*", cf.Trend(form, of)), cf.Tree.from_newick(LIVING)
    )
    x = np.array([0.5, 0, 0.2, 0])
    differences = [(lik(x + step) - lik(x - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    assert lik.value_and_grad(x)[1] == pytest.approx(differences, rel=1e-5)


def test_a_linear_trend_stops_at_zero():
    tree, model = cf.Tree.from_newick(LIVING), cf.BirthDeath(sampling=0.5).vary("death", cf.Trend("linear"))
    lik, x = cf.Likelihood(model, tree), np.array([0.5, 0.27, -0.1])
    process = cf.Process(["x"], birth=0.5, death=cf.Linear([0, 2.7], [0.27, 0]), sampling=0.5)
    assert lik(x) == pytest.approx(cf.loglik(process, tree), abs=1e-8)
    differences = [(lik(x + step) - lik(x - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert lik.value_and_grad(x)[1] == pytest.approx(differences, rel=1e-4)


def test_mk_varies_with_age_as_a_change_of_lengths():
    states = dict(zip("abc", "010", strict=True))
    timed = cf.Mk([0, 1], transitions="equal").vary("transition", cf.Epochs([1]))
    found = cf.Likelihood(timed, cf.Tree.from_newick("((a:2,b:2):1,c:3);"), states)([0.6, 0.2])
    stretched = cf.Tree.from_newick("((a:4,b:4):1,c:5);")
    assert found == pytest.approx(cf.loglik(cf.Process([0, 1], transitions=0.2), stretched, states))


def test_an_inner_clade_shares_what_it_does_not_split_with_the_clade_around_it():
    outer, inner = cf.Clade(["f2", "d"]), cf.Clade(["c", "d"])
    model = cf.BirthDeath(sampling=0.9).split({"inner": inner}, "death")
    model = model.split({"outer": outer}, "birth", sampling={"outer": 0.4})
    tree, values = (
        cf.Tree.from_newick(LIVING),
        {"birth": 0.5, "birth@outer": 0.8, "death": 0.1, "death@inner": 0.3},
    )
    clades = {
        outer: cf.Process(["x"], birth=0.8, death=0.1, sampling=0.4),
        inner: cf.Process(["x"], birth=0.8, death=0.3, sampling=0.4),
    }
    expected = cf.loglik(cf.Process(["x"], birth=0.5, death=0.1, sampling=0.9, clades=clades), tree)
    assert cf.Likelihood(model, tree)(values) == pytest.approx(expected)


@pytest.mark.parametrize("features", [("epochs", "trend"), ("clade", "curve"), ("pulse", "miscoding")])
def test_features_switch_off(features):
    model, _ = model_with(features)
    lik = cf.Likelihood(model, cf.Tree.from_newick(LIVING), TipData.from_codes(CODES, ["0", "1"]))
    plain, x = model.simpler()[0], [0.5, 0.9, 0.2, 0.4, 0.15, 0.3]
    assert lik(model.start_from(plain, x)) == pytest.approx(lik.on(model=plain)(x), abs=1e-8)


@pytest.mark.parametrize(
    "features",
    [("hidden", "cladogenesis", "trend"), ("pulse", "fossils", "miscoding"), ("epochs", "curve", "function")],
)
def test_the_gradient_averages_zero_over_simulations(features):
    model, values = model_with(features, ancestors=True)
    process, root = model.process(values), cf.Root("equal", "herr_als")
    gradients = np.array(
        [
            cf.Likelihood(model, sim.tree, sim.traits, root=root).value_and_grad(values)[1]
            for sim in cf.simulate_many(process, 600, age=4, seed=1, threads=1)
        ]
    )
    scores = gradients.mean(axis=0) / gradients.std(axis=0) * np.sqrt(len(gradients))
    assert np.abs(scores).max() < 4, dict(zip(model.names, scores, strict=True))


def test_the_names_of_a_split_model_each_fix_their_own(bisse):
    model = bisse.split({"x": ["a", "b"], "y": ["c", "d"]}, "birth")
    values = {name: 0.1 * number for number, name in enumerate(model.names, 1)}
    assert model.fix(values).values({}) == model.values(values)
    held = model.fix({"birth[0]": 0.3, "birth[0]@x": 0.5})
    found = held.values([1] * len(held.names))
    assert [found[name] for name in ("birth[0]", "birth[0]@x", "birth[0]@y")] == [0.3, 0.5, 0.3]


def test_a_trend_in_a_saturated_trait_stops_where_a_constant_rate_does(tree):
    sisters = np.argsort(tree.parents[: tree.n_tips], kind="stable")
    noise = {tree.tip_name(tip): number % 2 for number, tip in enumerate(sisters)}
    model = cf.Mk([0, 1], transitions="equal")
    constant, trend = (
        cf.fit(each, tree, noise, seed=1)
        for each in (model, model.vary("transition", cf.Trend("exponential")))
    )
    assert trend.converged
    assert trend.loglik >= constant.loglik - 1e-6
    fastest = max(trend.process.at(age).transitions["0", "1"] for age in (0, tree.root_age))
    assert fastest <= constant.space.upper[0]


@pytest.mark.parametrize("fossil_rate", [100, 150, 200, 300, 1000])
def test_the_gradient_with_many_fossils_and_no_record_of_ancestors(fossil_rate):
    tree = cf.Tree.from_newick("((a:20,b:12):15,(c:3,d:25):10);")
    likelihood = cf.Likelihood(cf.BirthDeath(sampling=1).fossils(), tree)
    x = np.array([0.322, 0.3047, fossil_rate])
    changes = [(likelihood(x + step) - likelihood(x - step)) / 2e-3 for step in np.diag(1e-3 * x)]
    assert likelihood.value_and_grad(x)[1] * x == pytest.approx(changes, abs=1e-3)


def test_a_curve_that_ends_at_the_root_but_for_rounding(tree):
    def loglik(end):
        trend = cf.Trend("exponential", cf.Curve([0, end], [0, 1]))
        return cf.Likelihood(cf.BirthDeath(sampling=1).vary("birth", trend), tree)([0.2, 0.3, 0.1])

    assert loglik(tree.root_age * (1 - 1e-9)) == pytest.approx(loglik(tree.root_age * (1 + 1e-9)), abs=1e-6)
    with pytest.raises(cf.InputError, match="does not span"):
        loglik(tree.root_age * 0.999)


def test_a_pulse_changes_state_and_hidden_class_independently():
    model = cf.HiSSE(hidden=3, sampling=1).pulse("shock", 1, transition=["0->1"], hidden=True)
    (pulse,) = model.process(dict.fromkeys(model.names, 0.3) | {"hidden_jump.shock": 0.2}).pulses
    np.testing.assert_allclose(pulse.transition, np.kron(0.1 + 0.7 * np.eye(3), [[0.7, 0.3], [0, 1]]))
    assert pulse.survival.tolist() == [1] * 6
    assert "hidden_jump.shock" in cf.MiSSE(sampling=1).pulse("shock", 1, hidden=True).names
    assert "hidden_jump.shock" not in model.null(1).names
    with pytest.raises(cf.InputError, match="two or more hidden classes"):
        cf.BiSSE(sampling=1).pulse("shock", 1, hidden=True)
