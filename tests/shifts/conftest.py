import cladeflow as cf
import pytest


@pytest.fixture(scope="session")
def radiation():
    """Eleven tips, of which six are a young burst."""
    burst = "(((a:0.2,b:0.2):0.3,c:0.5):0.4,((d:0.1,e:0.1):0.5,f:0.6):0.3)"
    return cf.Tree.from_newick(f"((({burst}:3.1,g:4):3,h:7):3,((i:5,j:5):3,k:8):2);")


@pytest.fixture(scope="session")
def sample(radiation):
    return cf.sample_regimes(radiation, sampling=0.8, ess=2000, seed=1)


@pytest.fixture(scope="session")
def varying_sample():
    """With a polytomy at the root and one within."""
    tree = cf.Tree.from_newick("(((A:1,B:1,F:1,G:1):2,C:3):1,(D:2,E:2):2,H:4);")
    return cf.sample_regimes(tree, sampling=1, varying=True, expected_shifts=3, chains=2, seed=2)


@pytest.fixture(scope="session")
def whales(published):
    return cf.read_tree(published / "whales" / "whaletree.tre").dated()
