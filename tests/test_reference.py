"""The reference cases, through the public interface and at default settings."""

import cladeflow as cf
import numpy as np
import pytest
from plain.cases import CASES, FOLDER

SHAPES = {"step": cf.Steps, "linear": cf.Linear}


def process_of(case):
    timed = {
        name: SHAPES[rate["shape"]](rate["ages"], rate["values"])
        for name, rate in case.get("time", {}).items()
    }
    return cf.Process(
        **case["process"] | timed, pulses=[cf.Pulse(**pulse) for pulse in case.get("pulses", [])]
    )


def data_of(case):
    return cf.read_tree(FOLDER / case["tree"]), cf.read_traits(FOLDER / case["tips"])


@pytest.mark.parametrize("name", CASES)
def test_loglik(name):
    case = CASES[name]
    found = cf.loglik(process_of(case), *data_of(case), root=cf.Root(**case["root"]))
    assert found == pytest.approx(-np.inf if case["loglik"] is None else case["loglik"], abs=1e-6, rel=0)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "mle" in case])
def test_the_best_known_fit_is_reached(name):
    case, (tree, traits) = CASES[name], data_of(CASES[name])
    states, sampling = case["process"]["states"], case["process"].get("sampling")
    if sampling is None:
        model = cf.Mk(states)
    elif len(states) == 1:
        model, traits = cf.BirthDeath(sampling=sampling[0]), None
    elif "cladogenesis" in case["process"]:
        model, traits = cf.GeoSSE(sampling=sampling), traits.recode({"A+B": "AB"})
    else:
        model = cf.MuSSE(states, sampling=sampling)
    fit = cf.fit(model, tree, traits, root=cf.Root(**case["root"]), seed=1)
    assert fit.converged and fit.loglik == pytest.approx(case["mle"]["loglik"], abs=1e-5, rel=0)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "marginals" in case])
def test_marginals(name):
    case, (tree, traits) = CASES[name], data_of(CASES[name])
    found = cf.ancestral_states(process_of(case), tree, traits, root=cf.Root(**case["root"]))
    nodes = [tree.node(label) for label in case["marginals"]]
    np.testing.assert_allclose(found.loc[nodes], list(case["marginals"].values()), atol=1e-7, rtol=0)
