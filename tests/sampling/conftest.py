import cladeflow as cf
import pytest


@pytest.fixture(scope="package")
def simulation():
    process = cf.Process(["a", "b"], birth=[1, 2], death=[0.3, 0.5], transitions=0.2)
    return cf.simulate(process, tips=40, seed=1)
