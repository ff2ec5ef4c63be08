import cladeflow as cf
import pytest


@pytest.fixture(scope="module")
def trees():
    process = cf.Process(["x"], birth=1.0, death=0.5)
    return [cf.simulate(process, tips=tips, seed=tips).tree for tips in (60, 90, 150)]


def test_a_set_gives_each_trees_own_fit_and_survives_a_bad_tree(trees, tmp_path):
    model = cf.BirthDeath(sampling=cf.Richness(200))
    undated = cf.Tree.from_newick("((a:1,b:2):1,c:9);")
    with pytest.warns(cf.FitWarning):
        fits = cf.fit_trees(model, [trees[0], undated, *trees[1:]], seed=1, checkpoint=tmp_path / "trees")
    assert list(fits.table.index) == [0, 2, 3]
    assert list(fits.table.birth) == pytest.approx(
        [cf.fit(model, tree, seed=1).params["birth"] for tree in trees], rel=1e-4
    )
    assert "Tree 1 has no fit: The tree is not dated" in repr(fits)


def test_pooled_intervals_hold_both_kinds_of_error(trees):
    model = cf.BirthDeath(sampling=1)
    alone = cf.fit(model, trees[2], seed=1).intervals(method="wald")
    assert cf.fit_trees(model, [trees[2]] * 3, seed=1).intervals().to_numpy() == pytest.approx(
        alone.to_numpy(), rel=1e-4
    )
    tree = trees[2]
    older = cf.Tree.from_arrays(tree.parents, lengths=tree.lengths * 3, names=tree.tip_names)
    pooled = cf.fit_trees(model, [tree, older], seed=1).intervals().loc["birth"]
    assert pooled.lower < alone.estimate["birth"] / 3 and alone.upper["birth"] < pooled.upper


def test_a_shared_rate_of_pure_birth_has_its_closed_form(trees):
    model = cf.BirthDeath(sampling=1).fix({"death": 0})
    clades = {name: cf.Likelihood(model, tree) for name, tree in zip("xyz", trees, strict=True)}
    fit = cf.fit_jointly(clades, shared="birth", seed=1)
    rate = sum(tree.n_tips - 2 for tree in trees) / sum(tree.lengths[:-1].sum() for tree in trees)
    assert fit.names == ("birth",)
    assert fit.params["birth"] == pytest.approx(rate, rel=1e-5)


def test_sharing_lies_between_all_and_nothing(trees):
    samplings = {"x": 1, "y": 0.5, "z": 0.8}
    clades = {
        name: cf.Likelihood(cf.BirthDeath(sampling=share), tree)
        for (name, share), tree in zip(samplings.items(), trees, strict=True)
    }
    nothing, some, everything = (
        cf.fit_jointly(clades, shared=shared, seed=1) for shared in ([], "death", "*")
    )
    assert nothing.loglik == pytest.approx(
        sum(cf.fit(each.model, each.tree, seed=1).loglik for each in clades.values())
    )
    assert everything.loglik < some.loglik < nothing.loglik
    with pytest.raises(cf.InputError, match="aicc side by side"):
        cf.compare([some, nothing])
    with pytest.raises(cf.InputError, match=r"joint.histories\[name\]"):
        cf.plot.tree(some)
    assert some.names == ("birth@x", "death", "birth@y", "birth@z")
    assert some.loglik == pytest.approx(
        sum(cf.loglik(some.processes[name], each.tree) for name, each in clades.items())
    )
    row = some.intervals("net_diversification@x - net_diversification@y").iloc[0]
    assert row.lower < row.estimate == pytest.approx(some.params["birth@x"] - some.params["birth@y"])


def test_a_parameter_of_one_clade_cannot_be_shared(trees):
    model = cf.BirthDeath(sampling=1)
    clades = {"x": cf.Likelihood(model, trees[0]), "y": cf.Likelihood(model.fix({"death": 0}), trees[1])}
    with pytest.raises(cf.InputError, match="death cannot be shared"):
        cf.fit_jointly(clades, shared="death")
