"""The birth-death-shift model: its published values, its fit, its limits and its simulator."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import cladeflow as cf
import numpy as np
import pytest
from cladeflow import _core
from cladeflow.shifts.counts import describe_counts, poisson_counts
from cladeflow.shifts.rate_classes import ROOT, RateClasses
from commands import invoke
from plain import Data, Solution

FIXTURES = Path(__file__).parents[1] / "fixtures"
PESTO = {"birth": [0.2, 0.1], "death": [0.05, 0.1], "shift_rate": 0.005}
SMALL = cf.Tree.from_newick("(((A:1,B:1):2,C:3):1,(D:2,E:2):2);")
HELD = {"birth": 0.4, "death": 0.2, "shift_rate": 0.1, "seed": 1}


@pytest.fixture(scope="module")
def truth():
    rates = {"birth": 1, "death": 0.3, "shift_rate": 0.03, "sampling": 0.8}
    return cf.simulate_rate_shifts(**rates, tips=500, root_state="b2d3", seed=2)


@pytest.fixture(scope="module")
def result(truth):
    return cf.rate_shifts(truth.tree, sampling=0.8, seed=1)


def test_the_primates(published):
    tree = cf.read_tree(published / "primates-revbayes" / "primates.tre")
    found = cf.rate_shifts(tree, sampling=0.62, **PESTO)
    assert found.loglik == pytest.approx(-693.672852, abs=1e-6)
    assert found.expected_shifts == pytest.approx(9.44406, abs=1e-5)
    assert found.tip_rates.loc["Homo_sapiens", "birth"] == pytest.approx(0.191432, abs=1e-6)
    node = found.branch_shifts["bayes_factor"].idxmax()
    best = found.branch_shifts.loc[node]
    assert (best["tips"], best["bayes_factor"]) == (29, pytest.approx(37.808, abs=1e-3))
    assert best["expected_shifts"] == pytest.approx(0.701101, abs=1e-6)
    assert found.branch_rates.loc[node, "birth"] == pytest.approx(0.135667, abs=1e-6)
    # Weights of 1 / λ take the root's own split out of the other two conditions.
    weights = [1 / 0.2, 1 / 0.1]
    pooled, free = (
        cf.loglik(found.process, tree, root=cf.Root(weights, name)) for name in ("madfitz", "none")
    )
    assert (pooled, free + np.log(np.mean(weights))) == pytest.approx((-695.740017, -696.995991), abs=1e-6)

    other = cf.rate_shifts(tree, sampling=0.635, **PESTO)
    assert other.loglik == pytest.approx(-693.162673, abs=1e-6)
    first = np.flatnonzero(tree.parents == tree.n_nodes - 1)[0]
    branches = [first, np.flatnonzero(tree.parents == first)[0]]
    assert other.branch_rates.loc[branches, "birth"].tolist() == pytest.approx([0.101221, 0.123504], abs=1e-6)


def test_the_classes_are_quantiles():
    births, deaths, _ = RateClasses(2, 1, 0.1).rates.T
    levels = np.exp(0.587 * np.array([-1.382994, -0.674490, -0.210428, 0.210428, 0.674490, 1.382994]))
    np.testing.assert_allclose(births, 2 * levels.repeat(6), 1e-6)
    np.testing.assert_allclose(deaths, np.tile(levels, 6), 1e-6)


def test_sampling_by_clade_matches_the_plain_solver():
    sampling = cf.CladeSampling({"left": (["A", "B"], 0.5), "right": (["C", "D", "E"], 0.9)}, backbone=0.7)
    found = cf.rate_shifts(SMALL, sampling=sampling, levels=4, **HELD)
    births, deaths, _ = found.classes.rates.T
    shared = {
        "states": range(16),
        "birth": births,
        "death": deaths,
        "transitions": np.full((16, 16), 0.1 / 15),
    }
    processes = [shared | {"sampling": np.full(16, fraction)} for fraction in (0.7, 0.5, 0.9)]
    classes = np.array([1, 1, 2, 2, 2, 0, 0, 0, 0])
    classes[[SMALL.mrca(["A", "B"]), SMALL.mrca(["D", "E"])]] = 1, 2
    plain = Solution(processes, Data(SMALL.parents, SMALL.ages, np.ones((5, 16)), np.zeros(5, bool), classes))
    assert found.loglik == pytest.approx(plain.loglik("equal", "herr_als"), abs=1e-7)
    np.testing.assert_allclose(
        found.tip_rates["death"], plain.marginals("equal", "herr_als")[:5] @ deaths, 1e-7
    )


def test_the_fit_is_a_maximum(truth, result):
    assert result.converged
    assert result.loglik == pytest.approx(cf.loglik(result.process, truth.tree, root=ROOT), abs=1e-6)
    for name, value in result.params.items():
        for factor in (0.95, 1.05):
            process = RateClasses(**result.params | {name: value * factor}).process({None: 0.8})
            assert cf.loglik(process, truth.tree, root=ROOT) < result.loglik + 1e-3
    assert result.loglik > cf.loglik(truth.simulation.process, truth.tree, root=ROOT)


def test_the_defaults_tell_fast_tips_from_slow():
    """Both classes grow alike, so that neither takes over the tree."""
    rates = {"birth": [0.5, 2], "death": [0, 1.5], "shift_rate": 0.03}
    truth = cf.simulate_rate_shifts(**rates, tips=500, root_state="class1", seed=1)
    found, true = cf.rate_shifts(truth.tree, sampling=1, starts=4, seed=1), truth.tip_rates["birth"]
    assert (found.tip_rates["birth"] - true).abs().mean() < 0.8 * (true - true.mean()).abs().mean()
    assert set(zip(truth.shifts["birth_before"], truth.shifts["birth"], strict=True)) <= {(0.5, 2), (2, 0.5)}


def test_two_steps_take_the_constant_rates(truth, result):
    stepped = cf.rate_shifts(truth.tree, sampling=0.8, fitting="two-step", starts=1, seed=1)
    constant = cf.fit(cf.BirthDeath(sampling=0.8), truth.tree, seed=1)
    assert {name: stepped.params[name] for name in constant.names} == pytest.approx(constant.params, rel=1e-4)
    assert stepped.search.constant_loglik == pytest.approx(constant.loglik, abs=1e-5)
    assert stepped.loglik < result.loglik


def test_intervals_hold_the_truth_at_the_true_hyperparameters():
    rates, covered, surplus = {"birth": 1, "death": 0.3, "shift_rate": 0.1, "levels": 3}, [], []
    for seed in range(25):
        truth = cf.simulate_rate_shifts(**rates, age=3.5, size=(2, 2000), seed=seed)
        found = cf.rate_shifts(truth.tree, sampling=1, **rates)
        tips, true = found.tip_rates, truth.tip_rates["birth"]
        covered.append(true.between(tips["birth_lower"], tips["birth_upper"]).mean())
        surplus.append((len(truth.shifts) - found.expected_shifts) / np.sqrt(found.expected_shifts))
    assert np.mean(covered) > 0.94
    assert abs(np.mean(surplus)) < 4 / np.sqrt(len(surplus))


def test_intervals_allow_for_the_error_of_the_medians():
    """With no shifts nearly all the chance is in one class, and extinction is often estimated as 0."""
    covered = []
    for seed in range(12):
        tree = cf.simulate(cf.Process(["x"], birth=1, death=0.3), tips=60, seed=seed).tree
        tips = cf.rate_shifts(tree, sampling=1, starts=1, seed=1).tip_rates
        truths = (("birth", 1), ("death", 0.3), ("net", 0.7))
        covered.append(
            [((tips[f"{r}_lower"] < true) & (true < tips[f"{r}_upper"])).mean() for r, true in truths]
        )
    assert np.all(np.mean(covered, axis=0) > 0.8)


def test_counts_show_prior_and_posterior(result):
    counts = result.shift_counts
    assert counts[["prior", "posterior"]].sum().tolist() == pytest.approx([1, 1])
    assert counts.index @ counts["prior"] == pytest.approx(result.prior_shifts)
    assert counts.index @ counts["posterior"] == pytest.approx(result.expected_shifts, rel=0.03)
    assert "prior  posterior" in repr(result)


def test_rates_through_time_end_at_the_tips(result):
    node = int(np.flatnonzero(result.tree.tip_counts() > 40)[0])
    table, names = result.rates_through_time(node, points=5), list(result.tree.clade(node).tip_names)
    assert table.loc[0, "net"] == pytest.approx(result.tip_rates.loc[names, "net"].mean())
    assert table["net"].between(table["net_lower"], table["net_upper"], "neither").all()


def test_bayes_factors_have_a_limit_as_shifts_get_rare():
    still, rare = (cf.rate_shifts(SMALL, sampling=1, **HELD | {"shift_rate": rate}) for rate in (0, 1e-6))
    np.testing.assert_allclose(still.branch_shifts["bayes_factor"], rare.branch_shifts["bayes_factor"], 1e-4)
    assert (still.expected_shifts, still.shift_counts["posterior"][0]) == (0, 1)
    assert "No branch has a shift" in repr(still)


def test_the_time_unit_and_the_threads_change_nothing(truth):
    tree = truth.tree.clade(int(np.flatnonzero(truth.tree.tip_counts() > 60)[0]))
    slow = cf.Tree.from_arrays(tree.parents, ages=tree.ages * 1e6, names=tree.tip_names)
    first, again, scaled = (
        cf.rate_shifts(each, sampling=0.8, starts=2, seed=1, threads=threads)
        for each, threads in ((tree, 1), (tree, 3), (slow, 1))
    )
    assert repr(first) == repr(again)
    np.testing.assert_allclose(scaled.tip_rates["birth"] * 1e6, first.tip_rates["birth"], 1e-3)


@pytest.mark.parametrize(
    "newick", ["(a:1,b:1);", "(a:1,b:1,c:1,d:1);", "(((a:1):1,(b:0,c:0):2,d:2):0,(e:1,f:1):1);"]
)
def test_awkward_trees(newick):
    found = cf.rate_shifts(cf.Tree.from_newick(newick), sampling=0.5, starts=2, seed=1)
    for table in (
        found.tip_rates,
        found.branch_rates,
        found.branch_shifts,
        found.rates_through_time(points=3),
    ):
        assert np.isfinite(table.select_dtypes("number")).all().all()
    assert "No branch has a shift" in repr(found)


def test_extinction_matches_forward_simulation():
    """The event-by-event simulator here knows only the definition of the model."""
    classes, age, sampling, runs = RateClasses(0.15, 0.14, 0.05), 12.0, 0.5, 20_000
    random, (births, deaths, _) = np.random.default_rng(1), classes.rates.T
    expected = 1 - np.ravel(_core.survival(classes.process({None: sampling}).formula, [age]))
    for start in (5, 30):
        run, state, left, survived = (
            np.arange(runs),
            np.full(runs, start),
            np.full(runs, age),
            np.zeros(runs, bool),
        )
        while len(run):
            total = births[state] + deaths[state] + classes.shift_rate
            left = left - random.exponential(1 / total)
            survived[run[(left < 0) & (random.random(len(run)) < sampling)]] = True
            event = random.random(len(run)) * total
            shifts = event < classes.shift_rate
            copies = np.where(shifts, 1, 2 * (event < classes.shift_rate + births[state])) * (left > 0)
            state = np.where(shifts, (state + random.integers(1, 36, len(run))) % 36, state)
            run, state, left = (column.repeat(copies * ~survived[run]) for column in (run, state, left))
        error = np.sqrt(expected[start] * (1 - expected[start]) / runs)
        assert abs(1 - survived.mean() - expected[start]) < 4 * error


def test_saving_and_resuming(truth, tmp_path):
    options = {"sampling": cf.Richness(8), "starts": 2, "checkpoint": tmp_path / "run"}
    first = cf.rate_shifts(SMALL, **options)
    first.save(tmp_path / "result")
    copies = cf.load(tmp_path / "result"), pickle.loads(pickle.dumps(first)), cf.rate_shifts(SMALL, **options)
    assert {repr(copy) for copy in copies} == {repr(first)}
    assert cf.load(FIXTURES / "rate_shifts.cladeflow").shift_counts["prior"][0] == pytest.approx(np.exp(-0.7))
    assert len(cf.load(FIXTURES / "shift_simulation.cladeflow").shifts) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sampling": 0}, "sampling must be"),
        ({"levels": 1}, "levels"),
        ({"spread": -1}, "spread"),
        ({"birth": 0}, "birth must be"),
        ({"birth": [0.1, 0.2]}, "two lists"),
        ({"shift_rate": float("nan")}, "shift_rate must be"),
        ({"fitting": "both"}, "two-step"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(cf.InputError, match=words):
        cf.rate_shifts(SMALL, **{"sampling": 1} | options)


def test_prior_sensitivity(result):
    priors = result.prior_sensitivity()
    runs = list(priors.runs.values())
    assert runs[1] is result
    assert [run.prior_shifts / result.prior_shifts for run in runs] == pytest.approx([0.1, 1, 10, 1, 1])
    assert runs[0].expected_shifts < result.expected_shifts < runs[2].expected_shifts
    still = (replace(run.classes, shift_rate=0).process({None: 0.8}) for run in runs)
    factors = np.exp(
        [run.loglik for run in runs] - np.array([cf.loglik(p, result.tree, root=ROOT) for p in still])
    )
    assert f"against none: {factors.min():.3g} to {factors.max():.3g})" in priors.conclusions[0]
    assert priors.conclusions[1].startswith("Depends on the prior: the number of shifts")


def test_counts_far_out_in_the_prior_keep_their_bayes_factors():
    text = describe_counts(poisson_counts(np.array([3, 3, 4]), 2000))
    assert "0.001" in text.splitlines()[3]  # Half the draws, against 500 times the prior.


def test_classes_are_the_commands_default(tmp_path, monkeypatch):
    def run(*arguments):
        return invoke(["shifts", "tree.nwk", "--sampling", "0.5", "--seed", "1", *arguments])

    monkeypatch.chdir(tmp_path)
    SMALL.write("tree.nwk")
    expected = cf.rate_shifts(SMALL, sampling=0.5, levels=3, shift_rate=0.1, seed=1)
    record = json.loads(run("--levels", "3", "--shift-rate", "0.1", "--json", "--sensitivity").stdout)
    assert (record["loglik"], record["params"]) == (expected.loglik, expected.params)
    assert record["sensitivity"]["conclusions"] == list(expected.prior_sensitivity().conclusions)
    assert [path.name for path in tmp_path.iterdir()] == ["tree.nwk"]
    assert "Birth-death-shift" in run("--out", "out").stdout
    assert "bayes_factor=" in (tmp_path / "out" / "rates.nex").read_text()
    clash = run("--levels", "3", "--chains", "2")
    assert (clash.exit_code, "--levels is for classes, and --chains for regimes" in clash.stderr) == (2, True)


def test_the_whole_trees_stored_curve_equals_a_fresh_one(result):
    stored, fresh = result.rates_through_time(), result.rates_through_time(points=4)
    np.testing.assert_allclose(stored.iloc[::33], fresh, rtol=1e-9)


def test_survivors_hold_more_shifts_than_the_prior_and_the_posterior_counts_them():
    rates = {"birth": [0.5, 0.15], "death": [0.8, 0.05], "shift_rate": 0.004, "sampling": 1}
    counts = []
    for seed in range(40):
        truth = cf.simulate_rate_shifts(**rates, age=20, root_state=f"class{1 + seed % 2}", seed=seed)
        found = cf.rate_shifts(truth.tree, **rates, seed=1)
        counts.append((len(truth.shifts), found.expected_shifts, found.prior_shifts))
    true, posterior, prior = np.sum(counts, axis=0)
    assert posterior == pytest.approx(true, rel=0.25)
    assert prior < 0.75 * true


@pytest.mark.parametrize(("shift_rate", "sampling", "seed"), [(0.02, 1, 3), (0.003, 0.5, 6)])
def test_one_start_moves_on_to_the_best_optimum_of_many(shift_rate, sampling, seed):
    rates = {"birth": 1, "death": 0.3, "shift_rate": shift_rate, "sampling": sampling}
    tree = cf.simulate_rate_shifts(**rates, tips=800, seed=seed).tree
    one, many = (cf.rate_shifts(tree, sampling=sampling, starts=starts, seed=1) for starts in (1, 8))
    assert one.search.logliks[0] < one.loglik - 0.5, "the first climb should end on a lower optimum"
    assert one.loglik > many.loglik - 0.01
    rivals = one.search.rival_shift_rates
    assert (
        any("Optima that fit" in note for note in one.notes) == (max(rivals) > 2 * min(rivals)) == (seed == 3)
    )


def test_a_result_says_when_the_classes_span_too_little():
    slow, fast = (cf.simulate(cf.Process(["a"], birth=rate), tips=300, seed=1).tree for rate in (1, 4))
    stem = slow.root_age + 0.1
    clades = (
        f"{each.to_newick().strip().removesuffix(';').replace('t', prefix)}:{stem - each.root_age}"
        for prefix, each in (("s", slow), ("f", fast))
    )
    tree = cf.Tree.from_newick(f"({','.join(clades)});")
    for spread, is_narrow in ((0.3, True), (2, False)):
        found = cf.rate_shifts(tree, sampling=1, spread=spread, starts=2, seed=1)
        assert any("Raise spread" in note for note in found.notes) == is_narrow
