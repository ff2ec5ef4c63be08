import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.posteriors.priors import choose_priors
from cladeflow.search.space import Units
from commands import invoke

MODEL = cf.BirthDeath(sampling=1)
YULE = MODEL.fix({"death": 0})
QUICK = {"chains": 2, "ess": 100, "warmup": 100}


@pytest.fixture(scope="module")
def posterior(simulation):
    return cf.sample(MODEL, simulation.tree, seed=1, threads=1, **QUICK)


def test_tables_and_text(posterior):
    summary, draws = posterior.summary(), posterior.draws
    assert list(draws) == ["birth", "death"] and draws.index.names == ["chain", "draw"]
    assert (summary["ess"] >= 100).all() and (summary["rhat"] <= 1.01).all()
    assert summary.loc["birth", "prior_lower"] < summary.loc["birth", "lower"]
    net = posterior.intervals({"r": "net_diversification"}, level=0.5).loc["r"]
    np.testing.assert_allclose(net, (draws["birth"] - draws["death"]).quantile([0.5, 0.25, 0.75]))
    for part in ("Converged: 2 chains", "lognormal(median=", "herr_als", "The data are small", "Divergent"):
        assert part in repr(posterior)


def test_threads_and_executors_change_no_digit(simulation, posterior):
    with ThreadPoolExecutor(2) as executor:
        for run in ({"threads": 2}, {"executor": executor}):
            assert cf.sample(MODEL, simulation.tree, seed=1, **QUICK, **run).draws.equals(posterior.draws)


def test_it_saves_and_pickles(posterior, tmp_path):
    posterior.save(tmp_path / "posterior")
    for copy in (cf.load(tmp_path / "posterior"), pickle.loads(pickle.dumps(posterior))):
        assert copy.draws.equals(posterior.draws) and repr(copy) == repr(posterior)


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_ancestral_states_are_averaged_over_draws(simulation):
    model, data = cf.Mk(["a", "b"]), (simulation.tree, simulation.traits)
    posterior = cf.sample(model, *data, chains=1, max_steps=1, warmup=50, seed=1)
    draws = posterior.draws.to_numpy()[::50]
    each = [cf.ancestral_states(model.process(x), *data, root=posterior.root) for x in draws]
    np.testing.assert_allclose(posterior.history(draws=5).ancestral_states(), np.mean(each, axis=0))


def test_export_for_arviz(posterior):
    exported = posterior.to_arviz()
    np.testing.assert_array_equal(
        exported["posterior"]["birth"].sel(chain=1), posterior.draws.loc[1, "birth"]
    )
    assert exported["sample_stats"]["diverging"].dims == ("chain", "draw")
    median = posterior.priors["death"].quantile(0.5)
    assert (exported["prior"]["death"] < median).mean() == pytest.approx(0.5, abs=0.06)


def test_a_run_that_gave_up_warns_and_goes_on_from_its_checkpoint(simulation, posterior, tmp_path):
    options = {**QUICK, "seed": 1, "checkpoint": tmp_path / "chains"}
    with pytest.warns(cf.ConvergenceWarning, match="max_steps"):
        short = cf.sample(MODEL, simulation.tree, **options | {"ess": 10_000, "max_steps": 10})
    assert not short.converged and "NOT CONVERGED" in repr(short)
    assert cf.sample(MODEL, simulation.tree, **options).draws.equals(posterior.draws)
    with pytest.raises(cf.InputError, match="differs in: priors"):
        cf.sample(MODEL, simulation.tree, priors={"death": "exponential(1)"}, **options)


@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_a_wall_in_the_likelihood_is_reported_as_divergences(simulation):
    model = MODEL.fix({"birth": 1.5}).define("death", "gap - 1", new={"gap": 1.2})
    with pytest.warns(cf.ConvergenceWarning, match="diverged"):
        walled = cf.sample(model, simulation.tree, seed=1, chains=1, max_steps=1)
    assert walled.statistics["diverging"].mean() == walled.divergence > 0.01
    assert walled.draws["gap"].min() >= 1


@pytest.mark.filterwarnings("ignore::cladeflow.ConvergenceWarning")
def test_chains_start_where_a_linear_trend_keeps_rates_positive(simulation):
    model = MODEL.vary("birth", cf.Trend("linear"))
    posterior = cf.sample(model, simulation.tree, chains=3, max_steps=1, warmup=50, seed=1)
    assert posterior.values(f"birth.intercept + birth.slope * {simulation.tree.root_age}").min() >= 0


