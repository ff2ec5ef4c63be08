"""The ways of finding rate shifts that the studies compare, and the trees that they share."""

from collections.abc import Callable

import cladeflow as cf
from cladeflow.shifts.tables import RateTables

Method = Callable[[cf.Tree, float, int], RateTables]
"""Takes a tree, its sampling fraction and a seed, and is otherwise at its defaults."""


def regimes(tree: cf.Tree, sampling: float, seed: int) -> RateTables:
    """Large trees expect more shifts."""
    expected = max(1, min(50, tree.n_tips // 200))
    return cf.sample_regimes(tree, sampling=sampling, expected_shifts=expected, seed=seed)


def classes(tree: cf.Tree, sampling: float, seed: int) -> RateTables:
    return cf.rate_shifts(tree, sampling=sampling, seed=seed)


METHODS: dict[str, Method] = {"rate_shifts": classes, "sample_regimes": regimes}


def constant_rate_tree(birth: float, death: float, age: float, tips: tuple[int, int], seed: int) -> cf.Tree:
    return cf.simulate_regimes(
        age=age,
        root=(birth, death),
        shift_rate=0,
        birth_prior=birth,
        death_prior=death,
        min_tips=tips[0],
        max_tips=tips[1],
        seed=seed,
    ).tree
