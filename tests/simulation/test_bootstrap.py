"""Replicates that match the observed data, and the intervals that come from them."""

import json
import math
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.fitting import bootstrap
from commands import invoke
from plain.summaries import z_score
from scipy import stats

BISSE = cf.BiSSE(sampling=0.6)
TRUTH = {"birth[0]": 1, "birth[1]": 2, "death": 0.4, "transition": 0.5}
DIFFERENCE = "net_diversification[1] - net_diversification[0]"


@pytest.fixture(scope="module")
def observed():
    return cf.simulate(BISSE.process(TRUTH), tips=200, seed=2)


@pytest.fixture(scope="module")
def fit(observed):
    return cf.fit(BISSE, observed.tree, observed.traits, seed=1)


@pytest.fixture(scope="module")
def result(fit):
    return fit.bootstrap(59, seed=1)


def drawn(fit, count, **options):
    return [replicate.likelihood for replicate in fit.replicates(count, seed=1, **options)]


def test_small_and_lopsided_data_are_said_to_be_so():
    data = cf.simulate(cf.Process(["a", "b"], birth=1, transitions=0.1), tips=40, seed=1)
    traits = {name: "ab"[number < 3] for number, name in enumerate(data.tree.tip_names)}
    model = cf.Mk(["a", "b"], transitions="equal")
    clades = dict.fromkeys(["one", "two"], cf.Likelihood(model, data.tree, traits))
    for fit in cf.fit(model, data.tree, traits, seed=1), cf.fit_jointly(clades, shared="*", seed=1):
        notes = " ".join(fit.bootstrap(3, seed=1).notes())
        assert f"small ({fit.n_tips} tips" in notes and "known tips in b (3)" in notes


def test_pure_birth_has_the_interval_of_theory():
    # Given the size n and the age, the other n - 2 node ages are independent truncated exponentials.
    tree = cf.simulate(cf.Process(["x"], birth=1), tips=40, seed=1).tree
    fit = cf.fit(cf.BirthDeath(sampling=1).fix({"death": 0}), tree, seed=1)
    rate, age = fit.params["birth"], tree.root_age
    ages = stats.truncexpon(rate * age, scale=1 / rate).rvs((20_000, 38), random_state=1)
    exact = 38 / (2 * age + ages.sum(axis=1))
    result = fit.bootstrap(400, band=0, seed=1)
    assert stats.ks_2samp(result.values("birth"), exact).pvalue > 1e-3
    interval = result.intervals(level=0.8).loc["birth"]
    assert list(interval) == pytest.approx([rate, *np.quantile(exact, [0.1, 0.9])], rel=0.03)
    assert result.accepted == pytest.approx(stats.nbinom(2, np.exp(-rate * age)).pmf(38), rel=0.2)


def test_intervals_are_order_statistics_also_of_derived_quantities(fit, result):
    table = result.replicates
    difference = table["birth[1]"] - table["death[1]"] - table["birth[0]"] + table["death[0]"]
    intervals = result.intervals({"difference": DIFFERENCE, "birth[0]": "birth[0]"}, level=0.9)
    assert list(intervals.columns) == ["estimate", "lower", "upper"]
    assert list(intervals.loc["difference"]) == pytest.approx(
        [fit.value(DIFFERENCE), *np.sort(difference)[[2, -3]]]
    )
    assert list(result.intervals().index) == list(fit.names)
    assert "59 replicates, 0 failed" in repr(result)
    assert "182 to 220 tips" in repr(result)
    assert "only their range" in result.text(level=0.99)


def test_replicates_match_in_age_size_and_what_is_missing(observed):
    model = cf.MuSSE(["a", "b", "c"], transitions="equal", depends="neither", sampling=cf.Richness(400))
    states = np.random.default_rng(1).choice(["a", "b", "c", "a|b", None], 200, p=[0.3, 0.1, 0.2, 0.15, 0.25])
    fit = cf.fit(model, observed.tree, dict(zip(observed.tree.tip_names, states, strict=True)), seed=1)
    shares = []
    for likelihood, simulation in fit.replicates(100, seed=1):
        tree, data = likelihood.tree, likelihood.data
        assert tree.root_age == observed.tree.root_age
        assert 182 <= tree.n_tips <= 220
        assert data.n_unknown == round(fit.data.n_unknown / 200 * tree.n_tips)
        assert data.weights[data.kinds, simulation.tip_data.kinds].all()
        assert list(likelihood.model.template.sampling) == [0.5] * 3
        shares.append(data.n_ambiguous / np.sum(~data.unknown[data.kinds] & (simulation.tip_data.kinds < 2)))
    expected = np.sum(states == "a|b") / np.isin(states.astype(str), ["a", "b", "a|b"]).sum()
    assert abs(z_score(shares, expected)) < 4
    assert np.ptp([each.tree.n_tips for each in drawn(fit, 20, band=math.inf)]) > 100