def test_default_priors_of_a_continuous_trait_follow_its_unit(simulation):
    def medians(unit):
        values = dict(zip(simulation.tree.tip_names, unit * np.linspace(1, 3, 40), strict=True))
        likelihood = cf.Likelihood(cf.QuaSSE(sampling=1, error=0.2 * unit), simulation.tree, values)
        priors = choose_priors(likelihood.model, Units.of([likelihood]))
        return pd.Series({name: prior.quantile(0.5).item() for name, prior in priors.items()})

    powers = np.log10(medians(10) / medians(1)).round(6)
    assert powers[powers != 0].to_dict() == {"birth_midpoint": 1, "birth_steepness": -1, "diffusion": 2}


def test_merging(simulation, posterior):
    other = cf.sample(MODEL, simulation.tree, seed=2, **QUICK)
    merged = posterior.merge(other)
    assert merged.seeds == (1, 2) and list(merged.draws.index.levels[0]) == [0, 1, 2, 3]
    assert merged.draws.loc[2, "birth"].isin(other.draws.loc[0, "birth"]).all()
    with pytest.raises(cf.InputError, match="one seed"):
        merged.merge(other)
    with pytest.raises(cf.InputError, match="differ in: model, priors"):
        posterior.merge(cf.sample(YULE, simulation.tree, seed=3, **QUICK))


def test_a_set_of_trees_is_pooled_evenly_and_a_bad_tree_costs_only_itself(simulation, tmp_path):
    tree = simulation.tree
    undated = cf.Tree.from_newick("((a:1,b:2):1,c:9);")
    trees = [tree, undated, cf.Tree.from_arrays(tree.parents, ages=tree.ages * 3)]
    pooled = cf.sample(YULE, trees, seed=1, **QUICK)
    medians = pooled.summary()["estimate"].xs("birth", level="parameter")
    assert medians[0] / medians[2] == pytest.approx(3, rel=0.05)
    assert pooled.draws.groupby("tree").size().nunique() == 1
    assert pooled.intervals().loc["birth", "lower"] < medians[2] < pooled.params["birth"] < medians[0]
    assert "Tree 1 failed" in repr(pooled) and not pooled.converged
    pooled.save(tmp_path / "set")
    assert cf.load(tmp_path / "set").to_dict() == pooled.to_dict()


def test_a_name_overrules_a_pattern_and_a_pattern_the_default(simulation):
    model = cf.BiSSE(["a", "b"], sampling=1).tie("death[*]").vary("birth", cf.Trend("exponential"))
    units = Units.of([cf.Likelihood(model, simulation.tree, simulation.traits)])
    given = {"transition[a->b]": "uniform(0, 1)", "transition": "exponential(2)", "death[b]": "gamma(2, 1)"}
    priors = choose_priors(model, units, given | {"birth": "exponential(3)"})
    families = {name: prior.family for name, prior in priors.items()}
    assert [families.pop(name) for name in ("transition[a->b]", "death[a]")] == ["uniform", "gamma"]
    assert all(
        family == ("normal" if "slope" in name else "exponential") for name, family in families.items()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"brith": "exponential(1)"}}, "matches no parameter"),
        ({"priors": {"death": "exponential(1)"}}, "fixed or defined"),
        ({"priors": {"birth": "cauchy(1)"}}, "not a prior"),
        ({"priors": {"birth": "exponential(rate=1)"}}, "not a prior"),
        ({"priors": {"birth": "lognormal(1)"}}, "not a prior"),
        ({"priors": {"birth": "lognormal(1, x)"}}, "sigma must be a finite number"),
        ({"priors": {"birth": "gamma(0, 1)"}}, "shape must be above 0"),
        ({"priors": {"birth": "uniform(-2, -1)"}}, "no room"),
        ({"priors": {"birth": "uniform(1e12, 1e13)"}}, "out of range"),
        ({"chains": 0}, "chains"),
        ({"ess": float("nan")}, "ess"),
        ({"target_accept": 1}, "target_accept"),
    ],
)
def test_bad_input(simulation, options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.sample(YULE, simulation.tree, **options)


def test_commands(simulation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulation.tree.write("tree.nwk")
    line = "sample tree.nwk --model birthdeath --sampling 1 --chains 2 --ess 100 --warmup 100"
    line += " --prior death=exponential(mean=0.5) --derive birth-death"
    record = json.loads(invoke(f"{line} --seed 1 --json --save one --csv draws.csv").stdout)
    assert record["converged"] and record["priors"]["death"]["prior"] == "exponential(mean=0.5)"
    draws = pd.read_csv("draws.csv")
    assert record["intervals"]["birth-death"]["estimate"] == pytest.approx(
        (draws.birth - draws.death).median()
    )
    unfinished = invoke(f"{line} --seed 2 --save two --ess 1e6 --max-steps 1")
    assert unfinished.exit_code == 1 and "NOT CONVERGED" in unfinished.stdout
    assert json.loads(invoke("merge one two --json").stdout)["seeds"] == [1, 2]
    for bad in (f"{line} --save one", f"{line} --derive speed", f"{line} --prior 0.1", "merge one tree.nwk"):
        assert invoke(bad).exit_code == 2
