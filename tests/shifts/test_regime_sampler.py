import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.runtime.chains import ConvergenceWarning, ess_and_rhat
from cladeflow.shifts.prior import RatePrior
from cladeflow.shifts.regime_model import RegimeModel
from plain import regimes as plain
from scipy import stats


def assert_mean(sample, values, expected, error=0.0):
    """Within four Monte Carlo standard errors, of the chains and of the expected value."""
    values = np.asarray(values, float).reshape(len(sample.chains.draws), -1)
    own = values.std() / np.sqrt(ess_and_rhat(values)[0])
    assert abs(values.mean() - expected) <= 4 * np.hypot(own, error), (values.mean(), expected)


@pytest.fixture
def mostly_deep_moves(monkeypatch):
    """Small trees seldom try the moves for large regimes, so a fault in those would not show."""
    monkeypatch.setattr(RegimeModel, "deep_share", 0.8)


def test_the_count_matches_the_oracle(sample, radiation, mostly_deep_moves):
    points = plain.prior_points(sample.model.prior.birth, sample.model.prior.death, (0.3, 0.4))
    exact = plain.posterior_of_count(radiation, 0.8, points, 1.0, steps=60)
    assert exact[0] < 0.4, "the burst should count"
    for run in (sample, cf.sample_regimes(radiation, sampling=0.8, ess=2000, seed=1)):
        for count in range(4):
            assert_mean(run, run.draws["shifts"] == count, exact[count])


WHALES = {
    # By expected shifts: the posterior of 0, 1, 2, 3 and more; its mean; the Bayes factor of 1 against 0.
    0.1: ([0.774, 0.215, 0.010, 0.000, 0.000], 0.237, 3.06),
    1: ([0.274, 0.507, 0.165, 0.042, 0.012], 1.015, 3.70),
    10: ([0.081, 0.344, 0.261, 0.154, 0.160], 2.118, 4.67),
}


def test_the_oracle_gives_the_known_posterior_of_the_whales(whales):
    points = plain.prior_points(0.526072, 0.526072, (0.065, 0.25))
    exact = plain.posterior_of_count(whales, 1, points, 1.0, counts=10)
    assert [*exact[:4], exact[4:].sum()] == pytest.approx(WHALES[1][0], abs=1e-3)


@pytest.mark.parametrize("expected_shifts", WHALES)
def test_the_whales_have_their_known_posterior(whales, expected_shifts):
    sample = cf.sample_regimes(whales, sampling=1, expected_shifts=expected_shifts, ess=4000, seed=3)
    (posterior, mean, factor), counts = WHALES[expected_shifts], sample.draws["shifts"]
    assert sample.model.prior.birth == pytest.approx(0.526072, abs=1e-6)
    for count, probability in enumerate(posterior):
        assert_mean(sample, counts.clip(upper=4) == count, probability, error=3e-4)
    assert_mean(sample, counts, mean)
    assert sample.shift_counts["bayes_factor"][1] == pytest.approx(factor, rel=0.15)


@pytest.mark.parametrize("varying", [False, True, 0.3])
def test_without_data_the_prior_comes_back(varying, mostly_deep_moves):
    tree = cf.Tree.from_newick("((((a:1,b:1,c:1):0.2,d:1.2):0,(e:0.1,f:0.1):1.1):4.8,g:6,h:6);")
    sample = cf.sample_regimes(tree, sampling=1, expected_shifts=2, varying=varying, prior_only=True, seed=4)
    draws, shifts, prior = sample.draws, sample.events.query("node != node.max()"), sample.model.prior
    for count in range(5):
        assert_mean(sample, draws["shifts"] == count, 2**count / 3 ** (count + 1))
    for node, length in enumerate(tree.lengths[:-1]):
        on_branch = np.bincount(shifts["draw"][shifts["node"] == node], minlength=len(draws))
        assert_mean(sample, on_branch, 2 * length / tree.lengths.sum())
    shifts, root = shifts.iloc[::5], sample.events.query("node == node.max()").iloc[::10]
    assert (
        stats.kstest(
            (shifts["age"] - tree.ages[shifts["node"]]) / tree.lengths[shifts["node"]], "uniform"
        ).pvalue
        > 1e-3
    )
    for regimes in (shifts, root):
        assert stats.kstest(regimes["birth"] / prior.birth, "expon").pvalue > 1e-3
        assert stats.kstest(regimes["death"] / prior.death, "expon").pvalue > 1e-3
        trends = regimes["trend"][regimes["trend"] != 0]
        assert stats.binomtest(len(trends), len(regimes), float(varying)).pvalue > 1e-3
        assert not varying or stats.kstest(trends / prior.trend, "norm").pvalue > 1e-3


