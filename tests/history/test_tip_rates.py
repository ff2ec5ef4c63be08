import cladeflow as cf
import numpy as np


def test_a_tip_has_the_rates_of_its_own_age_and_clade():
    tree = cf.Tree.from_newick("(((a:1,b:0.5):1,c:2):1,(d:1.5,e:0.25):1.5);")
    shared = {"death": [0.1, 0.4], "transitions": 0.3, "fossil_rate": 0.2, "reveal": 0.5}
    inner = cf.Process(["x", "y"], birth=cf.Linear([0, 2], [[3, 4], [5, 8]]), **shared)
    birth = cf.Linear([0, 2], [[1, 2], [2, 1]])
    process = cf.Process(["x", "y"], birth=birth, clades={cf.Clade(["d", "e"]): inner}, **shared)
    history = cf.history(process, tree, {"a": "x", "b": None, "c": None, "d": "y", "e": None})

    chances = history.tip_states().to_numpy()
    births = np.array([[1, 2], [1.25, 1.75], [1, 2], [3, 4], [4.25, 6.5]])
    for name, rates in {"birth": births, "death": [0.1, 0.4], "net": births - [0.1, 0.4]}.items():
        mean = (chances * rates).sum(axis=1)
        np.testing.assert_allclose(history.tip_rates[name], mean)
        variance = (chances * (rates - mean[:, None]) ** 2).sum(axis=1)
        np.testing.assert_allclose(history.tip_rates[f"{name}_sd"] ** 2, variance, atol=1e-12)
