"""An estimate as text and as plain values."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .quantities import RATES

if TYPE_CHECKING:
    from .estimate import Estimate

Rows = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Summary:
    heading: tuple[str, ...]
    """What was fitted to what, and then the conventions."""
    intervals: Rows
    """Wald's, at 95%."""
    rates: Rows
    notes: tuple[str, ...]

    def text(self, fit: Estimate, intervals: Rows | None = None, kind: str = "95% Wald") -> str:
        verdict = "Converged" if fit.converged else "DID NOT CONVERGE"
        marks = dict.fromkeys(fit.at_bound, "at a bound") | dict.fromkeys(fit.unidentified, "not identified")
        blocks = [
            [
                self.heading[0],
                f"{verdict}: {fit.starts_at_best} of {fit.starts} starts reached the best value (seed {fit.seed})",
                f"lnL {fit.loglik:.4f}, AIC {fit.aic:.2f}, {fit.n_params} free parameters",
            ],
            table(["", "estimate", f"{kind}: lower", "upper"], intervals or self.intervals, marks),
            table(["", *(rate.replace("_", " ") for rate in RATES)], self.rates),
            wrapped(self.heading[1:]),
            wrapped(f"Note: {note}" for note in self.notes),
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def record(self, fit: Estimate) -> dict[str, Any]:
        names = ("loglik", "params", "aic", "aicc", "bic", "n_params", "n_tips", "converged", "starts")
        return {
            "title": self.heading[0],
            **{name: getattr(fit, name) for name in (*names, "starts_at_best", "seed")},
            "intervals": interval_records(self.intervals),
            "interval_method": "wald",
            "rates": {state: dict(zip(RATES, row, strict=True)) for state, row in self.rates.items()},
            "at_bound": list(fit.at_bound),
            "unidentified": list(fit.unidentified),
            "conventions": list(self.heading[1:]),
            "notes": list(self.notes),
        }


def interval_records(rows: Rows) -> dict[str, dict[str, float]]:
    return {name: dict(zip(("estimate", "lower", "upper"), row, strict=True)) for name, row in rows.items()}


def wrapped(paragraphs: Iterable[str]) -> list[str]:
    return [textwrap.fill(each, 100, subsequent_indent="  ", break_on_hyphens=False) for each in paragraphs]


def table(header: Sequence[str], rows: Rows, marks: Mapping[str, str] | None = None) -> list[str]:
    """Aligned lines, without pandas, which takes longer to import than most fits take to run."""
    cells = [header, *([name, *(f"{value:.4g}" for value in row)] for name, row in rows.items())]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for name, *values in cells if rows else ():
        numbers = (value.rjust(width) for value, width in zip(values, widths[1:], strict=True))
        lines.append("  ".join([name.ljust(widths[0]), *numbers, (marks or {}).get(name, "")]).rstrip())
    return lines
