"""Models by name, and from TOML files. A file says what the constructors and methods say."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import _core
from ..data import read_curve
from ..data.files import naming, read_bytes
from ..data.wording import listed
from ..errors import InputError
from ..runtime import PathLike
from ..runtime.saving import Functions
from . import checks, named
from .clades import Clade
from .custom import Custom
from .model import Model
from .quasse import QuaSSE
from .rates import Linear, Piecewise, Steps
from .sampling import Richness
from .shapes import Epochs, Knots, Shape, Trend

MODELS: dict[str, Any] = {
    model.__name__.lower(): model
    for model in (
        *(named.BirthDeath, named.Mk, named.BiSSE, named.MuSSE, named.HiSSE, named.CID, named.MiSSE),
        *(named.MuHiSSE, named.SecSSE, named.BiSSEness, named.ClaSSE, named.GeoSSE, named.GeoHiSSE),
        QuaSSE,
    )
}
"""The constructors, by their names in lower case."""

_STEPS = ("clades", "vary", "pulses", "fossils", "miscoding", "tie", "fix", "new", "define", "bound", "null")
_FOR_SIMULATION = ("parameters", "simulate")
_CURVE_KEYS = ("column", "age_column", "unknown", "decimal", "sheet")
_SHAPE_KEYS = ("epochs", "knots", "trend", "values", "curve", *_CURVE_KEYS, "window")
_OPENING_KEYS = {
    "model",
    "states",
    "sampling",
    "richness",
    "rates",
    "transitions",
    "depends",
    "tie",
    "null",
    "fossils",
}
# What a line that is not TOML may hold, and how to mend it.
_SLIPS = {
    r"[“”‘’\xa0]": "Use straight quotes and plain spaces",
    r'"[^"]*\\': "Write a path with / or in 'single quotes'",
    r"^[\w.]+\[": 'Names with brackets need quotes, as in "birth[a]" = 0.1',
    r"(?<![\w.])\.\d|=\s*\d+,\d+$": "Write numbers as 0.5, with a digit and a point",
    r"=\s*[A-Za-z]": 'Text needs quotes, as in model = "BiSSE", and true and false are in lower case',
}


def build_model(
    name: str, states: Any = None, *, functions: Functions | None = None, **options: Any
) -> Model:
    """A named model, as in `build_model("cid-4", ["H", "W"], sampling=0.1)`. Options of None are left out.

    Args:
        states: The states, or a function that finds them in the data. Models with no trait ignore them.
            QuaSSE calls the function with `beside_values=True`, and takes None for no states.
        functions: The user's own, by name. One may stand for the model, or for a response of QuaSSE.
    """
    options, functions = {key: value for key, value in options.items() if value is not None}, functions or {}
    if str(name) in functions:
        return own_model(
            functions[name], [*options, *([] if states is None or callable(states) else ["states"])]
        )
    options |= {
        key: functions.get(str(options[key]), options[key]) for key in options.keys() & {"birth", "death"}
    }
    match = re.fullmatch(r"([a-z]+)(\d{0,4})", re.sub(r"[-_ ]", "", str(name).lower()))
    model = match and MODELS.get({"bd": "birthdeath"}.get(match[1], match[1]))
    if not match or not model:
        known = listed((each.__name__ for each in MODELS.values()), len(MODELS))
        raise InputError(f"There is no model {name!r}. Choose from {known}, or give a function of your own.")
    if match[2] and options.setdefault("hidden", int(match[2])) != int(match[2]):
        raise InputError(f"{name} has {match[2]} hidden classes, but hidden is {options['hidden']}.")
    if model in (named.BirthDeath, named.MiSSE):
        return model(**options)  # type: ignore[no-any-return]
    if model is QuaSSE:
        if callable(states):
            states = states(beside_values=True)
            states = (
                _regions_in(states) if states and str(options.get("discrete")).lower() == "geosse" else states
            )
        return QuaSSE(states=states, **options)
    if callable(states):
        states = states()
        if issubclass(model, named.GeoSSE):
            states = _regions_in(states)
    if states is None:
        raise InputError(f"{model.__name__} needs its states. Name them, or give a table of traits.")
    return model(states, **options)  # type: ignore[no-any-return]


def own_model(found: Any, options: Collection[str]) -> Model:
    """From the user's model, or their function that returns a process. Neither takes `options`."""
    if options:
        raise InputError(f"{listed(options)} does not apply to your own model. Set it in its code.")
    return found if isinstance(found, Model) else Custom(found)


