"""Trees simulated under the regime process, with the shifts that made them."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from ..data import Tree
from ..data.preorder import Preorder
from ..errors import InputError
from ..histories.through_time import RATES
from ..models import checks
from ..runtime import Saveable, resolve_seed
from .prior import RatePrior
from .tables import describe_clades

if TYPE_CHECKING:
    import pandas as pd

MOST_TIPS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class RegimeSimulation(Saveable):
    """A tree of sampled living species, and the truth about its rates."""

    tree: Tree
    events: np.ndarray
    """A row for each regime in preorder, the root's first: node, age, birth, death and trend."""
    seed: int

    @cached_property
    def _preorder(self) -> Preorder:
        return Preorder(self.tree)

    @cached_property
    def shifts(self) -> pd.DataFrame:
        """By the node below each shift on the tree: its clade, its `age`, and the new regime's rates."""
        nodes, *columns = self.events[1:].T
        values = dict(zip(("age", "birth", "death", "trend"), columns, strict=True))
        return describe_clades(self._preorder, nodes.astype(int)).assign(**values)

    @cached_property
    def tip_rates(self) -> pd.DataFrame:
        """By tip name: the true `birth`, `death` and `net` today."""
        import pandas as pd

        order, events = self._preorder, self.events.copy()
        events[:, 0] = order.positions[events[:, 0].astype(int)]
        rates = _core.RegimeDraws(order.parents, order.ages, events).rates(True, 0.0, 1)[:, :, 0]
        index = pd.Index(self.tree.tip_names, name="tip")
        return pd.DataFrame(rates[np.argsort(order.nodes[order.is_tip])], index=index, columns=list(RATES))

    def __repr__(self) -> str:
        shifts = len(self.events) - 1
        return (
            f"<RegimeSimulation: {self.tree.n_tips:,} tips, {shifts:,} shifts on the tree, seed {self.seed}>"
        )


def simulate_regimes(
    *,
    age: float,
    shift_rate: float,
    birth_prior: float,
    death_prior: float,
    trend_prior: float = 0.0,
    root: tuple[float, float] | tuple[float, float, float] | None = None,
    sampling: float = 1.0,
    min_tips: int = 2,
    max_tips: int = 100_000,
    seed: int | None = None,
) -> RegimeSimulation:
    """Simulates the regime process from a split at `age`, until both sides leave sampled living species.

    Every lineage, whether or not it survives, starts a new regime at `shift_rate`.

    Args:
        birth_prior: The mean of the exponential law of a new regime's speciation rate.
        death_prior: The same for extinction.
        trend_prior: The standard deviation of a new regime's trend. With 0, new regimes are constant.
        root: The root regime's birth, death and, optionally, trend. By default it is drawn like any other.
        min_tips, max_tips: Trees outside this range are drawn again. A fast regime can grow without bound.
    """
    prior, seed = RatePrior(birth_prior, death_prior, trend_prior), resolve_seed(seed)
    fewest, most = checks.whole_number(min_tips, "min_tips", 1), checks.whole_number(max_tips, "max_tips", 1)
    if not max(fewest, 2) <= most <= MOST_TIPS:
        raise InputError(f"max_tips must be from min_tips, and at least 2, to {MOST_TIPS:,}, not {most:,}.")
    simulator = _core.RegimeSimulator(
        checks.positive(age, "age"),
        None if root is None else _root_rates(root),
        astuple(prior),
        checks.number(shift_rate, "shift_rate", 0),
        checks.fraction(sampling, "sampling"),
    )
    parents, ages, events = simulator.tree(fewest, most, seed)
    tips_first = np.argsort(ages > 0, kind="stable")
    numbers = np.append(np.argsort(tips_first), -1)
    tree = Tree.from_arrays(numbers[parents[tips_first]], ages=ages[tips_first])
    events[:, 0] = nodes = numbers[events[:, 0].astype(int)]
    return RegimeSimulation(tree, events[np.lexsort((-events[:, 1], Preorder(tree).positions[nodes]))], seed)


def _root_rates(root: tuple[float, ...]) -> tuple[float, float, float]:
    if np.shape(root) not in ((2,), (3,)):
        raise InputError(f"root must be (birth, death) or (birth, death, trend), not {root!r}.")
    birth, death, trend = (*root, 0.0)[:3]
    checks.number(trend, "The root's trend")
    return (
        checks.positive(birth, "The root's birth"),
        checks.number(death, "The root's death", 0),
        trend,
    )
