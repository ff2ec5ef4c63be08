"""From the user's options to a plan that the core can follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from ..data import Tree
from ..errors import InputError
from ..models import checks
from ..models.clades import node_classes
from ..models.process import Process

Founding = tuple[float, int, tuple[int, int]]
"""A split known to have happened: its age, the mother's class, and the daughters' classes."""


@dataclass(frozen=True)
class Plan:
    tips: int | None
    age: float | None
    events: int | None
    root_weights: list[float]
    foundings: list[Founding]
    reconstructed: bool
    complete: bool
    history: bool
    ancestors: bool
    sizes: list[tuple[int, int]]


def plan_trees(
    process: Process,
    *,
    tips: int | None,
    age: float | None,
    events: int | None,
    like: Tree | None,
    size: Any,
    root_state: Any,
    method: str,
    complete: bool,
    history: bool,
    sampled_ancestors: bool,
) -> Plan:
    checks.choice(method, "method", ["auto", "gillespie", "reconstructed"])
    if like is not None:
        if age is not None:
            raise InputError("Give either age or like, which takes the age from a tree.")
        like = checked_tree(like, "like").dated(fossils=process.fossil_rate is not None)
        age = like.root_age
    if age is not None and checks.number(age, "age", 0) == 0:
        raise InputError("age is 0, but the root must be older than the present.")
    if (events is None) == (tips is None and age is None):
        raise InputError("Say when to stop: give tips, age (or both), or else events.")
    if size is not None and age is None:
        raise InputError("size picks among trees of a given age, so it needs age. Otherwise give tips.")

    can_reconstruct = age is not None and not complete
    if method == "reconstructed" and not can_reconstruct:
        raise InputError(
            "The reconstructed process needs age, and lacks the lineages that a complete tree shows."
        )
    reconstructed = can_reconstruct and method != "gillespie"
    if process.clades and (like is None or not reconstructed):
        raise InputError(
            "This process differs between clades, which are named by the sampled tips of a real tree. Give "
            "that tree as like=, and each clade is founded at the age that it has there. Lineages that left "
            "no sample belong to no named clade, so there is no complete tree and no Gillespie method."
        )
    if not sampled_ancestors and not reconstructed and process.fossil_rate is not None:
        raise InputError(
            "sampled_ancestors=False needs the reconstructed process, and so an age and no complete tree. "
            "Otherwise drop the tips on edges of length 0 afterwards, with tree.drop_tips."
        )
    fewest = 0 if age is not None and process.fossil_rate is not None else 2
    tips = None if tips is None else checks.whole_number(tips, "tips", fewest, _core.MAX_TIPS)
    sizes = _sizes(size, len(process.classes))
    if tips is not None and sizes:
        least, most = map(sum, zip(*sizes, strict=True))
        if tips > most or (tips < least and process.fossil_rate is None):
            raise InputError(f"tips is {tips}, but size allows {least} to {most}. Give one of the two.")
    return Plan(
        tips=tips,
        age=None if age is None else float(age),
        events=None if events is None else checks.whole_number(events, "events", 0, 2**62),
        root_weights=root_weights(process, root_state),
        foundings=_foundings(process, like) if like is not None and process.clades else [],
        reconstructed=reconstructed,
        complete=bool(complete),
        history=bool(history),
        ancestors=bool(sampled_ancestors),
        sizes=sizes,
    )


def checked_tree(tree: object, what: str) -> Tree:
    if not isinstance(tree, Tree):
        raise InputError(f"{what} must be a tree, as from cf.read_tree, not {tree!r}.")
    return tree


def root_weights(process: Process, root_state: Any) -> list[float]:
    """Weights by state, from a state, a label, a dict of either, or a list."""
    states = process.states
    if root_state is None:
        return [1.0] * len(states)
    if hasattr(root_state, "items") or np.ndim(root_state) == 0:
        given = root_state if hasattr(root_state, "items") else {root_state: 1.0}
        weights = np.zeros(len(states))
        for name, weight in checks.mapping(given, "root_state").items():
            matches = np.array(states if name in states else process.observed) == name
            if not matches.any():
                raise InputError(f"root_state names {name!r}, but the states are {checks.listing(states)}.")
            weights[matches] += checks.number(weight, f"The root's weight for {name}", 0) / matches.sum()
    else:
        weights = np.array([checks.number(weight, "Each weight in root_state", 0) for weight in root_state])
        if len(weights) != len(states):
            raise InputError(f"root_state has {len(weights)} weights for {len(states)} states.")
    if not weights.any():
        raise InputError("The weights in root_state are all 0. Give some state a weight above 0.")
    return [float(weight) for weight in weights / weights.max()]


def _sizes(size: Any, classes: int) -> list[tuple[int, int]]:
    if size is None:
        return []
    given = checks.sequence(size, "size")
    bands = given if given and isinstance(given[0], Sequence | np.ndarray) else [given]
    if len(bands) not in (1, classes) or any(np.shape(band) != (2,) for band in bands):
        raise InputError(
            f"size must be (fewest, most), or one such pair for each class of clade, not {size!r}."
        )
    sizes = []
    for fewest, most in bands:
        fewest = checks.whole_number(fewest, "The fewest tips in size", 0, _core.MAX_TIPS)
        sizes.append(
            (fewest, min(checks.whole_number(most, "The most tips in size", fewest), _core.MAX_TIPS))
        )
    if sum(most for _, most in sizes) < 2:
        raise InputError(f"size is {size!r}, but a tree has at least 2 tips.")
    return sizes


def _foundings(process: Process, tree: Tree) -> list[Founding]:
    """The root, and each split of `tree` at which a named clade begins, oldest first."""
    classes = node_classes(tree, list(process.clades))
    stems = {int(tree.parents[tree.mrca(clade.tips)]) for clade in process.clades}
    foundings = []
    for stem in sorted(stems | {tree.n_nodes - 1}, key=lambda node: (tree.ages[node], node), reverse=True):
        age, mother = float(tree.ages[stem]), int(classes[stem])
        daughters = [int(each) for each in classes[tree.parents == stem]]
        new = [each for each in daughters if each != mother]
        # Clades leave a polytomy one by one. The last to leave parts from a sister clade, or from the rest.
        rest = new.pop() if len(new) == len(daughters) > 1 else mother
        pairs = [(each, mother) for each in new[:-1]] + [(new[-1] if new else mother, rest)]
        foundings += [(age, mother, pair) for pair in pairs]
    return foundings
