"""The analyses of a report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._core import __version__
from ..conclusions.adequacy import FEWEST, adequacy
from ..conclusions.adequacy_result import Adequacy
from ..conclusions.compare import Entries, compare
from ..conclusions.comparison import Comparison
from ..conclusions.dependence import DependenceTest, dependence_test
from ..conclusions.standard import base_model, standard_set
from ..data import Tree
from ..data.audit import Audit
from ..data.cautions import cautions
from ..data.values import states_in
from ..data.wording import counted
from ..errors import FitWarning, InputError
from ..fitting import summary
from ..fitting.fitting import Fit
from ..fitting.notes import about_polytomies
from ..likelihood.root import Root
from ..models import checks
from ..models.clades import node_classes
from ..models.custom import Written
from ..models.model import Model
from ..models.process import Process
from ..models.sampling import tips_by_label
from ..runtime import PathLike, Saveable, atomic_write, start_run
from ..search.embedding import is_dependent
from ..shifts.class_fit import rate_shifts
from ..shifts.class_result import RateShifts
from ..shifts.sampling import CladeSampling

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")
PARTS = ("test", "intervals", "adequacy", "shifts")
"""Those that may be skipped."""


@dataclass(frozen=True, eq=False, repr=False)
class Report(Saveable):
    """The results that `write` makes into a page. A part that was skipped, or could not be done, is None."""

    title: str
    audit: Audit
    comparison: Comparison
    test: DependenceTest | None
    intervals: pd.DataFrame | None
    """Those of the best fit."""
    adequacy: Adequacy | None
    shifts: RateShifts | None
    missing: dict[str, str]
    """For each part that could not be done, the reason."""
    doubts: tuple[str, ...]
    """The warnings that the parts gave, which a reader of the page would otherwise never see."""
    seed: int
    version: str

    @property
    def findings(self) -> list[str]:
        """The conclusions, in a sentence or two each."""
        found = [f"{self.test.verdict} (p = {self.test.p_value:.2g})."] if self.test else []
        found.append(self.comparison.verdict)
        if not self.comparison.converged:
            found.append("Some fits did not converge, so the ranking may be wrong.")
        if self.adequacy:
            misfits = " ".join(self.adequacy.misfits)
            verdict = f"falls short of the data. {misfits}" if misfits else "passes the checks of adequacy."
            found.append(f"{self.comparison.best_name} {verdict}")
        if self.shifts:
            count = len(self.shifts.supported_shifts())
            shifts = counted(count, "well-supported shift") if count else "no well-supported shift"
            found.append(f"Taken without any trait, the tree shows {shifts} in rates.")
        best = self.comparison.best
        found += () if best.model.is_mk else about_polytomies(best.tree)
        return [*found, *cautions(best.n_tips, best.data), *self.doubts]

    def write(self, path: PathLike) -> None:
        """Writes one HTML page that needs no other file, script or connection."""
        from .page import render

        text = render(self)
        with atomic_write(path) as file:
            file.write(text.encode(errors="replace"))

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, as `cladeflow report --json` prints them."""
        parts = {name: getattr(self, name) for name in ("comparison", "test", "adequacy", "shifts")}
        return {
            **{name: getattr(self, name) for name in ("title", "findings", "missing", "seed", "version")},
            "data": vars(self.audit),
            **{name: part and part.to_dict() for name, part in parts.items()},
            "intervals": None if self.intervals is None else self.intervals.to_dict("index"),
        }

    def __repr__(self) -> str:
        reasons = [f"No {part}: {reason}" for part, reason in self.missing.items()]
        return summary.page([[f"{self.title} (seed {self.seed})"]], self.findings, reasons)


