"""Fitting, simulating and saving QuaSSE, from Python and from the command line."""

import json
import pickle
from pathlib import Path

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from commands import invoke

LINE = {"birth": 1.0, "birth_slope": 0.4, "death": 0.2, "diffusion": 0.2}
FILE = """
model = "QuaSSE"
birth = "linear"
sampling = 1
error = 0.1
[parameters]
birth = 1.0
birth_slope = 0.4
death = 0.2
diffusion = 0.2
[simulate]
tips = 100
seed = 2
"""


@pytest.fixture(scope="module")
def line():
    return cf.QuaSSE("linear", sampling=1, error=0.1)


@pytest.fixture(scope="module")
def grown(line):
    return cf.simulate(line.process(LINE), tips=100, seed=2)


@pytest.fixture(scope="module")
def fit(line, grown):
    return cf.fit(line, grown.tree, grown.traits, starts=2, seed=1)


def test_a_fit_beats_the_truth_on_a_grid_that_holds(line, grown, fit):
    assert fit.converged
    assert 0 < fit.loglik - cf.loglik(line.process(LINE), grown.tree, grown.traits) < 7
    finest = cf.QuaSSE("linear", sampling=1, error=0.1, step=fit.model.gridding.fine.step / 2)
    assert fit.loglik == pytest.approx(cf.loglik(finest.process(fit.x), grown.tree, grown.traits), abs=0.01)
    assert "another changes" in repr(fit)


def test_the_origin_and_unit_of_the_trait_change_no_fit(grown, fit):
    traits = dict(zip(grown.tree.tip_names, 500 + 10 * grown.tip_data.values, strict=True))
    moved = cf.fit(cf.QuaSSE("linear", sampling=1, error=1), grown.tree, traits, starts=2, seed=1)
    assert moved.loglik + 100 * np.log(10) == pytest.approx(fit.loglik, abs=0.01)
    assert moved.params["birth"] < 0
    assert 10 * moved.params["birth_slope"] == pytest.approx(fit.params["birth_slope"], rel=0.01)


def test_ancestral_values_cover_the_truth(grown, fit):
    values = fit.ancestral_values()
    assert 0.88 < grown.node_states.between(values["lower"], values["upper"]).mean() < 1
    expected = fit.process.rates(values["mean"][:100])["birth"]
    np.testing.assert_allclose(fit.tip_rates["birth"], expected, atol=0.01)


def test_results_save_and_pickle(fit, grown, tmp_path):
    for result in (fit, grown):
        result.save(tmp_path / "file")
        assert repr(cf.load(tmp_path / "file")) == repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert cf.load(tmp_path / "file").tip_states.equals(grown.tip_states)
    fit.save(tmp_path / "file")
    assert cf.load(tmp_path / "file").likelihood(fit.x) == pytest.approx(fit.loglik, abs=1e-9)


def test_replicates_have_the_errors_and_gaps_of_the_data(small):
    table = pd.DataFrame(
        {"size": small.tip_data.values, "sd": np.resize([0.1, 0.3], 25)}, small.tree.tip_names
    )
    table.iloc[:8] = np.nan
    traits = cf.Traits.from_object(table, "size")
    fit = cf.fit(cf.QuaSSE("constant", sampling=cf.Richness(50), error="sd"), small.tree, traits, starts=1)
    assert (
        "17 values" in repr(fit)
        and "error 0.1 to 0.3, unknown: 8" in repr(fit)
        and "Sampling: 0.5" in repr(fit)
    )
    intervals = fit.bootstrap(4, seed=1).intervals()
    assert (intervals["lower"] < intervals["upper"])["diffusion"]


