"""An estimate as text and as plain values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..data.wording import counted, note_lines, wrapped
from .quantities import RATES

if TYPE_CHECKING:
    import pandas as pd

    from .estimate import Estimate

Rows = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Summary:
    heading: tuple[str, ...]
    """What was fitted to what, and then the conventions."""
    intervals: Rows
    """Wald's, at 95%."""
    bounds: Mapping[str, tuple[float, float]]
    rates: Rows
    notes: tuple[str, ...]
    wald_misleads: bool

    def text(self, fit: Estimate, intervals: Rows | None, method: str, level: float) -> str:
        verdict = "Converged" if fit.converged else "DID NOT CONVERGE"
        reached = f"{fit.starts_at_best} of {counted(fit.starts, 'start')} reached the best value"
        marks = dict.fromkeys(fit.at_bound, "at a bound") | dict.fromkeys(fit.unidentified, "not identified")
        kind = f"{100 * level:g}% {method.replace('wald', 'Wald')}"
        blocks = [
            [
                self.heading[0],
                f"{verdict}: {reached} (seed {fit.seed})",
                f"lnL {fit.loglik:.4f}, AIC {fit.aic:.2f}, {counted(fit.n_params, 'free parameter')}",
            ],
            table(["", "estimate", f"{kind}: lower", "upper"], intervals or self.intervals, marks),
            table(["", *(rate.replace("_", " ") for rate in RATES)], self.rates),
        ]
        return page(blocks, self.heading[1:], self._notes_for(method))

    def _notes_for(self, method: str) -> list[str]:
        advice = "Wald intervals may mislead here. Report profile intervals, which .intervals() gives."
        return [*self.notes, *([advice] if self.wald_misleads and method == "wald" else [])]

    def record(self, fit: Estimate, intervals: Rows | None, method: str, level: float) -> dict[str, Any]:
        names = ("loglik", "params", "aic", "aicc", "bic", "n_params", "n_tips", "converged", "starts")
        return {
            "title": self.heading[0],
            **{name: getattr(fit, name) for name in (*names, "starts_at_best", "seed")},
            "intervals": interval_records(intervals or self.intervals),
            "interval_method": method,
            "level": level,
            "rates": {state: dict(zip(RATES, row, strict=True)) for state, row in self.rates.items()},
            "at_bound": list(fit.at_bound),
            "unidentified": list(fit.unidentified),
            "conventions": list(self.heading[1:]),
            "notes": self._notes_for(method),
        }


def interval_records(rows: Rows) -> dict[str, dict[str, float]]:
    return {name: dict(zip(("estimate", "lower", "upper"), row, strict=True)) for name, row in rows.items()}


def interval_table(rows: Rows) -> pd.DataFrame:
    import pandas as pd

    index = pd.Index(list(rows), name="parameter")
    return pd.DataFrame(list(rows.values()), index, ["estimate", "lower", "upper"], dtype=float)


def page(blocks: list[list[str]], conventions: Iterable[str], notes: Iterable[str]) -> str:
    blocks = [*blocks, [wrapped(line) for line in conventions], note_lines(notes)]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def table(
    header: Sequence[str], rows: Mapping[str, Sequence[float | str]], marks: Mapping[str, str] | None = None
) -> list[str]:
    """Aligned lines, without pandas, which takes longer to import than most fits take to run."""
    cells = [
        header,
        *(
            [name, *(each if isinstance(each, str) else f"{each:.4g}" for each in row)]
            for name, row in rows.items()
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for name, *values in cells if rows else ():
        numbers = (value.rjust(width) for value, width in zip(values, widths[1:], strict=True))
        lines.append("  ".join([name.ljust(widths[0]), *numbers, (marks or {}).get(name, "")]).rstrip())
    return lines
