"""The names and forms that scripts outside the project rely on. They may be added to, but never changed."""

import gzip
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from commands import invoke

STATES = ["H", "W"]
BISSE = cf.BiSSE(STATES, sampling=0.8)
TRUTH = dict(zip(BISSE.names, [0.6, 0.3, 0.1, 0.1, 0.1, 0.1], strict=True))
NEWICK = "((a:1,b:1)ab:1,(c:1.5,d:1.5):0.5);"
FOUR = {"a": "H", "b": "W", "c": None, "d": "H|W"}


@pytest.fixture(scope="module")
def sim():
    return cf.simulate(BISSE.process(TRUTH), tips=60, seed=1)


@pytest.fixture(scope="module")
def fit(sim):
    return cf.fit(BISSE, sim.tree, sim.traits, starts=2, seed=1)


def test_python_and_the_command_line_fit_the_same_files_alike(sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sim.tree.write("plants.tre.gz")
    cells = ["variable", "", "NA", "?", *(STATES * 28)]
    rows = "".join(f"{name},{cell},1\n" for name, cell in zip(sim.tree.tip_names, cells, strict=True))
    Path("woodiness.csv.gz").write_bytes(gzip.compress(f"gs,woodiness,count\n{rows}".encode()))
    traits = cf.read_traits("woodiness.csv.gz", column="woodiness", unknown=["variable"])
    fit = cf.fit(cf.BiSSE(STATES, sampling=0.08), cf.read_tree("plants.tre.gz"), traits, starts=2, seed=1)
    assert "unknown: 4" in str(fit)
    assert {"birth[H]", "death[W]", "transition[H->W]"} < set(fit.params)
    assert [tree.n_tips for tree in cf.read_trees("plants.tre.gz")] == [60]

    command = "fit plants.tre.gz woodiness.csv.gz --column woodiness --unknown variable --model bisse"
    found = json.loads(invoke(f"{command} --sampling 0.08 --starts 2 --seed 1 --json").stdout)
    assert found["loglik"] == pytest.approx(fit.loglik) and found["params"] == pytest.approx(fit.params)
    refused = invoke(command)
    assert refused.exit_code == 2 and "sampling" in refused.stderr
    assert issubclass(cf.InputError, ValueError)


def test_trees():
    tree = cf.Tree.from_newick(cf.Tree.from_newick(NEWICK).to_newick())
    assert (tree.n_tips, tree.root_age, list(tree.tip_names)) == (4, 2, list("abcd"))
    assert tree.node("ab") == tree.mrca(["a", "b"]) == tree.parents[0]
    assert tree.ages[[0, tree.node("ab")]].tolist() == [0, 1]
    assert tree.parents[tree.mrca(["a", "d"])] == -1


def test_a_gap_needs_mk_or_fossils():
    gapped = "((a:1,b:0.5):1,(c:1.5,d:1.5):0.5);"
    with pytest.raises(cf.InputError):
        cf.Likelihood(BISSE, cf.Tree.from_newick(gapped), FOUR)
    assert cf.Likelihood(cf.Mk(STATES), cf.Tree.from_newick(gapped), FOUR)([0.1, 0.1]) < 0
    for present, fossils in [({"living": list("acd")}, "b"), ({"youngest_age": 3}, "abcd")]:
        lik = cf.Likelihood(BISSE.fossils(), cf.Tree.from_newick(gapped, **present), FOUR)
        assert list(lik.fossil_names) == list(fossils)


def test_every_form_of_traits_means_the_same(tmp_path):
    def loglik(traits):
        return cf.loglik(BISSE.process(TRUTH), cf.Tree.from_newick(NEWICK), traits)

    (tmp_path / "traits.tsv").write_text("a\t1\nb\t3\nc\tNA\nd\t1|3\n")
    numbers = cf.read_traits(tmp_path / "traits.tsv")
    forms = [pd.Series(FOUR), numbers.recode({"H": 1, "W": ["3"]}), numbers.cut([0, 2, 4], STATES)]
    assert [loglik(traits) for traits in forms] == [loglik(FOUR)] * 3


def test_processes():
    tree, traits = cf.Tree.from_newick(NEWICK), {"a": 0, "b": 1.0, "c": None, "d": "0|1"}
    states, ones = ["0/A", "1/A", "0/B", "1/B"], np.ones(4)
    common = {
        "states": states,
        "observed": ["0", "1", "0", "1"],
        "death": [0.1] * 4,
        "sampling": [0.5] * 4,
        "reveal": [0.9] * 4,
        "fossil_rate": [0.01] * 4,
        "removal": [0.5] * 4,
        "pulses": [cf.Pulse(0.7, survival=[0.5] * 4, transition=np.eye(4).tolist())],
    }
    q = np.full((4, 4), 0.1)
    process = cf.Process(birth=[1] * 4, transitions=q.tolist(), **common)
    value = cf.loglik(process, tree, traits)
    assert type(value) is float
    root = cf.Root(weights="likelihood", condition="madfitz")
    for same in (
        {"cladogenesis": [(state, state, state, 1) for state in states], "transitions": q - np.eye(4)},
        {"birth": cf.Steps([0, 1.2], [ones, ones]), "transitions": cf.Linear([0, 1.2], [q, q])},
    ):
        assert cf.loglik(cf.Process(**same, **common), tree, traits, root=root) == pytest.approx(value)
    marginals = cf.ancestral_states(process, tree, traits, root=root)
    assert (list(marginals.index), list(marginals.columns)) == (list(range(7)), states)
    assert cf.loglik(cf.Process(states=STATES, transitions=[[0, 0], [0, 0]]), tree, FOUR) == -np.inf


def test_simulation(sim):
    assert sim.tree.n_tips == 60 and sim.tree.ages[sim.tree.parents[:60]].min() > 0
    for root_state in ("H", [0.3, 0.7], {"H": 1, "W": 0}):
        assert cf.simulate(BISSE.process(TRUTH), age=3, root_state=root_state, seed=1).tree.root_age == 3


@pytest.mark.parametrize(
    ("name", "arguments", "free"),
    [
        ("BirthDeath", (), 2),
        ("BiSSE", (STATES,), 6),
        ("MuSSE", (list("abc"),), 12),
        ("HiSSE", (STATES,), 11),
        ("CID", (STATES,), 7),
        ("MiSSE", (), 4),
        ("MuHiSSE", (["00", "01", "10", "11"],), 25),
        ("SecSSE", (STATES,), 11),
        ("GeoSSE", (["A", "B"],), 7),
        ("GeoHiSSE", (["A", "B"],), 13),
        ("BiSSEness", (STATES,), 10),
        ("ClaSSE", (STATES,), 10),
        ("QuaSSE", (), 6),
    ],
)
def test_models_need_sampling_and_list_their_parameters(name, arguments, free):
    with pytest.raises(cf.InputError, match="sampling"):
        getattr(cf, name)(*arguments)
    model = pickle.loads(pickle.dumps(getattr(cf, name)(*arguments, sampling=0.5)))
    assert len(model.names) == free and all(each in repr(model) for each in model.names)


@pytest.mark.parametrize("analysis", ["compare", "dependence_test", "rate_shifts", "sample_regimes"])
def test_analyses_need_sampling(sim, analysis):
    data = (sim.tree, sim.traits) if analysis in ("compare", "dependence_test") else (sim.tree,)
    with pytest.raises(cf.InputError, match="sampling"):
        getattr(cf, analysis)(*data, seed=1)


def test_sampling_as_counts():
    tree, traits = cf.Tree.from_newick(NEWICK), dict(zip("abcd", "HHWW", strict=True))
    forms = [0.25, {"H": 0.25, "W": 0.25}, cf.Richness(16), cf.Richness({"H": 8, "W": 8})]
    values = [cf.Likelihood(cf.BiSSE(STATES, sampling=form), tree, traits)(TRUTH) for form in forms]
    assert values == pytest.approx(values[:1] * 4)


@pytest.mark.parametrize(
    "shape", [cf.Epochs([23, 66]), cf.Trend("exponential", of=cf.Curve([0, 99], [1, 2]))]
)
def test_features_compose(shape):
    model = (
        cf.HiSSE(STATES, hidden=2, rates="turnover", sampling=0.08)
        .tie("extinction_fraction[*]")
        .fix({"transition[W->H]": 0})
        .bound({"turnover[*]": (0, 10)})
        .define("turnover[W/A]", "2 * turnover[H/A]")
        .split({"rosids": cf.Clade(["Rosa_canina", "Vitis_vinifera"])}, "turnover")
        .vary("turnover@rosids", shape)
        .pulse("kpg", age=66)
        .fossils()
    )
    assert any(name.startswith("turnover[H/A]@rosids.") for name in model.names)
    tree = cf.Tree.from_newick("((Rosa_canina:70,Vitis_vinifera:70):10,(Poa:80,Fossil:30):0.0);")
    for each in (model, model.null(hidden=4)):
        lik = cf.Likelihood(each, tree, {"Rosa_canina": "W", "Vitis_vinifera": "W", "Poa": "H"})
        assert np.isfinite(lik(np.full(len(lik.names), 0.05)))
    with pytest.raises(cf.InputError):
        BISSE.tie("speed[*]")


def test_likelihoods(sim):
    lik = cf.Likelihood(BISSE, sim.tree, sim.traits, root=cf.Root(), threads=1)
    value, gradient = lik.value_and_grad(np.array([TRUTH[name] for name in lik.names]))
    assert value == pytest.approx(lik(TRUTH)) == cf.loglik(BISSE.process(TRUTH), sim.tree, sim.traits)
    nudged = lik(TRUTH | {"birth[H]": TRUTH["birth[H]"] + 1e-6})
    assert gradient[0] == pytest.approx((nudged - value) / 1e-6, abs=1e-3)


def test_fits(sim, fit, tmp_path):
    assert fit.converged is True and fit.aic == pytest.approx(12 - 2 * fit.loglik)
    assert cf.loglik(fit.process, sim.tree, sim.traits) == pytest.approx(fit.loglik)
    with ThreadPoolExecutor(1) as executor:
        for start in (fit, fit.params):
            options = {"start": start, "root": cf.Root(), "threads": 1, "executor": executor}
            again = cf.fit(BISSE, sim.tree, sim.traits, starts=1, seed=1, **options)
            assert again.loglik == pytest.approx(fit.loglik, abs=1e-3)
    for table in (fit.intervals(), fit.bootstrap(40, seed=1).intervals()):
        assert (list(table.index), list(table.columns)) == (list(TRUTH), ["estimate", "lower", "upper"])
    fit.save(tmp_path / "fit")
    assert cf.load(tmp_path / "fit").params == pickle.loads(pickle.dumps(fit)).params == fit.params


def test_conclusions(sim, fit):
    comparison = cf.compare(sim.tree, sim.traits, sampling=0.8, models=[BISSE, BISSE.null(hidden=1)], seed=1)
    assert sorted(comparison.table.n_params) == [4, 6]
    assert 0 < cf.dependence_test(sim.tree, sim.traits, sampling=0.8, seed=1, replicates=19).p_value <= 1


def test_posteriors_and_shifts(sim):
    posterior = cf.sample(cf.BirthDeath(sampling=0.8), sim.tree, seed=1, ess=100)
    assert list(posterior.draws.columns) == ["birth", "death"]
    assert posterior.likelihood.root == cf.Root(weights="equal", condition="herr_als")
    rates = cf.rate_shifts(sim.tree, sampling=0.8, seed=1).tip_rates
    assert list(rates.index) == list(sim.tree.tip_names) and (rates[["birth", "death"]] >= 0).all(axis=None)
    counts = cf.sample_regimes(
        cf.Tree.from_newick(NEWICK), sampling=1, expected_shifts=1, seed=1
    ).shift_counts
    assert counts.prior[0] == pytest.approx(0.5) and counts.posterior.sum() == pytest.approx(1)


def test_the_manual_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    assert set(re.findall(r"(?m)^\.\. auto\w+:: (?:cladeflow\.)?(\w+)", page)) == set(cf.__all__) - {
        "__version__"
    }