def test_reveal_fractions_decide_what_is_missing():
    model = cf.BiSSE(sampling=1, reveal={"0": 1, "1": 0.4})
    observed = cf.simulate(model.process(TRUTH), tips=100, seed=1)
    for likelihood, simulation in cf.fit(model, observed.tree, observed.traits, seed=1).replicates(3, seed=1):
        assert set(simulation.tip_states[likelihood.data.unknown[likelihood.data.kinds]]) == {"1"}


def test_mk_keeps_the_tree_and_its_unknown_tips(observed):
    traits = observed.traits.to_series().iloc[::2]
    fit = cf.fit(cf.Mk(["0", "1"]), observed.tree, traits, seed=1)
    for likelihood in drawn(fit, 3):
        assert likelihood.tree == observed.tree
        assert list(likelihood.data.unknown[likelihood.data.kinds]) == [False, True] * 100
    assert fit.bootstrap(5, seed=1).n_failed == 0


def test_the_root_state_follows_the_data(observed):
    fit = cf.fit(BISSE, observed.tree, observed.traits, root=cf.Root({"1": 1}), seed=1)
    assert {each.simulation.node_states.iloc[-1] for each in fit.replicates(20, seed=1)} == {"1"}


def test_a_stem_keeps_its_age(observed):
    tree = cf.Tree.from_newick(observed.tree.to_newick().strip().removesuffix(";") + ":2;")
    fit = cf.fit(cf.BirthDeath(sampling=1), tree, root=cf.Root(condition="stem"), seed=1)
    assert drawn(fit, 1)[0].root.stem_age == pytest.approx(tree.root_age + 2)


@pytest.mark.parametrize("recorded", [True, False])
def test_fossil_replicates_record_ancestors_if_the_data_do(recorded):
    model = cf.BirthDeath(sampling=0.8).fossils()
    process = model.process({"birth": 2, "death": 1, "fossil_rate": 0.7})
    tree = cf.simulate(process, age=3, size=(100, 200), sampled_ancestors=recorded, seed=1).tree
    fit = cf.fit(model, tree, seed=1)
    assert {bool((each.tree.lengths[:-1] == 0).any()) for each in drawn(fit, 5)} == {recorded}
    assert np.median(fit.bootstrap(150, seed=1).values("fossil_rate")) == pytest.approx(fit.x[-1], rel=0.25)


def own_clades(clade):
    def two_speeds(slow=1.0, fast=2.0):
        return cf.Process(["x"], birth=slow, clades={clade: cf.Process(["x"], birth=fast)})

    return two_speeds


def untraceable_clades(clade):
    return lambda slow=1.0, fast=2.0: own_clades(clade)(float(slow), float(fast))


def named_clades(clade):
    return cf.BirthDeath(sampling=1).fix({"death": 0}).split({"inner": clade}, "birth")


@pytest.mark.parametrize("make", [named_clades, own_clades, untraceable_clades])
def test_each_clade_is_matched(make):
    like = cf.Tree.from_newick("((a:1.5,b:1.5):2.5,c:4);")
    process = own_clades(cf.Clade(["a"]))(1, 3)
    observed = cf.simulate(process, like=like, size=[(80, 120), (80, 120)], seed=1)
    (clade,) = observed.process.clades
    fit = cf.fit(make(clade), observed.tree, seed=1)
    size = observed.tree.tip_counts()[observed.tree.mrca(clade.tips)]
    for likelihood in drawn(fit, 10):
        tree, (own,) = likelihood.tree, likelihood.model.template.clades
        assert tree.ages[tree.parents[tree.mrca(own.tips)]] == 1.5
        assert size / 2 <= tree.tip_counts()[tree.mrca(own.tips)] <= 2 * size
    assert list(fit.bootstrap(20, seed=1).replicates[list(fit.names)].median()) == pytest.approx(
        fit.x, rel=0.15
    )


def test_a_joint_fit_gets_a_replicate_of_each_clade(observed):
    small = cf.simulate(BISSE.process(TRUTH), tips=50, seed=3)
    clades = {
        name: cf.Likelihood(BISSE, each.tree, each.traits) for name, each in [("a", observed), ("b", small)]
    }
    fit = cf.fit_jointly(clades, shared=["death", "transition"], seed=1)
    result = fit.bootstrap(300, seed=1)
    assert result.sizes == ((182, 220), (46, 55))
    assert result.values("birth[1]@b").std() > result.values("birth[1]@a").std()


def test_hidden_classes_keep_their_order():
    model = cf.MiSSE(sampling=1).fix({"extinction_fraction": 0})
    process = model.process({"turnover[A]": 3, "turnover[B]": 0.3, "hidden_transition": 0.2})
    result = cf.fit(model, cf.simulate(process, tips=100, seed=1).tree, seed=1).bootstrap(6, seed=1)
    assert result.starts > 1
    assert (result.values("turnover[A]") <= result.values("turnover[B]")).all()


