"""`cladeflow plot`: one figure of a saved result."""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from . import history, options, scripts

_KINDS = (
    *("tree", "lineages", "rates-through-time", "estimates", "profile", "posterior"),
    *("comparison", "dependence-test", "adequacy", "shift-counts"),
)
_USUAL = {
    "Comparison": "comparison",
    "DependenceTest": "dependence-test",
    "Adequacy": "adequacy",
    "JointAdequacy": "adequacy",
    "Posterior": "posterior",
    "PosteriorSet": "posterior",
    "Bootstrap": "estimates",
    "TreeFits": "estimates",
    "JointFit": "estimates",
}
_PARTS = {"dependence-test": "test", "adequacy": "adequacy", "shift-counts": "shifts"}
"""Where a report keeps them. Its other figures are of its comparison."""
_FLAGS = {
    **dict.fromkeys(("color", "layout", "map", "labels", "limits", "detail"), ("tree",)),
    **dict.fromkeys(("rate", "curve"), ("rates-through-time",)),
    "quantity": ("estimates", "profile", "posterior"),
    **dict.fromkeys(("draws", "clade", "tree"), ("tree", "lineages", "rates-through-time")),
}


@click.command()
@click.argument("file", type=options.EXISTING_FILE)
@click.option("-o", "--out", type=options.NEW_FILE, required=True, help="A .pdf, .svg or .png file.")
@click.option("--kind", type=click.Choice(_KINDS), help="Default: what the result is about.")
@click.option(
    "--color",
    type=click.Choice(["state", "hidden", "value", "birth", "death", "net"]),
    help="Of a tree's branches.",
)
@click.option("--layout", type=click.Choice(["rectangular", "fan"]), help="Default: rectangular.")
@click.option("--map", type=click.IntRange(0), help="Which of the saved stochastic maps. Default: 0.")
@click.option("--labels/--no-labels", default=None, help="Write the tips' names. Default: if they fit.")
@click.option("--limits", type=(float, float), metavar="LOW HIGH", help="The ends of the colour scale.")
@click.option(
    "--detail",
    type=click.IntRange(1),
    help="A clade under one part in this many tips is a wedge. Default: 500.",
)
@click.option(
    "--curve",
    multiple=True,
    type=(str, str, str),
    metavar="NAME TIP TIP",
    help="Draw the rates of the clade that two tips span. Repeatable.",
)
@click.option(
    "--rate",
    multiple=True,
    type=click.Choice(["birth", "death", "net"]),
    help="To draw through time. Default: birth and death. Repeatable.",
)
@click.option(
    "--quantity", multiple=True, metavar="FORMULA", help="Default: the free parameters. Repeatable."
)
@history.choice
@scripts.functions
@options.as_json
@options.overwrite
def command(file: Path, out: Path, kind: str | None, as_json: bool, overwrite: bool, **given: Any) -> None:
    """Draw a figure of a result that any command saved with --save."""
    import numpy as np

    from ..runtime import atomic_write, load

    try:
        from .. import plot
    except ImportError as error:
        raise InputError(str(error)) from None

    if out.suffix.lower() not in (".pdf", ".svg", ".png"):
        raise InputError(f"The name {out} must end in .pdf, .svg or .png.")
    options.check_outputs(out, overwrite=overwrite)
    result = load(file, functions=given.pop("functions"))
    asked = [flag for flag in _FLAGS if given[flag] not in (None, ())]
    if kind is None:
        usual = _USUAL.get(type(result).__name__, "tree")
        kind = usual if not asked or usual in _FLAGS[asked[0]] else _FLAGS[asked[0]][0]
    if idle := [flag for flag in asked if kind not in _FLAGS[flag]]:
        raise InputError(f"--{idle[0]} has no meaning with --kind {kind}.")
    draw = getattr(plot, kind.replace("-", "_"))
    with plot.style.off_screen():
        axes = draw(_source(result, kind, given), **_keywords(kind, given))
    with atomic_write(out) as written:
        np.ravel(axes)[0].figure.savefig(written, format=out.suffix[1:].lower(), dpi=300)
    click.echo(f"Wrote {out}.", err=True)
    if as_json:
        options.print_json({"kind": kind, "file": str(out)})


def _source(result: Any, kind: str, given: dict[str, Any]) -> Any:
    from ..conclusions.comparison import Comparison
    from ..fitting.joint import JointFit
    from ..reporting.analysis import Report

    if isinstance(result, Report):
        result = getattr(result, _PARTS.get(kind, "comparison"))
        if result is None:
            raise InputError(f"This report has no {_PARTS[kind]}.")
    if isinstance(result, Comparison) and kind in _FLAGS["quantity"]:
        return result.best
    choice = {name: given[name] for name in ("draws", "clade", "tree")}
    if any(choice.values()) or (isinstance(result, JointFit) and kind in _FLAGS["clade"]):
        return history.read_history(result, **choice, threads=None)
    return result


def _keywords(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    quantities = given["quantity"]
    if kind == "profile":
        if len(quantities) != 1:
            raise InputError("A profile needs one --quantity, such as 'birth[a]'.")
        return {"quantity": quantities[0]}
    keywords = {name: given[name] for name in ("color", "layout", "labels", "limits", "detail")}
    keywords |= {"number": given["map"], "rates": given["rate"], "quantities": quantities}
    keywords["clades"] = {name: tips for name, *tips in given["curve"]}
    return {name: value for name, value in keywords.items() if value not in (None, (), {})}
