"""Telling rounding from real gaps, and living tips from fossils."""

from __future__ import annotations

import re
from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .numbers import as_number
from .wording import counted, listed

if TYPE_CHECKING:
    from .tree import Tree

# All are shares of the root age.
ROUNDING = 2e-5  # Six significant digits leave up to 1e-5.
CLEAR_GAP = 1e-3  # No wider gap is repaired unasked.
MAX_DECLARED_GAP = 0.02  # Even the user's word moves a tip no further.
_ARITHMETIC = 1e-12
_LONE_OUTGROUP = 0.25

IF_FOSSILS = "use a model with .fossils(), or drop them"

_PART = 1 << 14
_WITNESSES = 4
_STANDS_OUT = 1000
_COMMENT = re.compile(r"&(youngest_age|youngest_fossil)\s*=([^=]*)")


def with_all_living(tree: Tree, if_fossils: str = IF_FOSSILS) -> Tree:
    """The tree with every tip at age 0, if rounding explains the gaps."""
    gaps = tree.tip_ages
    widest = gaps.max()
    if widest == 0:
        return tree
    if widest > ROUNDING * tree.root_age and (real := np.flatnonzero(gaps > _rounding_bounds(tree))).size:
        raise InputError(
            f"The tree is not dated to the present (ultrametric): {counted(real.size, 'tip')} of "
            f"{tree.n_tips:,} fall short by more than rounding, with a root age of {tree.root_age:.6g}. "
            f"The worst: {_with_gaps(tree, real[np.argsort(-gaps[real], kind='stable')])}. "
            f"{_likely_cause(tree, if_fossils)}"
        )
    return tree._with_tip_ages(np.zeros(tree.n_tips))


def repaired_if_possible(tree: Tree) -> Tree:
    """For summaries that suit any tree: plain rounding is repaired, and every other gap stays."""
    try:
        return with_all_living(tree)
    except InputError:
        gaps = tree.tip_ages
        return tree._with_tip_ages(np.where(gaps <= ROUNDING * tree.root_age, 0.0, gaps))


def with_fossils(tree: Tree) -> Tree:
    """The tree with living tips at age 0 and fossils above it, if there is no doubt which is which."""
    gaps = tree.tip_ages
    if named := named_one_child_nodes(tree):
        raise InputError(
            f"The tree has {counted(len(named), 'named node')} with one child: {listed(named.values())}. "
            "Some programs write sampled ancestors so. If they are fossils, use tree.ancestors_as_tips(). If "
            "not, remove them with tree.keep_tips(tree.tip_names)."
        )
    if tree.core.has_given_ages:
        living = gaps <= _ARITHMETIC * tree.root_age
    else:
        living = _clearly_living(tree)
        if living.sum() == 1 < tree.n_tips:
            raise InputError(
                f"Only {tree.tip_name(int(gaps.argmin()))!r} reaches the youngest age in the tree, so it may "
                "be a living species or just the last fossil. When reading the tree, name the living tips "
                "with living=[...], or give the age of the youngest tip with youngest_age=."
            )
    return tree._with_tip_ages(np.where(living, 0.0, gaps)) if gaps[living].any() else tree


def named_one_child_nodes(tree: Tree) -> dict[int, str]:
    labels = tree.labels
    children = np.bincount(tree.parents[:-1] if labels else [])
    return {node: label for node, label in labels.items() if children[node] == 1}


def ancestors_as_tips(tree: Tree) -> Tree:
    named, arrays = named_one_child_nodes(tree), tree.to_arrays()
    if "ages" in arrays:
        arrays["ages"] = np.append(tree.ages, tree.ages[list(named)])
    else:
        arrays["lengths"] = np.append(tree.lengths, np.zeros(len(named)))
    arrays["parents"] = np.array([*tree.parents.tolist(), *named])
    arrays["names"] = [*tree.tip_names, *named.values()]
    arrays["labels"] = {node: label for node, label in tree.labels.items() if node not in named}
    return tree.from_arrays(**arrays)


def keeping_present(part: Tree, whole: Tree, youngest: float) -> Tree:
    """A part of a tree, whose youngest tip has this age in the whole. Fossils alone do not become living."""
    if whole.core.has_given_ages or youngest <= CLEAR_GAP * whole.root_age:
        return part
    # A lone tip at the present may only have run past the others.
    is_shown = np.count_nonzero(whole.tip_ages <= CLEAR_GAP * whole.root_age) > 1
    if is_shown and youngest > _rounding_bounds(whole, CLEAR_GAP, MAX_DECLARED_GAP).max():
        return anchor(part, None, youngest)
    return part