def test_threads_processes_and_a_checkpoint_change_nothing(fit, result, tmp_path, monkeypatch):
    expected = result.replicates.iloc[:6]
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert fit.bootstrap(6, seed=1, executor=executor).replicates.equals(expected)
    assert fit.bootstrap(6, seed=1, threads=1, checkpoint=tmp_path / "run").replicates.equals(expected)
    monkeypatch.setattr(bootstrap, "resume", None)
    assert fit.bootstrap(6, checkpoint=tmp_path / "run").replicates.equals(expected)
    with pytest.raises(cf.InputError, match="differs in: band"):
        fit.bootstrap(6, band=0.5, checkpoint=tmp_path / "run")


def test_failed_replicates_are_counted_and_shown(fit, result, monkeypatch):
    def resume(problem, *rest, real=bootstrap.resume):
        summit = real(problem, *rest)
        return summit._replace(shortfall=1.0) if problem.likelihoods[0].tree.n_tips % 2 else summit

    monkeypatch.setattr(bootstrap, "resume", resume)
    flawed, odd = fit.bootstrap(20, seed=1), np.flatnonzero(result.replicates["tips"][:20] % 2)
    assert [failure.number for failure in flawed.failures] == list(odd)
    assert len(flawed.replicates) == 20 - len(odd)
    assert f"{len(odd)} failed: The fit to the replicate did not converge" in repr(flawed)
    assert "too narrow" in repr(flawed)


def test_saved_runs_merge(fit, result, observed, tmp_path):
    other_job = cf.fit(BISSE, observed.tree, observed.traits, seed=5).bootstrap(4, seed=2)
    other_job.save(tmp_path / "job")
    merged = pickle.loads(pickle.dumps(result)).merge(cf.load(tmp_path / "job"))
    assert list(merged.values("birth[0]")) == [*result.values("birth[0]"), *other_job.values("birth[0]")]
    other_root = cf.fit(BISSE, observed.tree, observed.traits, root="castor", seed=1)
    for other, message in [
        (result, "one seed"),
        (fit, "only with its like, not Fit"),
        (fit.bootstrap(1, band=1, seed=3), "differ in: band"),
        (other_root.bootstrap(1, seed=3), "model, data or root"),
    ]:
        with pytest.raises(cf.InputError, match=message):
            result.merge(other)


def test_a_saved_bootstrap_still_loads():
    result = cf.load(Path(__file__).parents[1] / "fixtures" / "bootstrap.cladeflow")
    assert result.n_replicates == 3
    assert result.intervals("2 * birth").iloc[0, 2] == 2 * result.replicates["birth"].max()


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [(0, {}, "number of replicates"), (5, {"band": -1}, "band is -1"), (5, {"starts": 0}, "starts is 0")],
)
def test_refusals(fit, count, options, message):
    with pytest.raises(cf.InputError, match=message):
        fit.bootstrap(count, **options)


def test_a_size_out_of_reach_is_refused_once(observed):
    fit = cf.fit(cf.BirthDeath(sampling=1).fix({"birth": 0.05}), observed.tree, seed=1)
    with pytest.raises(cf.InputError, match=r"too small.*band"):
        fit.bootstrap(1000, seed=1)


def test_the_commands_run_and_merge(fit, result, observed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, saved in {"fit": fit, "first": result, "tree": observed.tree}.items():
        saved.save(name)
    assert "4 replicates" in invoke("bootstrap fit -n 4 --seed 2 --save second").stdout
    assert "63 replicates" in invoke("merge first second --save all").stdout
    record = json.loads(invoke("bootstrap all --derive birth[1]/birth[0] --json").stdout)
    assert (record["n_replicates"], record["seeds"]) == (63, [1, 2])
    assert list(record["intervals"]) == [*fit.names, "birth[1]/birth[0]"]
    for arguments in ("tree", "first -n 5", "fit --derive speed"):
        assert invoke(f"bootstrap {arguments}").exit_code == 2


def test_the_plants(published):
    tree = cf.read_tree(published / "plants" / "Vascular_Plants_rooted.dated.tre.gz")
    table = published / "plants" / "GlobalWoodinessDatabase.csv.gz"
    traits = cf.read_traits(table, column="woodiness", unknown=["variable"])
    fit = cf.fit(cf.BiSSE(["H", "W"], sampling=0.08), tree, traits, starts=1, seed=1)
    result = fit.bootstrap(5, seed=1)
    assert result.n_failed == 0
    assert result.replicates["tips"].between(28_863, 34_923).all()
    assert result.values("birth[H]") == pytest.approx([5.10] * 5, rel=0.1)
