import cladeflow as cf
import pytest


@pytest.fixture(scope="session")
def dependent():
    """State b splits three times as fast."""
    process = cf.Process(["a", "b"], birth=[1, 3], death=0.1, transitions=[[0, 0.2], [0.6, 0]])
    return cf.simulate(process, tips=250, root_state="a", seed=2)


@pytest.fixture(scope="session")
def uneven():
    """A tree with a fast clade, and a trait that has no effect."""
    process = cf.Process(["slow", "fast"], birth=[0.4, 3], transitions=[[0, 0.02], [0, 0]])
    tree = cf.simulate(process, tips=120, root_state="slow", seed=5).tree
    return cf.simulate(cf.Process(["a", "b"], transitions=0.15), tree, seed=2)


@pytest.fixture(scope="session")
def files(dependent, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    dependent.tree.write(folder / "tree.nwk")
    cf.write_csv(dependent.tip_states, folder / "traits.csv")
    return [str(folder / "tree.nwk"), str(folder / "traits.csv")]
