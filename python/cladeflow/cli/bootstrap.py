"""`cladeflow bootstrap`: intervals from a saved fit, or from the saved runs of several jobs."""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from . import options


@click.command()
@click.argument("files", type=options.EXISTING_FILE, nargs=-1, required=True)
@click.option("-n", "--replicates", type=click.IntRange(1), help="Default: 200.")
@click.option("--band", type=float, help="Sizes lie within a factor 1 + BAND of the tree's. Default: 0.1.")
@click.option("--starts", type=click.IntRange(1), help="For each replicate. Default: 1, or 8 if hidden.")
@click.option(
    "--quantity", multiple=True, help="A derived rate or arithmetic, for a further row. Repeatable."
)
@click.option("--level", type=click.FloatRange(0, 1, min_open=True, max_open=True), default=0.95)
@options.run
@options.output
def command(
    files: tuple[Path, ...],
    quantity: tuple[str, ...],
    level: float,
    as_json: bool,
    save: Path | None,
    overwrite: bool,
    **run: Any,
) -> None:
    """Get intervals by fitting again to data simulated at the estimates.

    FILES is one fit from `cladeflow fit --save`. Or it is one or more saved bootstraps, which are merged.
    """
    from ..inference.bootstrap import Bootstrap
    from ..inference.estimate import Estimate
    from ..runtime import load

    options.check_outputs(save, overwrite=overwrite)
    first, *others = (load(path) for path in files)
    given = {name: value for name, value in run.items() if value is not None}
    if isinstance(first, Estimate) and not others:
        for text in quantity:  # A slip should show before the work.
            first.value(text)
        result = first.bootstrap(given.pop("replicates", 200), **given)
    elif not isinstance(first, Bootstrap):
        raise InputError(
            "Give one file from `cladeflow fit --save`, or files from `cladeflow bootstrap --save`."
        )
    elif unused := sorted(given.keys() - {"threads"}):
        raise InputError(
            f"Saved bootstraps are only merged, so {unused[0]} has no use. Give the fit to run more."
        )
    else:
        result = first.merge(*others)
    if save is not None:
        result.save(save)
    asked = [*result.fit.names, *quantity]
    if as_json:
        options.print_json(result.to_dict(asked, level))
    else:
        click.echo(result.text(asked, level))