@pytest.mark.parametrize("varying", [1, 0.4])
def test_varying_regimes_match_importance_sampling_from_the_prior(varying_sample, varying, mostly_deep_moves):
    if varying < 1:
        options = {"expected_shifts": 3, "trend_prior": 1, "chains": 2, "seed": 2}
        varying_sample = cf.sample_regimes(varying_sample.tree, sampling=1, varying=varying, **options)
    model, random, count = varying_sample.model, np.random.default_rng(1), 30_000
    order, prior, length = model.order, model.prior, model.open_lengths.sum()
    rows = []
    for expected in random.exponential(model.expected_shifts, count):
        shifts = random.poisson(expected)
        nodes = np.append(0, np.searchsorted(np.cumsum(order.lengths), length * random.random(shifts)))
        ages = order.ages[nodes] + order.lengths[nodes] * random.random(shifts + 1)
        rates = random.exponential([prior.birth, prior.death], (shifts + 1, 2))
        trends = random.normal(0, prior.trend, shifts + 1) * (random.random(shifts + 1) < varying)
        events = np.column_stack([nodes, ages, rates, trends])
        rows.append([model.core.loglik(events, expected / length), shifts, *events[0, 2:], trends[0] == 0])
    logliks, *columns = np.transpose(rows)
    weights = np.exp(logliks) / np.exp(logliks).sum()
    root = varying_sample.events.query("node == node.max()")
    drawn = [varying_sample.draws["shifts"], root["birth"], root["death"], root["trend"], root["trend"] == 0]
    for values, column in zip(drawn, columns, strict=True):
        mean = weights @ column
        assert_mean(varying_sample, values, mean, error=np.linalg.norm(weights * (column - mean)))


def test_recorded_likelihoods_are_those_of_the_recorded_states(varying_sample):
    chain = varying_sample.chains.draws[0]
    states = zip(np.split(chain.records, np.cumsum(chain.sizes)), chain.values["shift_rate"], strict=False)
    fresh = [varying_sample.model.core.loglik(*state) for state in states]
    assert fresh == pytest.approx(chain.values["loglik"], abs=1e-8)


def test_threads_and_executors_change_no_draw(radiation):
    options = {"sampling": 1, "chains": 2, "seed": 5}
    serial = cf.sample_regimes(radiation, threads=1, **options)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        pd.testing.assert_frame_equal(
            cf.sample_regimes(radiation, executor=pool, **options).events, serial.events
        )


def test_a_stopped_run_resumes_to_the_same_draws(radiation, tmp_path):
    options = {"sampling": 1, "chains": 2, "checkpoint": tmp_path / "run"}
    with pytest.warns(ConvergenceWarning):
        stopped = cf.sample_regimes(radiation, max_steps=1, **options)
    assert not stopped.converged and "NOT CONVERGED" in repr(stopped)
    resumed = cf.sample_regimes(radiation, **options)
    unbroken = cf.sample_regimes(radiation, sampling=1, chains=2, seed=stopped.seeds[0])
    pd.testing.assert_frame_equal(resumed.events, unbroken.events)
    with pytest.raises(cf.InputError, match="expected_shifts"):
        cf.sample_regimes(radiation, expected_shifts=2, **options)


def test_saved_jobs_merge(radiation, sample, tmp_path):
    cf.sample_regimes(radiation, sampling=0.8, chains=1, seed=6).save(tmp_path / "job")
    job = cf.load(tmp_path / "job")
    merged = pickle.loads(pickle.dumps(sample.merge(job)))
    assert merged.draws["chain"].nunique() == 5 and merged.converged
    assert merged.tip_rates["birth"].to_numpy() == pytest.approx(
        sample.tip_rates["birth"].to_numpy(), rel=0.1
    )
    with pytest.raises(cf.InputError, match="one seed"):
        merged.merge(job)
    with pytest.raises(cf.InputError, match="fractions"):
        job.merge(cf.sample_regimes(radiation, sampling=1, chains=1, seed=7))


