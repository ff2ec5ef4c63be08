"""The page of a report, section by section."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from .. import plot
from ..conclusions.comparison import CRITERIA
from ..data.values import TipValues, states_in
from ..runtime import write_csv
from ..shifts.counts import describe_counts
from ..shifts.tables import LEAST_PROBABILITY, STRONG
from .analysis import Report
from .markup import bullets, download, figure, table, tag
from .methods import methods

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_SHIFTS = 20
_FAN_FROM = 120


def render(report: Report) -> str:
    parts = {
        "data": ("Data", _data),
        "test": ("Does the trait matter?", _test),
        "models": ("Models", _models),
        "intervals": ("Estimates", _estimates),
        "history": ("States and rates", _history),
        "adequacy": ("Adequacy", _adequacy),
        "shifts": ("Rate shifts", _shifts),
        "methods": ("Methods", _methods),
        "files": ("Files", _files),
    }
    links, sections = [], []
    for name, (heading, content) in parts.items():
        reasons = (
            [bullets([f"This could not be done. {report.missing[name]}"], "notes")]
            if name in report.missing
            else []
        )
        if elements := [*reasons, *content(report)]:
            links += [tag("a", heading, href=f"#{name}"), tag("wbr")]
            sections.append(tag("section", tag("h2", heading), *elements, id=name))
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", content=_POLICY, **{"http-equiv": "Content-Security-Policy"}),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", report.title),
        tag("style", (files(__package__) / "page.css").read_text("utf-8")),
    )
    body = tag(
        "body", tag("h1", report.title), tag("nav", *links), bullets(report.findings, "findings"), *sections
    )
    return f"<!DOCTYPE html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


def _layout(report: Report) -> str:
    return "fan" if report.comparison.best.n_tips > _FAN_FROM else "rectangular"


def _data(report: Report) -> Iterator[Element]:
    audit, best = report.audit, report.comparison.best
    yield bullets([*audit.contents, *best.conventions])
    yield bullets([*audit.faults, *audit.repairs, *audit.notes], "notes")
    yield figure("Lineages through time.", plot.lineages, best.tree)


def _test(report: Report) -> Iterator[Element]:
    if test := report.test:
        yield tag(
            "p",
            tag("strong", f"{test.verdict}."),
            f" {test.fit.model.title} gains a likelihood ratio of {test.statistic:.2f} over its null. Of "
            f"{test.replicates:,} neutral traits on the same tree, {test.exceedances:,} did as well, so p = "
            f"{test.p_value:.2g} ± {test.error:.1g}. The chi-squared test, which ignores other causes of "
            f"uneven rates, would give p = {test.naive_p_value:.2g}.",
        )
        yield figure(
            "The trait's likelihood ratio among those of neutral traits.", plot.dependence_test, test
        )
        yield bullets(test.notes, "notes")


def _models(report: Report) -> Iterator[Element]:
    comparison = report.comparison
    names = {
        "model": "Model",
        "n_params": "Parameters",
        "loglik": "lnL",
        **CRITERIA,
        "delta": "Δ",
        "weight": "Weight",
    }
    ranking = comparison.table.reset_index()[list(names)].rename(columns=names)
    yield tag("p", comparison.verdict)
    caption = f"Δ and the weights are by {CRITERIA[comparison.criterion]}."
    yield table(ranking, caption, dict.fromkeys(names.values(), ".2f") | {"Weight": ".3f"})
    yield figure("The weight of each model.", plot.comparison, comparison)
    if len(tests := comparison.tests):
        tests = tests.set_axis(["Null", "Against", "Ratio", "df", "p", "Why there is no p"], axis=1)
        yield table(tests, "Likelihood-ratio tests of nested models.", {"Ratio": ".2f", "p": ".2g"})
    yield bullets(comparison.notes, "notes")


def _estimates(report: Report) -> Iterator[Element]:
    if report.intervals is not None and len(report.intervals):
        caption = f"Estimates under {report.comparison.best_name}, with 95% intervals."
        yield table(report.intervals.reset_index().rename(columns=str.capitalize), caption)
        yield figure(f"{caption} An arrow is an open end.", plot.estimates, report.intervals)


def _history(report: Report) -> Iterator[Element]:
    comparison, layout = report.comparison, _layout(report)
    data = states_in(comparison.best.data)
    if data and len(data.labels) > 1:
        caption = (
            "Ancestral states, averaged over the models. Grey is doubt, and the strip shows the tips' states."
        )
        yield figure(caption, plot.tree, comparison, "state", layout=layout)
    if isinstance(comparison.best.data, TipValues):
        yield figure(
            "Ancestral values of the trait, averaged over the models.",
            plot.tree,
            comparison,
            "value",
            layout=layout,
        )
    if not comparison.best.model.is_mk:
        caption = "Net diversification along each branch, averaged over the models."
        yield figure(caption, plot.tree, comparison, "net", layout=layout)


def _adequacy(report: Report) -> Iterator[Element]:
    if adequacy := report.adequacy:
        yield bullets(adequacy.misfits or ["The data look like those simulated from the best model."])
        caption = f"The real data among data sets simulated from {report.comparison.best_name}."
        yield figure(caption, plot.adequacy, adequacy)
        yield bullets(adequacy.notes, "notes")


def _shifts(report: Report) -> Iterator[Element]:
    if not (shifts := report.shifts):
        return
    supported = shifts.supported_shifts()
    rule = f"a Bayes factor above {STRONG:g} and a probability of at least {LEAST_PROBABILITY:g}"
    yield tag(
        "p",
        f"This part takes no account of any trait. The tree holds {shifts.expected_shifts:.3g} shifts on "
        f"average under the posterior, and {shifts.prior_shifts:.3g} under the prior. The count says less "
        "than where the shifts lie.",
    )
    caption = f"Speciation along each branch. Discs mark shifts with {rule}."
    yield figure(caption, plot.tree, shifts, layout=_layout(report))
    if len(supported):
        names = {
            "first_tip": "Clade from",
            "last_tip": "to",
            "tips": "Tips",
            "age": "Age",
            "probability": "Probability",
        }
        names["bayes_factor"] = "Bayes factor"
        shown = supported.head(_MOST_SHIFTS)[list(names)].rename(columns=names)
        yield table(shown, f"Supported shifts, the most probable first ({len(shown)} of {len(supported):,}).")
    yield figure("Mean rates of the lineages through time, with 95% bands.", plot.rates_through_time, shifts)
    yield figure("The number of shifts: its prior and its posterior.", plot.shift_counts, shifts)
    yield tag("pre", describe_counts(shifts.shift_counts), class_="wide")
    yield bullets(shifts.notes, "notes")


def _methods(report: Report) -> Iterator[Element]:
    yield tag("p", methods(report))


def _files(report: Report) -> Iterator[Element]:
    comparison, shifts = report.comparison, report.shifts
    tables = {
        "models.csv": ("the comparison", comparison.table),
        "estimates.csv": ("the best model's estimates and intervals", report.intervals),
        "tip_rates.csv": (
            "rates at the tips, averaged over the models",
            None if comparison.best.model.is_mk else comparison.tip_rates,
        ),
        "adequacy.csv": ("the checks of adequacy", report.adequacy.table if report.adequacy else None),
        "shifts.csv": ("the supported shifts", shifts.supported_shifts() if shifts else None),
        "shift_tip_rates.csv": (
            "rates at the tips under the model of shifts",
            shifts.tip_rates if shifts else None,
        ),
    }
    links = [
        download(name, about, partial(write_csv, frame))
        for name, (about, frame) in tables.items()
        if frame is not None
    ]
    about = "the tree with averaged states and rates, for FigTree and ggtree"
    yield bullets(
        [*links, download("tree.nex", about, partial(comparison.default_history.write, hidden=False))]
    )
