"""Running Markov chains until they agree, whatever the sampler."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from .checkpoint import Checkpoint
from .failure import Failure, split_failures
from .progress import Progress
from .seeds import derive_seed
from .tasks import run_tasks

if TYPE_CHECKING:
    import pandas as pd

RHAT_LIMIT = 1.01
HELD = 1000
"""About how many draws a chain holds. A round adds a quarter as many."""


class ConvergenceWarning(UserWarning):
    """Chains stopped at their limit before they agreed."""


@dataclass(frozen=True, eq=False)
class Draws:
    """Consecutive draws of one chain.

    Attributes:
        values: Arrays whose first axis is the draw.
        records: For a state whose size varies, its rows, one draw after another.
        sizes: The number of records in each draw.
    """

    values: dict[str, np.ndarray]
    records: np.ndarray | None = None
    sizes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def take(self, positions: np.ndarray) -> Draws:
        """The draws at these positions, which must rise."""
        values = {name: column[positions] for name, column in self.values.items()}
        if self.records is None or self.sizes is None:
            return Draws(values)
        kept = np.zeros(len(self), bool)
        kept[positions] = True
        return Draws(values, self.records[np.repeat(kept, self.sizes)], self.sizes[positions])

    @staticmethod
    def join(parts: Sequence[Draws]) -> Draws:
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
        if parts[0].records is None:
            return Draws(values)
        records, sizes = ([getattr(part, name) for part in parts] for name in ("records", "sizes"))
        return Draws(values, np.concatenate(records), np.concatenate(sizes))


@dataclass(frozen=True)
class Leg:
    """One chain's task in one round: from `state`, make `draws` draws that lie `spacing` steps apart."""

    state: Any
    draws: int
    spacing: int
    seed: int


