"""`cladeflow sample`: the posterior of one model, on one tree or over a set."""

import warnings
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from . import inputs, model, options, wording
from .fit import refuse_slips


@click.command()
@inputs.files
@inputs.tree_set
@model.flags
@inputs.root
@click.option("--prior", multiple=True, metavar="NAME=PRIOR", help="As 'death=exponential(0.1)'. Repeatable.")
@click.option("--chains", type=click.IntRange(1), help="Default: 4.")
@click.option("--ess", type=float, help="Run until this effective sample size. Default: 1000.")
@click.option(
    "--max-steps", type=click.IntRange(1), help="Give up after this many per chain. Default: 20000."
)
@click.option("--warmup", type=int, help="Steps of tuning per chain. Default: 150, or 300 for larger models.")
@click.option("--target-accept", type=float, help="Nearer to 1 gives fewer divergences. Default: 0.8.")
@options.level
@options.derive
@click.option("--csv", type=options.NEW_FILE, help="Write the draws to this file.")
@options.run
@options.output
def command(
    prior: tuple[str, ...],
    level: float,
    derive: tuple[str, ...],
    as_json: bool,
    save: Path | None,
    csv: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Draw from the posterior of a model, given a tree and the traits in a table.

    The exit status is 2 for a fault in the input, and 1 if the chains did not converge.
    """
    from ..likelihood.likelihood import Likelihood
    from ..posteriors.sampling import ROOT, sample
    from ..runtime import write_csv
    from ..runtime.chains import ConvergenceWarning

    options.check_outputs(save, csv, overwrite=overwrite)
    data, root = inputs.read_data(given), inputs.read_root(given, ROOT)
    chosen = model.read_model(given, data.states if data.traits else None)
    if derive:
        refuse_slips(derive, Likelihood(chosen, data.trees[0], data.traits, root=root).model)
    settings = {name: value for name, value in given.items() if value is not None}
    trees: Any = data.trees if data.is_set else data.trees[0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # The result says the same.
        result = sample(chosen, trees, data.traits, priors=dict(map(_named, prior)), root=root, **settings)
    with options.writing():
        if save:
            result.save(save)
        if csv:
            write_csv(result.draws, csv)
    if as_json:
        options.print_json(result.to_dict([*result.names, *derive], level))
    else:
        wording.echo(result.text(derive, level))
    if not result.converged:
        advice = "The chains did not converge. Raise --max-steps; a --checkpoint keeps the work."
        click.echo("Some trees failed." if getattr(result, "failures", ()) else advice, err=True)
        click.get_current_context().exit(options.NOT_CONVERGED)


def _named(text: str) -> tuple[str, str]:
    """A state's name may hold an equals sign, and so may the prior's arguments."""
    head, bracket, arguments = text.rpartition("(")
    name, sign, family = head.rpartition("=")
    if not sign:
        raise InputError(f"--prior has {text!r}, but takes NAME=PRIOR, as in 'death=exponential(0.1)'.")
    return name.strip(), family + bracket + arguments
