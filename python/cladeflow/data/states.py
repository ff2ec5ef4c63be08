"""When a cell names a state: as text, then as a range or regardless of case, then as a number."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence

from ..errors import InputError
from .numbers import as_number
from .wording import quoted

MAX_STATES = 4096
# What R, Python, spreadsheets and people write for no value.
_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
# These may mean no value too, but only the user can say.
_PERHAPS_MISSING = re.compile(r"[-\u2013\u2014.?]+|-9{2,}|#\w+[!?]|n\.?[ad]\.|unknown|missing|no data")
_JOINERS = re.compile(r"\s*[&/,;]\s*|\s+(?:or|and)\s+")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_TRUTH = {"false": 0.0, "true": 1.0}
_SEPARATORS = "_,:;.&-/ "
_MOST_NUMBERED = 8
_PREFIXES = {"a", "an", "in", "un", "non", "sub", "semi", "eu"}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def loose(text: str) -> Hashable:
    """`B+A` is `a + b`."""
    folded = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold().replace("_", " ")
    return tuple(sorted(" ".join(part.split()) for part in folded.split("+")))


def _in_any_order(text: str) -> Hashable:
    return tuple(sorted(part.strip() for part in text.split("+")))


class LabelLookup:
    """Looks cells up among some labels."""

    def __init__(self, labels: Sequence[str], cells: Iterable[str] = ()) -> None:
        # Beside 10, the 01 is a code for two traits and not the number 1.
        self._has_codes = any(re.fullmatch(r"[1-9]\d+", text) for text in (*labels, *cells))
        self._tiers: list[tuple[Callable[[str], Hashable], dict[Hashable, list[int]]]] = []
        for key in (str, _in_any_order, loose, self.number):
            positions: dict[Hashable, list[int]] = {}
            for position, label in enumerate(labels):
                positions.setdefault(key(label), []).append(position)
            positions.pop(None, None)
            self._tiers.append((key, positions))

    def number(self, text: str) -> float | None:
        if self._has_codes and re.fullmatch(r"0\d+", text):
            return None
        return _TRUTH.get(text.casefold(), as_number(text))

    def find(self, cell: str) -> int | None:
        for key, positions in self._tiers:
            if positions and (found := positions.get(key(cell))):
                return found[0] if len(found) == 1 else None
        return None


def alternatives(cell: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in cell.split("|")) if "|" in cell else (cell,)


def split_labels(labels: Sequence[str], n_traits: int) -> list[tuple[str, ...]] | None:
    """Each label as one state per trait, as in `01` or `woody_tropical`, if they all divide so."""
    for separator in _SEPARATORS:
        parts = [tuple(label.split(separator)) for label in labels]
        if all(len(label) == n_traits for label in parts):
            return parts
    return [tuple(label) for label in labels] if all(len(label) == n_traits for label in labels) else None


def join_labels(parts: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The reverse of `split_labels`."""
    text = [part for label in parts for part in label]
    unused = (mark for mark in _SEPARATORS if not any(mark in part for part in text))
    separator = "" if all(len(part) == 1 for part in text) else next(unused, " ")
    return tuple(separator.join(label) for label in parts)


def group_spellings(counts: Mapping[str, int]) -> dict[str, list[str]]:
    """The states among these cells, in order, each in its commonest spelling and with all its spellings."""
    if len(counts) > MAX_STATES:
        raise InputError(too_many_states(len(counts)))
    numbers = LabelLookup((), counts)
    spellings: dict[Hashable, list[str]] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        number = numbers.number(cell)
        spellings.setdefault(number if number is not None else loose(cell), []).append(cell)
    ordered = sorted(spellings.values(), key=lambda cells: _order(cells[0]))
    return {cells[0]: cells for cells in ordered}


def _order(state: str) -> tuple[int, bool, float, str]:
    number = _TRUTH.get(state.casefold(), as_number(state))
    return state.count("+"), number is None, number or 0.0, state


