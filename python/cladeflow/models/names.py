"""The one grammar, `rate[state/hidden]@clade.coefficient`: names, and patterns that select them."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..data.wording import listed
from ..errors import InputError

BACKGROUND = "background"
PARTS = ("state", "hidden", "clade", "coefficient")
ADDED_RATES = ("survival", "jump", "hidden_jump", "fossil_rate", "removal", "miscoding")
"""What `pulse`, `fossils` and `miscoding` add to a model."""

_GRAMMAR = re.compile(r"(\w+|\*)(?:\[(.+)\])?(?:@(\w+|\*))?(?:\.(\w+|\*))?")


class UnfinishedError(InputError):
    """A fault that a later call on the model could mend, so it is raised only when the model is used."""


class Name(NamedTuple):
    """A part is None where the quantity does not depend on it. The background has no clade."""

    rate: str
    state: str | None = None
    hidden: str | None = None
    clade: str | None = None
    coefficient: str | None = None

    def __str__(self) -> str:
        inside = "/".join(part for part in (self.state, self.hidden) if part is not None)
        return str(Pattern(self.rate, inside or None, self.clade, self.coefficient))


class Pattern(NamedTuple):
    """A part is None where it was left out. `*` stands for any text."""

    rate: str
    inside: str | None = None
    clade: str | None = None
    coefficient: str | None = None

    @classmethod
    def parse(cls, text: Any) -> Pattern:
        match = isinstance(text, str) and _GRAMMAR.fullmatch(re.sub(r"\s*->\s*", "->", text.strip()))
        if not match:
            raise InputError(
                f"{text!r} is not a parameter name. Write rate[state/hidden]@clade.coefficient, leaving out "
                "the parts that do not matter, as in birth[a], transition[a->b] or death[*]."
            )
        return cls(*match.groups())

    def __str__(self) -> str:
        marks = (("[{}]", self.inside), ("@{}", self.clade), (".{}", self.coefficient))
        return self.rate + "".join(mark.format(part) for mark, part in marks if part is not None)

    def readings(self) -> Iterator[Name]:
        """What the brackets may mean, likeliest first: a state, a state and a hidden class, or a class."""
        inside, rest = self.inside, (self.clade, self.coefficient)
        yield Name(self.rate, inside, "*" if inside == "*" else None, *rest)
        if inside is not None:
            state, slash, hidden = inside.rpartition("/")
            if slash:
                yield Name(self.rate, state or None, hidden or None, *rest)
            yield Name(self.rate, None, inside, *rest)


class Selection(NamedTuple):
    names: list[Name]
    reading: Name
    """The pattern part by part."""


def _fits(wanted: str | None, part: str | None) -> bool:
    if wanted is None or wanted in ("*", part):
        return True
    if part is None or "*" not in wanted:
        return False
    return re.fullmatch(".*".join(map(re.escape, re.split(r"\*+", wanted))), part) is not None


class NameIndex:
    """Names in order, indexed so that a pattern for one state does not visit the others."""

    def __init__(self, names: Iterable[Name]) -> None:
        self.names = list(names)
        self._by_state: dict[tuple[str, str | None], list[Name]] = defaultdict(list)
        for name in self.names:
            self._by_state[name.rate, name.state].append(name)

    def find(self, pattern: Pattern) -> Selection | None:
        for reading in pattern.readings():
            rate, state, hidden, clade, coefficient = reading
            pool = self.names
            if state is not None and "*" not in rate + state:
                pool = self._by_state.get((rate, state), [])
            names = [
                name
                for name in pool
                if rate in ("*", name.rate)
                and _fits(state, name.state)
                and _fits(hidden, name.hidden)
                and _fits(clade, name.clade or BACKGROUND)
                and _fits(coefficient, name.coefficient)
            ]
            if names:
                return Selection(names, reading)
        return None

    def select_values(self, pattern: Pattern) -> list[Name]:
        """What a value given for this pattern applies to: slopes only where it names a coefficient."""
        return [
            name for name in self.select(pattern).names if name.coefficient != "slope" or pattern.coefficient
        ]

    def select(self, pattern: Pattern) -> Selection:
        if selection := self.find(pattern):
            return selection
        rates = list(dict.fromkeys(name.rate for name in self.names))
        alike = difflib.get_close_matches(pattern.rate, rates, 1) or rates
        known = listed([name for name in self.names if name.rate in alike], 16)
        could_come = pattern.rate in ADDED_RATES or self.find(Pattern(pattern.rate, pattern.inside))
        raise (UnfinishedError if could_come else InputError)(
            f"{pattern} matches no parameter of the model, which has {known or 'none'}."
        )
