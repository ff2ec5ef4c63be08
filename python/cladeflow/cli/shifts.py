"""`cladeflow shifts`: where rates changed, from a tree or from a BAMM control file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from . import options, reading, wording

if TYPE_CHECKING:
    from ..shifts.sampling import Sampling

TABLES = ("tip_rates", "branch_rates", "branch_shifts", "shift_counts")

CLASS_OPTIONS = ("levels", "spread", "birth", "death", "shift_rate", "fitting", "starts")
RUN_OPTIONS = ("seed", "threads", "executor", "checkpoint")

class_options = options.together(
    click.option("--levels", type=int, help="How many values each of the two rates takes. Default: 6."),
    click.option("--spread", type=float, help="The standard deviation of the log of a rate. Default: 0.587."),
    click.option(
        "--birth", type=float, help="Hold the median speciation rate at this, in place of fitting it."
    ),
    click.option("--death", type=float, help="The same for extinction."),
    click.option("--shift-rate", type=float, help="The same for the rate of shifts per lineage."),
    click.option("--fitting", type=click.Choice(["joint", "two-step"]), help="Default: joint."),
    click.option("--starts", type=click.IntRange(1), help="Default: 16, and fewer on a large tree."),
)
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
    "--richness", type=click.IntRange(2), help="The number of living species, in place of --sampling."
)
@reading.present
@click.option(
    "--method",
    type=click.Choice(["classes", "regimes"]),
    help="Fit classes of rates, or sample regimes as BAMM does. Default: classes, but for a control file "
    "or any of the options from --expected-shifts to --max-steps.",
)
@class_options
@regime_options
@click.option("--sensitivity", is_flag=True, help="Run under other priors too, and say what holds under all.")
@click.option(
    "--out",
    type=options.FOLDER,
    help="A folder for the tables. Without one, regimes still write their files for BAMMtools here.",
)
@options.run
@options.output
def command(
    source: Path,
    sampling: str | None,
    richness: int | None,
    living: str | list[str] | None,
    youngest_age: float | None,
    method: str | None,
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
    from ..shifts.class_fit import rate_shifts
    from ..shifts.regimes import sample_regimes

    is_control = bamm_input.is_control_file(source)
    given = {name: value for name, value in given.items() if value is not None}
    by_regimes = _method(method, given, is_control) == "regimes"
    settings: dict[str, Any] = {}
    tree_path, replace_outputs = source, overwrite
    outputs = bamm_output.output_paths(".") if by_regimes else (Path("rates.nex"),) * (out is not None)
    if is_control:
        control = bamm_input.read_control(source)
        tree_path, settings, outputs = control.tree, dict(control.options), control.outputs
        replace_outputs |= control.overwrite
        for note in control.notes:
            click.echo(note, err=True)
    if given.get("varying") is False:
        settings.pop("trend_prior", None)
    settings |= given
    if (fractions := _sampling(sampling, richness)) is not None:
        settings["sampling"] = fractions
    if "sampling" not in settings:
        raise InputError("Say how much of the clade the tree holds, with --sampling or --richness.")
    tree = read_tree(tree_path, living=living, youngest_age=youngest_age)
    if by_regimes:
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

    result: Any = (sample_regimes if by_regimes else rate_shifts)(tree, **settings)
    if save is not None:
        result.save(save)
    if by_regimes:
        bamm_output.write_bamm(result, *outputs)
    elif outputs:
        result.write(*outputs)
    for name, path in tables.items():
        write_csv(getattr(result, name), path)
    if outputs:
        click.echo(f"Wrote {', '.join(map(str, [*outputs, *tables.values()]))}.", err=True)
    running = {name: given[name] for name in RUN_OPTIONS[1:] if by_regimes and name in given}
    priors = result.prior_sensitivity(**running) if sensitivity else None
    if not as_json:
        wording.echo(result if priors is None else f"{result}\n\n{priors}")
    elif priors is None:
        options.print_json(result.to_dict())
    else:
        counts = priors.shift_counts.reset_index().to_dict("records")
        options.print_json(
            result.to_dict() | {"sensitivity": {"conclusions": priors.conclusions, "shift_counts": counts}}
        )


def _method(method: str | None, given: dict[str, Any], is_control: bool) -> str:
    """The method that was asked for, or that the other options belong to."""
    flags = {name: f"--{name.replace('_', '-')}" for name in given if name not in RUN_OPTIONS}
    needs = {"classes" if name in CLASS_OPTIONS else "regimes": flag for name, flag in flags.items()}
    needs |= {"regimes": "a control file"} if is_control else {}
    needs |= {method: f"--method {method}"} if method else {}
    if len(needs) > 1:
        raise InputError(
            f"Choose one method: {needs['classes']} is for classes, and {needs['regimes']} for regimes."
        )
    return next(iter(needs), "classes")


def _sampling(text: str | None, richness: int | None) -> Sampling | None:
    from ..models.sampling import Richness
    from ..shifts.bamm_input import read_sampling

    if richness is not None:
        if text is not None:
            raise InputError("Give --sampling or --richness, not both.")
        return Richness(richness)
    if text is None:
        return None
    try:
        return float(text)
    except ValueError:
        return read_sampling(text)
