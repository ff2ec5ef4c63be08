"""Published fits, on the files as their authors hold them."""

import cladeflow as cf
import numpy as np
import pytest
from plain.fossils import fossilised_birth_death
from plain.likelihood import Data
from scipy.optimize import minimize


@pytest.mark.parametrize(
    ("effects", "count", "loglik"),
    [("none", 6, -786.34), ("main", 10, -773.97), ("interactions", 12, -773.73)],
)
def test_primate_sociality(published, effects, count, loglik):
    folder = published / "primates-diversitree"
    tree = cf.read_trees(folder / "primates-100.nex.gz")[0]
    traits = cf.read_traits(folder / "primates-social.csv", column=["M", "S"])
    states = dict.fromkeys("MS", ("FALSE", "TRUE"))
    fit = cf.fit(
        cf.MuSSE(states, effects=effects, transitions="independent", sampling=1), tree, traits, seed=1
    )
    assert fit.converged
    assert len(fit.names) == count
    assert loglik - 0.005 < fit.loglik < loglik + 0.03


@pytest.fixture(scope="module")
def whales(published):
    return cf.read_tree(published / "whales" / "whales_Steemanetal2009.tre")


@pytest.mark.parametrize(
    ("classes", "loglik"), list(enumerate([-277.6942, -271.7681, -263.9931, -262.8471, -262.1505], 1))
)
def test_whale_rate_classes(whales, classes, loglik):
    assert cf.fit(cf.MiSSE(classes, sampling=1), whales, starts=24, seed=1).loglik > loglik - 2e-4


@pytest.mark.parametrize(
    ("genus", "sampling", "loglik"),
    [("cea", (0.941, 0.875, 0.913), -232.93545), ("arc", (0.533, 0.750, 0.674), -150.54168)],
)
def test_chaparral_ranges(published, genus, sampling, loglik):
    tree = cf.read_tree(published / "chaparral" / f"{genus}.tre")
    ranges = cf.read_traits(published / "chaparral" / f"{genus}.dat").recode({"A+B": [0], "A": [1], "B": [2]})
    lik = cf.Likelihood(cf.GeoSSE(sampling=sampling), tree, ranges)
    assert lik([0.19, 0.08, 0, 0.29, 0.48, 1.29, 0.87]) == pytest.approx(loglik, abs=1e-5)


def test_canid_fossils(published):
    living = ["Cuon_alpinus", "Canis_latrans", "Canis_lupus", "Urocyon_cinereoargenteus"]
    tree = cf.read_tree(published / "canids" / "canidae_tree.nex", living=living)
    diet = cf.read_traits(published / "canids" / "canidae_diet.nex")
    model = cf.BiSSE(sampling=cf.Richness(36)).fossils()
    fit, null = (cf.fit(each, tree, diet, seed=1) for each in (model, model.null(hidden=1)))
    assert fit.converged
    assert fit.loglik >= null.loglik
    assert len(fit.fossil_names) == 90
    assert "Canis_dirus" in fit.fossil_names


@pytest.fixture(scope="module")
def dogs(published):
    return cf.read_tree(published / "canids-bamm" / "canidae.tre").dated(fossils=True)


def test_the_canid_optimum_is_that_of_the_closed_form(dogs):
    data = Data(dogs.parents, dogs.ages, np.ones((dogs.n_tips, 1)), None, None, False)
    best = minimize(
        lambda logs: -fossilised_birth_death(data, *np.exp(logs), 0, 0.41),
        np.log([0.4, 0.3, 0.3]),
        method="Nelder-Mead",
        options={"xatol": 1e-6, "fatol": 1e-9},
    )
    model = cf.BirthDeath(sampling=0.41).fossils()
    fit = cf.fit(model, dogs, root=cf.Root("equal", "none"), seed=1)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert fit.x == pytest.approx(np.exp(best.x), rel=1e-2)
    assert cf.fit(model, dogs, seed=1).x == pytest.approx([0.419, 0.383, 0.99], rel=1e-2)


def test_with_complete_sampling_the_canids_have_no_fossil_rate(dogs):
    fit = cf.fit(cf.BirthDeath(sampling=1).fossils(), dogs, seed=1)
    assert fit.converged
    assert "still rising: fossil_rate" in repr(fit)


def test_a_fit_to_past_temperature_is_that_of_the_curve_as_measured(published, whales):
    curve = cf.read_curve(published / "paleotemperature" / "PastTemperature.txt.gz")
    model = cf.BirthDeath(sampling=1).vary("birth", cf.Trend("exponential", curve))
    fit = cf.fit(model, whales, seed=1)
    value, gradient = cf.Likelihood(model, whales).value_and_grad(fit.x)
    assert fit.loglik == pytest.approx(value, abs=1e-9)
    assert np.abs(gradient * fit.x).max() < 1e-3


def test_past_temperature(published, whales):
    curve = cf.read_curve(published / "paleotemperature" / "PastTemperature.txt.gz")
    ages = np.unique([0, *curve.ages[curve.ages < 40]])
    lines = cf.Process(["x"], birth=cf.Linear(ages, 0.08 + 0.004 * curve(ages)), death=0.02)
    raw, averaged = (
        cf.Likelihood(cf.BirthDeath(sampling=1).vary("birth", cf.Trend("linear", curve, window)), whales)
        for window in (None, 0.25)
    )
    assert raw([0.08, 0.004, 0.02]) == pytest.approx(cf.loglik(lines, whales), abs=1e-6)
    assert averaged([0.08, 0.004, 0.02]) == pytest.approx(raw([0.08, 0.004, 0.02]), abs=0.5)
