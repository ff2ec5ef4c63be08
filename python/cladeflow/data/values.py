"""A continuous trait at the tips, with its measurement error."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .files import naming
from .matching import TipData, match_rows, match_traits, match_values, values_of_rows
from .traits import Recoding, Traits, as_traits
from .tree import Tree
from .wording import counted, listed, quoted

ORDER_OF_COLUMNS = "The first column is the continuous trait, and any others are discrete."


@dataclass(frozen=True, eq=False)
class TipValues:
    """By tip number: the value, which is NaN if unknown, and the standard deviation of its error."""

    values: NDArray[np.float64]
    errors: NDArray[np.float64]
    states: TipData | None = None
    """Those of any discrete traits."""

    @classmethod
    def of(cls, tree: Tree, traits: Any, error: Any, labels: tuple[str, ...] = ()) -> TipValues:
        """`error` is one number, the name of a column of `traits`, or whatever serves as traits.

        With `labels`, the columns after the first hold the states.
        """
        if traits is None:
            raise InputError("A model of a continuous trait needs its values. Give them after the tree.")
        if isinstance(traits, TipValues):
            if len(traits.values) != tree.n_tips:
                raise InputError(
                    f"These values are for {counted(len(traits.values), 'tip')}, not for {tree.n_tips:,}. "
                    "Give the traits themselves."
                )
            return replace(traits, states=match_traits(tree, traits.states, labels) if labels else None)
        if labels:
            values, states = _with_states(tree, as_traits(traits), error, labels)
            traits = _unrecoded(as_traits(traits))
        else:
            values, states = match_values(tree, traits), None
        if isinstance(error, float):
            return cls(values, np.full(tree.n_tips, error), states)
        errors = match_values(tree, as_traits(traits).select(error) if isinstance(error, str) else error)
        if (bad := np.flatnonzero(~np.isnan(values) & ~(errors >= 0))).size:
            raise InputError(
                f"The error is missing or negative for {counted(bad.size, 'tip')} with a value: "
                f"{listed([tree.tip_name(tip) for tip in bad[:50]])}. Give each a standard deviation."
            )
        return cls(values, np.where(np.isnan(values), 0.0, errors), states)

    @property
    def known(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    def __str__(self) -> str:
        values, errors = self.values[self.known], self.errors[self.known]
        if not values.size:
            return "no known values"
        error = f"{errors.min():.3g}" + (f" to {errors.max():.3g}" if np.ptp(errors) else "")
        unknown = f", unknown: {len(self.values) - values.size:,}" * (values.size < len(self.values))
        return (
            f"{counted(values.size, 'value')} from {values.min():.4g} to {values.max():.4g} "
            f"with error {error}{unknown}{f'; {self.states}' if self.states else ''}"
        )


def states_in(data: object) -> TipData | None:
    """The discrete part of what tips show, if there is one."""
    data = data.states if isinstance(data, TipValues) else data
    return data if isinstance(data, TipData) else None


def _unrecoded(traits: Traits) -> Traits:
    """A new name for the state 0 must leave the value 0 alone. What is made unknown is so in any column."""
    unknown = [
        old
        for step in traits.steps
        if isinstance(step, Recoding)
        for old, new in zip(step.old, step.new, strict=True)
        if not new
    ]
    return replace(traits, steps=(), unknown=(*traits.unknown, *unknown))


def _with_states(
    tree: Tree, traits: Traits, error: Any, labels: tuple[str, ...]
) -> tuple[NDArray[np.float64], TipData]:
    with naming(traits.source):
        rows = traits.settle(tree)
        errors = traits.select(error).settle(tree).columns if isinstance(error, str) else ()
        columns = tuple(column for column in rows.columns if column not in errors)
        if len(columns) < 2:
            raise InputError(
                f"A continuous trait with the states {quoted(labels)} needs a column for each, and has only "
                f"{quoted(rows.titles)}. Choose the continuous one and then the discrete, with column=."
            )
        try:
            values = values_of_rows(tree, _unrecoded(traits), replace(rows, columns=columns[:1]))
            return values, match_rows(tree, traits, replace(rows, columns=columns[1:]), labels)
        except InputError as fault:
            raise InputError(f"{fault} {ORDER_OF_COLUMNS}") from None
