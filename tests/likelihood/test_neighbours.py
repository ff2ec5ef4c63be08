"""Many states that change only into their neighbours have a series of their own."""

import numpy as np
import pytest
from kernel import gradient_faults, value_faults
from plain.scenarios import scenario


@pytest.mark.parametrize(
    ("features", "states", "seed"), [(["steps"], 12, 4), (["linear", "pulses"], 19, 3), (["mk"], 25, 4)]
)
def test_against_the_plain_solver(features, states, seed):
    case = scenario(features, seed, states=states, tips=8, extreme=False)
    rates = case.processes[0]["transitions"]
    rows, columns = np.nonzero(rates["values"][0] if isinstance(rates, dict) else rates)
    assert set(columns - rows) == {-1, 1}
    assert not value_faults(case)
    assert not gradient_faults(case, *case.roots()[0])
