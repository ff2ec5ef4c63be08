"""`cladeflow bootstrap`: intervals for a saved fit, by simulation."""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from . import options, scripts, wording


@click.command()
@click.argument("file", type=options.EXISTING_FILE)
@click.option("-n", "--replicates", type=click.IntRange(1), help="Default: 200.")
@click.option("--band", type=float, help="Sizes lie within a factor 1 + BAND of the tree's. Default: 0.1.")
@click.option("--starts", type=click.IntRange(1), help="For each replicate. Default: 1, or 8 if hidden.")
@options.level
@options.derive
@options.run
@scripts.functions
@options.output
def command(
    file: Path,
    derive: tuple[str, ...],
    level: float,
    as_json: bool,
    save: Path | None,
    overwrite: bool,
    **run: Any,
) -> None:
    """Get intervals by fitting again to data simulated at the estimates.

    FILE is from `cladeflow fit --save`. A saved bootstrap serves too, for other quantities or another level.
    """
    from ..fitting.bootstrap import Bootstrap
    from ..fitting.estimate import Estimate
    from ..runtime import load

    options.check_outputs(save, overwrite=overwrite)
    result = load(file, functions=run.pop("functions"))
    given = {name: value for name, value in run.items() if value is not None}
    if isinstance(result, Estimate):
        for text in derive:  # A slip should show before the work.
            result.value(text)
        result = result.bootstrap(given.pop("replicates", 200), **given)
    elif not isinstance(result, Bootstrap):
        raise InputError(f"{file} holds a {type(result).__name__}. Give a file from `cladeflow fit --save`.")
    elif given.keys() - {"threads"}:
        raise InputError(f"{file} holds a finished bootstrap. To run more replicates, give the fit.")
    with options.writing():
        if save is not None:
            result.save(save)
    asked = [*result.fit.names, *derive]
    if as_json:
        options.print_json(result.to_dict(asked, level))
    else:
        wording.echo(result.text(asked, level))
