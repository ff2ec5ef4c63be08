"""From the user's options to a plan that the core can follow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from ..data import Tree
from ..data.wording import listed
from ..errors import InputError
from ..models import checks
from ..models.clades import node_classes
from ..models.process import Process
from .age import age_for, follows_age

Founding = tuple[float, int, tuple[int, int], bool]
"""A split known to have happened: its age, the mother's class, the daughters', and whether it is cut off."""
_MOST_EXACT_TIPS = 10_000
"""At a given age one tree in about 2n has exactly n tips, so the time goes with the square of n."""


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
    oldest_age: float,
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
        age = min(like.root_age, oldest_age)
    elif oldest_age < math.inf:
        raise InputError(
            "oldest_age keeps the splits of a real tree beyond that age. Give the tree as like=."
        )
    is_cut = like is not None and oldest_age < like.root_age
    if age is not None and checks.number(age, "age", 0) == 0:
        raise InputError("age is 0, but the root must be older than the present.")
    if (events is None) == (tips is None and age is None and size is None):
        raise InputError("Say when to stop: give one or more of tips, age and size, or else events.")
    fewest = 0 if age is not None and process.fossil_rate is not None else 2
    tips = None if tips is None else checks.whole_number(tips, "tips", fewest, _core.MAX_TIPS)
    sizes, weights = _sizes(size, len(process.classes)), root_weights(process, root_state)
    if age is None and events is None and not process.clades and (sizes or follows_age(process)):
        age = _likely_age(process, tips, sizes, weights)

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
    if is_cut and not reconstructed:
        raise InputError(
            "Only lineages that leave a sample are known to cross oldest_age, so there is no complete tree "
            "and no Gillespie method."
        )
    if not sampled_ancestors and not reconstructed and process.fossil_rate is not None:
        raise InputError(
            "sampled_ancestors=False needs the reconstructed process, and so an age and no complete tree. "
            "Otherwise drop the tips on edges of length 0 afterwards, with tree.drop_tips."
        )
    if tips is not None and sizes:
        least, most = map(sum, zip(*sizes, strict=True))
        if tips > most or (tips < least and process.fossil_rate is None):
            raise InputError(f"tips is {tips}, but size allows {least} to {most}. Give one of the two.")
    return Plan(
        tips=tips,
        age=None if age is None else float(age),
        events=None if events is None else checks.whole_number(events, "events", 0, 2**62),
        root_weights=weights,
        foundings=_foundings(process, like, oldest_age if is_cut else math.inf)
        if like is not None and (process.clades or is_cut)
        else [],
        reconstructed=reconstructed,
        complete=bool(complete),
        history=bool(history),
        ancestors=bool(sampled_ancestors),
        sizes=sizes,
    )


def _likely_age(
    process: Process, tips: int | None, sizes: list[tuple[int, int]], weights: list[float]
) -> float:
    if tips is None:
        return age_for(process, sum(sizes[0]) / 2, weights, with_fossils=True)
    if tips > _MOST_EXACT_TIPS:
        raise InputError(
            f"Rates or pulses that depend on age need the root's age first, and too few trees of any one age "
            f"have exactly {tips:,} tips. Past {_MOST_EXACT_TIPS:,}, give a range in place of tips, as in "
            f"size=({tips * 99 // 100}, {tips * 101 // 100})."
        )
    return age_for(process, tips, weights, with_fossils=False)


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
                raise InputError(f"root_state names {name!r}, but the states are {listed(states)}.")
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


def _foundings(process: Process, tree: Tree, oldest_age: float) -> list[Founding]:
    """The root, each split of `tree` from `oldest_age` on, and each that begins a clade, oldest first."""
    classes, ages, parents = node_classes(tree, list(process.clades)), tree.ages, tree.parents
    stems = {int(parents[tree.mrca(clade.tips)]) for clade in process.clades} | {tree.n_nodes - 1}
    is_cut, is_known = ages >= oldest_age, np.isin(np.arange(tree.n_nodes), list(stems))
    below: dict[int, list[int]] = {}  # By split, the classes of the lineages that it leaves.
    foundings = []
    for node in np.flatnonzero(is_cut | is_known | (is_cut | is_known)[parents]).tolist():
        age, mother, cut = float(ages[node]), int(classes[node]), bool(is_cut[node])
        daughters = sorted(below.pop(node, []), key=lambda each: each == mother)
        if not cut and mother in daughters:  # The lineages that stay in their class split as they will.
            daughters = daughters[: max(daughters.index(mother) + 1, 2)]
        if len(daughters) > 1:
            # Lineages leave a polytomy one by one, and the last two part from each other.
            pairs = [*((each, mother) for each in daughters[:-2]), (daughters[-2], daughters[-1])]
            foundings += [(age, mother, pair, cut) for pair in reversed(pairs)]
        elif not cut and node in stems:
            foundings.append((age, mother, (daughters[0], mother), False))
        # Beyond the cut, a lineage that ends leaves nothing, and so makes no split.
        below.setdefault(int(parents[node]), []).extend(daughters if cut and len(daughters) < 2 else [mother])
    foundings = sorted(foundings, key=lambda founding: founding[0])[::-1]
    if is_cut.any() and not any(cut for *_, cut in foundings):
        raise InputError(f"Fewer than two lineages cross the age {oldest_age:g}. Give a younger oldest_age.")
    founded = {each for _, mother, pair, _ in foundings for each in (mother, *pair)}
    if lost := [clade for number, clade in enumerate(process.clades, 1) if number not in founded]:
        raise InputError(f"{lost[0]} has no lineage of its own younger than {oldest_age:g}. Leave it out.")
    return foundings
