"""States, rates, counts and maps through the public interface."""

import json
import pickle
from pathlib import Path

import cladeflow as cf
import dendropy
import numpy as np
import pandas as pd
import pytest
from commands import invoke
from plain.cases import CASES
from plain.summaries import z_score
from test_reference import data_of, process_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
HIDDEN = cf.Process(
    states=["a/A", "b/A", "a/B", "b/B"],
    observed=["a", "b", "a", "b"],
    birth=cf.Linear([0, 6], [[1.0, 1.4, 0.5, 2.0], [0.6, 1.0, 1.5, 1.0]]),
    death=[0.2, 0.6, 0.1, 0.9],
    transitions=[[0, 0.3, 0.1, 0], [0.2, 0, 0, 0.1], [0.1, 0, 0, 0.3], [0, 0.1, 0.2, 0]],
    sampling=0.7,
    reveal=0.8,
)


@pytest.fixture(scope="module")
def truth():
    return cf.simulate(HIDDEN.at(0), tips=80, seed=3)


@pytest.fixture(scope="module")
def history(truth):
    return cf.history(HIDDEN, truth.tree, truth.traits)


@pytest.fixture(scope="module")
def fits(truth):
    models = cf.BiSSE(["a", "b"], sampling=0.7), cf.CID(["b", "a"], sampling=0.7)
    return [cf.fit(model, truth.tree, truth.traits, starts=2, seed=1) for model in models]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "marginals" in case])
def test_reference_marginals(name):
    case = CASES[name]
    tree, traits = data_of(case)
    found = cf.ancestral_states(process_of(case), tree, traits, root=cf.Root(**case["root"]))
    assert list(found.columns) == case["process"]["states"]
    rows = found.loc[[tree.node(label) for label in case["marginals"]]]
    np.testing.assert_allclose(rows, list(case["marginals"].values()), rtol=0, atol=1e-7)


def test_an_unknown_tip_has_the_share_of_each_completed_likelihood(truth):
    process, root = cf.Process(**HIDDEN.__getstate__() | {"reveal": None}), cf.Root("equal", "herr_als")
    shown = {tip: state[0] for tip, state in truth.tip_states.items()}
    tip = truth.tree.tip_names[5]
    completed = np.exp([cf.loglik(process, truth.tree, shown | {tip: label}, root=root) for label in "ab"])
    found = cf.history(process, truth.tree, shown | {tip: None}, root=root).tip_states(hidden=False)
    assert found.loc[tip].to_numpy() == pytest.approx(completed / completed.sum(), abs=1e-7)


def test_hidden_classes_sum(history):
    for table in (history.ancestral_states, history.branch_states):
        shown = table()
        np.testing.assert_allclose(table(hidden=False)["b"], shown["b/A"] + shown["b/B"])
    shown, summed = (history.event_counts(hidden=hidden)["expected"] for hidden in (True, False))
    assert summed["transition[a->b]"] == pytest.approx(
        shown[["transition[a/A->b/A]", "transition[a/B->b/B]"]].sum()
    )
    assert "transition[a->a]" not in summed
    assert summed.filter(regex="^speciation").sum() == pytest.approx(79)
    np.testing.assert_allclose(history.branch_event_counts(hidden=False).sum(), summed)


def test_rates_are_those_of_the_states_at_each_age(truth, history):
    """One-child nodes along a branch turn its mean rate into a sum of marginals."""
    tree, (positions, weights) = truth.tree, np.polynomial.legendre.leggauss(12)
    tip = int(np.argmax(np.where(tree.lengths[:80] < 5, tree.lengths[:80], 0)))
    ages, added = (positions + 1) / 2 * tree.lengths[tip], tree.n_nodes + np.arange(12)
    parents = np.concatenate([tree.parents, added[1:], [tree.parents[tip]]])
    parents[tip] = added[0]
    labels = {node: f"n{node}" for node in added.tolist()}
    cut = cf.Tree.from_arrays(parents, ages=np.append(tree.ages, ages), names=tree.tip_names, labels=labels)
    chances = cf.ancestral_states(HIDDEN, cut, truth.tip_data).to_numpy()
    along = chances[[cut.node(label) for label in labels.values()]]
    births, deaths = HIDDEN.birth_and_death(ages)
    for name, rates in (("birth", births), ("death", deaths), ("net", births - deaths)):
        mean, square = (weights @ (along * rates**power).sum(axis=1) / 2 for power in (1, 2))
        found = history.branch_rates.loc[tip, [name, f"{name}_sd"]].to_numpy()
        assert found == pytest.approx([mean, np.sqrt(square - mean**2)], rel=1e-6)
    np.testing.assert_allclose(history.tip_rates["birth"], chances[:80] @ [1.0, 1.4, 0.5, 2.0])


