import cladeflow as cf
import pytest

TRUTH = {
    **{"birth[a]": 0.3, "birth[b]": 0.6, "death[a]": 0.15, "death[b]": 0.3},
    **{"transition[a->b]": 0.05, "transition[b->a]": 0.1},
}


@pytest.fixture(scope="session")
def bisse():
    return cf.BiSSE(["a", "b"], sampling=0.8)


@pytest.fixture(scope="session")
def small(bisse):
    return cf.simulate(bisse.process(TRUTH), tips=120, seed=3)


@pytest.fixture(scope="session")
def large(bisse):
    return cf.simulate(bisse.process(TRUTH), tips=3000, seed=1)


@pytest.fixture(scope="session")
def small_fit(bisse, small):
    return cf.fit(bisse, small.tree, small.traits, seed=1)
