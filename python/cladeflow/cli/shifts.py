"""`cladeflow shifts`: where rates changed, from a tree or from a BAMM control file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options, reading

if TYPE_CHECKING:
    from ..shifts.regime_sample import RegimeSample
    from ..shifts.sampling import Sampling
    from ..shifts.sensitivity import PriorSensitivity

TABLES = ("tip_rates", "branch_rates", "branch_shifts", "shift_counts")

regime_options = options.together(
    click.option("--expected-shifts", type=float, help="The prior mean of the number of shifts. Default: 1."),
    click.option(
        "--varying/--constant", default=None, help="Does speciation vary within a regime? Default: no."
    ),
    click.option("--birth-prior", type=float, help="The prior mean of speciation. Default: from the tree."),
    click.option("--death-prior", type=float, help="The prior mean of extinction. Default: from the tree."),
    click.option(
        "--trend-prior", type=float, help="The prior standard deviation of a varying regime's trend."
    ),
    click.option("--min-clade-size", type=click.IntRange(1), help="Allow no shifts above smaller clades."),
    click.option("--prior-only", is_flag=True, default=None, help="Leave the likelihood out."),
    click.option("--chains", type=click.IntRange(1), help="Default: 4."),
    click.option("--ess", type=float, help="Run until this effective sample size. Default: 400."),
    click.option("--max-steps", type=click.IntRange(1), help="Give up after this many proposals per chain."),
)


@click.command()
@click.argument("source", type=options.EXISTING_FILE)
@click.option(
    "--sampling", metavar="FRACTION|FILE", help="The fraction of species sampled, or a BAMM sampling file."
)
@click.option(
    "--species", type=click.IntRange(2), help="The number of living species, in place of --sampling."
)
@reading.present
@regime_options
@click.option("--sensitivity", is_flag=True, help="Run under other priors too, and say what holds under all.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the tables and the files for BAMMtools. Default: the latter alone, written here.",
)
@options.run
@options.output
def command(
    source: Path,
    sampling: str | None,
    species: int | None,
    living: str | list[str] | None,
    youngest_age: float | None,
    sensitivity: bool,
    out: Path | None,
    as_json: bool,
    save: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Find where speciation and extinction changed on a dated tree.

    SOURCE is a tree, or a BAMM control file. Options given here override the control file's settings.
    """
    from ..data import read_tree
    from ..runtime import write_csv
    from ..shifts import bamm_input, bamm_output
    from ..shifts.regimes import sample_regimes

    settings: dict[str, Any] = {}
    tree_path, outputs, replace_outputs = source, bamm_output.output_paths("."), overwrite
    if bamm_input.is_control_file(source):
        control = bamm_input.read_control(source)
        tree_path, settings, outputs = control.tree, dict(control.options), control.outputs
        replace_outputs |= control.overwrite
        for note in control.notes:
            click.echo(note, err=True)
    if given["varying"] is False:
        settings.pop("trend_prior", None)
    given["sampling"] = _sampling(sampling, species)
    settings |= {name: value for name, value in given.items() if value is not None}
    if "sampling" not in settings:
        raise InputError("Say how much of the clade the tree holds, with --sampling or --species.")
    tree = read_tree(tree_path, living=living, youngest_age=youngest_age)
    bamm_output.plain_names(tree)
    for note in tree.notes():
        click.echo(note, err=True)
    tables: dict[str, Path] = {}
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        outputs, tables = (
            tuple(out / path.name for path in outputs),
            {name: out / f"{name}.csv" for name in TABLES},
        )
    options.check_outputs(*outputs, *tables.values(), save, overwrite=replace_outputs)
    options.check_outputs(save, overwrite=overwrite)
    if {path.resolve() for path in outputs} & {source.resolve(), tree_path.resolve()}:
        raise InputError("An output would replace the input. Choose another folder with --out.")

    result = sample_regimes(tree, **settings)
    if save is not None:
        result.save(save)
    bamm_output.write_bamm(result, *outputs)
    for name, path in tables.items():
        write_csv(getattr(result, name), path)
    click.echo(f"Wrote {', '.join(map(str, [*outputs, *tables.values()]))}.", err=True)
    running = {name: given[name] for name in ("threads", "executor", "checkpoint")}
    priors = result.prior_sensitivity(**running) if sensitivity else None
    if as_json:
        options.print_json(_record(result, priors))
    else:
        click.echo(result if priors is None else f"{result}\n\n{priors}")


def _sampling(text: str | None, species: int | None) -> Sampling | None:
    from ..models.sampling import Richness
    from ..shifts.bamm_input import read_sampling

    if species is not None:
        if text is not None:
            raise InputError("Give --sampling or --species, not both.")
        return Richness(species)
    if text is None:
        return None
    try:
        return float(text)
    except ValueError:
        return read_sampling(text)


def _record(result: RegimeSample, priors: PriorSensitivity | None) -> dict[str, Any]:
    record = result.to_dict()
    if priors is not None:
        counts = priors.shift_counts.reset_index().to_dict("records")
        record["sensitivity"] = {"conclusions": priors.conclusions, "shift_counts": counts}
    return record