def test_unseen_speciations_have_their_closed_form(truth):
    birth, death, sampling, tree = 1.0, 0.4, 0.5, truth.tree
    process = cf.Process(["x"], birth=birth, death=death, sampling=sampling)

    def integral(age):  # Of 2 λ E, from the present.
        net = birth - death
        return 2 * birth * age - 2 * np.log1p(sampling * birth / net * np.expm1(net * age))

    found = cf.history(process, tree).branch_event_counts()["unseen speciation[x->x,x]"][:-1]
    np.testing.assert_allclose(found, integral(tree.ages[tree.parents[:-1]]) - integral(tree.ages[:-1]), 1e-7)


def test_rates_through_time_match_maps(history):
    tree = history.tree
    clade = int(np.flatnonzero(tree.tip_counts() > 20)[0])
    table, maps = history.rates_through_time(clade, points=6), history.stochastic_maps(300, seed=1)
    inside = [node for node in range(clade) if clade in _ancestors(tree, node)]
    means = np.empty((len(maps), 6))
    for number in range(len(maps)):
        nodes, feet, tops, states = (np.asarray(column) for column in _segments(maps, number))
        for row, age in enumerate(table.index):
            alive = np.isin(nodes, inside) & ((feet < age) & (age <= tops) if age else feet == 0)
            means[number, row] = _births(age)[states[alive]].mean()
    assert np.all(abs(z_score(means, table["birth"])) < 4)
    covered = (table["birth_lower"].to_numpy() - 1e-9 <= means) & (
        means <= table["birth_upper"].to_numpy() + 1e-9
    )
    assert 0.92 < covered[:, :4].mean() < 0.98


def _births(age):
    return np.array([np.interp(age, [0, 6], ends) for ends in ((1, 0.6), (1.4, 1), (0.5, 1.5), (2, 1))])


def _segments(maps, number):
    segments = maps.segments(number)
    return segments["node"], segments["age"], segments["top"], segments["state"].cat.codes


def _ancestors(tree, node):
    while (node := tree.parents[node]) >= 0:
        yield node


def test_the_tables_of_maps_agree(history):
    maps, lengths = history.stochastic_maps(2000, seed=1, hidden=False), history.tree.lengths.copy()
    lengths[-1] = 0
    expected = history.event_counts(hidden=False)["expected"]
    assert abs(z_score(maps.counts["a->b"], expected["transition[a->b]"])) < 4
    np.testing.assert_allclose(maps.frequencies, history.ancestral_states(hidden=False), atol=0.05)
    assert np.all(abs(z_score(maps.times, (lengths @ history.branch_states(hidden=False)).to_numpy())) < 4)
    segments = maps.segments(7)
    times = (segments["top"] - segments["age"]).groupby(segments["state"], observed=False).sum()
    np.testing.assert_allclose(times, maps.times.loc[7])
    assert maps.changes.groupby("map").size().sum() == maps.counts.to_numpy().sum()
    assert maps.changes.query("map == 7")["age"].is_monotonic_decreasing


@pytest.mark.parametrize("length", [1e-3, 1e-14, 1e-200])
def test_changes_that_a_tiny_edge_must_hold(length):
    """Five changes lie between the two tips, and each place for them is as likely as any other."""
    chain = cf.Process(list("abcdef"), transitions=np.eye(6, k=1) + np.eye(6, k=-1))
    tree = cf.Tree.from_arrays([2, 2, -1], ages=[0, 0, length], names=["x", "y"])
    history = cf.history(chain, tree, {"x": "a", "y": "f"}, root=cf.Root("equal"))
    maps = history.stochastic_maps(2000, seed=1)
    assert maps.counts.sum(axis=1).eq(5).mean() > 0.999
    assert history.branch_changes["expected"][:2].to_numpy() == pytest.approx([2.5, 2.5], rel=1e-4)
    np.testing.assert_allclose(maps.frequencies.loc[2], np.array([1, 5, 10, 10, 5, 1]) / 32, atol=0.04)
    quartiles = np.quantile(maps.changes["age"] / length, [0.25, 0.5, 0.75])
    np.testing.assert_allclose(quartiles, [0.25, 0.5, 0.75], atol=0.02)


