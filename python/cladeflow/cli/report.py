"""`cladeflow report`: the whole analysis, as one HTML page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from . import compare, inputs, model, options

_AUDITED = ("ancestor_nodes", "living", "youngest_age", "unknown", "recode", "tip_column", "decimal", "sheet")


@click.command()
@inputs.files
@click.option("-o", "--out", type=options.NEW_FILE, default="report.html", help="Default: report.html.")
@click.option("--title", help="The page's heading. Default: the names of the files.")
@model.flags
@inputs.root
@compare.ranking
@click.option("-n", "--replicates", type=click.IntRange(1), default=999, help="For the test. Default: 999.")
@click.option(
    "--skip",
    multiple=True,
    type=click.Choice(["test", "intervals", "adequacy", "shifts"]),
    help="Leave out this part. Repeatable.",
)
@options.run
@options.output
def command(
    out: Path, title: str | None, as_json: bool, save: Path | None, overwrite: bool, **given: Any
) -> None:
    """Write one page with checks of the data, a comparison of models, the test of the trait, intervals,
    adequacy, rate shifts, plots, and a paragraph of methods.

    Here --checkpoint is a folder. The exit status is 2 for a fault in the input, and 1 if a search did not
    converge.
    """
    from importlib.util import find_spec

    from ..data.audit import audit_files
    from ..reporting.analysis import report

    if find_spec("matplotlib") is None:
        raise InputError("A report needs matplotlib. Install it with: pip install 'cladeflow[plot]'")
    options.check_outputs(out, save, overwrite=overwrite)
    paths = [path for path in (given["tree"], given["table"]) if path]
    if {path.resolve() for path in paths} & {path.resolve() for path in (out, save) if path}:
        raise InputError("An output would replace the input. Choose another name.")
    reading: dict[str, Any] = {name: given[name] for name in _AUDITED} | {"column": given["column"] or None}
    reading["states"] = model.listed(given["states"] or "")
    index, resolved = given["tree_index"], given["resolve_polytomies"]
    data, root = inputs.read_data(given), inputs.read_root(given)
    base, models = compare.read_models(given, data)
    audit = audit_files(*paths, fossils=base.has_fossils, **reading)
    if index:
        audit.notes.append(f"The tree that was analysed is number {index}, counting from 0.")
    if resolved is not None:
        audit.repairs.append(f"Any polytomies were resolved at random, with seed {resolved}.")
    title = title or " with ".join(path.name for path in paths)
    result = report(data.trees[0], data.traits, model=base, models=models, title=title, root=root, **given)
    result = replace(result, audit=audit)
    with options.writing():
        if save:
            result.save(save)
        result.write(out)
        click.echo(f"Wrote {out}.", err=True)
    options.show(result, as_json)
    if not result.comparison.converged:
        click.get_current_context().exit(options.NOT_CONVERGED)
