"""`cladeflow joint`: one fit to several clades that share some parameters."""

import shlex
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from . import fit, inputs, model, options


@click.command(add_help_option=False)
@inputs.files
@model.flags
@inputs.root
def _clade(**given: Any) -> dict[str, Any]:
    return given


@click.command()
@click.option(
    "--clade",
    "clades",
    type=(str, str),
    multiple=True,
    required=True,
    metavar="NAME ARGUMENTS",
    help="A name, then in quotes the tree, table and model as for `cladeflow fit`. Give one for each clade.",
)
@click.option("--each", default="", metavar="ARGUMENTS", help="Options for every clade, in quotes.")
@click.option("--share", multiple=True, required=True, metavar="NAMES", help="Parameters in common, or '*'.")
@fit.starts
@options.run
@fit.results
def command(
    clades: tuple[tuple[str, str], ...],
    each: str,
    share: tuple[str, ...],
    as_json: bool,
    save: Path | None,
    csv: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Fit several clades at once, each with its own tree and sampling, that share chosen parameters."""
    from ..fitting.joint import fit_jointly
    from ..likelihood.likelihood import Likelihood

    options.check_outputs(save, csv, overwrite=overwrite)
    likelihoods = {}
    for name, arguments in clades:
        if name in likelihoods:
            raise InputError(f"Two clades are named {name}. Give each its own name.")
        try:
            words = [*shlex.split(each), *shlex.split(arguments)]
        except ValueError as error:
            raise InputError(f"Cannot read the arguments of {name}: {error}.") from None
        own = _clade.main(words, f"--clade {name}", standalone_mode=False)
        data, root = inputs.read_data(own), inputs.read_root(own)
        chosen = model.read_model(own, data.states if data.traits else None)
        likelihoods[name] = Likelihood(
            chosen, data.trees[0], data.traits, root=root, threads=given["threads"]
        )
    asked = fit.read_results(given)
    result = fit_jointly(likelihoods, shared=share, **given)
    fit.show(result, as_json, save, csv, **asked, threads=given["threads"], executor=given["executor"])
