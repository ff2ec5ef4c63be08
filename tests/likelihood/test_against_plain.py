"""Values and marginals of the core against the plain solver, under every root option."""

import pytest
from kernel import value_faults
from plain.scenarios import FEATURES, PAIRS, scenario

EVERYTHING = sorted(set(FEATURES) - {"mk", "oldest_age", "cladogenesis"})


@pytest.mark.parametrize("features", PAIRS, ids="+".join)
def test_pairs_of_features(features):
    assert not value_faults(scenario(features))


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_on_a_tree_large_enough_for_the_flow(feature):
    assert not value_faults(scenario([feature], states=3, tips=100))


@pytest.mark.parametrize("states", [1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 32, 40])
def test_numbers_of_states(states):
    assert not value_faults(scenario([], seed=states, states=states, tips=6))


def test_features_all_together():
    assert not value_faults(scenario(EVERYTHING, states=4, tips=30, extreme=False))


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_with_many_states(feature):
    assert not value_faults(scenario([feature], states=18, tips=5, extreme=False))
