"""From a model's quantities and steps to its free parameters, and to each rate in terms of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ..data.wording import listed
from ..errors import InputError
from . import checks
from .expressions import Expression, Value, at_age, depends_on_age, parameter, parameter_names, substitute
from .names import ADDED_RATES, BACKGROUND, PARTS, Name, NameIndex, Pattern, Selection, UnfinishedError
from .parameters import Parameter, Quantity
from .shapes import Shape, Trend
from .steps import Bound, Define, Split, Step, Tie, Vary

T = TypeVar("T")


class Groups:
    """Names that are tied together."""

    def __init__(self) -> None:
        self._members: dict[Name, list[Name]] = {}

    def __getitem__(self, name: Name) -> list[Name]:
        return self._members.get(name) or [name]

    def join(self, names: Iterable[Name]) -> None:
        joined = [member for group in self.distinct(names) for member in group]
        self._members.update(dict.fromkeys(joined, joined))

    def distinct(self, names: Iterable[Name]) -> Iterable[list[Name]]:
        return {self[name][0]: self[name] for name in names}.values()


class Constraints:
    """Applies steps by kind and never by order: splits, shapes in time, ties, definitions, bounds.

    A pattern with no coefficient acts on a rate as a whole. What is split or varied takes along all that is
    tied to it.

    Args:
        enclosing: For each clade within another, the smallest such, whose rates it shares unless split.
    """

    def __init__(
        self, quantities: Mapping[Name, Quantity], steps: Sequence[Step], enclosing: Mapping[str, str]
    ) -> None:
        self._quantities, self._steps, self._enclosing = dict(quantities), steps, enclosing
        self._groups = Groups()
        self.shapes: dict[Name, Shape] = {}
        self._coefficients: dict[Name, list[Name]] = {}
        self._definitions: dict[Name, list[tuple[Name, Define]]] = defaultdict(list)
        self._values: dict[tuple[Name, str | None], Value | None] = {}
        self._rates = self._leaves = NameIndex(quantities)
        self._split()
        self._vary()
        self._define()
        self.parameters = self._free_parameters()
        self._free = {member: each.name for each in self.parameters for member in each.members}
        self.values = self._reported_values()
        """Each quantity that is one number, whether free, tied, fixed or defined."""
        self._bound()

    def _each(self, kind: type[T]) -> list[T]:
        return [step for step in self._steps if isinstance(step, kind)]

    def _select(self, pattern: Pattern) -> Selection:
        return (self._rates if pattern.coefficient is None else self._leaves).select(pattern)

    def _tied(self, patterns: Sequence[Pattern]) -> list[list[Name]]:
        """The groups that a tie makes: one for each value of the parts that it leaves out."""
        if any(pattern.clade for pattern in patterns):
            patterns = [pattern._replace(clade=pattern.clade or BACKGROUND) for pattern in patterns]
        selections = [self._select(pattern) for pattern in patterns]
        left_out = [part for part in PARTS if not any(getattr(each.reading, part) for each in selections)]
        groups: dict[tuple[str | None, ...], dict[Name, None]] = defaultdict(dict)
        for name in (name for each in selections for name in each.names):
            groups[tuple(getattr(name, part) for part in left_out)][name] = None
        return [list(group) for group in groups.values()]

    def _split(self) -> None:
        everywhere = Groups()
        for tie in self._each(Tie) if self._each(Split) else ():
            plain = (
                each.clade is None and (each.coefficient is None or each.rate in ADDED_RATES)
                for each in tie.patterns
            )
            for group in self._tied(tie.patterns) if all(plain) else ():
                everywhere.join(group)
        clades: dict[Name, dict[str, None]] = defaultdict(dict)
        for split in self._each(Split):
            chosen = [name for pattern in split.patterns for name in self._rates.select(pattern).names]
            for name in (name for group in everywhere.distinct(chosen) for name in group):
                clades[name][split.name] = None
        self._quantities = {
            name._replace(clade=clade): quantity
            for name, quantity in self._quantities.items()
            for clade in (None, *clades.get(name, ()))
        }
        self._rates = self._leaves = NameIndex(self._quantities)

    def _vary(self) -> None:
        by_coefficient = [tie for tie in self._each(Tie) if any(each.coefficient for each in tie.patterns)]
        self._tie(tie for tie in self._each(Tie) if not any(each.coefficient for each in tie.patterns))
        for vary in self._each(Vary):
            for group in self._groups.distinct(self._rates.select(*vary.patterns).names):
                self._give_shape(group, vary.shape)
        self._leaves = NameIndex(self.leaves)
        self._tie(by_coefficient)

    def _give_shape(self, group: list[Name], shape: Shape) -> None:
        for name in group:
            if name.rate in ADDED_RATES and name.rate != "fossil_rate":
                reason = "belongs to one instant" if name.coefficient else "is one chance for all samples"
                raise InputError(f"{name} {reason}, so it cannot vary with age.")
            if self.shapes.setdefault(name, shape) != shape:
                raise InputError(f"{name} cannot follow both {self.shapes[name]} and {shape}. Keep one.")
            own = shape.coefficients(self._quantities[name])
            self._coefficients[name] = [name._replace(coefficient=each) for each in own]
            self._quantities.update(zip(self._coefficients[name], own.values(), strict=True))
        for alike in zip(*(self._coefficients[name] for name in group), strict=True):
            self._groups.join(alike)

    @property
    def leaves(self) -> list[Name]:
        """The quantities, with each rate that varies replaced by its coefficients."""
        return [leaf for name in self._rates.names for leaf in self._coefficients.get(name, [name])]

    def _tie(self, ties: Iterable[Tie]) -> None:
        for tie in ties:
            groups, first = self._tied(tie.patterns), tie.patterns[0]
            lone_rate = len(tie.patterns) == 1 and first.inside == "*" and not first.clade
            if all(len(group) == 1 for group in groups) and not lone_rate:
                raise (UnfinishedError if first.clade or first.coefficient else InputError)(
                    f"Tying {listed(tie.patterns)} joins nothing, since a part left out means within "
                    f"each. Put * for what to tie across, as in {first.rate}[*] or {first.rate}@*."
                )
            for group in groups:
                self._groups.join(group)

    def _define(self) -> None:
        for define in self._each(Define):
            for name in self._select(*define.patterns).names:
                self._definitions[self._groups[name][0]].append((name, define))
        for rate, coefficients in self._coefficients.items():
            named = (name for each in coefficients for name, _ in self._rules(each))
            if self._rules(rate) and (clash := next((name for name in named if name in coefficients), None)):
                raise InputError(f"{rate} is fixed or defined as a whole, and so is its {clash}. Keep one.")

    def _rules(self, name: Name) -> list[tuple[Name, Define]]:
        return self._definitions.get(self._groups[name][0], [])

    def _rate_of(self, leaf: Name) -> Name:
        rate = leaf._replace(coefficient=None)
        return rate if rate in self.shapes else leaf

    def _free_parameters(self) -> tuple[Parameter, ...]:
        groups: dict[Name, list[Name]] = defaultdict(list)
        for leaf in self._leaves.names:
            if not (self._rules(leaf) or self._rules(self._rate_of(leaf))):
                groups[self._groups[leaf][0]].append(leaf)
        free = [group for group in groups.values() if self._held(group[0]) is None]
        first = {member: str(group[0]) for group in free for member in group}
        parameters = []
        for group in free:
            kind, _, _, start, neutral, _ = self._quantities[group[0]]
            lower = max(self._quantities[name].lower for name in group)
            upper = min(self._quantities[name].upper for name in group)
            births = {first.get(name._replace(rate="birth")) for name in group}
            birth = births.pop() if kind == "death" and len(births) == 1 else None
            shape = self.shapes.get(self._rate_of(group[0]))
            trend = shape if kind == "slope" and isinstance(shape, Trend) else None
            parameters.append(
                Parameter(str(group[0]), kind, lower, upper, start, neutral, tuple(group), birth, trend)
            )
        return tuple(parameters)

    def _held(self, name: Name) -> float | None:
        return self._quantities[self._groups[name][0]].held

    def in_clade(self, name: Name, clade: str | None) -> Value:
        """The value that a quantity has in a clade, whether it is the clade's own or shared."""
        owner = clade
        while owner is not None and name._replace(clade=owner) not in self._quantities:
            owner = self._enclosing.get(owner)
        return self._value(name._replace(clade=owner), clade)

    def _value(self, name: Name, clade: str | None) -> Value:
        if (name, clade) not in self._values:
            self._values[name, clade] = None
            self._values[name, clade] = self._computed(name, clade)
        value = self._values[name, clade]
        if value is None:
            raise InputError(f"{name} depends on itself, through definitions or ties. Remove one of them.")
        return value

    def _computed(self, name: Name, clade: str | None) -> Value:
        if rules := self._rules(name):
            first, *others = (
                self._defined(target, define, clade if target.clade == name.clade else target.clade)
                for target, define in rules
            )
            for other in others:
                if type(other) is not type(first) or other != first:
                    raise InputError(f"{name} cannot be both {first} and {other}. Remove one constraint.")
            return first
        if name in self.shapes:
            values = {str(each.coefficient): self._value(each, clade) for each in self._coefficients[name]}
            shape = self.shapes[name]
            if isinstance(shape, Trend) and self._quantities[name].kind == "probability":
                # Bounds on its coefficients cannot keep it below 1, and a search stalls against that wall.
                shape = replace(shape, ceiling=min(shape.ceiling or 1.0, 1.0))
            return shape.rate(values)
        if name in self._free:
            return parameter(self._free[name])
        if (held := self._held(name)) is not None:
            return held
        return self._level(name, clade)

    def _level(self, leaf: Name, clade: str | None) -> Value:
        """A coefficient of a rate that is defined as a whole."""
        rate = self._rate_of(leaf)
        age = self.shapes[rate].levels.get(str(leaf.coefficient))
        if age is None:
            raise InputError(f"{rate} is fixed or defined as a whole, so it has no {leaf.coefficient}.")
        return at_age(self._value(rate, clade), age)

    def _defined(self, target: Name, define: Define, clade: str | None) -> Value:
        if define.patterns[0].clade:
            clade = target.clade
        referents = {
            text: self._referent(Pattern.parse(text), target, clade)
            for text in parameter_names([define.expression])
        }
        value = substitute([define.expression], referents)[0]
        quantity = self._quantities[target]
        if not isinstance(value, Expression):
            checks.number(value, str(target), quantity.lower, quantity.upper)
        return value

    def _referent(self, pattern: Pattern, target: Name, clade: str | None) -> Value:
        """What a name within a definition means. The parts that it leaves out are the target's."""
        self._select(pattern)
        names, reading = self._rates.select(Pattern(pattern.rate, pattern.inside, BACKGROUND))
        coefficient = pattern.coefficient or target.coefficient
        left_out = [part for part in ("state", "hidden") if getattr(reading, part) in (None, "*")]
        found = [
            name
            for name in names
            if name.coefficient in (None, coefficient)
            and all(getattr(name, part) in (None, getattr(target, part)) for part in left_out)
        ]
        if len(found) != 1:
            raise InputError(
                f"In the definition of {target}, {pattern} could be any of {listed(names)}. Name one."
            )
        if pattern.clade:
            clade = None if pattern.clade == BACKGROUND else pattern.clade
        elif found[0] == target._replace(clade=None):  # A clade's rate, from the background's.
            clade = None
        owner = clade if found[0]._replace(clade=clade) in self._quantities else None
        leaf = found[0]._replace(coefficient=coefficient, clade=owner)
        if leaf in self._quantities:
            return self.in_clade(leaf._replace(clade=None), clade)
        if pattern.coefficient:
            raise UnfinishedError(f"The definition of {target} needs {leaf}, which the model lacks.")
        return self.in_clade(found[0], clade)

    def _reported_values(self) -> dict[Name, Value]:
        values: dict[Name, Value] = {}
        for rate in self._rates.names:
            whole = self._value(rate, rate.clade)
            if rate in self.shapes and (self.shapes[rate].levels or not self._rules(rate)):
                values.update((leaf, self._value(leaf, leaf.clade)) for leaf in self._coefficients[rate])
            elif not depends_on_age(whole):
                values[rate] = whole
        return values

    def _bound(self) -> None:
        free = {each.name: each for each in self.parameters}
        for bound in self._each(Bound):
            names = self._select(*bound.patterns).names
            # A bound on a whole rate holds for the coefficients that are rates too, and not for slopes.
            leaves = [
                leaf
                for name in names
                for leaf in self._coefficients.get(name, [name])
                if self._quantities[leaf].kind == self._quantities[name].kind
            ]
            numbers = {name: value for name in leaves if isinstance(value := self.values.get(name), float)}
            for name, value in numbers.items():
                checks.number(value, f"{name}, which is both fixed and bounded,", bound.lower, bound.upper)
            if not numbers and not any(leaf in self._free for leaf in leaves):
                raise InputError(f"{bound.patterns[0]} is not free. Bound the parameters that define it.")
            for each in {self._free[leaf] for leaf in leaves if leaf in self._free}:
                free[each] = _narrowed(free[each], bound)
        self.parameters = tuple(free.values())


def _narrowed(free: Parameter, bound: Bound) -> Parameter:
    lower, upper = max(free.lower, bound.lower), min(free.upper, bound.upper)
    if lower >= upper:
        raise InputError(
            f"{free.name} cannot lie both between {free.lower:g} and {free.upper:g}, and between "
            f"{bound.lower:g} and {bound.upper:g}. Change a bound."
        )
    start = free.start
    if start is not None and not lower <= start <= upper:
        start = (lower + upper) / 2 if math.isfinite(upper - lower) else min(max(start, lower), upper)
    return replace(free, lower=lower, upper=upper, start=start)
