"""What a simulation returns, and what it refuses."""

import itertools
import pickle
from pathlib import Path

import cladeflow as cf
import numpy as np
import pytest

RATES = {"birth": [1, 2], "death": [0.5, 1], "transitions": [[0, 1], [2, 0]]}
BISSE = cf.Process(["0", "1"], **RATES)
SAMPLED = cf.Process(["0", "1"], **RATES, sampling=[0.1, 0.6])
EVERYTHING = cf.Process(
    ["0/A", "1/A", "1/B"],
    observed=["0", "1", "1"],
    cladogenesis=[("0/A", "0/A", "0/A", 2), ("1/A", "0/A", "1/B", 2), ("1/B", "1/B", "1/A", 3)],
    death=cf.Linear([0, 3], [0.1, 0.6]),
    transitions=0.4,
    sampling=0.5,
    fossil_rate=0.3,
    removal=0.5,
    pulses=[cf.Pulse(1, survival=0.7, transition=np.full((3, 3), 1 / 3))],
)
MK = cf.Process(["0", "1"], transitions=1)
TREE = cf.Tree.from_newick("((a:1,b:1):1,c:2);")


def one_state(**rates):
    return cf.Process(["x"], **rates)


@pytest.mark.parametrize("process", [BISSE, SAMPLED, one_state(birth=1, sampling=0.003)])
@pytest.mark.parametrize("tips", [2, 3, 500])
def test_tips_is_exact_and_no_edge_is_empty(process, tips):
    for simulation in cf.simulate_many(process, 10, tips=tips, seed=1):
        tree = simulation.tree
        assert tree.n_tips == tips
        assert not tree.tip_ages.any()
        assert tree.lengths[:-1].min() > 0
        assert (tree.parents[:-1] > np.arange(tree.n_nodes - 1)).all()
        assert (np.bincount(tree.parents[:-1])[tips:] == 2).all()


@pytest.mark.parametrize("method", ["gillespie", "reconstructed"])
def test_an_age_with_a_size(method):
    simulations = list(cf.simulate_many(SAMPLED, 100, age=4, size=(20, 23), method=method, seed=1))
    assert {simulation.tree.n_tips for simulation in simulations} == {20, 21, 22, 23}
    assert sum(simulation.attempts for simulation in simulations) > 500
    tree = cf.simulate(EVERYTHING, age=2, tips=17, method=method, seed=1).tree
    assert (tree.root_age, np.sum(tree.tip_ages == 0)) == (2, 17)
    assert tree.n_tips > 17


def test_stopping_by_events_counts_all_but_the_root():
    simulation = cf.simulate(BISSE, events=1000, complete=True, seed=1)
    totals = simulation.events.groupby("event", observed=True)["total"].sum()
    assert totals.sum() == 1001
    assert simulation.tree.n_tips == totals["speciation"] + 1
    assert (simulation.tree.tip_ages > 0).sum() == totals["extinction"] == (~simulation.sampled).sum()


def test_the_counts_of_events_belong_to_their_own_tree():
    for simulation in cf.simulate_many(BISSE, 5, tips=60, seed=1):
        events = simulation.events.set_index(["event", "state"])
        assert events.loc["speciation", "total"].sum() - events.loc["extinction", "total"].sum() == 59
        assert list(events.loc["speciation", "in_tree"]) == list(np.bincount(simulation.state_numbers[60:]))


def test_a_complete_tree_holds_the_reconstructed_one():
    def pruned(simulation):
        return simulation.tree.keep_tips(np.array(simulation.tree.tip_names)[simulation.sampled])

    complete = [pruned(each) for each in cf.simulate_many(SAMPLED, 600, age=3, complete=True, seed=1)]
    direct = [each.tree for each in cf.simulate_many(SAMPLED, 6000, age=3, seed=2)]
    assert [tree.root_age for tree in complete] == pytest.approx([3] * 600)
    lengths = [np.array([tree.lengths.sum() for tree in trees]) for trees in (complete, direct)]
    assert abs(lengths[0].mean() - lengths[1].mean()) < 4 * lengths[0].std() / np.sqrt(600)


