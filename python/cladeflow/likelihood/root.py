"""How a likelihood treats the root."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ..data import Tree
from ..data.cells import cell_text
from ..data.wording import listed
from ..errors import InputError
from ..models import checks
from ..models.process import Process

WEIGHTS = ("likelihood", "equal", "equilibrium", "max", "conditioned")
CONDITIONS = ("madfitz", "herr_als", "stem", "none")
DEFAULTS_OF = {
    "castor": ("max", "herr_als"),
    "secsse": ("conditioned", "herr_als"),
    "diversitree": ("likelihood", "madfitz"),
    "hisse": ("likelihood", "madfitz"),
}


@dataclass(frozen=True)
class Root:
    """The weight of each state at the root, and what the likelihood is conditioned on. Mk never is.

    Wherever a root is asked for, "castor", "secsse", "diversitree" or "hisse" gives that package's default.

    Args:
        weights: "likelihood" (each state's share of it), "equal", "equilibrium", "max" (the best state
            alone), "conditioned" (each state's share after conditioning), or weights in a list or a dict, by
            state or by observed state. They are scaled to sum to 1.
        condition: On two surviving lineages at the root, after weighting ("madfitz") or state by state
            ("herr_als"); on the survival of the stem lineage ("stem"); or "none".
        stem_age: Where the stem starts. By default, at the top of the tree's root edge.
        oldest_age: Ignores the tree beyond this age. Each lineage that crosses it is a stem.
    """

    weights: Any = "likelihood"
    condition: str = "madfitz"
    _: KW_ONLY
    stem_age: float | None = None
    oldest_age: float | None = None

    def __post_init__(self) -> None:
        checks.choice(self.condition, "The root's condition", CONDITIONS)
        if isinstance(self.weights, str):
            checks.choice(self.weights, "The root's weights", WEIGHTS)
        else:
            named = hasattr(self.weights, "items")
            pairs = self.weights.items() if named else enumerate(checks.sequence(self.weights, "weights"))
            given = {cell_text(key): checks.number(value, "A root weight", 0) for key, value in pairs}
            if not any(given.values()):
                raise InputError("At least one root weight must be above 0.")
            object.__setattr__(self, "weights", given if named else tuple(given.values()))
        for name in ("stem_age", "oldest_age"):
            if getattr(self, name) is not None and checks.number(getattr(self, name), name, 0) == 0:
                raise InputError(f"{name} must be older than the present.")
        if self.stem_age is not None and self.condition != "stem":
            raise InputError('stem_age needs condition="stem". The other conditions start at the root.')

    @classmethod
    def of(cls, root: Root | str | None) -> Root:
        """A root as it is, the default for None, or another package's default by its name."""
        if root is None or isinstance(root, Root):
            return root or _DEFAULT
        return cls(*DEFAULTS_OF[checks.choice(root, "root, if it is no cf.Root,", DEFAULTS_OF)])

    def weights_for(self, process: Process) -> str | list[float]:
        """The name of the rule, or a weight for each state."""
        given = self.weights
        if isinstance(given, str):
            return given
        states, labels = process.states, process.labels
        if isinstance(given, tuple) and len(given) in (len(states), len(labels)):
            given = dict(zip(states if len(given) == len(states) else labels, given, strict=True))
        if isinstance(given, dict) and given.keys() <= set(states):
            weights = np.array([given.get(state, 0.0) for state in states])
        elif isinstance(given, dict) and given.keys() <= set(labels):
            weights = np.array(
                [given.get(each, 0.0) / process.observed.count(each) for each in process.observed]
            )
        else:
            raise InputError(f"The root weights {given} do not fit the states {listed(states)}.")
        return list(weights / weights.sum())

    def on(self, tree: Tree) -> Root:
        """The treatment that holds on a dated tree. A root that is a sampled ancestor starts one lineage."""
        if self.condition not in ("madfitz", "herr_als"):
            return self
        if tree.n_tips == 1:
            raise InputError(
                'The tree has one tip, and so no split at its root to condition on. Use condition="stem".'
            )
        daughters = np.flatnonzero(tree.parents == tree.n_nodes - 1)
        if np.count_nonzero((daughters >= tree.n_tips) | (tree.ages[daughters] < tree.root_age)) > 1:
            return self
        return replace(self, condition="stem", stem_age=tree.root_age)

    def keywords(self, process: Process, tree: Tree) -> dict[str, Any]:
        """What the core needs to know."""
        root = replace(self, condition="none", stem_age=None) if process.is_mk else self.on(tree)
        stem_age = None
        if root.condition == "stem":
            stem_age = tree.root_age + tree.root_edge if root.stem_age is None else root.stem_age
            if stem_age < tree.root_age:
                raise InputError(f"stem_age is {stem_age:g}, but the root is older, at {tree.root_age:g}.")
        return {
            "root_weights": self.weights_for(process),
            "condition": root.condition,
            "stem_age": stem_age,
            "oldest_age": self.oldest_age,
        }

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"Root({', '.join(given)})"


_DEFAULT = Root()
