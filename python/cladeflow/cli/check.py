"""`cladeflow check`: every fault in the input, before any analysis."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from . import BadInput, options, reading, wording


@click.command()
@click.argument("tree", type=options.EXISTING_FILE)
@click.argument("table", type=options.EXISTING_FILE, required=False)
@options.traits
@click.option("--states", multiple=True, help="The model's states, with commas. Default: those in the table.")
@reading.layout
@click.option("--fossils", is_flag=True, help="Check for a model with fossil tips.")
@reading.present
@reading.ancestor_nodes
@options.as_json
def command(tree: Path, table: Path | None, states: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """List every fault in a tree and a table, and every repair that an analysis would make.

    No file is changed. The exit status is 2 if there is a fault.
    """
    from ..data.audit import audit_files

    names = [state.strip() for text in states for state in text.split(",")]
    audit = audit_files(tree, table, states=names, **given)
    if as_json:
        options.print_json({"ok": not audit.faults, **asdict(audit)})
    else:
        wording.echo(audit)
    if audit.faults:
        click.get_current_context().exit(BadInput.exit_code)
