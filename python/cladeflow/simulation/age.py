"""The age at which a process is expected to give a tree of some size."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from .. import _core
from ..errors import InputError, OutOfRangeError
from ..models.expressions import depends_on_age, nodes
from ..models.process import Process

_SCARCE = 1e-40
"""With samples this much scarcer, the chance of leaving any is their expected number."""
_GROWTH, _MOST_STEPS = 1.5, 32


def follows_age(process: Process) -> bool:
    """Whether a history has to know how far from the present it starts."""
    return any(each.pulses for each in process.classes) or any(map(depends_on_age, process.values()))


def age_for(process: Process, count: float, root_weights: list[float], *, with_fossils: bool) -> float:
    """The least age at which two lineages that both leave a sample are expected to leave `count`."""
    scarce = replace(process, sampling=process.sampling * _SCARCE)
    if process.fossil_rate is not None:
        death = process.death + process.fossil_rate * process.removal
        scarce = replace(
            scarce, death=death, fossil_rate=process.fossil_rate * (_SCARCE * with_fossils), removal=0.0
        )

    def are_enough(ages: np.ndarray) -> np.ndarray:
        means, chances = (np.array(_core.survival(each.formula, ages.tolist())) for each in (scarce, process))
        weights = root_weights * (chances > 0)
        totals = (weights * means / _SCARCE / np.where(chances > 0, chances, 1)).sum(axis=1)
        return np.asarray(2 * totals > max(count, 2.5) * weights.sum(axis=1))

    ends = [node.detail[-1] for node in nodes(process.values()) if node.operator == "curve"]
    young, pace = 0.0, float(np.max(process.birth_and_death(0.0))) or 1.0
    with suppress(OutOfRangeError):
        for step in range(_MOST_STEPS):
            ages = np.linspace(young, min([0.05 / pace * _GROWTH**step, *ends]), 129)[1:]
            if (enough := are_enough(ages)).any():
                return float(ages[enough.argmax()])
            young = float(ages[-1])
            if young in ends:
                break
    raise InputError(
        f"At no age up to {young:.3g}{', where its curve ends,' if young in ends else ''} is the process "
        f"expected to give {count:,.0f} tips. Ask for fewer, or give age."
    )
