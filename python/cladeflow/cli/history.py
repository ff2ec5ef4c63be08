"""`cladeflow history`: states, rates and events on the tree of a saved result."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options, scripts, wording

if TYPE_CHECKING:
    from ..histories.history import History
    from ..histories.maps import StochasticMaps


MOST_BRANCH_EVENTS = 10_000_000
"""A larger table of events by branch is left to Python."""


choice = options.together(
    click.option(
        "--draws", type=click.IntRange(1), help="Average a posterior over this many draws. Default: 200."
    ),
    click.option("--clade", metavar="NAME", help="Which clade of a joint fit."),
    click.option(
        "--tree",
        type=options.EXISTING_FILE,
        help="For a set of trees, the one whose clades to show. Default: the first.",
    ),
)
"""Read by `read_history`."""


@click.command()
@click.argument("file", type=options.EXISTING_FILE)
@click.option(
    "--hidden/--no-hidden",
    default=None,
    help="Show hidden classes, or sum over them. Default: show them, unless models are averaged.",
)
@click.option("--maps", type=click.IntRange(1), help="Draw this many stochastic maps too.")
@choice
@click.option("--out", type=options.FOLDER, help="A folder for the tables and annotated trees.")
@options.seed
@options.threads
@scripts.functions
@options.output
def command(
    file: Path,
    hidden: bool | None,
    maps: int | None,
    out: Path | None,
    seed: int | None,
    as_json: bool,
    save: Path | None,
    overwrite: bool,
    **reading: Any,
) -> None:
    """Reconstruct ancestral states, rates on tips and branches, and counts of events.

    FILE was saved with --save by fit, sample, compare, report, joint or shifts. A result on a set of trees is
    averaged by clade.
    """
    from ..runtime import load, write_csv

    history = read_history(load(file, functions=reading.pop("functions")), **reading)
    drawn: StochasticMaps | None = None
    writers: dict[str, Callable[[Path], object]] = {
        "nodes.csv": lambda path: history.write(path, hidden=hidden),
        "nodes.nex": lambda path: history.write(path, hidden=hidden),
        "events.csv": lambda path: write_csv(history.event_counts(hidden=hidden), path),
        "branch_events.csv": lambda path: write_csv(history.branch_event_counts(hidden=hidden), path),
    }
    if history.has_rates:
        writers["tip_rates.csv"] = lambda path: write_csv(history.tip_rates, path)
    if len(history.sources[0].events) * history.tree.n_nodes > MOST_BRANCH_EVENTS:
        del writers["branch_events.csv"]
    if maps:
        writers |= dict.fromkeys(
            ("maps.csv", "first_map.nex"), lambda path: drawn.write(path) if drawn else None
        )
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
    paths = [] if out is None else [out / name for name in writers]
    options.check_outputs(*paths, save, overwrite=overwrite)

    drawn = history.stochastic_maps(maps, seed=seed, hidden=hidden) if maps else None
    with options.writing():
        if save is not None:
            (drawn or history).save(save)
        for path in paths:
            writers[path.name](path)
        if paths:
            click.echo(f"Wrote {', '.join(map(str, paths))}.", err=True)
    if as_json:
        counts = {"seed": drawn.seed, "map_counts": drawn.counts.to_dict("list")} if drawn else {}
        options.print_json(history.to_dict(hidden=hidden) | counts)
    else:
        # The maps would only repeat the history's notes.
        wording.echo(history.describe(hidden=hidden) + (f"\n\n{replace(drawn, notes=())}" if drawn else ""))


def read_history(
    result: Any, clade: str | None, tree: Path | None, draws: int | None, threads: int | None
) -> "History":
    """That of a loaded result."""
    from ..data import read_tree
    from ..fitting.joint import JointFit
    from ..histories.historic import Historic
    from ..histories.history import DRAWS, History
    from ..histories.tree_sets import OverTrees
    from ..models import checks

    result = getattr(result, "comparison", result)  # That of a report.
    holds = f"the file holds a {type(result).__name__}"
    if isinstance(result, JointFit):
        result = result.histories[checks.choice(clade, "For a joint fit, --clade", result.clades)]
    elif clade is not None:
        raise InputError(f"--clade is for a joint fit, and {holds}.")
    if isinstance(result, OverTrees):
        return result.history(read_tree(tree) if tree else None, draws=draws or DRAWS, threads=threads)
    if tree is not None:
        raise InputError(f"--tree is for a result on a set of trees, and {holds}.")
    if isinstance(result, History):
        return replace(result, threads=threads)
    if not isinstance(result, Historic):
        raise InputError(f"A history needs a fit or a posterior, and {holds}.")
    return result.history(draws=draws or DRAWS, threads=threads)