def from_first_split(tree: Tree) -> Tree:
    """The tree with its root at the first split, since that is the age which analyses hold and match."""
    root = top = tree.n_nodes - 1
    if tree.n_tips > 1 and np.count_nonzero(tree.parents == top) == 1:
        root = int(np.flatnonzero(np.bincount(tree.parents[:-1]) > 1)[-1])
    if tree.root_age == 0:
        raise InputError("Every branch has length 0, so the tree is undated. Date it first.")
    if root == top:
        return tree
    return tree.from_arrays(
        np.append(tree.parents[:root], -1),
        ages=tree.ages[: root + 1],
        names=tree.core.names(),
        labels={node: label for node, label in tree.labels.items() if node <= root},
        root_edge=tree.root_edge + tree.root_age - float(tree.ages[root]),
    )


def anchor(tree: Tree, living: Iterable[str] | None, youngest_age: float | None) -> Tree:
    """The tree with its ages fixed by the user's word on which tips are alive, or how old the youngest is."""
    if youngest_age is not None and not (
        isinstance(youngest_age, Real) and 0 <= float(youngest_age) < np.inf
    ):
        raise InputError(f"youngest_age is {youngest_age!r}. Give a time before the present, 0 or more.")
    if living is not None:
        everyone = isinstance(living, str) and living == "all"
        tips = np.arange(tree.n_tips) if everyone else tree.tips(living)
        if tips.size and youngest_age:
            raise InputError(
                "With living tips, the youngest age is 0. Give living= or youngest_age=, not both."
            )
        if tips.size:
            return _with_living(tree, tips)
        if not youngest_age:
            raise InputError("No tip is living, so give the age of the youngest with youngest_age=.")
    if youngest_age is None:
        return tree
    shift = youngest_age - tree.tip_ages.min()
    ages = tree.tip_ages + shift
    return tree._with_tip_ages(ages if youngest_age else np.where(_clearly_living(tree), 0.0, ages), shift)


def comment_on_present(tree: Tree) -> str:
    """What a file must say beside the lengths, where they leave in doubt which tips are living."""
    if not tree.core.has_given_ages or not (ages := tree.tip_ages).any():
        return ""
    youngest_fossil = float(ages.min(where=ages > _ARITHMETIC * tree.root_age, initial=np.inf))
    if youngest_fossil == ages.min():
        return f"[&youngest_age={youngest_fossil!r}]"
    is_recent = youngest_fossil <= MAX_DECLARED_GAP * tree.root_age
    one_survives = np.count_nonzero(ages < youngest_fossil) == 1
    return f"[&youngest_fossil={youngest_fossil!r}]" if is_recent or one_survives else ""


def as_commented(tree: Tree, comment: str) -> Tree:
    """The reverse of `comment_on_present`. Any other comment changes nothing."""
    if not (said := _COMMENT.fullmatch(comment)):
        return tree
    if (age := as_number(said[2].strip())) is None or not 0 <= age < np.inf:
        raise InputError(f"The comment [{comment}] must give an age, 0 or more. Mend or remove it.")
    if said[1] == "youngest_age":
        return anchor(tree, None, age)
    return _with_living(tree, np.flatnonzero(tree.tip_ages <= age / 2))


def _with_living(tree: Tree, tips: NDArray[np.int64]) -> Tree:
    gaps = tree.tip_ages
    if (far := tips[gaps[tips] - gaps.min() > MAX_DECLARED_GAP * tree.root_age]).size:
        raise InputError(
            f"{counted(far.size, 'tip')} named as living fall short of the youngest tip by over "
            f"{MAX_DECLARED_GAP:.0%} of the root age: {_with_gaps(tree, far)}. Check the names and the "
            "dating."
        )
    present = gaps[tips].min()
    ages = gaps - present
    ages[tips] = np.inf
    if (young := np.flatnonzero(ages <= _ARITHMETIC * tree.root_age)).size:
        raise InputError(
            f"{counted(young.size, 'tip')} not named as living reach the present, so cannot be fossils: "
            f"{listed(map(tree.tip_name, young))}. Add them to living=, or drop them."
        )
    ages[tips] = 0.0
    return tree._with_tip_ages(ages, -present)


