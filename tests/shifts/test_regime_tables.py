from dataclasses import replace

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.shifts.counts import describe_counts, poisson_counts, shift_counts
from scipy.stats import poisson


def rates_at(tree, events, node, age):
    """Walks rootward from a point until it meets the start of a regime."""
    while not (here := [event for event in events if event.node == node and event.age >= age]):
        node = tree.parents[node]
    event = min(here, key=lambda event: event.age)
    decay = np.exp(-abs(event.trend) * (event.age - age))
    birth = event.birth * (decay if event.trend < 0 else 2 - decay)
    return np.array([birth, event.death, birth - event.death])


@pytest.fixture(scope="module")
def few(varying_sample):
    draws = tuple(chain.take(np.arange(0, 600, 100)) for chain in varying_sample.chains.draws)
    sample = replace(varying_sample, chains=replace(varying_sample.chains, draws=draws))
    return sample, [list(events.itertuples()) for _, events in sample.events.groupby("draw")]


def test_tip_rates_are_those_of_the_regime_in_force(few):
    sample, draws = few
    rates = np.array([[rates_at(sample.tree, events, tip, 0) for tip in range(8)] for events in draws])
    assert list(sample.tip_rates.index) == list(sample.tree.tip_names)
    for suffix, expected in (("", rates.mean(0)), ("_lower", rates.min(0)), ("_upper", rates.max(0))):
        columns = [rate + suffix for rate in ("birth", "death", "net")]
        assert sample.tip_rates[columns].to_numpy() == pytest.approx(expected)


def test_branch_rates_are_averages_along_the_branch(few):
    sample, draws = few
    for node, row in sample.branch_rates[["birth", "death", "net"]].iterrows():
        ages = sample.tree.ages[node] + sample.tree.lengths[node] * (np.arange(200) + 0.5) / 200
        expected = np.mean([rates_at(sample.tree, events, node, age) for events in draws for age in ages], 0)
        assert row.to_numpy() == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize(("clade", "members"), [(None, "ABFGCDEH"), (["A", "C"], "ABFGC")])
def test_rates_through_time_average_the_lineages_of_a_clade(few, clade, members):
    (sample, draws), tree = few, few[0].tree
    for age, row in sample.rates_through_time(clade, points=7)[["birth", "death", "net"]].iterrows():
        alive = np.array([tree.node(name) for name in members])
        while (below := tree.ages[tree.parents[alive]] < age).any():
            alive[below] = tree.parents[alive[below]]
        expected = np.mean([rates_at(tree, events, node, age) for events in draws for node in set(alive)], 0)
        assert row.to_numpy() == pytest.approx(expected)


def test_only_a_rough_sample_mentions_its_error(few, sample):
    assert "Monte Carlo error" in repr(few[0]) and "Monte Carlo error" not in repr(sample)


def test_a_tip_is_no_clade(sample):
    with pytest.raises(cf.InputError, match="not a clade"):
        sample.rates_through_time(["a"])


def test_the_burst_is_found(sample):
    shifts = sample.branch_shifts
    best = shifts.loc[shifts["probability"].idxmax()]
    assert (best.name, best["tips"]) == (sample.tree.mrca(["a", "f"]), 6)
    assert best["marginal_odds"] == pytest.approx(best["probability"] / best["prior_probability"])
    assert shifts["expected_shifts"].sum() == pytest.approx(sample.draws["shifts"].mean())
    configurations = sample.credible_set(0.9, marginal_odds=3)
    assert (best.name,) in list(configurations["nodes"])
    assert (configurations["cumulative"] >= 0.9).tolist() == [False] * (len(configurations) - 1) + [True]


def test_counts_show_the_whole_prior_and_posterior():
    table = shift_counts(np.array([1, 1, 2, 4]), 1.0)
    assert table["prior"][:3].tolist() == [0.5, 0.25, 0.125]
    assert table["bayes_factor"][[1, 2, 4]].tolist() == [1, 1, 4]
    rows = describe_counts(shift_counts(np.arange(150, 250), 50.0)).splitlines()[1:-1]
    assert len(rows) < 16 and rows[0].split()[0] == "0-149"
    assert np.sum([np.array(row.split()[1:3], float) for row in rows], 0) == pytest.approx(1, abs=0.01)


