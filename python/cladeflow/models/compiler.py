"""From a process of expressions to the table that the core evaluates.

Equal expressions share a slot, so equal rates share a number, by which the core finds structure.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import _core
from ..errors import InputError
from .expressions import Expression, Value, is_number, nodes
from .process import Process, Pulse
from .rates import CURVE_REACH


class _Table:
    """Slots hold the parameters, then the age, then numbers and results as they are met."""

    def __init__(self, names: Sequence[str]) -> None:
        self.numbers = [0.0] * (len(names) + 1)
        self.operations: list[tuple[str, list[int], int, Any]] = []
        self.oldest_age = math.inf
        self._by_content: dict[Any, int] = {("parameter", name): slot for slot, name in enumerate(names)}
        self._by_content["age", None] = len(names)
        # Each node is kept beside its slot, so that its id cannot pass to another.
        self._by_id: dict[int, tuple[int, Expression]] = {}

    def slot(self, value: Value) -> int:
        if not isinstance(value, Expression):
            if value not in self._by_content:
                self._by_content[value] = len(self.numbers)
                self.numbers.append(value)
            return self._by_content[value]
        if id(value) not in self._by_id:
            self.add([value])
        return self._by_id[id(value)][0]

    def add(self, values: Iterable[Value]) -> None:
        for node in nodes(values):
            if id(node) not in self._by_id:
                self._by_id[id(node)] = self._place(node), node

    def _place(self, node: Expression) -> int:
        operator, detail = node.operator, node.detail
        operands = [self.slot(operand) for operand in node.operands]
        if operator == "output":
            return int(operands[0] + detail)
        if operator in ("add", "multiply"):
            operands.sort()
        key = (operator, id(detail) if operator == "call" else detail, *operands)
        if key not in self._by_content:
            if operator == "parameter":
                raise InputError(f"The process depends on the parameter {detail}, which has no value.")
            if operator == "curve":
                self.oldest_age = min(self.oldest_age, detail[-1] * CURVE_REACH)
            self._by_content[key] = len(self.numbers)
            self.operations.append((operator, operands, len(self.numbers), detail))
            self.numbers.extend([0.0] * (detail.outputs if operator == "call" else 1))
        return self._by_content[key]


class _Outputs:
    """Numbers the distinct rates, or the distinct probabilities, of one process."""

    def __init__(self, table: _Table) -> None:
        self._table = table
        self._numbers: dict[int, int] = {}
        self.rows: list[tuple[int, str]] = []

    def __call__(self, value: Value, name: str) -> int:
        slot = self._table.slot(value)
        if slot not in self._numbers:
            self._numbers[slot] = len(self.rows)
            self.rows.append((slot, name))
        return self._numbers[slot]

    def by_state(self, process: Process, name: str) -> list[int] | None:
        values = getattr(process, name)
        if values is None:
            return None
        return [
            self(value, f"{name}[{state}]")
            for value, state in zip(values.tolist(), process.states, strict=True)
        ]


def compile_process(process: Process, names: Sequence[str]) -> _core.Formula:
    """The formula whose free parameters are `names`, with a class for the background and each clade."""
    table = _Table(names)
    table.add(process.values())
    templates = [_template(each, table) for each in process.classes]
    return _core.Formula(len(names), table.numbers, table.operations, templates, table.oldest_age)


def _template(process: Process, table: _Table) -> dict[str, Any]:
    rate, constant, states = _Outputs(table), _Outputs(table), process.states
    splits = [split for split in process.splits() if not is_number(split[3], 0)]
    if not splits and not process.is_mk:  # The core takes a process with no splits for Mk.
        splits = [(0, 0, 0, 0.0)]

    def split_name(parent: int, left: int, right: int) -> str:
        if parent == left == right:
            return f"birth[{states[parent]}]"
        return f"cladogenesis[{states[parent]}->{states[left]},{states[right]}]"

    template: dict[str, Any] = {
        "states": len(states),
        "labels": len(process.labels),
        "speciations": [(*split[:3], rate(split[3], split_name(*split[:3]))) for split in splits],
        "deaths": rate.by_state(process, "death") or [],
        "transitions": [
            (i, j, rate(q, f"transition[{states[i]}->{states[j]}]")) for i, j, q in process.moves()
        ],
        "sampling": constant.by_state(process, "sampling"),
        "reveal": constant.by_state(process, "reveal"),
        "pulses": [(pulse.age, _outcomes(pulse, states, constant)) for pulse in process.pulses],
        "records": _records(process, constant),
        "fossils": None,
    }
    if process.fossil_rate is not None:
        template["fossils"] = rate.by_state(process, "fossil_rate"), constant.by_state(process, "removal")
    if not rate.rows:
        rate(0.0, "no rate")
    return template | {"rates": rate.rows, "constants": constant.rows}


def _outcomes(pulse: Pulse, states: Sequence[str], constant: _Outputs) -> list[tuple[int, int, int]]:
    outcomes = []
    for start, survival in enumerate(pulse.survival.tolist()):
        what = f"At age {pulse.age:g}, the chance for {states[start]}"
        constant(survival, f"{what} to survive")
        row = {start: 1.0} if pulse.transition is None else dict(enumerate(pulse.transition[start].tolist()))
        for end, chance in row.items():
            if not (is_number(survival, 0) or is_number(chance, 0)):
                outcomes.append((start, end, constant(survival * chance, f"{what} to end in {states[end]}")))
    return outcomes


def _records(process: Process, constant: _Outputs) -> list[tuple[int, int, int]]:
    labels = {label: number for number, label in enumerate(process.labels)}
    errors = np.zeros(len(process.states)) if process.miscoding is None else process.miscoding
    records, groups = [], {label: group for group in process.confusable() for label in group}
    for state, (label, error) in enumerate(zip(process.observed, errors.tolist(), strict=True)):
        if not is_number(error, 0):
            others = [labels[other] for other in groups[label] if other != label]
            wrong = constant(error / len(others), f"The chance to miscode {label} as a given label")
            records += [(state, other, wrong) for other in others]
        records.append((state, labels[label], constant(1.0 - error, f"1 - miscoding[{label}]")))
    return records
