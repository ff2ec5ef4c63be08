"""A continuous trait at the tips, with its measurement error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .matching import match_values
from .traits import as_traits
from .tree import Tree
from .wording import counted, listed


@dataclass(frozen=True, eq=False)
class TipValues:
    """By tip number: the value, which is NaN if unknown, and the standard deviation of its error."""

    values: NDArray[np.float64]
    errors: NDArray[np.float64]

    @classmethod
    def of(cls, tree: Tree, traits: Any, error: Any) -> TipValues:
        """`error` is one number, the name of a column of `traits`, or whatever serves as traits."""
        if traits is None:
            raise InputError("A model of a continuous trait needs its values. Give them after the tree.")
        if isinstance(traits, TipValues):
            if len(traits.values) != tree.n_tips:
                raise InputError(
                    f"These values are for {counted(len(traits.values), 'tip')}, not for {tree.n_tips:,}. "
                    "Give the traits themselves."
                )
            return traits
        values = match_values(tree, traits)
        if isinstance(error, float):
            return cls(values, np.full(tree.n_tips, error))
        errors = match_values(tree, as_traits(traits).select(error) if isinstance(error, str) else error)
        if (bad := np.flatnonzero(~np.isnan(values) & ~(errors >= 0))).size:
            raise InputError(
                f"The error is missing or negative for {counted(bad.size, 'tip')} with a value: "
                f"{listed([tree.tip_name(tip) for tip in bad[:50]])}. Give each a standard deviation."
            )
        return cls(values, np.where(np.isnan(values), 0.0, errors))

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
            f"with error {error}{unknown}"
        )
