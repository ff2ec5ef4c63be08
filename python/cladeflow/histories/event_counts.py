"""Expected counts of events, under the names of the states that are shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from .source import KINDS, Event, Source, TableOf

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 2**27


class _Columns:
    """The events that are shown, and where those of each source go among them."""

    def __init__(self, sources: Sequence[Source], names: Sequence[str], hidden: bool) -> None:
        shown = {source: _all_shown(source, source.numbers(names, hidden).tolist()) for source in sources}
        events = sorted({event for each in shown.values() for event in each if event}, key=_order)
        columns = {event: column for column, event in enumerate(events)}
        self._places = {
            source: np.array([columns[event] if event else len(events) for event in own], int)
            for source, own in shown.items()
        }
        self.parts = [
            (kind, *(names[state] if state >= 0 else None for state in states)) for kind, *states in events
        ]
        self.labels = [
            f"{kind}[{state}->{to}{'' if other is None else f',{other}'}]"
            for kind, state, to, other in self.parts
        ]

    def gather(self, source: Source, counts: np.ndarray) -> np.ndarray:
        """From rows with a column for each of the source's events."""
        total = np.zeros((len(self.labels) + 1, len(counts)))
        for place, column in zip(self._places[source], counts.T, strict=True):
            total[place] += column
        return total[:-1].T


def count_events(sources: Sequence[Source], names: Sequence[str], hidden: bool, threads: int) -> pd.DataFrame:
    import pandas as pd

    columns = _Columns(sources, names, hidden)
    total = sum(
        columns.gather(
            source, source.weights[None] @ [source.cores[0].counts(x, threads) for x in source.draws]
        )[0]
        for source in sources
    )
    labels = pd.Index(columns.labels, name="name")
    return pd.DataFrame(columns.parts, labels, ["event", "state", "to", "other"]).assign(expected=total)


def count_by_branch(
    sources: Sequence[Source],
    names: Sequence[str],
    hidden: bool,
    threads: int,
    mean_of: Callable[[TableOf], np.ndarray],
) -> tuple[np.ndarray, list[str]]:
    """A table by node, and the names of its columns."""
    rows, most = sources[0].likelihood.tree.n_nodes, max(len(source.events) for source in sources)
    if rows * most > MOST_CELLS:
        raise InputError(
            f"A table of {rows:,} branches by {most:,} events is past the limit of {MOST_CELLS:,} cells. Use "
            "branch_changes, event_counts() or stochastic maps."
        )
    columns = _Columns(sources, names, hidden)

    def counts(source: Source, x: np.ndarray) -> np.ndarray:
        return columns.gather(source, source.cores[0].expected(x, threads, by_branch=True)["counts"])

    return mean_of(counts), columns.labels


def _all_shown(source: Source, numbers: list[int]) -> list[Event | None]:
    return [_shown(event, numbers) for event in source.events]


def _shown(event: Event, numbers: list[int]) -> Event | None:
    """Nothing for a change between hidden classes that are summed."""
    state, to, other = (
        numbers[event.state],
        numbers[event.to],
        -1 if event.other < 0 else numbers[event.other],
    )
    if event.kind == "speciation":
        to, other = sorted((to, other))
    return None if other < 0 and to == state else Event(event.kind, state, to, other)


def _order(event: Event) -> tuple[int, ...]:
    return KINDS.index(event.kind), *event[1:]
