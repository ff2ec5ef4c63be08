import math

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.conclusions.clades import Clades, gamma, imbalance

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
