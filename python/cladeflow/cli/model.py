"""A model from flags, a TOML file or a user's function. Each reader pops its options from `given`."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .options import EXISTING_FILE, together
from .scripts import functions, taken_from

if TYPE_CHECKING:
    from ..models.model import Model

_PASSED_ON = ("hidden", "rates", "depends", "effects", "birth", "death", "drift", "step", "jumps", "discrete")


def _repeated(flag: str, metavar: str, text: str) -> Callable[[Any], Any]:
    return click.option(flag, multiple=True, metavar=metavar, help=text)


sampling = together(
    click.option(
        "--sampling", metavar="SHARE", help="Share of living species in the tree: 0.4, or a=0.4,b=0.9."
    ),
    click.option("--richness", metavar="COUNT", help="In place of --sampling, a count: 367, or a=90,b=40."),
    click.option("--reveal", metavar="SHARE", help="Chance that a tip's state is known: a=0.2,b=0.8."),
)
"""Read by `read_sampling`."""

flags = together(
    click.option(
        "--model",
        metavar="NAME|FILE",
        help="bd, mk, bisse, musse, hisse, cid, misse, muhisse, secsse, bisseness, classe, geosse, geohisse "
        "or quasse; a .toml file; or FILE.py:FUNCTION. Default: bisse or musse with a table, and bd without.",
    ),
    click.option("--states", metavar="NAMES", help="The states, with commas. Default: those in the table."),
    sampling,
    click.option("--hidden", type=int, help="The number of hidden classes."),
    click.option("--rates", type=click.Choice(["birth_death", "turnover"]), help="How rates are named."),
    click.option("--transitions", metavar="PATTERN", help="free, equal, symmetric, ordered, or 'a->b,b->c'."),
    click.option("--hidden-transitions", metavar="PATTERN", help="The same, between hidden classes."),
    click.option("--depends", metavar="WHAT", help="Rates depend on: observed, hidden, both or neither."),
    click.option("--effects", metavar="KIND", help="For several traits: main, interactions or none."),
    click.option(
        "--birth", metavar="FORM", help="For quasse: constant, linear, sigmoid (default) or humped."
    ),
    click.option("--death", metavar="FORM", help="The same for extinction. Default: constant."),
    click.option("--error", metavar="SD|COLUMN", help="For quasse: the measurement error, or its column."),
    click.option("--drift", is_flag=True, default=None, help="For quasse: fit a drift of the trait."),
    click.option("--jumps", is_flag=True, default=None, help="For quasse: one daughter jumps at each split."),
    click.option(
        "--discrete",
        metavar="NAME",
        help="For quasse with a further --column of states: musse (default), bisseness, classe or geosse.",
    ),
    click.option(
        "--step", type=float, help="For quasse: the spacing of the grid. Default: chosen and refined."
    ),
    _repeated("--tie", "NAMES", "Make parameters one: 'death[*]', or 'birth[a]=birth[b]'."),
    _repeated("--fix", "NAME=VALUE", "Hold parameters at a value."),
    _repeated("--bound", "NAME=LOW:HIGH", "Keep parameters within bounds. Either may be left out."),
    _repeated("--define", "NAME=FORMULA", "Compute parameters from others."),
    _repeated("--epochs", "RATE=AGES", "Let a rate change at these ages, given with commas."),
    _repeated("--trend", "RATE=FORM", "Let a rate follow a trend: linear, exponential or a --function."),
    click.option("--curve", type=EXISTING_FILE, help="Ages and values that trends follow, in place of age."),
    click.option(
        "--window", type=float, help="Follow the curve's mean in windows this wide, which is quicker."
    ),
    _repeated("--pulse", "NAME=AGE", "Add a mass extinction."),
    click.option(
        "--clades", type=EXISTING_FILE, help="Other tips for the model's clades, as simulate writes."
    ),
    functions,
    click.option("--fossils", is_flag=True, help="Take tips above the present as fossils."),
    click.option("--miscoding", is_flag=True, help="Fit the chance that a tip's state is wrong."),
    click.option("--null", type=int, metavar="CLASSES", help="Take the model's character-independent null."),
)
"""Read by `read_model`."""


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def number(text: str, flag: str) -> float:
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{flag} has {text!r} where a number belongs.") from None


def pairs(texts: tuple[str, ...] | list[str], flag: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        name, sign, value = text.rpartition("=")
        if not sign:
            raise InputError(f"{flag} has {text!r}, but takes NAME=VALUE.")
        yield name.strip(), value.strip()


def by_state(text: str | None, flag: str) -> Any:
    """One number, a list in the order of the states, or a dict."""
    if text is None:
        return None
    if "=" in text:
        values = {name: number(value, flag) for name, value in pairs(listed(text), flag)}
        if len(values) < len(listed(text)):
            raise InputError(f"{flag} has {text!r}, which names a state twice. Give each one value.")
        return values
    if "," in text:
        return [number(value, flag) for value in listed(text)]
    return number(text, flag)


def read_sampling(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords `sampling` and `reveal`, each None if it was not given."""
    from ..models.sampling import Richness

    share, count, reveal = (
        by_state(given.pop(name), f"--{name}") for name in ("sampling", "richness", "reveal")
    )
    if share is not None and count is not None:
        raise InputError("Give --sampling or --richness, not both.")
    return {"sampling": share if count is None else Richness(count), "reveal": reveal}


