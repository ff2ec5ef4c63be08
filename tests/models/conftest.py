import cladeflow as cf
import pytest
from plain.cases import FOLDER


@pytest.fixture(scope="session")
def tree():
    return cf.read_tree(FOLDER / "bisse40.nwk")


@pytest.fixture(scope="session")
def traits():
    return cf.read_traits(FOLDER / "bisse40.csv")


@pytest.fixture
def bisse():
    return cf.BiSSE(["0", "1"], sampling={"0": 0.9, "1": 0.7})
