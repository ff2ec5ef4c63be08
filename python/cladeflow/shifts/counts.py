"""The number of shifts, always as its whole prior beside its whole posterior."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

NEGLIGIBLE = 1e-9
"""The table goes on until less than this is left of the prior."""


def shift_counts(drawn: np.ndarray, expected_shifts: float) -> pd.DataFrame:
    """Under a geometric prior."""
    ratio = expected_shifts / (1 + expected_shifts)
    rows = math.ceil(math.log(NEGLIGIBLE) / math.log(ratio)) if ratio else 1
    return _table(drawn, -math.log2(1 + expected_shifts), np.full(max(rows - 1, drawn.max()), ratio))


def poisson_counts(drawn: np.ndarray, mean: float) -> pd.DataFrame:
    last = max(math.ceil(mean + 7 * math.sqrt(mean) + 7), drawn.max())
    return _table(drawn, -mean / math.log(2), mean / np.arange(1, last + 1))


def _table(drawn: np.ndarray, log2_none: float, ratios: np.ndarray) -> pd.DataFrame:
    """`ratios` has the prior of each count from 1 on, over that of the count before."""
    import pandas as pd

    posterior = np.bincount(drawn, minlength=len(ratios) + 1) / len(drawn)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        log_prior = np.append(0, np.log2(ratios).cumsum()) + log2_none
        support = np.where(posterior > 0, np.log2(posterior) - log_prior, np.nan)
        factors = np.exp2(support - support[_reference(posterior)])
    columns = {"prior": np.exp2(log_prior), "posterior": posterior, "bayes_factor": factors}
    return pd.DataFrame(columns).rename_axis("shifts")


def _reference(posterior: np.ndarray) -> int:
    """0, or else a common count: all factors share its error, and the least is often a lone draw."""
    return 0 if posterior[0] else int(np.argmax(posterior >= posterior.max() / 2))


def describe_counts(table: pd.DataFrame, most_rows: int = 12) -> str:
    """The table in a few rows that leave nothing out: neighbouring counts are pooled where they must be."""
    import pandas as pd

    prior, posterior = table["prior"].to_numpy(), table["posterior"].to_numpy()
    least, reference = int(np.argmax(posterior > 0)), _reference(posterior)
    last = int(np.searchsorted(np.cumsum(posterior), 0.995)) + 1
    width = math.ceil((last - least) / most_rows)
    around = *range(reference, least, -width), *range(reference + 1, last, width)
    starts = sorted({0, least, *around, last} - {len(table)})
    names = [
        f"{start}+" if end is None else f"{start}" if end == start + 1 else f"{start}-{end - 1}"
        for start, end in zip(starts, [*starts[1:], None], strict=True)
    ]
    pooled = pd.DataFrame(
        {"prior": np.add.reduceat(prior, starts), "posterior": np.add.reduceat(posterior, starts)},
        index=pd.Index(names, name="shifts"),
    )
    if prior[posterior > 0].min() < 1e-300:  # Past a float's range, only the counts drawn have known ratios.
        prior = (table["posterior"] / table["bayes_factor"]).fillna(0).to_numpy()
    support = (pooled["posterior"] / np.add.reduceat(prior, starts)).where(pooled["posterior"] > 0)
    pooled[f"Bayes factor against {reference}"] = support / support.iloc[starts.index(reference)]
    means = [float(table.index @ column) for column in (prior, posterior)]
    text = pooled.reset_index().to_string(index=False, float_format="{:.3g}".format, na_rep="not drawn")
    return (
        f"{text}\nMean number of shifts: {means[0]:.3g} under the prior, {means[1]:.3g} under the posterior."
    )
