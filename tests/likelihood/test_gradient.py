"""The exact gradient against differences of the value."""

import pytest
from kernel import gradient_faults
from plain.scenarios import FEATURES, PAIRS, scenario


@pytest.mark.parametrize("features", PAIRS, ids="+".join)
def test_pairs_of_features(features):
    case = scenario(features, seed=1)
    roots = case.roots()
    assert not gradient_faults(case, *roots[PAIRS.index(features) % len(roots)])


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_on_a_large_tree(feature):
    case = scenario([feature], states=4, tips=400, extreme=False)
    assert not gradient_faults(case, *case.roots()[0])


@pytest.mark.parametrize("features", [["hidden"], ["cladogenesis", "linear"], ["fossils"]], ids="+".join)
def test_every_root_option(features):
    case = scenario(features, states=4, extreme=False)
    assert not [fault for root in case.roots() for fault in gradient_faults(case, *root)]


@pytest.mark.parametrize("states", [1, 2, 5, 8, 16, 40])
def test_numbers_of_states(states):
    assert not gradient_faults(scenario([], seed=states, states=states, tips=20), "likelihood", "madfitz")
