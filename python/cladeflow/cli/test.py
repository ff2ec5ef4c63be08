"""`cladeflow test`: does the trait affect diversification?"""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from . import inputs, model, options

replicates = options.together(
    click.option("--versus", metavar="NAME|FILE", help="The null, as for --model. Default: the model's own."),
    click.option(
        "-n", "--replicates", type=click.IntRange(1), default=999, help="Neutral traits. Default: 999."
    ),
    click.option(
        "--stop-after",
        type=click.IntRange(1),
        metavar="COUNT",
        help="Stop once this many reach the trait's ratio.",
    ),
)


@click.command()
@inputs.files
@model.flags
@inputs.root
@replicates
@options.run
@options.output
def command(as_json: bool, save: Path | None, overwrite: bool, **given: Any) -> None:
    """Test whether the trait in a table affects diversification, against neutral traits on the same tree."""
    from ..conclusions.dependence import dependence_test

    options.check_outputs(save, overwrite=overwrite)
    data, root = inputs.read_data(given), inputs.read_root(given)
    if data.traits is None:
        raise InputError("The test needs a table of traits. Give it after the tree.")
    name = given.pop("versus")
    null = name and model.read_model(given | {"model": name}, data.states)
    chosen = model.read_model(given, data.states)
    result = dependence_test(data.trees[0], data.traits, model=chosen, null=null, root=root, **given)
    with options.writing():
        if save:
            result.save(save)
    options.show(result, as_json)