def _regions_in(found: Collection[str]) -> list[str]:
    """The regions, and not the ranges, since a range that no tip shows can still have existed.

    Args:
        found: The states in a table, or a dict by column if each region has its own.
    """
    if not isinstance(found, Mapping) and not any("+" in label for label in found):
        raise InputError(
            f"No tip has a range of several regions, written as A+B, so {listed(found)} may be "
            "codes. In diversitree and hisse, 0 is both regions: use --recode A+B=0 --recode A=1 "
            "--recode B=2. If each value is one region, name them with --states."
        )
    return sorted({region.strip() for label in found for region in label.split("+")})


def read_model(
    path: PathLike, states: Any = None, *, functions: Functions | None = None, **options: Any
) -> Model:
    """The model in a TOML file.

    Args:
        states: States in place of the file's, or a function that finds them if the file names none.
        functions: Your own, by name. The file may then name one as its model, a trend or a response.
        options: Keywords of the constructor, such as `sampling`. Those that are not None replace the file's.
    """
    return model_in(read_toml(path), path, states, options, functions or {})


def with_clades_from(path: PathLike, model: Model) -> Model:
    """The model with other tips for its clades, from a JSON file that lists them by the name of the clade."""
    content = read_bytes(path)
    with naming(path):
        try:
            tips = checks.mapping(json.loads(_core.decode(content)), "Its content")
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"This is not JSON: {error}.") from None
        if strangers := sorted(tips.keys() - model.clades.keys()):
            raise InputError(
                f"The model has no clade {strangers[0]}. Give it one under [clades] in its file."
            )
        return model.with_clades(
            [Clade(tips[name]) if name in tips else own for name, own in model.clades.items()]
        )


def read_toml(path: PathLike) -> dict[str, Any]:
    content = read_bytes(path)
    with naming(path):
        text = _core.decode(content)
        try:
            return tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"This is not TOML: {error}. {_advice(text, str(error))}") from None


def _advice(text: str, complaint: str) -> str:
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    line = line.strip()[:200]
    hint = next((f" {hint}." for slip, hint in _SLIPS.items() if re.search(slip, line)), "")
    return f"The line is: {line}.{hint}"


def _refuse_misplaced_keys(table: Mapping[str, Any]) -> None:
    """A key that follows a [section] belongs to it. Under those for simulation, a fit would miss it."""
    for name in ("fix", "vary", *_FOR_SIMULATION):
        for key, value in table[name].items() if isinstance(table.get(name), dict) else ():
            if key in _OPENING_KEYS or (key == "miscoding" and value is True):
                raise InputError(f"{key} stands under [{name}]. Move it above the first [section].")


def model_in(
    table: dict[str, Any], path: PathLike, states: Any, options: Mapping[str, Any], functions: Functions
) -> Model:
    with naming(path):
        _refuse_misplaced_keys(table)
        if "model" not in table:
            raise InputError('The file must name a model before any [section], as in model = "BiSSE".')
        table = {key: value for key, value in table.items() if key not in _FOR_SIMULATION}
        steps = {key: table.pop(key) for key in _STEPS if key in table}
        name, own = table.pop("model"), table.pop("states", table.pop("regions", states))
        states = own if states is None or callable(states) else states
        given = {key: value for key, value in options.items() if value is not None}
        if "name" in table:
            raise InputError('A model file has no key "name". Write model = "BiSSE".')
        if "functions" in table:
            raise InputError("A model file holds no code. Give each function with --function FILE.py:NAME.")
        model = build_model(name, states, functions=functions, **_with_richness(table) | given)
        model = _constrained(_extended(model, steps, Path(path).parent, functions), steps)
        _ = model.parameters
        if (null := steps.get("null", False)) is not False:
            return model.null(None if null is True else null)
        return model


