"""The search reaches optima that are known from elsewhere."""

import math

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.search.space import Problem
from cladeflow.search.starts import anchored
from plain.cases import CASES, FOLDER, tip_states
from scipy.optimize import minimize


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "mle" in case])
def test_reference_optimum(name):
    case = CASES[name]
    process, traits = case["process"], tip_states(case)
    states, sampling = process["states"], process.get("sampling")
    if "cladogenesis" in process:
        model = cf.GeoSSE(sampling=sampling)
        traits = {tip: state.replace("AB", "A+B") for tip, state in traits.items()}
    elif len(states) == 1:
        model, traits = cf.BirthDeath(sampling=sampling[0]), None
    else:
        model = cf.MuSSE(states, sampling=sampling) if "birth" in process else cf.Mk(states)
    fit = cf.fit(model, cf.read_tree(FOLDER / case["tree"]), traits, root=cf.Root(**case["root"]), seed=1)
    assert fit.converged
    assert fit.loglik == pytest.approx(case["mle"]["loglik"], abs=1e-4)
    if "death" in process:
        assert fit.process.death == pytest.approx(case["mle"]["process"]["death"], abs=2e-3)


def test_pure_birth_has_its_closed_form(small):
    tree = small.tree
    fit = cf.fit(cf.BirthDeath(sampling=1).fix({"death": 0}), tree, seed=1)
    rate = (tree.n_tips - 2) / tree.lengths[:-1].sum()
    assert fit.params == pytest.approx({"birth": rate, "death": 0}, rel=1e-5)
    assert fit.covariance.loc["birth", "birth"] == pytest.approx(rate**2 / (tree.n_tips - 2), rel=1e-4)
    assert fit.aic == pytest.approx(2 - 2 * (tree.n_tips - 2) * (math.log(rate) - 1))


def own_model(birth=1.0, gap=0.5, change=0.5):
    return cf.Process(["a", "b"], birth=[birth, birth + gap], death=0.1, transitions=change, sampling=0.8)


def untraceable(birth=1.0, change=0.5):
    return own_model(float(birth), 0.2, float(change))


MODELS = {
    "turnover": lambda base, tree: cf.BiSSE(base.labels, sampling=0.8, rates="turnover"),
    "constraints": lambda base, tree: base.tie("transition[*]").define("death", "0.4 * birth"),
    "bounds": lambda base, tree: base.bound({"birth[b]": (0.1, 0.35), "death[a]": (0.2, None)}),
    "epochs": lambda base, tree: base.vary("birth", cf.Epochs([3])),
    "trend": lambda base, tree: base.tie("death[*]").vary("death", cf.Trend("exponential")),
    "pulse": lambda base, tree: base.pulse("crash", 4).miscoding(),
    "clade": lambda base, tree: base.split({"part": cf.Clade(tree.tip_names[:12:11])}, "birth"),
    "hidden": lambda base, tree: cf.CID(base.labels, sampling=0.8),
    "bisseness": lambda base, tree: cf.BiSSEness(base.labels, sampling=0.8),
    "classe": lambda base, tree: cf.ClaSSE(base.labels, sampling=0.8),
    "shared chances": lambda base, tree: cf.ClaSSE(base.labels, sampling=0.8).null(1),
    "difference": lambda base, tree: base.define("death[b]", "death[a] - 0.5 * birth[a]"),
    "own": lambda base, tree: own_model,
    "own, called back": lambda base, tree: untraceable,
}


@pytest.mark.parametrize("name", MODELS)
def test_another_optimiser_finds_nothing_better(name, bisse, small):
    fit = cf.fit(MODELS[name](bisse, small.tree), small.tree, small.traits, starts=6, seed=1)
    assert fit.converged
    assert fit.likelihood(fit.params) == pytest.approx(fit.loglik, abs=1e-9)

    def height(x):
        try:
            return -max(fit.likelihood(x), -1e9)
        except cf.InputError:
            return 1e9

    bounds = [(each.lower, each.upper) for each in fit.model.parameters]
    options = {"maxfev": 300}
    assert (
        -minimize(height, fit.x, method="Nelder-Mead", bounds=bounds, options=options).fun < fit.loglik + 1e-3
    )
    assert fit.names[0] in repr(fit)


def test_fossils_are_fitted_and_reported():
    model = cf.BirthDeath(sampling=0.7).fossils()
    truth = {"birth": 1.0, "death": 0.6, "fossil_rate": 0.3}
    tree = cf.simulate(model.process(truth), tips=400, seed=2).tree
    fit = cf.fit(model, tree, seed=1)
    intervals = fit.intervals(level=0.999)
    assert all(intervals.lower[name] < value < intervals.upper[name] for name, value in truth.items())
    fossils = [name for name, age in zip(tree.tip_names, tree.tip_ages, strict=True) if age > 0]
    assert fit.fossil_names == fit.to_dict()["fossils"] == fossils
    assert f"{len(fossils)} tips of {tree.n_tips} taken as fossils" in " ".join(fit.notes)


