"""A simulation described in TOML: a model file, with the tables `[parameters]` and `[simulate]`."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import Any

from ..data import read_tree
from ..data.files import naming
from ..data.wording import listed
from ..errors import InputError
from ..models.files import entries, model_in, read_toml, section
from ..models.model import Model
from ..models.process import Process
from ..runtime import PathLike
from ..runtime.saving import Functions
from .simulator import Simulator

_KEYS = (*(field.name for field in fields(Simulator) if field.name != "process"), "replicates", "seed")
_SWITCHES = ("complete", "history", "sampled_ancestors")
STOPS = ("tips", "age", "events", "like")


def read_simulation(
    path: PathLike, functions: Functions, **options: Any
) -> tuple[Process, list[str], dict[str, Any]]:
    """The process, the names of its clades, and the keys of `[simulate]` with its trees read.

    Options that are not None replace the file's. Any that says when to stop replaces all that do.
    """
    table = read_toml(path)
    model = model_in(table, path, None, {}, functions)
    given = {key: value for key, value in options.items() if value is not None}
    with naming(path):
        if model.names and "parameters" not in table:
            raise InputError(f"Add a table [parameters], with a value for {listed(model.names)}.")
        process = model.process(dict(entries(table, "parameters")))
        own = section(table.get("simulate", {}), "[simulate]", _KEYS)
        if unclear := [key for key in _SWITCHES if not isinstance(own.get(key, True), bool)]:
            raise InputError(f"{unclear[0]} must be true or false, without quotes.")
    if given.keys() & STOPS:
        own = {key: value for key, value in own.items() if key not in (*STOPS, "size")}
    own |= {
        key: Path(path).parent / Path(str(own[key])).expanduser() for key in own.keys() & {"tree", "like"}
    }
    return process, list(model.clades), settings_for(model, own | given)


def settings_for(model: Model, given: dict[str, Any]) -> dict[str, Any]:
    """The options of a simulation, with trees in place of their paths."""
    trees = {key: read_tree(given[key]) for key in given.keys() & {"tree", "like"}}
    return {"sampled_ancestors": model.ancestors_recorded is not False} | given | trees