@pytest.mark.parametrize(
    ("process", "options"),
    [
        (SAMPLED, {"tips": 100}),
        (EVERYTHING, {"age": 3}),
        (EVERYTHING, {"age": 3, "method": "gillespie"}),
        (EVERYTHING, {"age": 3, "complete": True}),
        (MK, {"tree": cf.Tree.from_newick("((a:3,b:1,c:0):2,d:5);")}),
    ],
)
def test_the_history_leads_from_each_node_to_its_daughters(process, options):
    simulation = cf.simulate(process, history=True, seed=3, **options)
    tree, states, history = simulation.tree, simulation.node_states, simulation.history
    assert len(history) > 3
    assert history["age"].is_monotonic_decreasing
    reached = list(states[tree.parents[:-1]])
    for node, age, before, after, _ in history.itertuples(index=False):
        assert tree.ages[node] <= age <= tree.ages[tree.parents[node]]
        assert reached[node] == before
        reached[node] = after
    assert reached == list(states[:-1])
    events = simulation.events
    assert (
        events["in_tree"][events["event"] == "transition"].sum() == (history["event"] == "transition").sum()
    )
    assert events["total"].isna().all() == (options == {"age": 3})


def test_traits_show_labels_and_the_truth_shows_states():
    simulation = cf.simulate(EVERYTHING, age=3, seed=1)
    assert set(simulation.tip_states) == set(EVERYTHING.states)
    assert dict(simulation.traits.to_series()) == {
        tip: state[0] for tip, state in simulation.tip_states.items()
    }


@pytest.mark.parametrize(
    ("root_state", "states"), [("1/B", {2}), (1, {1, 2}), ({"0": 1}, {0}), ([1, 0, 2], {0, 2})]
)
def test_the_root_state(root_state, states):
    simulations = cf.simulate_many(EVERYTHING, 50, age=1, root_state=root_state, seed=1)
    assert {simulation.state_numbers[-1] for simulation in simulations} == states


def test_a_root_state_that_leads_nowhere_gives_way_to_one_that_does():
    process = cf.Process(["doomed", "barren", "fine"], birth=[1, 0, 1], death=[5, 0, 0])
    simulations = cf.simulate_many(process, 8, tips=100, seed=1)
    assert {simulation.node_states.iloc[-1] for simulation in simulations} == {"fine"}


def test_a_seed_gives_the_same_trees_however_they_are_drawn():
    def newicks(**options):
        return [each.tree.to_newick() for each in cf.simulate_many(EVERYTHING, 40, age=2, **options)]

    serial = newicks(seed=7, threads=1)
    assert serial == newicks(seed=7, threads=3)
    assert len(set(serial + newicks(seed=8))) == 80
    assert serial[0] == cf.simulate(EVERYTHING, age=2, seed=7).tree.to_newick()
    simulator = pickle.loads(pickle.dumps(cf.Simulator(EVERYTHING, age=2)))
    assert serial[31] == simulator.draw(7, 31).tree.to_newick()
    unseeded = simulator.draw()
    assert unseeded.tree == simulator.draw(unseeded.seed).tree


def test_many_are_drawn_as_they_are_read():
    assert len(list(itertools.islice(cf.simulate_many(BISSE, 10**15, tips=50), 100))) == 100


def test_a_simulation_pickles_and_saves(tmp_path):
    simulation = cf.simulate(EVERYTHING, age=2, history=True, complete=True, seed=1)
    simulation.save(tmp_path / "simulation")
    for copy in (pickle.loads(pickle.dumps(simulation)), cf.load(tmp_path / "simulation")):
        assert copy.tree == simulation.tree
        assert copy.traits.to_series().equals(simulation.traits.to_series())
        assert repr(copy) == repr(simulation)
        for part in ("history", "events", "tip_states"):
            assert getattr(copy, part).equals(getattr(simulation, part))