def test_a_model_fits_no_worse_than_those_within_it(bisse, small, small_fit):
    def loglik(model):
        return cf.fit(model, small.tree, small.traits, starts=8, seed=1).loglik

    assert loglik(bisse.null(1)) <= small_fit.loglik + 1e-6
    assert small_fit.loglik <= loglik(cf.HiSSE(bisse.labels, sampling=0.8)) + 1e-6
    assert small_fit.loglik <= loglik(bisse.vary("birth", cf.Trend("linear"))) + 1e-6


@pytest.mark.parametrize("name", ["hidden classes", "epochs", "pulse"])
def test_the_first_starts_carry_on_from_the_fits_of_the_simpler_models(name, bisse):
    data = cf.simulate(bisse.process([0.3, 0.6, 0.1, 0.1, 0.1, 0.1]), tips=50, seed=5)
    model = MODELS.get(name, lambda *_: cf.HiSSE(bisse.labels, sampling=0.8))(bisse, data.tree)
    model = model.bound({"birth": (0, 3), "death": (0, 3)})
    fit, *simpler = (cf.fit(each, data.tree, data.traits, seed=2) for each in (model, *model.simpler()))
    assert len(simpler) == 2
    for ended, within in zip(fit.optimum.logliks, simpler, strict=False):
        assert within.loglik - 1e-6 <= ended <= fit.loglik + 1e-6


def test_a_simpler_model_that_cannot_give_the_data_is_passed_over():
    tree = cf.Tree.from_arrays([3, 3, 4, 4, -1], lengths=[0, 0, 1, 1, 0], names=["x", "y", "z"])
    model, traits = cf.Mk(["a", "b"]), {"x": "a", "y": "b", "z": "a"}
    with pytest.raises(cf.InputError, match="0 at every start"):
        cf.fit(model, tree, traits, seed=1)
    assert np.isfinite(cf.fit(model.miscoding(), tree, traits, seed=1).loglik)


def test_weak_data_get_more_starts():
    """The first eight starts all end at a lesser optimum, 6.5 lower, with one transition rate at 0."""
    model, random = cf.BiSSE(sampling=0.1), np.random.default_rng([1000, 119])
    truth = random.uniform([5, 5, 0, 0, 0.1, 0.1], [10, 10, 5, 5, 0.5, 0.5])
    sim = cf.simulate(model.process(truth), tips=1000, seed=int(random.integers(2**32)))
    default, many = (cf.fit(model, sim.tree, sim.tip_data, starts=count, seed=119) for count in (None, 60))
    assert default.loglik == pytest.approx(many.loglik, abs=1e-3)


def test_hidden_classes_come_in_order(small):
    fits = [cf.fit(cf.MiSSE(2, sampling=0.8), small.tree, starts=12, seed=seed) for seed in range(4)]
    assert all(fit.params["turnover[A]"] < fit.params["turnover[B]"] for fit in fits)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_time_changes_only_the_scale(unit, bisse, small, small_fit):
    tree = small.tree
    scaled = cf.Tree.from_arrays(tree.parents, lengths=tree.lengths * unit, names=tree.tip_names)
    fit = cf.fit(bisse, scaled, small.traits, seed=1)
    assert fit.x * unit == pytest.approx(small_fit.x, rel=1e-3, abs=1e-6)
    assert fit.intervals().to_numpy() * unit == pytest.approx(
        small_fit.intervals().to_numpy(), rel=0.01, abs=1e-6
    )


def test_a_refit_agrees_with_a_whole_fit(bisse, small, small_fit):
    other = cf.simulate(small.process, tips=300, seed=8)
    whole, quick = (
        cf.fit(bisse, other.tree, other.traits, seed=1),
        small_fit.refit(other.tree, other.tip_data),
    )
    assert quick.converged
    assert quick.loglik == pytest.approx(whole.loglik, abs=1e-4)
    assert quick.x == pytest.approx(whole.x, abs=2e-3)


def test_plants(published):
    tree = cf.read_tree(published / "plants/Vascular_Plants_rooted.dated.tre.gz")
    traits = cf.read_traits(published / "plants/GlobalWoodinessDatabase.csv.gz", "woodiness", ["variable"])
    fit = cf.fit(cf.BiSSE(["H", "W"], sampling=0.08), tree, traits, starts=3, seed=1)
    assert fit.loglik == pytest.approx(-102_079.8, abs=0.05)
    assert fit.x == pytest.approx([5.10, 2.34, 5.076, 2.325, 0.00446, 0.00350], rel=2e-3)
    assert fit.starts_at_best == 3