def test_simulated_changes_are_normal_with_the_stated_mean_and_variance():
    model = cf.QuaSSE("constant", sampling=1, error=0.3, drift=True)
    process = model.process({"birth": 1, "death": 0.3, "diffusion": 0.5, "drift": -0.4})
    sim = cf.simulate(process, tips=2000, root_state=10, seed=1)
    values, lengths = sim.node_states.to_numpy(), sim.tree.lengths[:-1]
    changes = ((values[:-1] - values[sim.tree.parents[:-1]] + 0.4 * lengths) / np.sqrt(0.5 * lengths))[
        lengths > 0.1
    ]
    assert values[-1] == pytest.approx(10)
    misses = np.array([np.mean(changes**power) for power in (1, 2, 4)]) - [0, 1, 3]
    assert np.abs(misses / np.sqrt(np.array([1, 2, 96]) / len(changes))).max() < 3
    assert np.std(sim.tip_data.values - sim.tip_states) == pytest.approx(0.3, rel=0.05)


def test_the_command_line(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.toml").write_text(FILE)
    assert "100 values" in invoke("simulate model.toml --truth").stdout
    for flags in ("model.toml", "quasse --birth linear --error 0.1 --sampling 1"):
        run = invoke(f"fit tree.nwk traits.csv --starts 1 --intervals wald --json --model {flags}")
        assert json.loads(run.stdout)["loglik"] == pytest.approx(fit.loglik, abs=1e-3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda *_: cf.QuaSSE(), "sampling has no default"),
        (lambda *_: cf.QuaSSE("steep", sampling=1), "sigmoid"),
        (lambda *_: cf.QuaSSE(sampling=1, error=-1), "at least 0"),
        (lambda *_: cf.QuaSSE(sampling=1, reveal=0.5), "needs discrete states"),
        (lambda model, _: model.miscoding(), "needs discrete states"),
        (lambda model, _: model.pulse("a", 1, transition=True), "needs discrete states"),
        (lambda model, sim: cf.fit(model, sim.tree), "needs its values"),
        (
            lambda model, sim: cf.fit(model, sim.tree, dict.fromkeys(sim.tree.tip_names, 1)),
            "tips that differ",
        ),
        (
            lambda model, sim: cf.fit(model, sim.tree, dict.fromkeys(sim.tree.tip_names, "big")),
            "finite number",
        ),
        (
            lambda model, sim: cf.fit(model, sim.tree, sim.traits, root=cf.Root("equilibrium")),
            "no equilibrium",
        ),
        (lambda model, sim: cf.fit(model, sim.tree, sim.traits, root=cf.Root([1, 1])), "by value"),
        (lambda _, sim: cf.fit(cf.QuaSSE(sampling=1, step=1e-5), sim.tree, sim.traits), "wider step"),
        (
            lambda _, sim: cf.fit(cf.QuaSSE(sampling=1, error={"t1": 1}), sim.tree, sim.traits),
            "missing or negative",
        ),
        (lambda _, sim: cf.simulate(sim.process, age=1, history=True), "neither counted nor listed"),
        (lambda model, _: model.process([1, 1, 0, 1, 0, -1]), "diffusion"),
    ],
)
def test_refusals_give_the_reason(model, small, action, message):
    with pytest.raises(cf.InputError, match=message):
        action(model, small)


def test_exact_tips_with_no_time_between_them_are_refused():
    with pytest.raises(cf.InputError, match="error above 0"):
        cf.fit(cf.QuaSSE(sampling=1), cf.Tree.from_newick("((a:0,b:0):1,c:1);"), {"a": 1, "b": 2, "c": 3})


@pytest.mark.parametrize("name", ["quasse", "quasse_states_jumps"])
def test_a_saved_fit_still_gives_its_likelihood(name):
    fit = cf.load(Path(__file__).parents[1] / "fixtures" / f"{name}.cladeflow")
    assert fit.likelihood(fit.x) == pytest.approx(fit.loglik, abs=0.01)


def test_a_joint_fit_checks_the_grid_of_each_clade(small):
    model = cf.QuaSSE("constant", sampling=0.8, error=0.25)
    alone = cf.fit(model, small.tree, small.traits, starts=1, seed=1)
    twice = {name: cf.Likelihood(model, small.tree, small.traits) for name in ("one", "other")}
    joint = cf.fit_jointly(twice, shared="*", starts=1, seed=1)
    assert joint.loglik == pytest.approx(2 * alone.loglik, abs=1e-3)
    assert repr(joint).count("another changes the log-likelihood") == 2
