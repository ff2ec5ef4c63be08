"""`cladeflow adequacy`: could a fitted model have given its data?"""

from pathlib import Path
from typing import Any

import click

from . import options, scripts


@click.command()
@click.argument("file", type=options.EXISTING_FILE)
@click.option("-n", "--replicates", type=click.IntRange(39), default=499, help="Default: 499.")
@click.option("--band", type=float, help="Sizes lie within a factor 1 + BAND of the tree's. Default: 0.1.")
@options.run
@scripts.functions
@options.output
def command(file: Path, as_json: bool, save: Path | None, overwrite: bool, **given: Any) -> None:
    """Simulate from a fit, and show where the real tree and traits fall among the replicates.

    FILE was saved with --save by fit, joint or sample, or by compare or report, whose best fit is taken. A
    joint fit is checked clade by clade. Under a posterior, each replicate has a draw of its own.
    """
    from ..conclusions.adequacy import adequacy
    from ..conclusions.comparison import Comparison
    from ..runtime import load

    options.check_outputs(save, overwrite=overwrite)
    loaded = load(file, functions=given.pop("functions"))
    loaded = getattr(loaded, "comparison", loaded)  # That of a report.
    result = adequacy(loaded.best if isinstance(loaded, Comparison) else loaded, **given)
    with options.writing():
        if save:
            result.save(save)
    options.show(result, as_json)
