"""Which changes of state are allowed, and which share a rate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise, permutations
from typing import Any

from ..data.wording import listed
from ..errors import InputError
from . import checks
from .names import Pattern
from .steps import Tie

Moves = Mapping[tuple[str, str], int]
"""The allowed changes. Those with the same number share a rate."""

PATTERNS = ("free", "equal", "symmetric", "ordered", "correlated", "independent")


def allowed_moves(
    pattern: Any, states: Sequence[str], traits: Sequence[tuple[str, ...]] = (), what: str = "transitions"
) -> Moves:
    """From one of `PATTERNS`, a list of changes such as "a->b", or a matrix of whole numbers.

    Args:
        traits: For states that combine several traits, the value of each.
    """
    keys: Mapping[tuple[str, str], Hashable]
    if isinstance(pattern, str):
        keys = _named(checks.choice(pattern, what, PATTERNS), states, traits)
    elif all(isinstance(row, str) for row in checks.sequence(pattern, what)):
        keys = {pair: pair for pair in (_pair(text, states, what) for text in pattern)}
    else:
        keys = _numbered(pattern, states, what)
    numbers: dict[Hashable, int] = {}
    return {pair: numbers.setdefault(key, len(numbers)) for pair, key in keys.items()}


def _named(pattern: str, states: Sequence[str], traits: Sequence[tuple[str, ...]]) -> dict[Any, Hashable]:
    if pattern == "ordered":
        return {pair: pair for low, high in pairwise(states) for pair in ((low, high), (high, low))}
    checks.quantity_count(len(states) * (len(states) - 1))
    pairs = permutations(states, 2)
    if pattern in ("free", "equal", "symmetric"):
        return {pair: {"free": pair, "equal": 0, "symmetric": frozenset(pair)}[pattern] for pair in pairs}
    if not traits:
        raise InputError(
            f"{pattern!r} is a pattern for several traits. Give the states of each, as in "
            "{'habit': ['H', 'W'], 'climate': ['cold', 'warm']}."
        )
    values, keys = dict(zip(states, traits, strict=True)), {}
    for start, end in pairs:
        steps = enumerate(zip(values[start], values[end], strict=True))
        changes = [(trait, old, new) for trait, (old, new) in steps if old != new]
        if len(changes) == 1:
            keys[start, end] = changes[0] if pattern == "independent" else (start, end)
    return dict(keys)


def _pair(text: str, states: Sequence[str], what: str) -> tuple[str, str]:
    start, _, end = map(str.strip, text.partition("->"))
    if start == end or start not in states or end not in states:
        raise InputError(f"{what} has {text!r}. Write from->to, with two of {listed(states)}.")
    return start, end


def _numbered(pattern: Any, states: Sequence[str], what: str) -> dict[tuple[str, str], int]:
    rows = [checks.sequence(row, f"Each row of {what}") for row in pattern]
    if len(rows) != len(states) or any(len(row) != len(states) for row in rows):
        raise InputError(f"{what} must have {len(states)} rows of {len(states)}, from row to column.")
    meaning = f"Each entry of {what} (0 forbids a change, and equal numbers share a rate)"
    numbers = {
        (start, end): checks.whole_number(entry, meaning, 0)
        for start, row in zip(states, rows, strict=True)
        for end, entry in zip(states, row, strict=True)
        if start != end
    }
    return {pair: number for pair, number in numbers.items() if number}


def ties(moves: Moves, rate: str, inside: str = "{}->{}", coefficient: str | None = None) -> list[Tie]:
    groups = defaultdict(list)
    for pair, number in moves.items():
        groups[number].append(Pattern(rate, inside.format(*pair), None, coefficient))
    return [Tie(tuple(group)) for group in groups.values() if len(group) > 1]