def likely_slips(counts: Mapping[str, int]) -> Iterator[str]:
    """Complaints about states that are spelt almost like a much commoner one, or stand all but alone."""
    spellings = group_spellings(counts)
    totals = {state: sum(counts[cell] for cell in cells) for state, cells in spellings.items()}
    n_tips, commonest = sum(totals.values()), sorted(totals, key=lambda state: -totals[state])[:50]
    for state, count in totals.items():
        is_word = as_number(state) is None and "+" not in state
        # A letter in the other case may well be another state, as with alleles.
        if is_word and len(state) <= 2 and len(spellings[state]) > 1:
            yield (
                f"{quoted(spellings[state])} differ only in case. Spell them alike, or name the model's "
                "states if they do differ."
            )
        if doubt := _other_meaning(state, totals):
            yield (
                f"{quoted([state])}, held by {count:,} of {n_tips:,} tips, may {doubt} If it is a state of "
                "its own, name all the model's states."
            )
            continue
        commoner = [other for other in commonest if totals[other] >= 3 * count]
        alike = difflib.get_close_matches(state[:100], commoner, 1, 0.75) if is_word else []
        alike = [other for other in alike if not _differ_on_purpose(state, other)]
        lone = count <= 1 + n_tips // 2000 and n_tips >= 10 * len(totals) and "+" not in state
        if alike or lone:
            like = f", and looks like {alike[0]!r} ({totals[alike[0]]:,})" if alike else ""
            yield (
                f"The state {quoted([state])} is held by only {count:,} of {n_tips:,} tips{like}. If it is a "
                "slip, mend it or mark it as unknown. If it is real, name all the model's states."
            )


def _other_meaning(state: str, states: Collection[str]) -> str | None:
    """What another program or another hand may have meant by this cell, and how to say that."""
    if len(states) > 2 and _PERHAPS_MISSING.fullmatch(state.casefold()):
        return "mean no value. If so, list it in unknown=."
    parts = _JOINERS.split(state.strip("(){}"))
    if len(parts) > 1 and all(part in states for part in parts):
        return f"mean any of its parts. If so, write {'|'.join(parts)}."
    if (bare := state.rstrip(" .,;?")) != state and bare in states:
        return f"be {bare!r} with a stray mark. If so, spell them alike, or list it in unknown=."
    word = {"t": "true", "f": "false"}.get(state.casefold())
    if same := [other for other in states if other.casefold() == word]:
        return f"be short for {same[0]!r}. If so, spell them alike."
    return None


def misspelt(absent: str, states: Iterable[str]) -> str | None:
    """The state, if any, that was likely meant by a word which no tip holds."""
    others = [state for state in states if not _differ_on_purpose(absent, state)]
    alike = difflib.get_close_matches(absent[:100], others, 1, 0.8)
    return alike[0] if alike and as_number(absent) is None and "+" not in absent else None


def _differ_on_purpose(state: str, other: str) -> bool:
    """By a number, or by a prefix as in asexual or nonsocial."""
    short, long = sorted((state, other), key=len)
    prefixed = long.endswith(short) and long.removesuffix(short).strip("-_ ") in _PREFIXES
    return prefixed or re.findall(r"\d+", state) != re.findall(r"\d+", other)


def refuse_measurements(counts: Counter[str]) -> None:
    """A model with a state for each value would mean nothing, and take hours to fit."""
    numbers = [number for number in map(as_number, counts) if number is not None]
    are_scattered = any(number % 1 for number in numbers) or 3 * len(numbers) > counts.total()
    if len(numbers) > max(_MOST_NUMBERED, len(counts) / 2) and are_scattered:
        raise InputError(
            f"The trait has {len(numbers):,} different numbers, so it seems continuous. Use QuaSSE, or "
            "bin it with traits.cut(edges, labels). If these are states, name them in the model."
        )


def too_many_states(count: int) -> str:
    return (
        f"There are {count:,} different states, past the limit of {MAX_STATES:,}. Check the column; if the "
        "trait is continuous, bin it with traits.cut(edges, labels) or use QuaSSE."
    )
