"""`cladeflow shifts`: where rates changed, from a tree or from a BAMM control file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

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
@reading.tree_index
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
    help="A folder for the tables. Without this or --save, regimes write their files for BAMMtools here.",
)
@options.run
@options.output
def command(
    source: Path,
    sampling: str | None,
    richness: int | None,
    living: str | list[str] | None,
    youngest_age: float | None,
    tree_index: int | None,
    method: str | None,
    sensitivity: bool,
    out: Path | None,
    as_json: bool,
    save: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Find where speciation and extinction changed on a dated tree.

    SOURCE is a tree, or a BAMM control file, whose settings the options here override. It may also be a
    result that --save or `cladeflow merge` saved, to write its files and tables.
    """
    from ..runtime import is_saved, write_csv
    from ..shifts import bamm_output

    given = {name: value for name, value in given.items() if value is not None}
    about_tree = {"sampling": sampling, "richness": richness, "living": living, "youngest_age": youngest_age}
    about_tree["tree_index"] = tree_index
    if is_saved(source):
        job = _saved_job(source, given | about_tree | {"method": method})
    else:
        job = _new_job(source, method, given, **about_tree)
    usual = bamm_output.output_paths(".") if job.by_regimes else (Path("rates.nex"),) * (out is not None)
    outputs, tables = job.outputs or usual, {}
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        outputs = tuple(out / path.name for path in outputs)
        tables = {name: out / f"{name}.csv" for name in TABLES}
    elif save is not None:  # The jobs of an array share a folder.
        outputs = job.outputs
    options.check_outputs(*outputs, *tables.values(), save, overwrite=overwrite or job.overwrite)
    options.check_outputs(save, overwrite=overwrite)
    written = {path.resolve() for path in (*outputs, *tables.values(), save) if path is not None}
    for path in job.inputs:
        if path.resolve() in written:
            raise InputError(f"An output would replace the input {path}. Give it another name or folder.")

    result = job.run()
    with options.writing():
        if save is not None:
            result.save(save)
        if outputs and job.by_regimes:
            bamm_output.write_bamm(result, *outputs)
        elif outputs:
            result.write(*outputs)
        for name, path in tables.items():
            write_csv(getattr(result, name), path)
        if outputs:
            click.echo(f"Wrote {', '.join(map(str, [*outputs, *tables.values()]))}.", err=True)
    running = {name: given[name] for name in RUN_OPTIONS[1:] if job.by_regimes and name in given}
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
    if not result.converged:
        click.get_current_context().exit(options.NOT_CONVERGED)


class Job(NamedTuple):
    """An analysis that is ready to run, with any outputs that a control file names."""

    run: Callable[[], Any]
    by_regimes: bool
    inputs: tuple[Path, ...]
    outputs: tuple[Path, ...] = ()
    overwrite: bool = False


def _saved_job(source: Path, given: dict[str, Any]) -> Job:
    from ..runtime import load
    from ..shifts.regime_sample import RegimeSample
    from ..shifts.tables import RateTables

    if not isinstance(result := load(source), RateTables):
        raise InputError(f"{source} holds a {type(result).__name__}, and no analysis of rate shifts.")
    for name, value in given.items():
        if value is not None and name not in RUN_OPTIONS[1:]:
            raise InputError(f"{source} is a finished analysis. Leave out {_flag(name)}, or give the tree.")
    return Job(lambda: result, isinstance(result, RegimeSample), (source,))


def _new_job(
    source: Path,
    method: str | None,
    given: dict[str, Any],
    sampling: Any,
    richness: Any,
    tree_index: Any,
    **present: Any,
) -> Job:
    from ..data import read_trees
    from ..shifts import bamm_input, bamm_output
    from ..shifts.class_fit import rate_shifts
    from ..shifts.regimes import sample_regimes

    is_control = bamm_input.is_control_file(source)
    by_regimes = _method(method, given, is_control) == "regimes"
    control = bamm_input.read_control(source) if is_control else bamm_input.Control(source, {}, (), False, ())
    for note in control.notes:
        click.echo(note, err=True)
    settings = dict(control.options)
    if given.get("varying") is False:
        settings.pop("trend_prior", None)
    settings |= given
    if (fractions := _sampling(sampling, richness)) is not None:
        settings["sampling"] = fractions
    if "sampling" not in settings:
        raise InputError("Say how much of the clade the tree holds, with --sampling or --richness.")
    tree = reading.one_tree(control.tree, read_trees(control.tree, **present), tree_index)
    if by_regimes:
        bamm_output.plain_names(tree)
    for note in tree.notes():
        click.echo(note, err=True)
    analyse: Callable[..., Any] = sample_regimes if by_regimes else rate_shifts
    inputs = (
        source,
        control.tree,
        *(Path(each).expanduser() for each in (control.sampling_file, sampling) if each),
    )
    return Job(lambda: analyse(tree, **settings), by_regimes, inputs, control.outputs, control.overwrite)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _method(method: str | None, given: dict[str, Any], is_control: bool) -> str:
    """The method that was asked for, or that the other options belong to."""
    flags = {name: _flag(name) for name in given if name not in RUN_OPTIONS}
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
        if not Path(text).expanduser().exists():
            raise InputError(f"--sampling {text} is neither a fraction, such as 0.5, nor a file.") from None
        return read_sampling(text)
