"""`cladeflow simulate`: trees and traits from a model file or a saved fit."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options, scripts

if TYPE_CHECKING:
    from ..models.process import Process
    from ..simulation import Simulation, Simulator

MOST_REPLICATES = 100_000
"""Each has files of its own. `cladeflow.simulate_many` has no limit."""
ROWS_AT_ONCE = 2**16


@click.command()
@click.argument("file", type=options.EXISTING_FILE)
@click.option("--tips", type=int, help="Stop at this many sampled living tips.")
@click.option("--age", type=float, help="The age of the root.")
@click.option("--events", type=int, help="Stop after this many events.")
@click.option("--tree", type=options.EXISTING_FILE, help="For Mk: the tree on which the trait evolves.")
@click.option("--like", type=options.EXISTING_FILE, help="A tree that gives the age, and those of clades.")
@click.option("--oldest-age", type=float, help="Keep the splits of the given tree beyond this age.")
@click.option("-n", "--replicates", type=int, help="How many to simulate. Default: 1.")
@click.option("--truth", is_flag=True, help="Also write the true state of each node, and counts of events.")
@click.option("--out", type=options.FOLDER, default=".", help="The folder to write in.")
@scripts.functions
@options.seed
@options.threads
@options.as_json
@options.overwrite
def command(
    file: Path, truth: bool, out: Path, threads: int | None, as_json: bool, overwrite: bool, **given: Any
) -> None:
    """Simulate trees and traits, and write them as tree.nwk and traits.csv.

    FILE is a TOML model file with values under [parameters]. Options given here override its [simulate].
    Or it is from `cladeflow fit --save`, and by default gives trees of the fitted one's age.
    """
    from ..data.values import states_in
    from ..models import checks
    from ..runtime import is_saved, resolve_seed
    from ..runtime.progress import Progress
    from ..simulation import Simulator
    from ..simulation.files import read_simulation

    process, clades, settings = (_read_fit if is_saved(file) else read_simulation)(file, **given)
    count = checks.whole_number(settings.pop("replicates", 1), "replicates", 1, MOST_REPLICATES)
    seed = resolve_seed(settings.pop("seed", None))
    simulator = Simulator(process, **settings)
    paths = [_paths(simulator, truth, out, number, count) for number in range(1, count + 1)]
    if not paths[0]:
        raise InputError("With one state and a given tree there is nothing to simulate.")
    out.mkdir(parents=True, exist_ok=True)
    options.check_outputs(*(path for each in paths for path in each.values()), overwrite=overwrite)

    records: list[dict[str, Any]] = []
    with Progress("Replicates", count) as progress:
        for simulation, own in zip(
            simulator.draw_many(count, seed=seed, threads=threads), paths, strict=True
        ):
            _write(simulation, own, clades)
            tree, files = simulation.tree, {name: str(path) for name, path in own.items()}
            states = shown.counts if (shown := states_in(simulation.tip_data)) else {}
            ages = {"root_age": tree.root_age, "youngest_age": float(tree.tip_ages.min())}
            records.append({"n_tips": tree.n_tips, **ages, "states": states, "files": files})
            progress.advance()
    if as_json:
        options.print_json({"seed": seed, "replicates": records})
    elif count == 1:
        click.echo(f"{simulation}\nWrote {', '.join(map(str, paths[0].values()))}.")
        if "clades" in paths[0]:
            click.echo(f"To fit the model to this tree, add --clades {paths[0]['clades']}.")
    else:
        sizes = [record["n_tips"] for record in records]
        click.echo(
            f"Wrote {count:,} replicates of {min(sizes):,} to {max(sizes):,} tips in {out} (seed {seed})."
        )


def _read_fit(
    file: Path, functions: dict[str, Any], **flags: Any
) -> tuple[Process, list[str], dict[str, Any]]:
    from ..fitting.fitting import Fit
    from ..runtime import load
    from ..simulation.files import STOPS, settings_for

    if not isinstance(fit := load(file, functions=functions), Fit):
        raise InputError(f"{file} holds a {type(fit).__name__}. Give a model file, or the fit of one tree.")
    settings = settings_for(fit.model, {key: value for key, value in flags.items() if value is not None})
    if not settings.keys() & {*STOPS, "tree"}:
        own = {"tree" if fit.model.is_mk else "like": fit.tree, "oldest_age": fit.root.oldest_age}
        settings = own | settings
    return fit.process, list(fit.model.clades), settings


def _paths(simulator: Simulator, truth: bool, out: Path, number: int, count: int) -> dict[str, Path]:
    truth |= simulator.history or simulator.complete
    wanted = {
        ("tree", "nwk"): simulator.tree is None,
        ("traits", "csv"): len(simulator.process.labels) > 1,
        ("clades", "json"): simulator.tree is None and bool(simulator.process.clades),
        ("truth", "nex"): truth,
        ("events", "csv"): truth,
        ("history", "csv"): simulator.history,
    }
    mark = f"_{number:0{len(str(count))}}" if count > 1 else ""
    return {name: out / f"{name}{mark}.{suffix}" for (name, suffix), is_wanted in wanted.items() if is_wanted}


def _write(simulation: Simulation, paths: dict[str, Path], clades: list[str]) -> None:
    import numpy as np

    from ..data import TipData
    from ..runtime import atomic_write, write_csv
    from ..simulation.continuous import ContinuousSimulation

    tree = simulation.tree
    if "tree" in paths:
        tree.write(paths["tree"])
    if "traits" in paths and "tree" in paths and isinstance(simulation.tip_data, TipData):
        _write_numbered_traits(simulation, paths["traits"])
    elif "traits" in paths:
        simulation.traits.write(paths["traits"], tree)
    if "clades" in paths:
        spans = {name: clade.tips for name, clade in zip(clades, simulation.process.clades, strict=True)}
        with atomic_write(paths["clades"]) as file:
            file.write(f"{json.dumps(spans)}\n".encode())
    if "truth" in paths:
        sampled = np.append(simulation.sampled, np.full(tree.n_nodes - tree.n_tips, np.nan))
        annotations = {"node": np.arange(tree.n_nodes), "state": simulation.node_states, "sampled": sampled}
        if isinstance(simulation, ContinuousSimulation) and simulation.tip_data.states:
            annotations["value"] = simulation.node_values
        tree.write(paths["truth"], annotations=annotations)
    for name in paths.keys() & {"events", "history"}:
        write_csv(getattr(simulation, name), paths[name])


def _write_numbered_traits(simulation: Simulation, path: Path) -> None:
    """The names of a grown tree need no care, and a frame of them would take most of the command's time."""
    from ..runtime import atomic_write
    from ..runtime.export import text_cell

    cells, kinds = [*map(text_cell, simulation.tip_data.labels), ""], simulation.tip_data.kinds
    with atomic_write(path) as file:
        file.write("tip,state\n".encode("utf-8-sig"))
        for first in range(0, len(kinds), ROWS_AT_ONCE):
            rows = enumerate(kinds[first : first + ROWS_AT_ONCE].tolist(), first + 1)
            file.write("".join([f"t{tip},{cells[kind]}\n" for tip, kind in rows]).encode())
