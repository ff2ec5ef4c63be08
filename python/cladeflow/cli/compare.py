"""`cladeflow compare`: several models of the same data, ranked."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import inputs, model, options

if TYPE_CHECKING:
    from ..models.model import Model

ranking = options.together(
    click.option(
        "--versus",
        multiple=True,
        metavar="NAME|FILE",
        help="A rival in place of the standard set: a name, a .toml file, or a saved fit. Repeatable.",
    ),
    click.option(
        "--criterion", type=click.Choice(["aic", "aicc", "bic"]), default="aicc", help="Default: aicc."
    ),
    click.option("--starts", type=click.IntRange(1), help="For each model. Default: as many as needed."),
)


@click.command()
@inputs.files
@inputs.tree_set
@model.flags
@inputs.root
@ranking
@options.run
@click.option("--csv", type=options.NEW_FILE, help="Write the table of models to this file.")
@click.option(
    "--tip-rates", type=options.NEW_FILE, help="Write the model-averaged rates of the tips, as CSV."
)
@options.output
def command(
    csv: Path | None,
    tip_rates: Path | None,
    as_json: bool,
    save: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Fit and rank a model and its rivals: no dependence, CID-2, CID-4, and the model with hidden classes.

    For model-averaged states, give the file from --save to `cladeflow history`.

    The exit status is 2 for a fault in the input, and 1 if a search did not converge.
    """
    from ..conclusions.compare import compare
    from ..runtime import write_csv

    options.check_outputs(save, csv, tip_rates, overwrite=overwrite)
    data, root = inputs.read_data(given), inputs.read_root(given)
    _, models = read_models(given, data)
    result: Any = compare(
        data.trees if data.is_set else data.trees[0], data.traits, models=models, root=root, **given
    )
    with options.writing():
        if save:
            result.save(save)
        if csv:
            write_csv(result.table, csv)
        if tip_rates:
            write_csv(result.tip_rates, tip_rates)
    options.show(result, as_json)
    if not result.converged:
        click.get_current_context().exit(options.NOT_CONVERGED)


def read_models(given: dict[str, Any], data: inputs.Data) -> tuple["Model", Any]:
    """The model that the flags describe, and all that are to be compared. Rivals take the same flags."""
    from ..conclusions.standard import standard_set
    from ..runtime import is_saved, load

    states = data.states if data.traits else None
    rivals, flags = given.pop("versus"), dict(given)
    base = model.read_model(given, states)
    if not rivals:
        return base, standard_set(base)
    return base, [
        base,
        *(
            load(name) if is_saved(name) else model.read_model(flags | {"model": name}, states)
            for name in rivals
        ),
    ]
