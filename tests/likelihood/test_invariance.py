"""What must not change the likelihood: the order of children, the unit of time, the number of threads."""

from dataclasses import replace

import numpy as np
import pytest
from kernel import ONES, likelihood_of
from plain.scenarios import FEATURES, scenario


def renumbered(case, random):
    """Other numbers for the nodes, which gives children another order."""
    data, tips = case.data, len(case.records)
    ranks = random.random(len(data.parents))
    for node, parent in enumerate(data.parents[:-1]):
        ranks[parent] = max(ranks[parent], ranks[node] + random.random())
    order = np.concatenate([random.permutation(tips), tips + np.argsort(ranks[tips:])])
    numbers, shuffled = np.append(np.argsort(order), -1), order[:tips]
    moved = {"ages": data.ages[order], "classes": data.classes[order], "unknown": data.unknown[shuffled]}
    data = replace(data, parents=numbers[data.parents[order]], matches=data.matches[shuffled], **moved)
    return replace(case, data=data, records=case.records[shuffled])


def evaluate(case, threads=1, unit=1.0):
    return likelihood_of(case, "equal", "none", unit=unit).value_and_gradient(ONES, threads)


@pytest.mark.parametrize("feature", FEATURES)
def test_order_of_children(feature):
    case = scenario([feature], seed=2, tips=200)
    (value, _), (other, _) = evaluate(case), evaluate(renumbered(case, np.random.default_rng(0)))
    assert other == pytest.approx(value, abs=1e-7, rel=0)


@pytest.mark.parametrize("feature", sorted(set(FEATURES) - {"oldest_age"}))
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_unit_of_time(feature, unit):
    case = scenario([feature], seed=3, tips=50, extreme=False)
    tips, ages = len(case.records), case.data.ages
    fossils = ages[:tips] > 0
    ancestors = fossils & (ages[:tips] == ages[case.data.parents[:tips]])
    # The density has one factor of 1 / time for each event whose age is recorded.
    events = 0 if case.is_mk else tips - 1 - ancestors.sum() + fossils.sum()
    (value, gradient), (scaled, scaled_gradient) = evaluate(case), evaluate(case, unit=unit)
    assert scaled + events * np.log(unit) == pytest.approx(value, abs=1e-7, rel=0)
    np.testing.assert_allclose(scaled_gradient, gradient, atol=1e-6, rtol=1e-7)


@pytest.mark.parametrize(
    ("features", "states", "tips"),
    [
        ([], 2, 30_000),
        (["hidden", "clades", "fossils", "pulses", "linear", "polytomies"], 4, 20_000),
        (["cladogenesis", "oldest_age"], 3, 20_000),
        (["mk"], 20, 5_000),
    ],
)
def test_threads_change_no_digit(features, states, tips):
    case = scenario(features, states=states, tips=tips, extreme=False)
    likelihood = likelihood_of(case, "equal", "none")
    value, gradient = likelihood.value_and_gradient(ONES, 1)
    assert np.isfinite(value)
    for threads in (2, 5):
        assert likelihood.value(ONES, threads) == likelihood.value(ONES, 1)
        other, other_gradient = likelihood.value_and_gradient(ONES, threads)
        assert (other, list(other_gradient)) == (value, list(gradient))
    np.testing.assert_array_equal(likelihood.marginals(ONES, 3), likelihood.marginals(ONES, 1))
