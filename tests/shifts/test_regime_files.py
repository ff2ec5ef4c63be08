from pathlib import Path

import cladeflow as cf
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_stored_sample_loads_with_its_tables():
    sample = cf.load(FIXTURES / "regime_sample.cladeflow")
    assert sample.tip_rates["birth"]["a"] == pytest.approx(0.5943519)
    assert sample.model.fractions.tolist() == [0.5] * 5


def test_a_stored_sensitivity_loads_with_its_runs():
    priors = cf.load(FIXTURES / "prior_sensitivity.cladeflow")
    assert priors.shift_counts["prior"]["3 expected", 0] == 0.25
    assert "the number of shifts" in repr(priors)


def test_a_stored_simulation_loads_with_its_truth():
    truth = cf.load(FIXTURES / "regime_simulation.cladeflow")
    assert (truth.tree.n_tips, len(truth.shifts)) == (10, 2)
    assert truth.tip_rates["birth"].sum() == pytest.approx(5.4959809)
