"""What was done, in a paragraph that a paper can start from."""

from __future__ import annotations

from collections.abc import Iterator

from ..conclusions.comparison import CRITERIA
from ..data import TipData
from ..data.wording import counted, listed
from .analysis import Report


def methods(report: Report) -> str:
    return " ".join(_sentences(report))


def _sentences(report: Report) -> Iterator[str]:
    comparison = report.comparison
    fits, criterion = comparison.fits, CRITERIA[comparison.criterion]
    starts = sorted({fit.starts for fit in fits.values()})
    yield f"Analyses were run in cladeflow {report.version} with seed {report.seed}."
    models = listed(
        (f"{name} ({counted(fit.n_params, 'parameter')})" for name, fit in fits.items()), len(fits)
    )
    yield (
        f"We fitted {len(fits)} models by maximum likelihood to a tree of {comparison.best.n_tips:,} tips: "
        f"{models}. Each search had {starts[0]}{f' to {starts[-1]}' * (len(starts) > 1)} starts, which "
        "included the optima of the simpler models."
    )
    yield from (f"{line.partition(' Near matches')[0].rstrip('.')}." for line in comparison.best.conventions)
    yield (
        f"Models were ranked by {criterion}, with the number of tips as sample size. States and rates were "
        f"averaged by {criterion} weight, leaving out any fit that collapsed onto a simpler one."
    )
    if test := report.test:
        stopping = (
            f", stopping once {test.exceedances:,} had reached it (Besag & Clifford 1991)"
            * test.stopped_early
        )
        is_discrete = isinstance(test.fit.data, TipData)
        matching = ", and matched to the trait in the frequency and clustering of its states" * is_discrete
        yield (
            f"We compared the likelihood ratio of {test.fit.model.title} against "
            f"{test.null_fit.model.title} with those of {counted(test.replicates, 'neutral trait')} "
            f"simulated on the same tree{stopping}. These were drawn at the fitted rates of change{matching}."
        )
    if report.intervals is not None:
        kind = "Wald" if comparison.best.interval_method() == "wald" else "profile-likelihood"
        yield f"Estimates under {comparison.best_name} have 95% {kind} intervals."
    if adequacy := report.adequacy:
        shared = "with the tree's size" + " and age" * ("root_age" not in adequacy.values)
        yield (
            f"The adequacy of {comparison.best_name} was checked against "
            f"{counted(len(adequacy.replicates), 'data set')} simulated at its estimates, "
            f"{'on the same tree' if comparison.best.model.is_mk else shared}."
        )
    if shifts := report.shifts:
        sampling = f"a sampling fraction of {shifts.fractions[0][1]:.3g}"
        sampling = "each clade's own sampling fraction" if len(shifts.fractions) > 1 else sampling
        yield (
            "Shifts in rates were inferred under the birth-death-shift model (Höhna et al. 2019), with "
            f"{len(shifts.classes.rates)} classes of rates, {sampling}, and hyperparameters fitted by "
            "maximum likelihood."
        )