def _with_richness(table: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(table)
    if "richness" in options:
        if "sampling" in options:
            raise InputError("Give sampling or richness, not both.")
        options["sampling"] = Richness(options.pop("richness"))
    return options


def section(value: Any, what: str, keys: Collection[str], required: str | None = None) -> dict[str, Any]:
    table = {} if value is True else checks.mapping(value, what)
    if strangers := [key for key in table if key not in keys]:
        raise InputError(f"{what} has the key {strangers[0]!r}, but takes only {listed(keys)}.")
    if required and required not in table:
        raise InputError(f"{what} needs {required}.")
    return table


def entries(steps: Mapping[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `survival.kpg` as a table within a table, so the name is joined again."""
    for name, value in checks.mapping(steps.get(key, {}), key).items():
        if isinstance(value, dict):
            yield from ((f"{name}.{coefficient}", each) for coefficient, each in value.items())
        else:
            yield name, value


def _one_or_more(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _extended(model: Model, steps: Mapping[str, Any], folder: Path, functions: Functions) -> Model:
    if steps.get("fossils", False) is not False:
        fossils = section(steps["fossils"], "[fossils]", ("removal", "ancestors", "depends"))
        if fossils.get("removal") == "fit":
            fossils["removal"] = None
        model = model.fossils(**fossils)
    if steps.get("miscoding", False) is not False:
        model = model.miscoding(**section(steps["miscoding"], "[miscoding]", ("depends",)))
    for name, pulse in checks.mapping(steps.get("pulses", {}), "pulses").items():
        keys: tuple[str, ...] = ("age", "survival", "transition", "hidden", "depends")
        model = model.pulse(name, **section(pulse, f"[pulses.{name}]", keys, "age"))
    for name, given in checks.mapping(steps.get("clades", {}), "clades").items():
        keys = ("tips", "split", "sampling", "richness")
        clade = _with_richness(section(given, f"[clades.{name}]", keys, "tips"))
        sampling = {name: clade["sampling"]} if "sampling" in clade else None
        model = model.split({name: clade["tips"]}, *_one_or_more(clade.get("split", [])), sampling=sampling)
    for pattern, shape in checks.mapping(steps.get("vary", {}), "vary").items():
        table = section(shape, f"In [vary], {pattern}", _SHAPE_KEYS)
        if str(table.get("trend")) in functions:
            table["trend"] = functions[table["trend"]]
        model = model.vary(pattern, _shape(table, folder))
    return model


def _shape(table: dict[str, Any], folder: Path) -> Shape | Piecewise:
    match sorted(table):
        case ["epochs"]:
            return Epochs(table["epochs"])
        case ["epochs", "values"]:
            return Steps(list(Epochs(table["epochs"]).levels.values()), table["values"])
        case ["knots"]:
            return Knots(table["knots"])
        case ["knots", "values"]:
            return Linear(table["knots"], table["values"])
        case ["trend"]:
            return Trend(table["trend"])
        case keys if set(keys) - {*_CURVE_KEYS, "window"} == {"curve", "trend"}:
            path = folder / Path(str(table["curve"])).expanduser()
            curve = read_curve(path, **{key: table[key] for key in _CURVE_KEYS if key in table})
            return Trend(table["trend"], curve, table.get("window"))
    raise InputError(
        f"A rate cannot vary by {listed(table) or 'nothing'}. Give epochs or knots, perhaps with "
        "values, or a trend, perhaps with a curve."
    )


def _constrained(model: Model, steps: Mapping[str, Any]) -> Model:
    new = dict(entries(steps, "new"))
    for pattern, expression in entries(steps, "define"):
        model, new = model.define(pattern, expression, new=new), {}
    if new:
        raise InputError("[new] holds parameters for [define] to use, but nothing is defined.")
    for group in _one_or_more(steps.get("tie", [])):
        model = model.tie(*_one_or_more(group))
    return model.fix(dict(entries(steps, "fix"))).bound(dict(entries(steps, "bound")))
