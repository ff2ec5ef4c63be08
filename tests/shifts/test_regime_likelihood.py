from dataclasses import replace

import cladeflow as cf
import numpy as np
import pytest
from cladeflow import _core
from cladeflow.shifts.prior import RatePrior
from cladeflow.shifts.regime_model import RegimeModel
from plain import regimes as plain

PRIOR = RatePrior(0.3, 0.2)
POINTS = plain.prior_points(0.3, 0.2)


def loglik(model, regimes, shift_rate):
    events = np.array(regimes, float)
    events[:, 0] = model.order.positions[events[:, 0].astype(int)]
    return model.core.loglik(events, shift_rate)


def random_regimes(tree, count, seed, trend=0.0):
    random = np.random.default_rng(seed)
    nodes = random.choice(np.flatnonzero(tree.lengths[:-1]), count)
    places = [(len(tree.parents) - 1, tree.root_age)]
    places += [(node, tree.ages[node] + random.uniform() * tree.lengths[node]) for node in nodes]
    return [(*place, *random.exponential([0.5, 0.3]), trend * random.normal()) for place in places]


def uniform(tree, sampling=1.0):
    return np.full(len(tree.parents), sampling)


EXTINCTION = [
    # Root regime, shift rate, sampling, trend's sd; E, E with no unseen shifts, E of a new regime; digits.
    ((0.15, 0.05, 0), 0.006, 1, 0, (0.328462, 0.326888, 0.370867), (6, 6, 6)),
    ((0.1, 0.2, 0), 0.006, 1, 0, (0.954655, 0.985428, 0.370867), (6, 6, 6)),
    ((0.1, 0.2, 0), 0.05, 0.5, 0, (0.820814, 0.990333, 0.396344), (6, 6, 6)),
    ((0.15, 0.05, -0.03), 0.05, 0.5, 0.032, (0.4155, 0.479567, 0.402), (4, 6, 3)),
]


@pytest.mark.parametrize(("regime", "shift_rate", "sampling", "trend", "expected", "digits"), EXTINCTION)
def test_extinction_has_its_known_values(regime, shift_rate, sampling, trend, expected, digits):
    tree = cf.Tree.from_newick("(a:35.5,b:35.5);")
    model = RegimeModel(tree, uniform(tree, sampling), RatePrior(0.15, 0.05, trend), 1.0)
    for refinement, floor in ((1, 2e-4), (2 if trend else 4, 0)):
        core = replace(model, refinement=refinement).core
        own, new = core.survival(regime, shift_rate)
        found = 1 - np.array([own, core.survival(regime, 0)[0], new])
        assert (abs(found - expected) < np.maximum(10.0 ** -np.array(digits), floor)).all(), found


@pytest.mark.parametrize(
    ("regime", "shift_rate", "sampling", "trend", "varying"),
    [*((*case[:4], 1) for case in EXTINCTION), ((0.1, 0.2, 0), 0.05, 0.5, 0.1, 0.3)],
)
def test_extinction_matches_forward_simulation(regime, shift_rate, sampling, trend, varying):
    tree, runs = cf.Tree.from_newick("(a:35.5,b:35.5);"), 1_000_000
    model = RegimeModel(tree, uniform(tree, sampling), RatePrior(0.15, 0.05, trend, varying), 1.0)
    survival = model.core.survival(regime, shift_rate)[0]
    extinct = _core.RegimeSimulator(
        35.5, regime, (0.15, 0.05, trend, varying), shift_rate, sampling
    ).extinctions(runs, 1)
    assert abs(1 - extinct / runs - survival) < 4 * np.sqrt(survival * (1 - survival) / runs)


def test_one_regime_conditioned_on_itself_is_bamms_value(whales):
    model = RegimeModel(whales, uniform(whales), PRIOR, 1.0, "root")
    assert loglik(model, [(172, whales.root_age, 0.032, 0.005, 0)], 0) == pytest.approx(-320.928, abs=5e-4)