@pytest.mark.parametrize(
    ("effects", "count", "loglik"),
    [("none", 6, -786.34), ("main", 10, -773.97), ("interactions", 12, -773.73)],
)
def test_primates(effects, count, loglik, published):
    tree = cf.read_tree(published / "primates-diversitree/primates-100.nex.gz", index=0)
    traits = cf.read_traits(published / "primates-diversitree/primates-social.csv", ["M", "S"])
    states = dict.fromkeys("MS", ("FALSE", "TRUE"))
    fit = cf.fit(
        cf.MuSSE(states, sampling=1, effects=effects, transitions="independent"), tree, traits, seed=1
    )
    assert (fit.converged, fit.n_params) == (True, count)
    assert loglik - 0.005 < fit.loglik < loglik + 0.03


@pytest.mark.parametrize(
    "saved",
    [
        [0.103624, 0],
        [0.074898, 0.205202, 0, 0.003744],
        [0.008069, 0.008083, 0.340153, 0.275803, 0.131447],
        [0.014515, 0.015804, 0.015945, 0.271267, 0.069939, 0.095575],
        [0.019254, 0.019092, 0.019262, 0.019100, 0.261222, 0, 0.076628],
    ],
)
def test_whales_fit_no_worse_than_at_the_estimates_of_hisse(saved, published):
    """hisse takes the tree's rounding as it is, which moves its log-likelihoods by 2e-5."""
    classes = max(len(saved) - 2, 1)
    tree = cf.read_tree(published / "whales/whales_Steemanetal2009.tre")
    fit = cf.fit(cf.MiSSE(classes, sampling=1), tree, starts=24, seed=1)
    printed = [-277.6942, -271.7681, -263.9931, -262.8471, -262.1505][classes - 1]
    assert fit.likelihood(saved) == pytest.approx(printed, abs=1e-4)
    assert fit.loglik >= fit.likelihood(saved) - 1e-9


def test_a_climb_goes_on_past_the_limits_that_it_first_meets():
    """Speciation in the hidden class is over ten times that of the plainest model."""
    model = cf.MiSSE(2, sampling=1).fix({"extinction_fraction": 0})
    tree = cf.Tree.from_newick(
        "((((a:0.01,b:0.01):0.01,(c:0.005,d:0.005):0.015):19.98,(e:9,f:9):11):10,((g:8,h:8):12,i:20):10);"
    )
    plan = anchored(Problem.of(cf.Likelihood(model, tree)))
    stopped = max((plan.climb(1, number) for number in range(1, 20)), key=lambda summit: summit.loglik)
    fit = cf.fit(model, tree, starts=20, seed=1)
    assert stopped.unfinished and fit.converged
    assert fit.loglik > stopped.loglik + 1
    assert fit.params["turnover[B]"] > 2 * stopped.x.max()
    assert fit.starts_at_best > 1


def test_death_above_birth_is_reachable():
    process = cf.Process(["a", "b"], birth=[1.0, 0.2], death=[0.1, 1.0], transitions={("a", "b"): 0.5})
    sim = cf.simulate(process, tips=2000, root_state="a", seed=1)
    fit = cf.fit(cf.BiSSE(["a", "b"], sampling=1), sim.tree, sim.traits, seed=1)
    assert fit.rates.net_diversification["b"] < 0
    assert np.isfinite(fit.loglik) and fit.converged


def test_a_trend_in_a_chance_levels_off_at_1_so_that_the_search_meets_no_wall():
    model = cf.BiSSEness(["a", "b"], sampling=0.8)
    truth = [0.2, 0.3, 0.05, 0.1, 0.03, 0.03, 0.1, 0.1, 0.5, 0.5]
    data = cf.simulate(model.process(truth), tips=150, seed=3)
    trend, knots = (model.vary("change[b]", shape) for shape in (cf.Trend("linear"), cf.Knots([0, 9])))
    levelled, stated = (
        cf.Likelihood(each, data.tree, data.traits)([*truth[:8], last, *truth[8:]])
        for each, last in ((trend, 0.1), (knots, 1))
    )
    assert levelled == pytest.approx(stated, abs=1e-5)
    fit = cf.fit(model.vary("change", cf.Trend("linear")), data.tree, data.traits, starts=2, seed=1)
    assert fit.converged
    assert fit.value("change[b].intercept") + fit.value("change[b].slope") * data.tree.root_age > 1