@pytest.mark.parametrize(
    "name", ["hard_star500", "hard_survival_underflow", "hard_stiff", "hard_chain16_ends"]
)
def test_hard_cases(name):
    case = CASES[name]
    history = cf.history(process_of(case), *data_of(case), root=cf.Root(**case["root"]))
    maps, counts = history.stochastic_maps(20, seed=1), history.event_counts()
    drawn, expected = maps.counts.sum(axis=1), counts.query("event == 'transition'")["expected"].sum()
    assert abs(drawn.mean() - expected) <= 1.2 * drawn.std() + 0.2
    assert counts.query("event == 'speciation'")["expected"].sum() == pytest.approx(history.tree.n_tips - 1)
    assert np.all(np.take_along_axis(history.ancestral_states().to_numpy().T, maps.state_numbers, 0) > 0)


def test_nodes_beyond_the_oldest_age_have_no_values(truth):
    age = truth.tree.root_age / 2
    history = cf.history(HIDDEN, truth.tree, truth.traits, root=cf.Root(oldest_age=age))
    beyond, maps = truth.tree.ages >= age, history.stochastic_maps(3, seed=1)
    for table in (
        history.ancestral_states(),
        history.branch_states(),
        history.branch_rates,
        maps.frequencies,
    ):
        assert np.array_equal(table.isna().any(axis=1), beyond)
    assert np.array_equal(history.rates_through_time(points=4)["birth"].isna(), [0, 0, 1, 1])
    assert maps.times.loc[0].sum() == pytest.approx(
        np.diff(truth.tree.ages[[range(158), truth.tree.parents[:-1]]].clip(0, age), axis=0).sum()
    )


def test_weighted_fits_average_by_name(fits):
    pairs = [(3, fits[0]), (1, fits[1])]
    both = cf.history(pairs)
    own = [fit.ancestral_states(hidden=False)[["a", "b"]] for fit in fits]
    np.testing.assert_allclose(cf.ancestral_states(pairs), 0.75 * own[0] + 0.25 * own[1])
    first, second = (fit.tip_rates for fit in fits)
    between = 0.75 * 0.25 * (first["net"] - second["net"]) ** 2
    np.testing.assert_allclose(both.tip_rates["net"], 0.75 * first["net"] + 0.25 * second["net"])
    within = 0.75 * first["net_sd"] ** 2 + 0.25 * second["net_sd"] ** 2
    np.testing.assert_allclose(both.tip_rates["net_sd"] ** 2, within + between, atol=1e-7)
    maps = both.stochastic_maps(1500, seed=1)
    np.testing.assert_allclose(maps.frequencies, both.ancestral_states(), atol=0.06)
    last = maps.changes.groupby(["map", "node"]).last()
    assert np.array_equal(maps.state_numbers[tuple(np.transpose(last.index.tolist()))], last["to"].cat.codes)


