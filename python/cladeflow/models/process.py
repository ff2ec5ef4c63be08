"""A process: states, and the rates of all that befalls a lineage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from ..errors import InputError
from ..runtime import Cached
from . import checks, rates
from .clades import Clade
from .expressions import Expression, Value, evaluate, is_number, substitute


@dataclass(frozen=True, eq=False)
class Pulse:
    """An instant that a lineage survives with some chance, after which it may change state.

    A node of exactly this age lies on the older side, so both of its daughters meet the pulse.

    Args:
        survival: By state, or one chance for all.
        transition: The chance of moving from the row's state to the column's. Each row sums to 1.
    """

    age: float
    survival: Any = 1.0
    transition: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "age", checks.number(self.age, "The age of a pulse", 0))
        if self.age == 0:
            raise InputError("A pulse must be older than the present. For losses at age 0, use sampling.")


@dataclass(frozen=True, eq=False, repr=False)
class Process(Cached):
    """The numbers that a likelihood or a simulation needs. Age runs from the present, 0, into the past.

    A value by state is a list in the order of `states`, a dict by state or observed label, or one number
    for all. Any rate, or any whole list of rates, may be `Steps` or `Linear`, or a function of age.

    Args:
        observed: The label that a tip shows in each state. By default, the state's name.
        birth: Speciation in which both daughters keep the state.
        cladogenesis: In place of `birth`: rows `(parent, left, right, rate)`. Daughters are unordered, and
            each event is listed once, with its whole rate. With neither, the process is Mk.
        transitions: From row to column, with the diagonal ignored; or a dict `{(from, to): rate}`.
        sampling: The chance that a living species is in the tree.
        reveal: The chance that a sampled species' state is known.
        fossil_rate: The rate at which a lineage is sampled through time.
        removal: The chance that such sampling ends the lineage.
        miscoding: The chance that a known state is recorded as another label, each alike.
        clades: `{Clade: Process}` for the clades that differ. The smallest clade around an edge counts.
    """

    states: tuple[str, ...]
    observed: Any = None
    birth: Any = None
    cladogenesis: Any = None
    death: Any = None
    transitions: Any = None
    sampling: Any = 1.0
    reveal: Any = None
    fossil_rate: Any = None
    removal: Any = None
    miscoding: Any = None
    pulses: Any = ()
    clades: Any = None

    def __post_init__(self) -> None:
        states = checks.state_names(self.states)
        observed = tuple(
            map(str, checks.sequence(states if self.observed is None else self.observed, "observed"))
        )
        if len(observed) != len(states):
            raise InputError(
                f"observed has {len(observed)} labels for {len(states)} states. Give one for each."
            )
        self._set(states=states, observed=observed)
        self._check_combination()
        defaults = {"sampling": 1.0, "death": None if self.is_mk else 0.0}
        defaults["removal"] = None if self.fossil_rate is None else 0.0
        for name in (*_RATES, *_PROBABILITIES):
            value = defaults.get(name) if getattr(self, name) is None else getattr(self, name)
            if value is not None:
                self._set(
                    **{name: rates.vector(value, name, states, observed, probability=name not in _RATES)}
                )
        if self.cladogenesis is not None:
            splits = rates.events(self.cladogenesis, "cladogenesis", states, 3)
            self._set(cladogenesis=tuple((*names, rate) for names, rate in splits.items()))
        if isinstance(self.transitions, Mapping):
            self._set(transitions=rates.events(self.transitions, "transitions", states, 2))
        else:
            given = 0.0 if self.transitions is None else self.transitions
            self._set(transitions=rates.matrix(given, "transitions", states))
        self._set(pulses=self._checked_pulses(), clades=self._checked_clades())

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _check_combination(self) -> None:
        if self.birth is not None and self.cladogenesis is not None:
            raise InputError(
                "Give birth or cladogenesis, not both. Plain speciation is the row (a, a, a, rate)."
            )
        if self.removal is not None and self.fossil_rate is None:
            raise InputError(
                "removal is the chance that fossil sampling ends a lineage, so it needs fossil_rate."
            )
        if self.miscoding is not None and len(self.labels) < 2:
            raise InputError("miscoding needs two or more observed labels, for one to be taken for another.")
        if self.is_mk:
            for name, harmless in [("death", 0), ("fossil_rate", None), ("sampling", 1)]:
                value = getattr(self, name)
                if value is not None and (harmless is None or not self._is_all(value, name, harmless)):
                    raise InputError(
                        f"{name} needs birth or cladogenesis. Without them the tree is given (Mk)."
                    )
            self._set(death=None)

    def _is_all(self, value: Any, what: str, number: float) -> bool:
        return all(is_number(each, number) for each in rates.vector(value, what, self.states, self.observed))

    def _checked_pulses(self) -> tuple[Pulse, ...]:
        pulses: dict[float, Pulse] = {}
        for pulse in checks.sequence(self.pulses or (), "pulses"):
            if not isinstance(pulse, Pulse):
                raise InputError(
                    f"pulses holds {pulse!r}. Give each as cf.Pulse(age, survival=, transition=)."
                )
            what = f"the pulse at age {pulse.age:g}"
            if pulse.age in pulses:
                raise InputError(
                    f"There is more than {what}. One pulse can have both survival and transition."
                )
            survival = 1.0 if pulse.survival is None else pulse.survival
            survival = rates.vector(
                survival, f"In {what}, survival", self.states, self.observed, probability=True
            )
            if self.is_mk and not self._is_all(survival, "survival", 1):
                raise InputError(
                    f"Survival in {what} needs speciation. Under Mk, a pulse only changes states."
                )
            transition = pulse.transition
            if transition is not None:
                transition = rates.matrix(transition, f"In {what}, transition", self.states, probability=True)
                for state, total in zip(self.states, transition.sum(axis=1), strict=True):
                    if not isinstance(total, Expression) and abs(total - 1) > 1e-9:
                        raise InputError(
                            f"In {what}, the row of {state} sums to {total:g}. With staying, it must be 1."
                        )
            pulses[pulse.age] = Pulse(pulse.age, survival, transition)
        return tuple(pulses[age] for age in sorted(pulses))

    def _checked_clades(self) -> dict[Clade, Process]:
        clades = self.clades or {}
        if not isinstance(clades, Mapping):
            raise InputError(f"clades must be a dict from cf.Clade to cf.Process, not {clades!r}.")
        for clade, process in clades.items():
            if not isinstance(clade, Clade) or not isinstance(process, Process) or process.clades:
                raise InputError("clades must map each cf.Clade to a cf.Process with no clades of its own.")
            if process._frame != self._frame:
                raise InputError(
                    f"The process of {clade} must have the same states and labels as the background's, and "
                    "speciation, fossils and reveal fractions only if the background has them too."
                )
        return dict(clades)

    @property
    def _frame(self) -> tuple[Any, ...]:
        return self.states, self.observed, self.is_mk, self.fossil_rate is None, self.reveal is None

    @property
    def is_mk(self) -> bool:
        """Whether the tree is taken as given, with neither speciation nor extinction."""
        return self.birth is None and self.cladogenesis is None

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that tips can show, each once. The core numbers them in this order."""
        return tuple(dict.fromkeys(self.observed))

    def confusable(self) -> Iterable[Iterable[str]]:
        """The groups of labels within which one may be recorded as another."""
        return [self.labels]

    def shown(self, hidden: bool) -> tuple[str, ...]:
        """By state, its name in a table that shows hidden classes, or in one that does not."""
        return self.states if hidden else self.observed

    @property
    def classes(self) -> tuple[Process, ...]:
        """This process, which is the background, and then that of each clade."""
        return self, *self.clades.values()

    @cached_property
    def changes_at_speciation(self) -> bool:
        rows = (row for process in self.classes for row in process.cladogenesis or ())
        return any(len(set(row[:3])) > 1 and not is_number(row[3], 0) for row in rows)

    @cached_property
    def formula(self) -> _core.Formula:
        """The compiled form, which has no parameters."""
        from .compiler import compile_process

        return compile_process(self, ())

    def splits(self) -> Iterator[tuple[int, int, int, Value]]:
        """Each kind of speciation: the numbers of the parent's and the daughters' states, and the rate."""
        if self.birth is not None:
            yield from ((state, state, state, rate) for state, rate in enumerate(self.birth.tolist()))
        index = {state: number for number, state in enumerate(self.states)}
        for parent, left, right, rate in self.cladogenesis or ():
            yield index[parent], index[left], index[right], rate

    def total_births(self) -> list[Value]:
        """By state, the rate of speciation of every kind."""
        births: list[Value] = [0.0] * len(self.states)
        for parent, _, _, rate in self.splits():
            births[parent] += rate
        return births

    def moves(self) -> Iterator[tuple[int, int, Value]]:
        """Each transition that is not always 0: the numbers of its two states, and the rate."""
        if isinstance(self.transitions, Mapping):
            index = {state: number for number, state in enumerate(self.states)}
            entries = ((index[start], index[end], rate) for (start, end), rate in self.transitions.items())
        else:
            rows = enumerate(self.transitions.tolist())
            entries = ((start, end, rate) for start, row in rows for end, rate in enumerate(row))
        return (entry for entry in entries if entry[0] != entry[1] and not is_number(entry[2], 0))

    def at(self, age: float) -> Process:
        """The process with each rate held at its value at this age, as plain numbers."""
        age = checks.number(age, "age", 0)
        return self.with_values([float(value) for value in evaluate(self.values(), {}, age)])

    def birth_and_death(self, ages: Any) -> tuple[np.ndarray, np.ndarray]:
        """The background's total speciation rate and extinction rate, each an array of ages by states."""
        ages = np.atleast_1d(np.asarray(ages, float))
        births, deaths = np.zeros((2, len(ages), len(self.states)))
        splits = list(self.splits())
        for split, rate in zip(splits, evaluate([split[3] for split in splits], {}, ages), strict=True):
            births[:, split[0]] += rate
        for state, rate in enumerate(evaluate([] if self.is_mk else self.death.tolist(), {}, ages)):
            deaths[:, state] = rate
        return births, deaths

    def substitute(self, parameters: Mapping[str, Value]) -> Process:
        """A model's process, with the named parameters replaced."""
        return self.with_values(substitute(self.values(), parameters))

    def values(self) -> list[Value]:
        """Every rate and then every probability, and then the same for each clade."""
        found: list[Value] = []

        def note(values: list[Value]) -> list[Value]:
            found.extend(values)
            return values

        self._changed_fields(note)
        return found + [value for process in self.clades.values() for value in process.values()]

    def are_rates(self) -> list[bool]:
        """For each of `values()`, whether it is a rate, as against a probability."""
        chances = sum(getattr(self, name).size for name in _PROBABILITIES if getattr(self, name) is not None)
        for pulse in self.pulses:
            chances += pulse.survival.size + (0 if pulse.transition is None else pulse.transition.size)
        inner = [flag for process in self.clades.values() for flag in process.are_rates()]
        return [True] * (len(self.values()) - len(inner) - chances) + [False] * chances + inner

    def outline(self) -> tuple[Any, ...]:
        """What `with_values` keeps."""
        events = [row[:3] for row in self.cladogenesis or ()]
        moves = list(self.transitions) if isinstance(self.transitions, Mapping) else None
        clades = {clade: process.outline() for clade, process in self.clades.items()}
        return self._frame, events, moves, [pulse.age for pulse in self.pulses], clades, len(self.values())

    def with_values(self, values: list[Value]) -> Process:
        """The same events with other values, in the order of `values()`."""
        remaining = iter(values)

        def rebuilt(process: Process) -> Process:
            changes = process._changed_fields(lambda old: [next(remaining) for _ in old])
            return replace(
                process, **changes, clades={key: rebuilt(each) for key, each in process.clades.items()}
            )

        return rebuilt(self)

    def _changed_fields(self, change: Callable[[list[Value]], list[Value]]) -> dict[str, Any]:
        def array(old: np.ndarray | None) -> np.ndarray | None:
            return None if old is None else rates.packed(change(old.ravel().tolist()), old.shape)

        changes: dict[str, Any] = {name: array(getattr(self, name)) for name in _RATES}
        if self.cladogenesis is not None:
            new = zip(self.cladogenesis, change([row[3] for row in self.cladogenesis]), strict=True)
            changes["cladogenesis"] = [(*row[:3], rate) for row, rate in new]
        if isinstance(self.transitions, Mapping):
            changes["transitions"] = dict(
                zip(self.transitions, change([*self.transitions.values()]), strict=True)
            )
        else:
            changes["transitions"] = array(self.transitions)
        changes |= {name: array(getattr(self, name)) for name in _PROBABILITIES}
        changes["pulses"] = [
            Pulse(old.age, array(old.survival), array(old.transition)) for old in self.pulses
        ]
        return changes

    def __repr__(self) -> str:
        lines = []
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None or len(value) == 0 or (field.name == "observed" and value == self.states):
                continue
            if isinstance(value, np.ndarray):
                value = np.array2string(value, separator=", ", prefix=f"    {field.name}=", threshold=100)
            lines.append(f"    {field.name}={value},\n")
        return f"Process(\n{''.join(lines)})"


_RATES = ("birth", "death", "fossil_rate")
_PROBABILITIES = ("sampling", "reveal", "removal", "miscoding")
