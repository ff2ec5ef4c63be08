"""Trees simulated under the birth-death-shift model, with the shifts that made them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Tree
from ..data.preorder import Preorder
from ..histories.through_time import RATES
from ..models import checks
from ..runtime import Cached, Saveable
from ..simulation import Simulation, simulate
from .rate_classes import LEVELS, SPREAD, RateClasses
from .tables import describe_clades

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class ShiftSimulation(Cached, Saveable):
    """A tree of sampled living species, and the truth about its rates."""

    classes: RateClasses
    simulation: Simulation

    @property
    def tree(self) -> Tree:
        return self.simulation.tree

    @cached_property
    def shifts(self) -> pd.DataFrame:
        """By the node below each shift: its clade, its `age`, and the rates after it and before."""
        history = self.simulation.history
        before, after = (
            self.classes.rates[history[side].cat.codes.to_numpy(), :2].T for side in ("from", "to")
        )
        return describe_clades(Preorder(self.tree), history["node"].to_numpy(int)).assign(
            age=history["age"].to_numpy(),
            birth=after[0],
            death=after[1],
            birth_before=before[0],
            death_before=before[1],
        )

    @cached_property
    def tip_rates(self) -> pd.DataFrame:
        """By tip name: the true `birth`, `death` and `net` today."""
        import pandas as pd

        rates: np.ndarray = self.classes.rates[self.simulation.state_numbers[: self.tree.n_tips]]
        return pd.DataFrame(rates, pd.Index(self.tree.tip_names, name="tip"), list(RATES))

    def __repr__(self) -> str:
        shifts, seed = len(self.simulation.history), self.simulation.seed
        return f"<ShiftSimulation: {self.tree.n_tips:,} tips, {shifts:,} shifts on the tree, seed {seed}>"


def simulate_rate_shifts(
    *,
    birth: float | Sequence[float],
    death: float | Sequence[float],
    shift_rate: float,
    levels: int = LEVELS,
    spread: float = SPREAD,
    sampling: float = 1.0,
    tips: int | None = None,
    age: float | None = None,
    size: Any = None,
    root_state: Any = None,
    seed: int | None = None,
) -> ShiftSimulation:
    """Simulates the process that `rate_shifts` fits. The options are its own, and those of `simulate`.

    Args:
        root_state: The root's class, such as "b3d1" for those levels of birth and death. By default any.
    """
    classes = RateClasses.of(birth, death, shift_rate, levels, spread)
    process = classes.process({None: checks.fraction(sampling, "sampling")})
    options = {"tips": tips, "age": age, "size": size, "root_state": root_state, "seed": seed}
    return ShiftSimulation(classes, simulate(process, history=True, **options))