def test_a_posterior_averages_over_its_draws(truth, fits):
    posterior = cf.sample(fits[0].model, truth.tree, truth.traits, seed=1, ess=50, chains=2)
    draws = posterior.draws.iloc[np.arange(3) * len(posterior.draws) // 3]
    each = [
        cf.ancestral_states(posterior.model, truth.tree, truth.traits, params=row, root=posterior.root)
        for row in draws.to_dict("records")
    ]
    np.testing.assert_allclose(posterior.history(draws=3).ancestral_states(), np.mean(each, axis=0))
    known = posterior.history(draws=40).tip_rates[
        posterior.ancestral_states()["a"][:80].to_numpy() > 1 - 1e-9
    ]
    used = posterior.draws["birth[a]"].iloc[np.arange(40) * len(posterior.draws) // 40]
    assert known["birth_sd"].to_numpy() == pytest.approx(used.std(), rel=0.02)


def test_files(history, tmp_path):
    history.write(tmp_path / "nodes.csv", hidden=False)
    table = pd.read_csv(tmp_path / "nodes.csv", index_col="node")
    np.testing.assert_allclose(table["p.b"], history.ancestral_states(hidden=False)["b"])
    history.write(tmp_path / "nodes.nex")
    read = dendropy.Tree.get(path=tmp_path / "nodes.nex", schema="nexus")
    root, states = read.seed_node.annotations.values_as_dict(), history.ancestral_states().iloc[-1]
    assert (root["state"], float(root["p.a_A"])) == (states.idxmax(), pytest.approx(states["a/A"]))

    maps = history.stochastic_maps(2, seed=1)
    maps.write(tmp_path / "map.nex", 1)
    times = dict.fromkeys(HIDDEN.states, 0.0)
    for node in dendropy.Tree.get(path=tmp_path / "map.nex", schema="nexus"):
        times[node.annotations.values_as_dict()["state"]] += node.edge.length or 0
    assert times == pytest.approx(maps.times.loc[1].to_dict())


def test_states_without_letters_keep_their_annotations(tmp_path):
    process, tree = cf.Process(["+", "-"], transitions=0.1), cf.Tree.from_newick("(a:1,b:2);")
    cf.history(process, tree, {"a": "+", "b": "-"}).write(tmp_path / "tree.nex")
    tip = dendropy.Tree.get(path=tmp_path / "tree.nex", schema="nexus").leaf_nodes()[1]
    assert (tip.annotations.get_value("state"), float(tip.annotations.get_value("p2."))) == ("-", 1)


def test_saving_and_pickling(history, tmp_path):
    maps = history.stochastic_maps(3, seed=1)
    for name, result in (("history", history), ("stochastic_maps", maps)):
        result.save(tmp_path / name)
        copies = cf.load(tmp_path / name), pickle.loads(pickle.dumps(result))
        assert {repr(copy) for copy in copies} == {repr(result)}
    old = cf.load(FIXTURES / "history.cladeflow")
    assert old.ancestral_states().loc[2].tolist() == pytest.approx([0.5, 0.5])
    assert cf.load(FIXTURES / "stochastic_maps.cladeflow").frequencies.loc[0].tolist() == [1, 0]


def test_refusals(truth, fits):
    mk = cf.history(cf.Process(["a", "b"], transitions=0.1), truth.tree, truth.traits)
    other = cf.fit(cf.BirthDeath(sampling=1), truth.tree.keep_tips(truth.tree.tip_names[:40]), seed=1)
    for call, words in [
        (lambda: mk.tip_rates, "no rates of speciation"),
        (lambda: mk.stochastic_maps(0), "number of maps"),
        (lambda: mk.stochastic_maps(10**8), "past the limit"),
        (lambda: cf.ancestral_states(cf.Process(["a", "b"]), truth.tree, truth.traits), "impossible"),
        (
            lambda: cf.history(cf.Process(["a", "b"]), truth.tree, truth.traits).stochastic_maps(),
            "impossible",
        ),
        (lambda: cf.history(HIDDEN), "needs a tree"),
        (lambda: cf.history(fits[0], truth.tree), "its own tree"),
        (lambda: cf.history(fits), "list of .weight, fit"),
        (lambda: cf.history([(1, fits[0]), (1, other)]), "different trees"),
        (lambda: cf.ancestral_states([(1, fit) for fit in fits], hidden=True), "different hidden classes"),
    ]:
        with pytest.raises(cf.InputError, match=words):
            call()


def test_command(fits, tmp_path):
    fits[1].save(tmp_path / "fit")
    arguments = [
        "history",
        str(tmp_path / "fit"),
        "--no-hidden",
        "--maps",
        "5",
        "--out",
        str(tmp_path / "out"),
    ]
    result = invoke([*arguments, "--seed", "1", "--json"])
    record = json.loads(result.stdout)
    assert record["ancestral_states"]["a"] == pytest.approx(
        fits[1].ancestral_states(hidden=False)["a"].tolist()
    )
    assert record["map_counts"] == fits[1].stochastic_maps(5, seed=1, hidden=False).counts.to_dict("list")
    assert len(list((tmp_path / "out").iterdir())) == 7
    again = invoke(arguments)
    assert (again.exit_code, "--overwrite" in again.stderr) == (2, True)
    assert "Expected changes of state" in invoke(arguments[:2]).stdout