@pytest.mark.parametrize(("seed", "shift_rate", "sampling"), [(1, 0.02, 1), (2, 0.15, 0.3), (3, 0.05, 1e-3)])
def test_constant_regimes_match_the_plain_solver(radiation, seed, shift_rate, sampling):
    fractions, regimes = uniform(radiation, sampling), random_regimes(radiation, 6, seed)
    expected = plain.loglik(radiation, regimes, shift_rate, fractions, POINTS)
    for refinement, tolerance in ((1, 1e-2), (2, 1e-4)):
        model = RegimeModel(radiation, fractions, PRIOR, 3.0, refinement=refinement)
        assert loglik(model, regimes, shift_rate) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_varying_regimes_and_polytomies_match_the_plain_solver(seed):
    tree = cf.Tree.from_newick("(((a:1,b:1,c:1,d:1):5,e:6):4,((f:3,g:3):0,h:3):7,i:10);")
    fractions, regimes = uniform(tree, 0.6), random_regimes(tree, 5, seed, trend=0.2)
    model = RegimeModel(tree, fractions, replace(PRIOR, trend=0.2), 1.0)
    # The plain solver's divisor is that of constant regimes, so it is compared through a difference.
    found, expected = zip(
        *(
            (loglik(model, some, 0), plain.loglik(tree, some, 0, fractions, POINTS))
            for some in (regimes, regimes[:1])
        ),
        strict=True,
    )
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1], abs=1e-3)


@pytest.mark.parametrize("distinct", [3, 21])
def test_sampling_by_branch_matches_the_plain_solver(radiation, distinct):
    fractions, regimes = np.resize(np.geomspace(0.05, 1, distinct), 21), random_regimes(radiation, 4, 5)
    expected = plain.loglik(radiation, regimes, 0.03, fractions, POINTS)
    found = loglik(RegimeModel(radiation, fractions, PRIOR, 1.0), regimes, 0.03)
    assert found == pytest.approx(expected, abs=3e-3)


def test_a_shift_to_the_same_constant_regime_changes_nothing(radiation):
    model, regimes = (
        RegimeModel(radiation, uniform(radiation, 0.5), PRIOR, 1.0),
        random_regimes(radiation, 3, 7),
    )
    root = regimes[0]
    idle = [(int(node), 9.999, *root[2:]) for node in np.flatnonzero(radiation.parents == 20)]
    assert loglik(model, regimes + idle, 0.1) == pytest.approx(loglik(model, regimes, 0.1), abs=1e-11)


def test_swapping_daughters_changes_nothing():
    values = []
    for text in ("(((a:1,b:1):2,c:3):1,(d:2,e:2):2);", "((e:2,d:2):2,(c:3,(b:1,a:1):2):1);"):
        tree = cf.Tree.from_newick(text)
        regimes = [
            (8, 4, 0.2, 0.3, 0.1),
            (tree.mrca(["a", "b"]), 2, 0.9, 0.1, -0.2),
            (tree.node("d"), 1, 0.3, 0, 0),
        ]
        values.append(
            loglik(RegimeModel(tree, uniform(tree, 0.7), replace(PRIOR, trend=0.2), 1.0), regimes, 0.1)
        )
    assert values[0] == pytest.approx(values[1], abs=1e-12)


def test_extinction_never_depends_on_shifts_below(radiation):
    """If it did, the effect of the rates rootward of a shift would vary with that shift's rates."""
    model, burst = RegimeModel(radiation, uniform(radiation, 0.5), PRIOR, 1.0), radiation.mrca(["a", "f"])
    values = [
        [
            loglik(model, [(20, 10, *above, 0), (burst, 2, *below, 0)], 0.05)
            for above in ((0.2, 0.1), (0.1, 0.6))
        ]
        for below in ((1.5, 0.1), (0.3, 2.0))
    ]
    assert np.diff(values[0]) == pytest.approx(np.diff(values[1]), abs=1e-11)