def read_model(given: dict[str, Any], find_states: Callable[[], Any] | None = None) -> "Model":
    """`find_states` gives the states in the data, if there is a table."""
    from ..data.numbers import as_number
    from ..models import files

    name, named = given.pop("model"), given.pop("states")
    own, clades = given.pop("functions"), given.pop("clades")
    states: Any = listed(named) if named else find_states
    keywords = read_sampling(given) | {key: given.pop(key) for key in _PASSED_ON}
    for key in ("transitions", "hidden_transitions"):
        text = given.pop(key)
        keywords[key] = listed(text) if text and "->" in text else text
    if (error := given.pop("error")) is not None:
        keywords["error"] = error if as_number(error) is None else as_number(error)
    if name is None:
        states = states() if callable(states) else states
        name = "bd" if states is None else "musse" if isinstance(states, dict) or len(states) > 2 else "bisse"
    if ".py:" in name:
        model = _from_script(
            name, [key for key, value in (keywords | {"states": named}).items() if value is not None]
        )
    elif name.lower().endswith(".toml"):
        model = files.read_model(name, states, functions=own, **keywords)
    else:
        model = files.build_model(name, states, functions=own, **keywords)
    model = files.with_clades_from(clades, model) if clades else model
    return _constrained(_extended(model, given, own), given)


def _from_script(name: str, flags: list[str]) -> "Model":
    from ..models.files import own_model

    with taken_from(name) as found:
        return own_model(found, [f"--{flag.replace('_', '-')}" for flag in flags])


def _extended(model: "Model", given: dict[str, Any], own: dict[str, Any]) -> "Model":
    from ..data import read_curve
    from ..models.shapes import Epochs, Trend

    model = model.fossils() if given.pop("fossils") else model
    model = model.miscoding() if given.pop("miscoding") else model
    for name, age in pairs(given.pop("pulse"), "--pulse"):
        model = model.pulse(name, number(age, "--pulse"))
    for rate, ages in pairs(given.pop("epochs"), "--epochs"):
        model = model.vary(rate, Epochs([number(age, "--epochs") for age in listed(ages)]))
    trends, path, window = given.pop("trend"), given.pop("curve"), given.pop("window")
    if path and not trends:
        raise InputError("--curve needs a rate that follows it, as in --trend birth=exponential.")
    if window is not None and not path:
        raise InputError("--window needs a --curve to average.")
    curve = read_curve(path) if path else None
    for rate, form in pairs(trends, "--trend"):
        model = model.vary(rate, Trend(own.get(form, form), curve, window))
    return model


def _constrained(model: "Model", given: dict[str, Any]) -> "Model":
    for names in given.pop("tie"):
        model = model.tie(*names.split("="))
    for name, formula in pairs(given.pop("define"), "--define"):
        model = model.define(name, formula)
    for name, value in pairs(given.pop("fix"), "--fix"):
        model = model.fix({name: number(value, "--fix")})
    for name, ends in pairs(given.pop("bound"), "--bound"):
        if ends.count(":") != 1:
            raise InputError(f"--bound has {ends!r}, but takes LOW:HIGH, as in death=0:2 or death=:2.")
        model = model.bound({name: tuple(number(end, "--bound") if end else None for end in ends.split(":"))})
    classes = given.pop("null")
    return model if classes is None else model.null(classes)