def _clearly_living(tree: Tree) -> NDArray[np.bool_]:
    gaps = tree.tip_ages - tree.tip_ages.min()
    living = gaps <= ROUNDING * tree.root_age
    # Lengths with few decimals can leave a living tip well short.
    fossil = gaps > _rounding_bounds(tree, CLEAR_GAP, MAX_DECLARED_GAP)
    if living.sum() >= _WITNESSES:
        # Tips that agree closely show how exact the tree is, and so narrow the doubt from both sides.
        far_beyond = gaps > _STANDS_OUT * np.quantile(gaps[living], 0.75)
        far_beyond &= gaps > _rounding_bounds(tree, ROUNDING / 2, MAX_DECLARED_GAP)
        fossil |= far_beyond & (gaps > 10 * ROUNDING * tree.root_age)
        living &= ~far_beyond
    if (doubtful := np.flatnonzero(~living & ~fossil)).size:
        raise InputError(
            f"{counted(doubtful.size, 'tip')} may be living or fossil, falling just short of the present: "
            f"{_with_gaps(tree, doubtful[np.argsort(gaps[doubtful], kind='stable')])}. "
            f"At the present: {listed(map(tree.tip_name, np.flatnonzero(living)))}. "
            "When reading the tree, name the living tips with living=[...]."
        )
    return np.asarray(living)


def _rounding_bounds(tree: Tree, least: float = ROUNDING, most: float = CLEAR_GAP) -> NDArray[np.float64]:
    """How far each tip may fall short, given the decimals of the lengths and the edges that add up."""
    lengths = tree.lengths[:-1]
    unit = 0.0
    for decimals in range(13):
        parts = (lengths[at : at + _PART] * 10.0**decimals for at in range(0, len(lengths), _PART))
        if all(np.allclose(scaled, scaled.round(), rtol=1e-13, atol=1e-6) for scaled in parts):
            unit = 10.0**-decimals
            break
    levels = tree.core.levels()[: tree.n_tips]
    edges = levels + levels[tree.tip_ages.argmin()]
    # Each edge errs evenly within half a unit. Allow five standard deviations of the sum, or its extreme.
    bounds = unit * np.minimum(5 * np.sqrt(edges / 12), edges / 2) + _ARITHMETIC * tree.root_age
    return np.asarray(np.clip(bounds, least * tree.root_age, most * tree.root_age))


def _with_gaps(tree: Tree, tips: Iterable[int]) -> str:
    return listed(f"{tree.tip_name(tip)} ({tree.ages[tip]:.4g})" for tip in tips)


def _likely_cause(tree: Tree, if_fossils: str) -> str:
    gaps = tree.tip_ages / tree.root_age
    middle = np.median(gaps)
    at_middle = np.abs(gaps - middle) <= ROUNDING
    if middle > ROUNDING and at_middle.mean() > 0.5:
        overshoot = listed(map(tree.tip_name, np.flatnonzero(gaps < middle - ROUNDING)))
        if overshoot:
            return f"Most tips end together, and these run past them: {overshoot}. Mend or drop them."
    fossils = f"If they are fossils, {if_fossils}."
    if gaps.min() > 0:
        return f"No tip reaches the present. {fossils} If alive, use tree.with_present(youngest_age=0)."
    if gaps.max() <= MAX_DECLARED_GAP:
        return (
            f'If lengths were coarsely rounded and all tips are alive, read it with living="all". {fossils}'
        )
    if (gaps <= CLEAR_GAP).sum() < min(3, tree.n_tips / 2):
        return f"It looks undated, with lengths in substitutions: date it first. {fossils}"
    return f"{fossils} Otherwise the tree is undated, or its lengths were edited: date it again."


def outgroup_note(tree: Tree) -> str | None:
    """Points out a single tip at the root whose removal would make the tree much younger."""
    root = tree.n_nodes - 1
    children = np.flatnonzero(tree.parents == root)
    if tree.n_tips < 10 or children.size != 2 or not children[0] < tree.n_tips <= children[1]:
        return None
    ingroup_age = tree.ages[children[1]]
    if not ingroup_age < (1 - _LONE_OUTGROUP) * tree.root_age:
        return None
    return (
        f"{tree.tip_name(children[0])} is a lone outgroup: without it the root age is {ingroup_age:.5g}, not "
        f"{tree.root_age:.5g}. It rescales every prior and default that follows the root age. Drop it, "
        "unless it belongs to the group under study."
    )
