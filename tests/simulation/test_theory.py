"""Simulated trees and traits against closed forms and matrix exponentials."""

import cladeflow as cf
import numpy as np
import pytest
from plain.summaries import z_score
from scipy import stats
from scipy.linalg import expm

METHODS = ["gillespie", "reconstructed"]
GENERATOR = np.array([[-1.3, 1.0, 0.3], [0.2, -0.2, 0], [0.5, 2.0, -2.5]])
STATES = ["a", "b", "c"]


def birth_death(birth, death, sampling=1.0):
    return cf.Process(["x"], birth=birth, death=death, sampling=sampling)


def mean_size(birth, death, sampling, age):
    """The mean number of samples of one lineage, given that it has any. Their number is geometric."""
    return 1 + sampling * birth * np.expm1((birth - death) * age) / (birth - death)


def shares(simulation):
    return np.bincount(simulation.tip_data.kinds, minlength=3) / simulation.tree.n_tips


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rates", [(1.5, 0, 1), (2, 1, 0.3), (1, 1.5, 1)])
def test_tip_counts_and_node_ages(method, rates):
    simulations = cf.simulate_many(birth_death(*rates), 3000, age=2, method=method, seed=1)
    trees = [simulation.tree for simulation in simulations]
    assert {tree.root_age for tree in trees} == {2}
    sizes = stats.nbinom(2, 1 / mean_size(*rates, 2), loc=2)
    edges = np.unique([0, *sizes.ppf(np.linspace(0.1, 0.9, 9)), 1e9]) + 0.5
    counts, _ = np.histogram([tree.n_tips for tree in trees], edges)
    assert stats.chisquare(counts, len(trees) * np.diff(sizes.cdf(edges))).pvalue > 1e-3

    ages = np.concatenate([tree.ages[tree.n_tips : -1] for tree in trees])
    scaled = (1 - 1 / mean_size(*rates, ages)) / (1 - 1 / mean_size(*rates, 2))
    assert stats.kstest(scaled, "uniform").pvalue > 1e-3


def test_the_waits_of_a_pure_birth_tree_and_its_shape():
    trees = [sim.tree for sim in cf.simulate_many(birth_death(2, 0), 2000, tips=9, seed=1)]
    waits = np.array([np.diff(tree.ages[8:]) for tree in trees])
    assert stats.kstest((waits * 2 * np.arange(9, 1, -1)).ravel(), "expon").pvalue > 1e-3
    smaller_sides = [tree.tip_counts()[tree.parents == 16].min() for tree in trees]
    assert stats.chisquare(np.bincount(smaller_sides)[1:]).pvalue > 1e-3


