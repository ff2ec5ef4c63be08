"""The families of models: which events exist, and which quantity gives the rate of each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from string import ascii_uppercase
from typing import Any, ClassVar, Self

from ..errors import InputError
from . import checks, transitions
from .expressions import Expression, Value, apply, nodes, parameter
from .names import Name, Pattern
from .parameters import QUANTITIES, Quantity
from .process import Process
from .steps import Define, Lookup, Step
from .transitions import Moves

NO_TRAIT = ("all",)
"""The one label of a model without an observed trait."""
DEPENDENCE = ("observed", "hidden", "both", "neither")
DIVERSIFICATION = ("birth", "death", "turnover", "extinction_fraction", "cladogenesis", "vicariance")


def without_observed(depends: str) -> str:
    return "neither" if depends == "neither" else "hidden"


def hidden_names(hidden: Any) -> tuple[str, ...]:
    """Letters for a count of classes, or the user's names."""
    if isinstance(hidden, list | tuple):
        return tuple(checks.identifier(name, "The class") for name in checks.state_names(hidden, "hidden"))
    count = checks.whole_number(hidden, "hidden, the number of hidden classes,", 1, checks.MAX_STATES)
    return tuple(ascii_uppercase[each % 26] + str(each // 26 or "") for each in range(count))


def _not_below_zero(get: Lookup, name: Name) -> Value:
    """A sum of trends is 0 where it would be negative, which no limit on a coefficient can prevent."""
    value = get(name)
    is_sum = isinstance(value, Expression) and value.operator == "subtract"
    follows_trend = is_sum and any(node.operator in ("age", "curve") for node in nodes([value]))
    return apply("maximum", value, 0.0) if follows_trend else value


@dataclass(frozen=True)
class Family:
    """States are the observed labels within each hidden class."""

    labels: tuple[str, ...] = NO_TRAIT
    hidden: tuple[str, ...] = ("A",)
    depends: Mapping[str, str] = field(default_factory=dict)
    """By rate, one of `DEPENDENCE`."""

    process_type: ClassVar[type[Process]] = Process

    @property
    def points(self) -> int:
        """How many states in a row differ in the value of a continuous trait alone."""
        return 1

    @property
    def is_mk(self) -> bool:
        return False

    @property
    def has_fossils(self) -> bool:
        return False

    @property
    def cells(self) -> list[tuple[str, str]]:
        """The label and the hidden class of each state."""
        return [(label, hidden) for hidden in self.hidden for label in self.labels]

    def state(self, label: str, hidden: str) -> str:
        if len(self.hidden) == 1:
            return label
        return hidden if self.labels == NO_TRAIT else f"{label}/{hidden}"

    def name(self, rate: str, state: str, hidden: str, depends: str | None = None) -> Name:
        """The name of a rate, with only the parts on which it depends."""
        depends = depends or self.depends[rate]
        by_state = depends in ("observed", "both") and len(self.labels) > 1
        by_class = depends in ("hidden", "both") and len(self.hidden) > 1
        return Name(rate, state if by_state else None, hidden if by_class else None)

    def keywords(self, get: Lookup) -> dict[str, Any]:
        """The keywords of a `Process`, apart from sampling. What this asks of `get` are the quantities."""
        raise NotImplementedError

    def quantity(self, name: Name) -> Quantity:
        return QUANTITIES[name.rate]

    def constraints(self) -> list[Step]:
        """The ties and definitions that belong to the family."""
        return []

    def with_hidden(self, count: int) -> Self:
        return replace(self, hidden=hidden_names(count))

    def independent(self) -> Self:
        """The family in which no observed state affects diversification."""
        raise NotImplementedError


@dataclass(frozen=True)
class Discrete(Family):
    """A discrete trait that changes along lineages. Daughters keep their parent's state."""

    moves: Moves = field(default_factory=dict)
    switches: Moves = field(default_factory=dict)
    """Changes of hidden class."""
    switch_pattern: str = "equal"
    """What the switches would be among another number of classes."""
    main_effects: tuple[tuple[str, ...], ...] = ()
    """If the effects of several traits add up, each label's value of each trait."""

    pairs: ClassVar[dict[str, tuple[str, str]]] = {
        "birth_death": ("birth", "death"),
        "turnover": ("turnover", "extinction_fraction"),
    }

    def __post_init__(self) -> None:
        if len(self.labels) * len(self.hidden) > checks.MAX_STATES:
            raise InputError(
                f"{len(self.labels):,} observed states in {len(self.hidden):,} hidden classes make more than "
                f"the limit of {checks.MAX_STATES:,} states. Use fewer of either."
            )
        duals = len(self.moves) * len(self.switches) if "dual_transition" in self.depends else 0
        checks.quantity_count(
            len(self.moves) * len(self.hidden) + len(self.switches) * len(self.labels) + duals
        )

    @property
    def is_mk(self) -> bool:
        return not self.depends.keys() & DIVERSIFICATION

    def keywords(self, get: Lookup) -> dict[str, Any]:
        return {
            "states": [self.state(*cell) for cell in self.cells],
            "observed": [label for label, _ in self.cells],
            **({} if self.is_mk else self.diversification(get)),
            "transitions": dict([*self.changes(get), *self._class_changes(get)]),
        }

    def birth_and_death(self, get: Lookup, label: str, hidden: str) -> tuple[Value, Value]:
        get = partial(_not_below_zero, get) if self.main_effects else get
        if "turnover" not in self.depends:
            return get(self.name("birth", label, hidden)), get(self.name("death", label, hidden))
        turnover = get(self.name("turnover", label, hidden))
        fraction = get(self.name("extinction_fraction", label, hidden))
        birth = turnover / (1.0 + fraction)
        return birth, birth * fraction

    def diversification(self, get: Lookup) -> dict[str, Any]:
        birth, death = zip(*(self.birth_and_death(get, *cell) for cell in self.cells), strict=True)
        return {"birth": birth, "death": death}

    def changes(self, get: Lookup) -> Iterator[tuple[tuple[str, str], Value]]:
        """Transitions within a hidden class."""
        for hidden, (start, end) in product(self.hidden, self.moves):
            rate = get(self.name("transition", f"{start}->{end}", hidden))
            yield (self.state(start, hidden), self.state(end, hidden)), rate

    def _class_changes(self, get: Lookup) -> Iterator[tuple[tuple[str, str], Value]]:
        for old, new in self.switches:
            for label in self.labels:
                rate = get(self.name("hidden_transition", label, f"{old}->{new}"))
                yield (self.state(label, old), self.state(label, new)), rate
            for start, end in self.moves if "dual_transition" in self.depends else ():
                rate = get(self.name("dual_transition", f"{start}->{end}", f"{old}->{new}"))
                yield (self.state(start, old), self.state(end, new)), rate

    def constraints(self, levels: Mapping[str, list[str]] | None = None) -> list[Step]:
        """`levels` are by rate the names that stand for it in each state, with {} for the state."""
        steps: list[Step] = [*self._sums_of_effects(levels or {})]
        if self.depends.get("transition") in ("observed", "both"):
            steps += transitions.ties(self.moves, "transition")
        if self.depends["hidden_transition"] in ("hidden", "both"):
            steps += transitions.ties(self.switches, "hidden_transition", "/{}->{}")
        return steps

    def _sums_of_effects(self, levels: Mapping[str, list[str]]) -> Iterator[Define]:
        """The first state and those one trait away are free. Each other state adds up their differences."""
        label_of = dict(zip(self.main_effects, self.labels, strict=False))
        for rate, values in product(DIVERSIFICATION, self.main_effects):
            base = self.main_effects[0]
            singles = [(*base[:at], new, *base[at + 1 :]) for at, new in enumerate(values) if new != base[at]]
            if len(singles) > 1 and self.depends.get(rate) in ("observed", "both"):
                for level in levels.get(rate, [f"{rate}[{{}}]"]):
                    first, *others = (parameter(level.format(label_of[each])) for each in (base, *singles))
                    total = sum(others) - (len(others) - 1) * first
                    yield Define((Pattern.parse(level.format(label_of[values])),), total)

    def with_hidden(self, count: int) -> Self:
        if count == len(self.hidden):
            return self
        names = hidden_names(count)
        return replace(self, hidden=names, switches=transitions.allowed_moves(self.switch_pattern, names))

    def independent(self) -> Self:
        if self.is_mk or self.labels == NO_TRAIT:
            lacking = "speciation or extinction" if self.is_mk else "observed trait"
            raise InputError(f"This model has no {lacking}, so it has no character-independent null.")
        depends = dict(self.depends)
        for rate in depends.keys() & DIVERSIFICATION:
            depends[rate] = without_observed(depends[rate])
        # A class that is entered faster from one state would let the trait matter after all.
        for rate in depends.keys() & {"hidden_transition", "dual_transition"}:
            depends[rate] = {"both": "hidden", "observed": "neither"}.get(depends[rate], depends[rate])
        return replace(self, depends=depends)