@pytest.mark.parametrize("options", [{}, {"expected_shifts": 0}, {"death_prior": 0}])
def test_two_tips_give_finite_tables(options):
    sample = cf.sample_regimes(cf.Tree.from_newick("(a:1,b:1);"), sampling=1, chains=2, seed=1, **options)
    for table in (sample.tip_rates, sample.branch_rates, sample.rates_through_time(points=3)):
        assert np.isfinite(table).all(axis=None)
    assert sample.converged and "No branch has a shift" in repr(sample)
    assert sample.shift_counts[["prior", "posterior"]].sum().to_numpy() == pytest.approx(1)
    assert sample.credible_set()["nodes"][0] == ()


def test_one_child_nodes_change_nothing():
    plain_tree, knotted = (
        cf.sample_regimes(cf.Tree.from_newick(text), sampling=1, chains=1, seed=1)
        for text in ("((a:1,b:1):2,c:3);", "(((((a:0.5):0.5,b:1):1):1,c:3):4);")
    )
    pd.testing.assert_frame_equal(knotted.events, plain_tree.events)


@pytest.mark.parametrize(("text", "message"), [("(a:1);", "two tips"), ("(a:0,b:0);", "length 0")])
def test_trees_without_a_history_are_refused(text, message):
    with pytest.raises(cf.InputError, match=message):
        cf.sample_regimes(cf.Tree.from_newick(text), sampling=1)


def test_a_proposal_without_a_likelihood_is_counted_and_rejected(radiation):
    """The chain starts just inside the highest shift rate that has a table, and steps over it."""
    model = RegimeModel(radiation, np.ones(radiation.n_nodes), RatePrior(0.3, 0.2), 1.0)
    start = np.array([[0, radiation.root_age, 0.3, 0.1, 0]])
    traces = [model.core.sample(start, 1900.0, 10, 20, seed)[0] for seed in range(10)]
    assert any(trace["failed"].any() for trace in traces)
    assert all(np.isfinite(trace["loglik"]).all() for trace in traces)


def test_errors_of_probabilities_are_the_scatter_between_runs(radiation):
    tables = [
        cf.sample_regimes(radiation, sampling=1, chains=1, seed=seed).branch_shifts for seed in range(8)
    ]
    variance = np.var([table["probability"] for table in tables], axis=0, ddof=1).sum()
    stated = np.mean([table["probability_error"] ** 2 for table in tables], axis=0).sum()
    assert 0.5 < stated / variance < 2


def test_the_unit_of_time_changes_nothing(radiation, sample):
    tree = cf.Tree.from_arrays(radiation.parents, ages=radiation.ages * 2.0**20, names=radiation.tip_names)
    rates = cf.sample_regimes(tree, sampling=0.8, ess=2000, seed=1).tip_rates["birth"] * 2.0**20
    assert rates.to_numpy() == pytest.approx(sample.tip_rates["birth"].to_numpy(), rel=0.05)


def test_small_clades_can_be_closed_to_shifts(radiation):
    shifts = cf.sample_regimes(radiation, sampling=1, min_clade_size=3, chains=2, seed=1).branch_shifts
    assert ((shifts["probability"] > 0) == (shifts["tips"] >= 3)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling": 0}, "sampling must be a fraction"),
        ({"sampling": 80}, "sampling must be a fraction"),
        ({"sampling": cf.Richness(10)}, "has 11 tips"),
        ({"sampling": cf.Richness({"H": 20})}, "one count"),
        ({"expected_shifts": float("nan")}, "expected_shifts"),
        ({"expected_shifts": 1e9}, "expected_shifts can be at most"),
        ({"birth_prior": 0}, "birth"),
        ({"death_prior": 1e30}, "unit of time"),
        ({"varying": 1.5}, "between 0 and 1"),
        ({"trend_prior": 0.1}, "varying=True"),
        ({"trend_prior": 1e3, "varying": True}, "trends can be at most"),
        ({"condition": "if_different"}, "condition"),
        ({"chains": 0}, "chains"),
        ({"ess": -1}, "ess"),
        ({"min_clade_size": 11}, "No branch"),
    ],
)
def test_bad_settings_are_named(radiation, options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.sample_regimes(radiation, **{"sampling": 1, **options})