def test_bayes_factors_of_counts_do_not_rest_on_a_lone_draw():
    # These draws follow the prior, so every true factor is 1. The lone 2 is a fluke.
    counts = np.arange(10, 31)
    drawn = np.append(2, np.repeat(counts, np.rint(4000 * poisson.pmf(counts, 20)).astype(int)))
    table = poisson_counts(drawn, 20)
    assert table["bayes_factor"][counts].tolist() == pytest.approx([1] * len(counts), rel=0.03)
    header, *rows = describe_counts(table).splitlines()
    assert header.endswith("against 15")
    assert [row.split()[-1] for row in rows if row.split()[0] == "15"] == ["1"]


def test_sensitivity_says_what_depends_on_the_prior(sample):
    priors = sample.prior_sensitivity([0.1, 10], rate_scales=())
    assert list(priors.runs) == ["0.1 expected", "1 expected", "10 expected"]
    assert priors.runs["1 expected"] is sample
    assert "Depends on the prior: the number of shifts" in repr(priors)
    assert priors.shift_counts.loc[("10 expected", 0), "prior"] == pytest.approx(1 / 11)


def test_sensitivity_resumes_from_its_checkpoints(radiation, tmp_path, monkeypatch):
    sample = cf.sample_regimes(radiation, sampling=1, chains=1, seed=1)
    first = sample.prior_sensitivity([3], checkpoint=tmp_path / "priors")
    monkeypatch.setattr("cladeflow.shifts.regimes._advance", None)
    assert sample.prior_sensitivity([3], checkpoint=tmp_path / "priors").shift_counts.equals(
        first.shift_counts
    )


def test_a_plain_radiation_holds_under_every_prior():
    burst = cf.simulate_regimes(
        age=1, shift_rate=0, birth_prior=1, death_prior=0, root=(3, 0), min_tips=30, max_tips=30, seed=1
    ).tree.to_newick()
    tree = cf.Tree.from_newick(f"((({burst.strip().rstrip(';')}:19,a:20):10,b:30):10,(c:25,d:25):15);")
    priors = cf.sample_regimes(tree, sampling=1, chains=2, seed=1).prior_sensitivity(rate_scales=())
    assert priors.conclusions[0].startswith("Holds under every prior: the data favour at least one shift")
    assert priors.shifts.query("robust")["tips"].tolist() == [30]


def test_simulated_trees_follow_the_birth_death_law_when_shifts_change_nothing():
    options = {
        "age": 3,
        "shift_rate": 0,
        "birth_prior": 1,
        "death_prior": 1,
        "root": (1, 0.5),
        "sampling": 0.5,
    }
    tips = np.array([cf.simulate_regimes(seed=seed, **options).tree.n_tips for seed in range(1000)])
    assert abs(tips.mean() - 2 * np.exp(1.5)) < 4 * tips.std() / np.sqrt(len(tips))


def test_simulated_shifts_are_the_truth_about_the_tips():
    options = {"age": 10, "shift_rate": 0.05, "birth_prior": 0.3, "death_prior": 0.1, "trend_prior": 0.1}
    sim = cf.simulate_regimes(root=(0.4, 0.1), min_tips=80, max_tips=120, seed=1, **options)
    tree, shifts = sim.tree, sim.shifts.reset_index()
    assert 80 <= tree.n_tips <= 120 and len(shifts) > 2
    assert shifts["age"].between(tree.ages[shifts["node"]], tree.ages[tree.parents[shifts["node"]]]).all()
    shifts.loc[len(shifts), ["node", "age", "birth", "death", "trend"]] = [
        len(tree.parents) - 1,
        10,
        0.4,
        0.1,
        0,
    ]
    expected = [rates_at(tree, list(shifts.itertuples()), tip, 0) for tip in range(tree.n_tips)]
    assert sim.tip_rates.to_numpy() == pytest.approx(np.array(expected))
