"""`cladeflow fit`: maximum likelihood for one model, on one tree or on each of a set."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import inputs, model, options, wording

if TYPE_CHECKING:
    from ..fitting.estimate import Estimate
    from ..models.model import Model


starts = click.option("--starts", type=click.IntRange(1), help="How many starts. Default: as many as needed.")
results = options.together(
    click.option("--intervals", type=click.Choice(["auto", "wald", "profile"]), help="Default: auto."),
    options.level,
    options.derive,
    click.option("--csv", type=options.NEW_FILE, help="Write the table of estimates to this file."),
    options.output,
)


@click.command()
@inputs.files
@inputs.tree_set
@model.flags
@inputs.root
@starts
@click.option("--start", multiple=True, metavar="NAME=VALUE", help="Where the first start lies. Repeatable.")
@options.run
@results
def command(as_json: bool, save: Path | None, csv: Path | None, overwrite: bool, **given: Any) -> None:
    """Fit a model to a tree, and to the traits in a table.

    The exit status is 2 for a fault in the input, and 1 if the search did not converge.
    """
    from ..fitting.fitting import fit_likelihood
    from ..likelihood.likelihood import Likelihood

    options.check_outputs(save, csv, overwrite=overwrite)
    data, root = inputs.read_data(given), inputs.read_root(given)
    chosen = model.read_model(given, data.states if data.traits else None)
    asked = read_results(given)
    if asked["derive"]:
        refuse_slips(asked["derive"], Likelihood(chosen, data.trees[0], data.traits, root=root).model)
    start = {
        name: model.number(value, "--start") for name, value in model.pairs(given.pop("start"), "--start")
    }
    given["start"] = start or None
    if data.is_set:
        from ..fitting.tree_sets import fit_trees

        if asked["intervals"] == "profile":
            raise InputError("Over a set of trees, intervals are pooled from Wald's. Leave out --intervals.")
        fits = fit_trees(chosen, data.trees, data.traits, root=root, **given)
        _write(fits, csv and fits.table, save, csv)
        rows = fits.interval_rows([*fits.names, *asked["derive"]], asked["level"])
        _print(fits.to_dict(rows) if as_json else fits.text(rows, asked["level"]), fits.converged)
        return
    likelihood = Likelihood(chosen, data.trees[0], data.traits, root=root, threads=given.pop("threads"))
    fit = fit_likelihood(likelihood, **given)
    show(fit, as_json, save, csv, **asked, threads=likelihood.threads, executor=given["executor"])


def read_results(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `show`."""
    return {name: given.pop(name) for name in ("intervals", "level", "derive")}


def refuse_slips(quantities: tuple[str, ...], chosen: "Model") -> None:
    """A slip in --derive should show before the work."""
    from ..fitting.quantities import Vocabulary

    vocabulary = Vocabulary.of(chosen)
    for text in quantities:
        vocabulary.parse(text)


def show(
    fit: "Estimate",
    as_json: bool,
    save: Path | None,
    csv: Path | None,
    *,
    intervals: str | None,
    level: float,
    derive: tuple[str, ...],
    **run: Any,
) -> None:
    from ..fitting.summary import interval_table

    # First, so that a fault in what follows loses no work.
    _write(fit, None, save, None)
    method = intervals or "auto"
    if method == "auto":
        method = fit.interval_method(derive) if fit.converged else "wald"
    rows = fit.interval_rows([*fit.names, *derive], method, level, **run)
    _write(fit, csv and interval_table(rows), None, csv)
    _print(fit.to_dict(rows, method, level) if as_json else fit.text(rows, method, level), fit.converged)


def _write(result: Any, table: Any, save: Path | None, csv: Path | None) -> None:
    from ..runtime import write_csv

    with options.writing():
        if save:
            result.save(save)
        if csv:
            write_csv(table, csv)


def _print(shown: str | dict[str, Any], converged: bool) -> None:
    if isinstance(shown, str):
        wording.echo(shown)
    else:
        options.print_json(shown)
    if not converged:
        click.echo("The search did not converge.", err=True)
        click.get_current_context().exit(options.NOT_CONVERGED)
