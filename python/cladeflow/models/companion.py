"""The discrete side of QuaSSE: hidden classes, and any observed states beside the continuous trait."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..data.wording import listed
from ..errors import InputError
from . import checks, named
from .family import Discrete

_MOST_STATES = 32
_MODELS: dict[str, Any] = {
    "musse": named.HiSSE,
    "bisseness": named.BiSSEness,
    "classe": named.ClaSSE,
    "geosse": named.GeoSSE,
}
_OF_CLASSES = ("hidden_transitions", "depends")
_OF_STATES = ("reveal", "transitions", "dual", "effects")
_OF_DAUGHTERS = {"classe": ("events",), "geosse": ("max_range",)}


def companion(
    states: Any, discrete: str | None, hidden: int, sampling: Any, options: dict[str, Any]
) -> tuple[Discrete, tuple[float, ...] | None]:
    """The family at any one value of the continuous trait, and its reveal fractions."""
    kind = checks.choice(str(discrete or "MuSSE").lower(), "discrete", _MODELS)
    known = (*_OF_STATES, *_OF_DAUGHTERS.get(kind, ()))
    if strangers := [name for name in options if name not in (*_OF_CLASSES, *known)]:
        raise InputError(
            f"QuaSSE takes no {listed(strangers)} here. It takes birth, death, sampling, error, "
            "drift, jumps, step, hidden, hidden_transitions, depends, states and discrete; and with states, "
            f"{listed(known)}."
        )
    if states is not None:
        model = _MODELS[kind](states, hidden=hidden, sampling=sampling, **options)
    elif needy := ["discrete"] * (discrete is not None) + [name for name in options if name in known]:
        raise InputError(f"{needy[0]} needs discrete states beside the continuous trait. Give states=.")
    else:
        model = named.MiSSE(hidden, rates="birth_death", sampling=sampling, **options)
    family = model.family
    if len(family.cells) > _MOST_STATES:
        raise InputError(
            f"Each of these {len(family.cells):,} states and hidden classes would need a whole grid, and the "
            f"limit is {_MOST_STATES}. Use fewer."
        )
    if kind == "classe":  # The curve is the whole rate of speciation, which chances share out.
        family = replace(family, depends={**family.depends, "cladogenesis": "neither"})
    return family, model.reveal
