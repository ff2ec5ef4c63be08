"""Simpler models within a model, and the way from their estimates to its parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .expressions import parameter_names
from .family import DIVERSIFICATION, Discrete, Family, without_observed
from .names import Name, NameIndex, Pattern
from .steps import Bound, Define, Miscoding, PulseAt, Split, Step, Tie, Vary
from .vectors import with_classes

if TYPE_CHECKING:
    from .model import Model

_TRAIT_EFFECTS = (*DIVERSIFICATION, "survival")


def carried_over(model: Model, family: Family, steps: Iterable[Step], title: str) -> Model:
    """The model on another family, with those steps that still have a meaning there."""
    steps = list(steps)
    kept = [step for step in steps if not isinstance(step, Tie | Define | Bound | Split | Vary)]
    kept += [replace(step, patterns=()) for step in steps if isinstance(step, Split)]
    result = model.rebuilt(title=title, family=family, steps=tuple(kept))
    # Each may name what an earlier kind of step makes.
    for kind in (Split, Vary, Tie, Define, Bound):
        for step in (step for step in steps if isinstance(step, kind)):
            with suppress(InputError):
                candidate = result.changed(steps=(*result.steps, step))
                result = candidate if candidate.constraints else result
    return result


def null(model: Model, hidden: int) -> Model:
    family = model.family.independent().with_hidden(hidden)
    index = NameIndex(model.quantities)

    def names_a_state(pattern: Pattern) -> bool:
        found = pattern.rate in _TRAIT_EFFECTS and index.find(Pattern(pattern.rate, pattern.inside))
        return bool(found and found.reading.state not in (None, "*"))

    steps: list[Step] = []
    for step in model.steps:
        if isinstance(step, Split | Vary):
            wide: Any = tuple(
                each._replace(inside=None) if names_a_state(each) else each for each in step.patterns
            )
            steps.append(replace(step, patterns=wide))
        elif isinstance(step, PulseAt):
            steps.append(replace(step, depends=without_observed(step.depends)))
        elif isinstance(step, Tie | Define | Bound):
            used = parameter_names([step.expression]) if isinstance(step, Define) else ()
            if not any(map(names_a_state, [*step.patterns, *map(Pattern.parse, used)])):
                steps.append(step)
        else:
            steps.append(step)
    return carried_over(model, family, steps, f"CID-{hidden}" if hidden > 1 else "No dependence")


def simpler(model: Model) -> Iterator[Model]:
    family, classes = model.family, len(model.family.hidden)
    plain = [
        replace(step, patterns=()) if isinstance(step, Split) else step
        for step in model.steps
        if not isinstance(step, Vary | PulseAt | Miscoding)
    ]
    if plain != list(model.steps):
        yield carried_over(model, family, plain, model.title)
    if classes > 1:
        # Classes merge exactly in equal groups. A prime number of them starts from one class fewer.
        fewer = next((count for count in range(classes // 2, 1, -1) if classes % count == 0), classes - 1)
        title = f"{model.title.removesuffix(f'-{classes}')}-{fewer}"
        yield carried_over(model, family.with_hidden(fewer), model.steps, title)
    if isinstance(family, Discrete) and any(
        name.state for name in model.quantities if name.rate in DIVERSIFICATION
    ):
        yield null(model, classes)


def start_from(model: Model, source: Model, params: Any) -> dict[str, float]:
    known = _in_both_forms(dict(zip(source.constraints.values, source.values(params).values(), strict=True)))
    known |= _as_cladogenesis(known)
    ours, theirs = model.family.hidden, source.family.hidden
    classes = {name: theirs[number * len(theirs) // len(ours)] for number, name in enumerate(ours)}
    start = {}
    for each in model.parameters:
        names = (with_classes(member, classes) for member in each.members)
        exact_only = each.kind in ("slope", "other") or each.parts.rate in ("survival", "jump", "hidden_jump")
        value = next(
            (known[key] for name in names for key in _widened(name, exact_only) if key in known), None
        )
        if value is None:
            value = each.neutral
        elif each.parts.rate == "hidden_transition":
            value *= len(theirs) / len(ours)
        if value is not None:
            start[each.name] = min(max(value, each.lower), each.upper)
    return start


def _widened(name: Name, keep_coefficient: bool) -> Iterator[Name]:
    """The name, and then with ever more parts left out."""
    coefficients = [name.coefficient] if keep_coefficient else [name.coefficient, None]
    for parts in product([name.state, None], [name.hidden, None], [name.clade, None], coefficients):
        yield Name(name.rate, *parts)


def _in_both_forms(values: Mapping[Name, float]) -> dict[Name, float]:
    """Adds turnover and extinction fraction to birth and death, and the reverse."""
    both = dict(values)
    for name, first in values.items():
        partner = {"birth": "death", "turnover": "extinction_fraction"}.get(name.rate)
        keys = _widened(name._replace(rate=partner), False) if partner and name.coefficient != "slope" else ()
        second = next((values[key] for key in keys if key in values), None)
        if second is None:
            continue
        if name.rate == "birth":
            others = {"turnover": first + second, "extinction_fraction": second / first if first else 0.0}
        else:
            others = {"birth": first / (1 + second), "death": first * second / (1 + second)}
        both.update((name._replace(rate=rate), value) for rate, value in others.items())
    return both


def _as_cladogenesis(values: Mapping[Name, float]) -> dict[Name, float]:
    """ClaSSE's rate of each kind of speciation, from a whole rate and the chances of the daughters."""
    found: dict[Name, float] = {}
    chances = [name for name in values if name.rate == "daughters"]
    for birth, chance in product([name for name in values if name.rate == "birth"], chances):
        rate, unchanged = (
            values[birth] * values[chance],
            birth._replace(state=str(chance.state).split("->")[0]),
        )
        found[birth._replace(rate="cladogenesis", state=chance.state)] = rate
        found[unchanged] = found.get(unchanged, values[birth]) - rate
    return found
