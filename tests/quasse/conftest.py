import cladeflow as cf
import pytest


@pytest.fixture(scope="session")
def truth():
    return {
        "birth[low]": 0.5,
        "birth[high]": 1.5,
        "birth_midpoint": 0.2,
        "birth_steepness": 2.0,
        "death": 0.2,
        "diffusion": 0.3,
    }


@pytest.fixture(scope="session")
def model():
    return cf.QuaSSE(sampling=0.8, error=0.25)


@pytest.fixture(scope="session")
def small(model, truth):
    return cf.simulate(model.process(truth), tips=25, seed=3)