def report(
    tree: Tree,
    traits: Any = None,
    *,
    sampling: Any = None,
    reveal: Any = None,
    model: Model | None = None,
    models: Entries | None = None,
    criterion: str = "aicc",
    starts: int | None = None,
    replicates: int = 999,
    stop_after: int | None = 200,
    skip: Iterable[str] = (),
    title: str = "Diversification",
    root: Root | str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> Report:
    """Runs `compare`, `dependence_test`, the best fit's intervals and `adequacy`, and `rate_shifts`.

    Each gets the same seed, and so gives what it would give alone.

    Args:
        model: What is tested, in place of BiSSE or MuSSE. Its standard set is compared, or else `models`.
        replicates: For the test, and half as many for adequacy.
        skip: Any of "test", "intervals", "adequacy" and "shifts".
        checkpoint: A folder, which keeps a file for each analysis.
    """
    from .. import plot  # noqa: F401  # Without matplotlib, the work would be done for nothing.

    skipped = {
        checks.choice(part, "A part to skip", PARTS)
        for part in ([skip] if isinstance(skip, str) else skip or ())
    }
    replicates = checks.whole_number(replicates, "replicates", 1, 10**7)
    stop_after = None if stop_after is None else checks.whole_number(stop_after, "stop_after", 1)
    tree = Tree.from_object(tree)
    base = base_model(model, tree, traits, sampling, reveal)
    folder = _folder(checkpoint)
    _, seed = start_run(folder and folder / "seed", seed)

    def run(part: str) -> dict[str, Any]:
        return {"threads": threads, "executor": executor, "checkpoint": folder and folder / part}

    missing: dict[str, str] = {}
    doubts: list[str] = []

    def attempt(part: str, analysis: Callable[..., Result], *data: Any, **options: Any) -> Result | None:
        """One part's fault is told on the page, and costs the others nothing."""
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", FitWarning)
                result = None if part in skipped else analysis(*data, **options, **run(part))
            doubts.extend(f"In the {part}: {each.message}" for each in caught)
            return result
        except InputError as error:
            missing[part] = str(error)
            return None

    rivals = standard_set(base) if models is None else models
    search = {"criterion": criterion, "starts": starts, "root": root, "seed": seed}
    comparison = compare(tree, traits, models=rivals, **search, **run("comparison"))
    best = comparison.best
    if traits is None or base.is_mk:
        skipped.add("test")
    if base.is_mk:
        skipped.add("shifts")
    test = {"null": _own_null(base, comparison), "replicates": replicates, "stop_after": stop_after}
    return Report(
        str(title),
        _audit(tree, best),
        comparison,
        attempt("test", dependence_test, tree, traits, model=base, root=best.root, seed=seed, **test),
        attempt("intervals", best.intervals),
        attempt("adequacy", adequacy, best, max(replicates // 2, FEWEST), seed=seed),
        attempt("shifts", _shifts, best, seed=seed),
        missing,
        tuple(doubts),
        seed,
        __version__,
    )


def _own_null(model: Model, comparison: Comparison) -> Model | None:
    """For a model that the user wrote, the largest of its simpler rivals in which the trait has no effect."""
    if not isinstance(model.family, Written):
        return None
    rivals = (fit.model for fit in comparison.fits.values() if fit.n_params < len(model.names))
    nulls = [each for each in rivals if not is_dependent(each)]
    return max(nulls, key=lambda each: len(each.names), default=None)


def _folder(checkpoint: PathLike | None) -> Path | None:
    if checkpoint is None:
        return None
    try:
        (folder := Path(checkpoint).expanduser()).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(
            f"A report's checkpoint is a folder, and {checkpoint} cannot be: {error.strerror}."
        ) from None
    return folder


def _audit(tree: Tree, fit: Fit) -> Audit:
    """What can be said of data that are already read. `cladeflow report` checks the files themselves."""
    audit = Audit(
        contents=[f"The tree has {tree.n_tips:,} tips, and a root age of {tree.root_age:.6g}."],
        notes=tree.notes(),
    )
    if moved := float(np.abs(tree.tip_ages - fit.tree.tip_ages).max()):
        audit.repairs.append(f"Tips were moved by up to {moved:.2g} to the present, as errors of rounding.")
    return audit


def _shifts(fit: Fit, **options: Any) -> RateShifts:
    """With the one fraction, for each clade, that amounts to the model's fractions by state."""
    if fit.fossil_names:
        raise InputError("The model of shifts takes only living tips. Drop the fossils to use it.")
    process, names = fit.process, np.array(fit.tree.tip_names, object)
    classes = node_classes(fit.tree, list(process.clades))[: fit.n_tips]
    tips = [np.flatnonzero(classes == number) for number in range(len(process.classes))]
    fractions = [_fraction(fit, own, chosen) for own, chosen in zip(process.classes, tips, strict=True)]
    if len(set(fractions)) == 1:
        return rate_shifts(fit.tree, sampling=fractions[0], **options)
    clades = {str(number): (names[tips[number]], fraction) for number, fraction in enumerate(fractions)}
    return rate_shifts(fit.tree, sampling=CladeSampling(clades, backbone=fractions[0]), **options)


def _fraction(fit: Fit, process: Process, tips: np.ndarray) -> float:
    shown, data = process.shown(False), states_in(fit.data)
    by_label = np.array([process.sampling[shown.index(label)] for label in dict.fromkeys(shown)], float)
    if np.ptp(by_label) == 0 or not len(tips) or data is None:
        return float(by_label.max())
    counts = tips_by_label(data, tips, fit.model.reveal)[1]
    return min(float(counts.sum() / (counts / np.maximum(by_label, 1e-9)).sum()), 1.0)
