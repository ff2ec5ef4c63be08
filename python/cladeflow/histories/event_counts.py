"""Expected counts of events, under the names of the states that are shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from .source import KINDS, Event, Source

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 2**27


def count_events(
    sources: Sequence[Source], names: Sequence[str], hidden: bool, threads: int, *, by_branch: bool
) -> pd.DataFrame:
    import pandas as pd

    shown = [_all_shown(source, source.numbers(names, hidden).tolist()) for source in sources]
    events = sorted({event for each in shown for event in each if event}, key=_order)
    rows = sources[0].likelihood.tree.n_nodes if by_branch else 1
    if rows * (most := max(map(len, shown))) > MOST_CELLS:
        raise InputError(
            f"A table of {rows:,} branches by {most:,} events is past the limit of {MOST_CELLS:,} cells. Use "
            "branch_changes, event_counts() or stochastic maps."
        )
    columns = {event: column for column, event in enumerate(events)}
    total = np.zeros((len(events), rows))
    for source, own in zip(sources, shown, strict=True):
        counts = np.zeros((rows, len(own)))
        for weight, x in source:
            counts += (
                weight * source.cores[0].expected(x, threads, "by branch" if by_branch else "total")["counts"]
            )
        for event, column in zip(own, counts.T, strict=True):
            if event:
                total[columns[event]] += column
    parts = [(kind, *(names[state] if state >= 0 else None for state in states)) for kind, *states in events]
    labels = pd.Index(
        [f"{kind}[{state}->{to}{'' if other is None else f',{other}'}]" for kind, state, to, other in parts],
        name="name",
    )
    if by_branch:
        return pd.DataFrame(total.T, pd.RangeIndex(rows, name="node"), labels.rename(None))
    return pd.DataFrame(parts, labels, ["event", "state", "to", "other"]).assign(expected=total[:, 0])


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
