import json
import math

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.conclusions.clades import Clades, gamma, imbalance
from commands import run

BISSE = cf.BiSSE(["a", "b"], sampling=1)
LADDER = cf.Tree.from_newick("(((a:1,b:1):1,c:2):2,d:4);")


def test_statistics_of_a_small_tree():
    assert imbalance(LADDER) == pytest.approx(9 / 4 - 2 * (1 / 2 + 1 / 3 + 1 / 4))
    assert imbalance(cf.Tree.from_newick("(a:1,b:1,c:1,d:1,e:1);")) == pytest.approx(0)
    # Lengths of 4, 7 and 11 have grown by the second split, the third and the present.
    assert gamma(LADDER) == pytest.approx(((4 + 7) / 2 - 11 / 2) / (11 * math.sqrt(1 / 24)))
    shares = np.array([[1, 0], [0, 1], [0, 0], [0, 1]])
    assert Clades(LADDER).changes(shares) == pytest.approx(1 / 2 + 1 / 2 + 1 / 6 + 1 / 3)


def test_statistics_are_centred_under_pure_birth():
    trees = [each.tree for each in cf.simulate_many(cf.Process(["x"], birth=1), 400, tips=50, seed=1)]
    gammas = [gamma(tree) for tree in trees]
    assert abs(np.mean(gammas)) < 0.15 and np.std(gammas) == pytest.approx(1, abs=0.1)
    assert abs(np.mean([imbalance(tree) for tree in trees])) < 0.1


def test_the_true_model_passes(dependent, tmp_path):
    fit = cf.fit(BISSE, dependent.tree, dependent.traits, starts=2, seed=1)
    result = cf.adequacy(fit, 99, seed=1, checkpoint=tmp_path / "run")
    assert list(result.table.index) == ["imbalance", "gamma", "lineages", "frequency[b]", "scatter"]
    assert result.table.loc["frequency[b]", "observed"] == (dependent.tip_states == "b").mean()
    assert result.lineages["observed"].iloc[0] == 250 and not result.misfits
    result.save(tmp_path / "saved")
    for copy in (cf.load(tmp_path / "saved"), cf.adequacy(fit, 99, seed=1, threads=1)):
        assert copy.replicates.equals(result.replicates) and repr(copy) == repr(result)


def test_one_rate_fails_on_a_tree_with_a_fast_clade(uneven):
    result = cf.adequacy(cf.fit(cf.BirthDeath(sampling=1).fix({"death": 0}), uneven.tree, seed=1), 99, seed=1)
    assert result.table.loc["imbalance", "p_value"] == 0.02
    assert "less balanced" in repr(result) and "crowd more towards the present" in repr(result)
    assert "For its size, the tree is older" in repr(result) and np.all(result.curves[:, 0] == 120)


def test_a_trait_alone_is_checked_on_its_own_tree(dependent):
    too_fast = cf.fit(cf.Mk(["a", "b"]).fix({"transition[*]": 20}), dependent.tree, dependent.traits, seed=1)
    result = cf.adequacy(too_fast, 59, seed=1)
    assert list(result.table.index) == ["frequency[b]", "scatter"] and "more clustered" in repr(result)
    with pytest.raises(cf.InputError, match="Mk takes the tree"):
        _ = result.lineages


def test_each_replicate_of_a_posterior_has_its_own_draw(tmp_path):
    # With no split below the root's, a tip leaves the root's state with a chance that is known for each draw.
    tree = cf.Tree.from_newick(f"({','.join(f't{tip}:1' for tip in range(400))});")
    traits = dict.fromkeys(tree.tip_names[:9], "a") | {"t9": "b"}
    model = cf.Mk(["a", "b"]).fix({"transition[b->a]": 0})
    posterior = cf.sample(model, tree, traits, chains=1, ess=100, seed=1)
    posterior.save(tmp_path / "posterior")
    result = cf.adequacy(posterior, 400, seed=1)
    rates = posterior.draws.to_numpy()[np.arange(400) * len(posterior.draws) // 400, 0]
    chances, found = -np.expm1(-rates), result.replicates["frequency[b]"]
    slope, _ = np.polyfit(chances, found, 1)
    assert slope == pytest.approx(1, abs=0.3) and found.mean() == pytest.approx(chances.mean(), abs=0.02)
    printed = run(["adequacy", tmp_path / "posterior", "-n", 400, "--seed", 1]).stdout
    assert "400 posterior predictive replicates" in printed and printed.split() == repr(result).split()


def test_a_joint_fit_fails_on_the_clade_that_the_shared_rate_does_not_suit(tmp_path):
    model, clades = cf.Mk(["a", "b"]).tie("transition[*]"), {}
    for name, tips, rate in (("large", 1500, 0.02), ("restless", 60, 5)):
        tree = cf.simulate(cf.Process(["x"], birth=1), tips=tips, seed=1).tree
        traits = cf.simulate(cf.Process(["a", "b"], transitions=rate), tree, seed=1).traits
        clades[name] = cf.Likelihood(model, tree, traits)
    joint = cf.fit_jointly(clades, shared="*", starts=1, seed=1)
    result = cf.adequacy(joint, 99, seed=1, checkpoint=tmp_path / "run")
    assert result.table.loc[("restless", "scatter"), "p_value"] == 0.02
    assert any(misfit.startswith("restless: States are less clustered") for misfit in result.misfits)
    assert result.clades["large"].table.loc["scatter", "median"] < 0.2
    joint.save(tmp_path / "joint")
    asked = ["adequacy", tmp_path / "joint", "-n", 99, "--seed", 1, "--threads", 1, "--save", tmp_path / "x"]
    assert json.loads(run([*asked, "--json"]).stdout) == result.to_dict()
    assert repr(cf.load(tmp_path / "x")) == repr(result)
    run(["plot", tmp_path / "x", "-o", tmp_path / "x.svg"])
    assert "restless" in (tmp_path / "x.svg").read_text()