def test_a_high_turnover_tree_is_right_where_its_log_is_replayed():
    simulation = cf.simulate(birth_death(1, 0.99), tips=25_000, seed=1)
    totals, tree = simulation.events.set_index("event")["total"], simulation.tree
    assert totals.sum() > 3_000_000
    assert totals["speciation"] - totals["extinction"] == tree.n_tips - 1
    scaled = 1 - 1 / mean_size(1, 0.99, 1, tree.ages[tree.n_tips : -1])
    assert stats.kstest(scaled / scaled.max(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_a_neutral_trait_follows_its_matrix_exponential(method):
    process = cf.Process(STATES, birth=2, death=1, transitions=GENERATOR, sampling=0.5)
    simulations = cf.simulate_many(process, 3000, age=1.2, root_state=[3, 0, 1], method=method, seed=1)
    expected = np.array([0.75, 0, 0.25]) @ expm(1.2 * GENERATOR)
    assert np.abs(z_score([shares(simulation) for simulation in simulations], expected)).max() < 4


@pytest.mark.parametrize("states", [3, 64])
def test_a_large_tree_reaches_the_stable_mix_of_states(states):
    random = np.random.default_rng(1)
    birth, death, sampling = random.uniform([[2], [0], [0.2]], [[4], [1], [1]], (3, states))
    transitions = random.exponential(12 / states, (states, states)) * (1 - np.eye(states))
    values, vectors = np.linalg.eig((transitions + np.diag(birth - death - transitions.sum(1))).T)
    mix = vectors[:, values.real.argmax()].real * sampling
    process = cf.Process(range(states), birth=birth, death=death, transitions=transitions, sampling=sampling)
    counts = np.bincount(cf.simulate(process, tips=100_000, seed=1).tip_data.kinds)
    assert counts.sum() == 100_000
    expected = 100_000 * mix / mix.sum()
    assert np.abs((counts - expected) / np.sqrt(expected)).max() < 5


def test_rates_that_differ_by_many_orders_keep_their_proportions():
    # A lineage flickers through a state that it leaves a million times faster than anything else happens.
    transitions = {("a", "b"): 1.0, ("b", "a"): 3e6, ("b", "c"): 1e6}
    process = cf.Process(STATES, birth=1.5, transitions=transitions)
    simulations = cf.simulate_many(process, 2000, age=2, root_state="a", method="gillespie", seed=1)
    assert abs(z_score([shares(simulation)[0] for simulation in simulations], np.exp(-0.5))) < 4


def test_survival_does_not_reweigh_the_root():
    process = cf.Process(["safe", "risky"], birth=1, death=[0, 1.5])
    for options in ({"tips": 5}, {"age": 1}, {"age": 1, "method": "gillespie"}):
        simulations = cf.simulate_many(process, 1500, seed=1, **options)
        assert abs(z_score([simulation.state_numbers[-1] for simulation in simulations], 0.5)) < 4


def test_a_root_whose_survival_underflows():
    tree = cf.simulate(birth_death(1, 9), age=200, seed=1).tree
    assert tree.root_age == 200
    assert tree.ages[:-1].max() < 3


def test_mk_tips_have_their_joint_distribution():
    tree = cf.Tree.from_newick("((x:0.3,y:1.1):0.4,z:0);")
    simulations = cf.simulate_many(
        cf.Process(STATES, transitions=GENERATOR), 6000, tree=tree, root_state="c", seed=1
    )
    records = np.array([simulation.tip_data.kinds for simulation in simulations])
    assert set(records[:, 2]) == {2}
    joint = np.einsum("i,ij,ik->jk", expm(0.4 * GENERATOR)[2], expm(0.3 * GENERATOR), expm(1.1 * GENERATOR))
    counts = np.bincount(3 * records[:, 0] + records[:, 1])
    assert stats.chisquare(counts, 6000 * joint.ravel()).pvalue > 1e-3


def test_mk_with_time_a_pulse_and_a_clade():
    tree = cf.Tree.from_newick("((x:1,y:1):1,z:2);")
    swap = np.array([[0.1, 0.9, 0], [0, 0.2, 0.8], [0.7, 0, 0.3]])
    background = cf.Process(
        STATES,
        transitions=cf.Linear([0, 2], [0 * GENERATOR, GENERATOR]),
        pulses=[cf.Pulse(1, transition=swap)],
        clades={cf.Clade(["x"]): cf.Process(STATES, transitions=GENERATOR.T)},
    )
    simulations = cf.simulate_many(background, 6000, tree=tree, root_state="a", seed=1)
    records = np.array([simulation.tip_data.kinds for simulation in simulations])
    reverse = GENERATOR.T * (1 - np.eye(3))
    stem = expm(0.75 * GENERATOR)[0]
    in_clade = stem @ expm(reverse - np.diag(reverse.sum(1)))
    outside = stem @ swap @ expm(0.25 * GENERATOR)
    for tip, expected in enumerate([in_clade, outside, outside]):
        assert stats.chisquare(np.bincount(records[:, tip]), 6000 * expected).pvalue > 1e-3


def test_each_clade_grows_at_its_own_rates_from_its_own_age():
    like = cf.Tree.from_newick("(((a:0.5,b:0.5):0.5,c:1):1,(d:1.5,e:1.5):0.5);")
    rates = {"a": (4, 1, 0.5), "d": (0.5, 0.2, 1)}
    clades = {cf.Clade(["a", "b"]): birth_death(*rates["a"]), cf.Clade(["d", "e"]): birth_death(*rates["d"])}
    sizes = []
    for simulation in cf.simulate_many(cf.Process(["x"], birth=1, clades=clades), 1000, like=like, seed=1):
        tree = simulation.tree
        tops = [tree.mrca(clade.tips) for clade in simulation.process.clades]
        assert list(tree.ages[tree.parents[tops]]) == [1, 2]
        sizes.append(tree.tip_counts()[tops])
    assert np.abs(z_score(sizes, [mean_size(*rates["a"], 1), mean_size(*rates["d"], 2)])).max() < 4
