"""Models simulate, and their fits find the truth again."""

import json

import cladeflow as cf
import pytest
from commands import invoke

HEAT = cf.Curve([0, 4, 9, 200], [0.0, 2.0, -1.0, 1.0])


def own(rate=0.2, ratio=1.0, q=0.1):
    return cf.Process([0, 1], birth=[rate, rate * ratio], death=0.05, transitions=q)


TRUTHS = {
    "BiSSEness": (cf.BiSSEness(sampling=1), [0.3, 0.5, 0.05, 0.1, 0.03, 0.03, 0.2, 0.1, 0.5, 0.5]),
    "ClaSSE": (cf.ClaSSE([0, 1], events=[(0, 0, 1)], sampling=1), [0.3, 0.4, 0.1, 0.05, 0.1, 0.02, 0.1]),
    "GeoSSE": (cf.GeoSSE(sampling=0.8), [0.3, 0.2, 0.2, 0.05, 0.1, 0.2, 0.1]),
    "curve": (cf.BirthDeath(sampling=1).vary("birth", cf.Trend("exponential", HEAT)), [0.3, 0.3, 0.1]),
    "pulse": (cf.BirthDeath(sampling=1).pulse("loss", age=6), [0.5, 0.05, 0.2]),
    "fossils": (cf.BirthDeath(sampling=0.7).fossils(), [0.5, 0.2, 0.1]),
    "miscoding": (cf.BiSSE(sampling=1).miscoding(), [0.3, 0.4, 0.05, 0.05, 0.02, 0.02, 0.1]),
    "own": (cf.Custom(own), [0.25, 2, 0.05]),
}


@pytest.mark.parametrize(("model", "truth"), TRUTHS.values(), ids=TRUTHS)
def test_the_truth_lies_in_the_confidence_region(model, truth):
    sim = cf.simulate(model.process(truth), age=22, size=(400, 1500), seed=1)
    fit = cf.fit(model, sim.tree, sim.traits if model.has_trait else None, starts=4, seed=1)
    assert fit.converged
    assert 0 <= 2 * (fit.loglik - fit.likelihood(truth)) < 12 + 1.8 * len(truth)  # χ² at 99.9%


def test_an_optimum_where_a_sum_reaches_zero():
    sim = cf.simulate(cf.Process([0, 1], birth=0.4, death=[0.3, 0], transitions=0.05), tips=300, seed=5)
    model = cf.BiSSE(sampling=1).tie("birth[*]").tie("transition[*]")
    fenced = model.define("death[1]", "death[0] - drop", new={"drop": 0.01})
    found, bounded = (cf.fit(each, sim.tree, sim.traits, seed=1) for each in (fenced, model))
    assert bounded.at_bound == ("death[1]",)
    assert found.converged
    assert found.loglik == pytest.approx(bounded.loglik, abs=1e-4)


def test_a_model_file_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = cf.GeoSSE(sampling=0.8).vary("dispersal", cf.Epochs([3])).tie("dispersal[*]")
    sim = cf.simulate(model.process([0.3, 0.2, 0.2, 0.05, 0.1, 0.2, 0.1]), age=15, size=(100, 300), seed=1)
    sim.tree.write("tree.nwk")
    sim.traits.write("ranges.csv")
    text = 'model = "GeoSSE"\nsampling = 0.8\ntie = ["dispersal[*]"]\nvary.dispersal.epochs = [3]'
    (tmp_path / "model.toml").write_text(text)
    result = invoke("fit tree.nwk ranges.csv --model model.toml --seed 1 --json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["params"] == pytest.approx(
        cf.fit(model, sim.tree, sim.traits, seed=1).params, abs=1e-3
    )
