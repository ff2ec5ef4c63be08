import cladeflow as cf
import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def simulation():
    return cf.simulate(cf.Process(["a", "b"], birth=[1, 2], death=0.2, transitions=0.15), tips=60, seed=1)