@dataclass(frozen=True, eq=False)
class Chains:
    """The draws kept from each chain, equal in number, and how far they can be trusted.

    Attributes:
        monitored: The values on which convergence is judged.
        steps: The steps taken by all chains together, burn-in included.
        failures: Chains that were lost, as to a dead worker.
    """

    draws: tuple[Draws, ...]
    monitored: tuple[str, ...]
    target_ess: float
    steps: int
    failures: tuple[Failure, ...] = ()

    def stacked(self, name: str) -> np.ndarray:
        """One value, by chain and draw."""
        return np.stack([chain.values[name] for chain in self.draws])

    def diagnose(self) -> dict[str, tuple[float, float]]:
        return {name: ess_and_rhat(self.stacked(name)) for name in self.monitored}

    def diagnostics(self) -> pd.DataFrame:
        """A row for each monitored value, with `ess` and `rhat`."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.diagnose(), orient="index", columns=["ess", "rhat"])

    def worst(self) -> tuple[float, float]:
        """The least effective sample size and the greatest R-hat."""
        ess, rhat = np.array(list(self.diagnose().values())).T
        return float(ess.min()), float(rhat.max())

    @property
    def converged(self) -> bool:
        ess, rhat = self.worst()
        return ess >= self.target_ess and rhat <= RHAT_LIMIT

    def verdict(self) -> str:
        ess, rhat = self.worst()
        lines = [
            f"{'Converged' if self.converged else 'NOT CONVERGED'}: {len(self.draws)} chains of "
            f"{len(self.draws[0]):,} draws, effective sample size {ess:,.0f} or more "
            f"(wanted {self.target_ess:,.0f}), R-hat {rhat:.3f} or less (wanted {RHAT_LIMIT})."
        ]
        return "\n".join(lines + [f"Chain {lost.number} was lost: {lost}" for lost in self.failures])

    def merge(self, *others: Chains) -> Chains:
        """Chains of separate runs as one set, each thinned evenly to the length of the shortest."""
        runs = (self, *others)
        chains = [chain for run in runs for chain in run.draws]
        length = min(map(len, chains))
        return replace(
            self,
            draws=tuple(chain.take(np.arange(length) * len(chain) // length) for chain in chains),
            target_ess=max(run.target_ess for run in runs),
            steps=sum(run.steps for run in runs),
            failures=tuple(failure for run in runs for failure in run.failures),
        )


def ess_and_rhat(values: np.ndarray) -> tuple[float, float]:
    """The bulk effective sample size and rank-normalised split R-hat, of values by chain and draw.

    Further axes are separate quantities, of which the worst is given. A constant has nothing to converge.
    """
    from arviz_stats.base.array import array_stats

    values = np.asarray(values, float).reshape(*values.shape[:2], -1)
    if len(values) == 1:
        values = values[0, values.shape[1] % 2 :].reshape(2, -1, values.shape[2])
    size = float(values.shape[0] * values.shape[1])
    values = values[:, :, np.ptp(values, axis=(0, 1)) > 0]
    if not values.size:
        return size, 1.0
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = array_stats.ess(values, chain_axis=0, draw_axis=1, method="bulk")
        # Folding a value that takes two levels can leave a constant, whose R-hat is not a number.
        rhat = np.fmax(
            *(
                array_stats.rhat(values, chain_axis=0, draw_axis=1, method=way)
                for way in ("z_scale", "folded")
            )
        )
    return float(np.min(ess)), float(np.max(rhat))


def run_chains(
    advance: Callable[[Any, Leg], tuple[Any, Draws]],
    states: Sequence[Any],
    *,
    shared: Any,
    monitored: Sequence[str],
    seed: int,
    ess: float,
    max_steps: int,
    spacing: int = 1,
    first_draws: int = HELD,
    burn_in: float = 0.0,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: Checkpoint | None = None,
) -> Chains:
    """Runs one chain from each state, in rounds, until every monitored value has converged.

    Draws that are strongly correlated are thinned as the run grows, so memory stays bounded. The rounds
    depend on neither `ess` nor `max_steps`: leave those out of a checkpoint's description, and a run
    can be resumed with higher ones.

    Args:
        advance: `advance(shared, leg)` gives the chain's new state and its draws. Both must be plain values
            or our dataclasses. A sampler that tunes itself does so when it sees a first state.
        max_steps: No round starts once a chain has taken this many steps. The result then warns.
        spacing: Steps between draws at first.
        first_draws: Draws per chain before convergence is first judged.
        burn_in: The share of each chain to drop from its start.
    """
    if not 0 < ess < np.inf or not max_steps > 0:
        raise InputError(f"ess and max_steps must be positive numbers, not {ess!r} and {max_steps!r}.")
    live = dict(enumerate(states))
    held: dict[int, list[Draws]] = {chain: [] for chain in live}
    failures: list[Failure] = []
    steps = length = turn = 0
    with Progress("rounds of sampling", None) as progress:
        while True:
            count = max(HELD // 4, length // 8 * 2)
            legs = [Leg(live[chain], count, spacing, derive_seed(seed, chain, turn)) for chain in live]
            outcomes = run_tasks(
                advance, legs, shared=shared, threads=threads, executor=executor, checkpoint=checkpoint
            )
            if split_failures(outcomes)[1]:
                checkpoint = None  # A resumed run tries the lost chain again, and goes on from here.
            for chain, outcome in zip(list(live), outcomes, strict=True):
                if isinstance(outcome, Failure):
                    failures.append(replace(outcome, number=chain))
                    del live[chain], held[chain]
                else:
                    live[chain] = outcome[0]
                    held[chain].append(outcome[1])
            steps, length, turn = steps + count * spacing, length + count, turn + 1
            progress.advance()
            if length < first_draws and steps < max_steps:
                continue
            held = {chain: [Draws.join(parts)] for chain, parts in held.items()}
            kept = tuple(whole.take(np.arange(int(burn_in * length), length)) for (whole,) in held.values())
            chains = Chains(kept, tuple(monitored), ess, steps * len(live), tuple(failures))
            least_ess, rhat = chains.worst()
            if least_ess >= ess and rhat <= RHAT_LIMIT:
                return chains
            if steps >= max_steps:
                _warn(chains)
                return chains
            if length >= 1.5 * HELD and least_ess < len(kept) * len(kept[0]) / 4:
                alternate = np.arange(length - 1, -1, -2)[::-1]
                held = {chain: [whole.take(alternate)] for chain, (whole,) in held.items()}
                length, spacing = len(alternate), 2 * spacing


def _warn(chains: Chains) -> None:
    advice = "Raise max_steps; with a checkpoint the run goes on from where it stopped."
    warnings.warn(f"{chains.verdict()} {advice}", ConvergenceWarning, stacklevel=4)
