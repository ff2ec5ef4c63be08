"""The reference cases, through the public interface and at default settings."""

import cladeflow as cf
import numpy as np
import pytest
from plain.cases import CASES, FOLDER

SHAPES = {"step": cf.Steps, "linear": cf.Linear}


def process_of(case):
    timed = {
        name: SHAPES[rate["shape"]](rate["ages"], rate["values"])
        for name, rate in case.get("time", {}).items()
    }
    return cf.Process(
        **case["process"] | timed, pulses=[cf.Pulse(**pulse) for pulse in case.get("pulses", [])]
    )


def data_of(case):
    return cf.read_tree(FOLDER / case["tree"]), cf.read_traits(FOLDER / case["tips"])


@pytest.mark.parametrize("name", CASES)
def test_loglik(name):
    case = CASES[name]
    found = cf.loglik(process_of(case), *data_of(case), root=cf.Root(**case["root"]))
    assert found == pytest.approx(-np.inf if case["loglik"] is None else case["loglik"], abs=1e-6, rel=0)
