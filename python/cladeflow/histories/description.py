"""A history in words and as plain values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.wording import counted, listed, note_lines
from .through_time import RATES

if TYPE_CHECKING:
    from .history import History

_MOST_CHANGES = 12


def record(history: History, hidden: bool | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if history.is_continuous:
        found["ancestral_values"] = history.ancestral_values().to_dict("list")
    if history.has_states:
        found["ancestral_states"] = history.ancestral_states(hidden=hidden).to_dict("list")
        found["event_counts"] = history.event_counts(hidden=hidden)["expected"].to_dict()
    if history.has_rates:
        found["tip_rates"] = history.tip_rates.to_dict("index")
    if history.target is not None:
        found["support"] = history.support.tolist()
    return found | {"notes": list(history.notes)}


def text(history: History, hidden: bool | None) -> str:
    sources = history.sources
    titles = listed(dict.fromkeys(source.likelihood.model.title for source in sources))
    draws = sum(len(source.draws) for source in sources)
    over = [counted(draws, "draw")] * (draws > len(sources)) + ["a set of trees"] * (
        history.target is not None
    )
    lines = [
        f"History of {history.tree.n_tips:,} tips under {titles}"
        + f", averaged over {' on '.join(over)}" * bool(over)
    ]
    if history.is_continuous:
        mean, _, lower, upper = history.ancestral_values().iloc[-1]
        lines += [f"At the root: {mean:.4g} ({lower:.4g} to {upper:.4g})"] * bool(np.isfinite(mean))
    if history.has_states:
        lines += _about_states(history, hidden)
    if history.has_rates:
        low, high = history.tip_rates.min(), history.tip_rates.max()
        spans = (f"{rate} {low[rate]:.3g} to {high[rate]:.3g}" for rate in RATES)
        lines.append(f"Rates at the tips: {', '.join(spans)}")
    return "\n".join([*lines, *note_lines(history.notes)])


def _about_states(history: History, hidden: bool | None) -> list[str]:
    lines = []
    root = history.ancestral_states(hidden=hidden).iloc[-1].dropna()
    if len(root) > 1:
        lines.append(f"At the root: {', '.join(f'{s} {p:.3f}' for s, p in root.nlargest(6).items())}")
    events = history.event_counts(hidden=hidden)
    keeps = (events["to"] == events["state"]) & (
        (events["other"] == events["state"]) | (events["event"] != "speciation")
    )
    if len(changes := events["expected"][~keeps].nlargest(_MOST_CHANGES)):
        width, rest = max(map(len, changes.index)), (~keeps).sum() - len(changes)
        lines.append("Expected changes of state:")
        lines += [f"  {name:<{width}}  {count:10.2f}" for name, count in changes.items()]
        lines += [f"  ... and {rest} more in event_counts()"] * bool(rest)
    return lines