def test_a_saved_simulation_still_loads():
    simulation = cf.load(Path(__file__).parents[1] / "fixtures" / "simulation.cladeflow")
    assert (simulation.tree.n_tips, simulation.seed) == (5, 1)
    assert simulation.traits.to_series().tolist() == simulation.tip_states.tolist()
    assert simulation.events["in_tree"][simulation.events["event"] == "speciation"].sum() == 4


def test_sampled_ancestors_can_be_left_out():
    def empty_edges(**options):
        return np.sum(cf.simulate(EVERYTHING, age=3, seed=1, **options).tree.lengths[:-1] == 0)

    assert empty_edges() > 0 == empty_edges(sampled_ancestors=False)


SPLIT = one_state(birth=1, clades={cf.Clade(["a", "b"]): one_state(birth=2)})


@pytest.mark.parametrize(
    ("process", "options", "message"),
    [
        (BISSE, {}, "Say when to stop"),
        (BISSE, {"tips": 5, "events": 5}, "Say when to stop"),
        (BISSE, {"tips": 1}, "tips is 1"),
        (BISSE, {"tips": 2.5}, "whole number"),
        (BISSE, {"tips": 10**9}, "between 2 and"),
        (BISSE, {"age": 0}, "older than the present"),
        (BISSE, {"age": float("nan")}, "finite"),
        (BISSE, {"events": 5, "size": (2, 9)}, "when to stop"),
        (BISSE, {"age": 1, "size": (9, 2)}, "most tips"),
        (BISSE, {"age": 1, "size": (1, 2, 3)}, "fewest, most"),
        (BISSE, {"age": 1, "size": (2, 5), "tips": 9}, "tips is 9"),
        (BISSE, {"tips": 5, "method": "reconstructed"}, "needs age"),
        (BISSE, {"tips": 5, "root_state": "2"}, "the states are 0, 1"),
        (BISSE, {"tips": 5, "root_state": [0, 0]}, "all 0"),
        (BISSE, {"tips": 5, "seed": -1}, "seed"),
        (BISSE, {"tree": TREE}, "grows its own tree"),
        (BISSE, {"tree": 100}, "must be a tree"),
        (one_state(birth=1e-310), {"tips": 5}, "unit of time"),
        (one_state(birth=1e308), {"events": 5}, "unit of time"),
        (MK, {"tips": 5}, "given tree"),
        (MK, {"tree": "tree.nwk"}, "must be a tree"),
        ("BiSSE", {"tips": 5}, "needs a cf.Process"),
        (EVERYTHING, {"events": 5}, "depend on age"),
        (EVERYTHING, {"tips": 20_000}, "give a range"),
        (BISSE, {"age": 5, "oldest_age": 2}, "like="),
        (EVERYTHING, {"age": 1, "complete": True, "sampled_ancestors": False}, "drop_tips"),
        (SPLIT, {"age": 1}, "like="),
        (SPLIT, {"like": TREE, "complete": True}, "no complete tree"),
        (one_state(birth=0, death=1), {"tips": 5}, "cannot split"),
        (one_state(birth=1, sampling=0), {"age": 1}, "ever sampled"),
        (one_state(birth=1, sampling=1e-9), {"tips": 5}, "living lineages"),
    ],
)
def test_refusals(process, options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.simulate(process, **options)


FLICKERING = cf.Process(
    ["a", "b", "c"], cladogenesis=[("a", "b", "b", 1)], transitions={("b", "c"): 1, ("c", "b"): 1}
)


@pytest.mark.parametrize(
    ("process", "options", "message"),
    [
        (one_state(birth=1, death=3), {"tips": 1000}, "nearly always dies out"),
        (one_state(birth=1), {"age": 100}, "outgrow memory"),
        (one_state(birth=1), {"age": 1, "size": (5000, 6000)}, "too small"),
        (FLICKERING, {"tips": 10}, "going nowhere"),
        (cf.Process(["0", "1"], transitions=1e12), {"tree": TREE}, "changes too often"),
    ],
)
def test_a_hopeless_simulation_ends(process, options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.simulate(process, seed=1, **options)
