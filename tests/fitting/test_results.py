"""What a fit says, keeps and refuses."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.search import starts

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_threads_and_executors_change_no_digit(bisse, small, small_fit):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for run in ({"threads": 1}, {"threads": 3}, {"executor": pool}):
            fit = cf.fit(bisse, small.tree, small.traits, seed=1, **run)
            assert (fit.params, fit.optimum.logliks) == (small_fit.params, small_fit.optimum.logliks)
        assert fit.intervals(executor=pool).equals(small_fit.intervals(threads=1))


def test_a_checkpoint_resumes_and_refuses_another_run(small, tmp_path, monkeypatch):
    model, path = cf.MiSSE(2, sampling=0.8), tmp_path / "starts"
    first = cf.fit(model, small.tree, starts=30, checkpoint=path)
    monkeypatch.delattr(starts.Starts, "climb")
    again = cf.fit(model, small.tree, starts=30, checkpoint=path)
    assert (again.params, again.seed, again.starts) == (first.params, first.seed, 30)
    with pytest.raises(cf.InputError, match="differs in: model"):
        cf.fit(cf.MiSSE(2, sampling=0.7), small.tree, starts=30, checkpoint=path)


def test_a_start_may_be_values_or_a_fit_of_another_model(bisse, small, small_fit):
    data = small.tree, small.traits
    resumed = cf.fit(bisse, *data, start=small_fit, starts=1)
    assert (
        resumed.optimum.evaluations < cf.fit(bisse, *data, start={"birth": 3}, starts=1).optimum.evaluations
    )
    richer = cf.HiSSE(bisse.labels, sampling=0.8, rates="turnover")
    assert cf.fit(richer, *data, start=small_fit, starts=1).loglik >= small_fit.loglik - 1e-6


def test_saving_and_pickling_keep_everything(small_fit, tmp_path):
    small_fit.save(tmp_path / "fit")
    for copy in (cf.load(tmp_path / "fit"), pickle.loads(pickle.dumps(small_fit))):
        assert (repr(copy), copy.to_dict()) == (repr(small_fit), small_fit.to_dict())
        assert copy.intervals("death[a]").equals(small_fit.intervals("death[a]"))


def test_a_saved_fit_prints_without_the_users_function(small, tmp_path):
    def mine(birth=1.0):
        return cf.Process(["x"], birth=float(birth))

    fit = cf.fit(mine, small.tree, seed=1)
    fit.save(tmp_path / "fit")
    loaded = cf.load(tmp_path / "fit")
    assert (repr(loaded), loaded.params) == (repr(fit), fit.params)
    with pytest.raises(cf.InputError, match="needs the Python function mine"):
        loaded.intervals(method="profile")
    assert cf.load(tmp_path / "fit", functions={"mine": mine}).intervals().equals(fit.intervals())


def test_files_saved_earlier_still_load():
    fit, joint, trees = (
        cf.load(FIXTURES / f"{name}.cladeflow") for name in ("fit", "joint_fit", "tree_fits")
    )
    assert fit.likelihood(fit.params) == pytest.approx(fit.loglik, abs=1e-6)
    assert joint.intervals("death").estimate.item() == joint.params["death"]
    assert list(trees.table.loglik) == [each.loglik for each in trees.fits.values()]
    assert all("lnL" in repr(each) for each in (fit, joint, trees))


def test_rates_are_derived_from_the_estimates(small_fit):
    birth, death = small_fit.params["birth[b]"], small_fit.params["death[b]"]
    assert list(small_fit.rates.loc["b"]) == pytest.approx(
        [birth, death, birth - death, birth + death, death / birth]
    )


def test_small_and_lopsided_data_are_said_to_be_so(bisse, small_fit, large):
    assert "data are small (120 tips" in " ".join(small_fit.notes)
    assert cf.fit(bisse, large.tree, large.tip_data, starts=1).notes == ()
    traits = {name: "ab"[number < 200] for number, name in enumerate(large.tree.tip_names)}
    assert "tips in b (200)" in " ".join(cf.fit(cf.Mk(["a", "b"]), large.tree, traits, starts=1).notes)


def test_varying_rates_come_with_the_pulled_speciation_rate(small):
    model = cf.BirthDeath(sampling=0.5)
    varying, constant = (
        cf.fit(model.vary("birth", cf.Epochs([3])), small.tree, seed=1),
        cf.fit(model, small.tree, seed=1),
    )
    assert "cannot be identified from living tips" in " ".join(varying.notes)
    assert "cannot be identified" not in " ".join(constant.notes)
    birth, death, ages = varying.params["birth.epoch1"], varying.params["death"], np.array([0, 1, 2.9])
    net = birth - death
    survival = 0.5 * net / (0.5 * birth + (0.5 * birth - death) * np.exp(-net * ages))
    assert varying.pulled_speciation(ages).to_numpy().ravel() == pytest.approx(birth * survival, rel=1e-8)
    assert varying.rates.birth["epoch2"] == varying.params["birth.epoch2"]


def test_a_search_that_stops_short_says_so(small):
    def cliff(birth=0.01):
        return cf.Process(["x"], birth=birth if birth < 0.05 else -1.0)

    with pytest.warns(cf.FitWarning, match="did not converge"):
        fit = cf.fit(cliff, small.tree, starts=1)
    assert not fit.converged and "DID NOT CONVERGE" in repr(fit)


def test_impossible_data_are_refused(bisse, small):
    with pytest.raises(cf.InputError, match="cannot give these data"):
        cf.fit(bisse.fix({"transition": 0}), small.tree, small.traits)


def test_a_model_with_nothing_free_is_only_evaluated(small_fit, small):
    fit = cf.fit(small_fit.model.fix(small_fit.params), small.tree, small.traits, seed=1)
    assert (fit.n_params, fit.converged, fit.loglik) == (0, True, pytest.approx(small_fit.loglik))
    assert fit.intervals().empty and "0 free parameters" in repr(fit)


@pytest.mark.parametrize("newick", ["(a:1,b:1);", "(a:1,b:1,c:1,d:1);", "((a:0,c:0):1,b:1);"])
def test_tiny_trees_give_a_result_that_warns(newick):
    fit = cf.fit(cf.BiSSE(sampling=1), cf.Tree.from_newick(newick), {"a": "0", "b": "1"}, starts=1, seed=1)
    assert np.isfinite(fit.loglik) and "data are small" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"starts": 0}, "starts"),
        ({"starts": 2.5}, "starts"),
        ({"start": 20}, "For a count, use starts="),
        ({"start": {"birth[c]": 1}}, "matches no parameter"),
        ({"start": {"birth[a]": -1}}, r"start of birth\[a\]"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options(keywords, message, bisse, small):
    with pytest.raises(cf.InputError, match=message):
        cf.fit(bisse, small.tree, small.traits, **keywords)


def test_a_curve_need_only_span_the_part_of_the_tree_that_counts(small):
    cut = small.tree.root_age / 2
    model = cf.BirthDeath(sampling=0.8).vary("birth", cf.Trend("linear", of=cf.Curve([0, cut], [1, 2])))
    fit = cf.fit(model, small.tree, root=cf.Root(oldest_age=cut), seed=1)
    assert "pulled speciation" in repr(fit)
    assert fit.pulled_speciation().index[-1] == fit.to_dict()["pulled_speciation"]["ages"][-1] == cut


def test_polytomies_are_named_however_they_are_written():
    tree = cf.Tree.from_newick("((a:1,b:1,c:1,d:1):1,(e:1,f:1):1);")
    for each in (tree, tree.resolve_polytomies(seed=1)):
        fit = cf.fit(cf.BirthDeath(sampling=1), each, seed=1)
        assert any(note.startswith("Polytomies put 2 of the 5 splits") for note in fit.notes)
    assert "Polytomies" in repr(cf.rate_shifts(tree, sampling=1, starts=1, seed=1))
    binary = tree.drop_tips(["a", "b"])
    assert "Polytomies" not in repr(cf.fit(cf.BirthDeath(sampling=1), binary, seed=1))
