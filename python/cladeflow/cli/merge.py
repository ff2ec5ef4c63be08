"""`cladeflow merge`: one result from the files that separate jobs saved."""

from pathlib import Path

import click

from ..errors import InputError
from . import options


@click.command()
@click.argument("files", type=options.EXISTING_FILE, nargs=-1, required=True)
@options.output
def command(files: tuple[Path, ...], as_json: bool, save: Path | None, overwrite: bool) -> None:
    """Pool the chains or replicates of runs that differ only in their seeds.

    FILES are what `cladeflow sample`, `shifts` or `bootstrap` wrote with --save.
    """
    from ..runtime import load

    options.check_outputs(save, overwrite=overwrite)
    first, *others = map(load, files)
    if not hasattr(first, "merge"):
        raise InputError(
            f"{files[0]} holds a {type(first).__name__}, which has no chains or replicates to pool."
        )
    result = first.merge(*others)
    with options.writing():
        if save:
            result.save(save)
    options.show(result, as_json)
