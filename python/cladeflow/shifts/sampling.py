"""The fraction of species that were sampled, for the whole tree or clade by clade."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.files import naming
from ..errors import InputError
from ..models import checks
from ..models.sampling import NO_DEFAULT, Richness

if TYPE_CHECKING:
    from ..data.preorder import Preorder


@dataclass(frozen=True, init=False)
class CladeSampling:
    """A sampling fraction for each of several clades, which together hold every tip once.

    A branch whose tips all lie in one clade has that clade's fraction. Any other has the backbone's.

    Args:
        clades: By the name of each clade, its tips and the fraction of its species that they are.
        places: Where each tip was listed, for messages.
    """

    backbone: float
    clades: dict[str, tuple[tuple[str, ...], float]]
    places: dict[str, str]

    def __init__(
        self,
        clades: Mapping[str, tuple[Iterable[str], float]],
        *,
        backbone: float,
        places: Mapping[str, str] | None = None,
    ) -> None:
        checked = {
            name: (tuple(tips), checks.fraction(fraction, f"The sampling of clade {name}"))
            for name, (tips, fraction) in clades.items()
        }
        object.__setattr__(self, "clades", checked)
        object.__setattr__(self, "places", dict(places or {}))
        object.__setattr__(self, "backbone", checks.fraction(backbone, "The sampling of the backbone"))

    def __repr__(self) -> str:
        return f"<CladeSampling: {len(self.clades)} clades, backbone {self.backbone:g}>"

    def fractions(self, order: Preorder) -> np.ndarray:
        tree = order.tree
        names = [tip for tips, _ in self.clades.values() for tip in tips]
        clades = np.repeat(np.arange(len(self.clades)), [len(tips) for tips, _ in self.clades.values()])
        numbers = tree.find(names)
        _, firsts, rows = np.unique(numbers, return_index=True, return_inverse=True)
        if (is_faulty := (numbers < 0) | (clades != clades[firsts][rows])).any():
            tip, clade = names[is_faulty.argmax()], list(self.clades)[clades[is_faulty.argmax()]]
            with naming(self.places.get(tip, f"The sampled clade {clade}")):
                tree.tips([tip])  # Says why a name matches no tip.
                raise InputError(f"{tip!r} is in another clade as well.")
        clade_of = np.full(tree.n_tips, -1)
        clade_of[numbers] = clades
        if len(missing := np.flatnonzero(clade_of < 0)):
            raise InputError(
                f"{len(missing)} tips have no sampling fraction, such as {tree.tip_names[missing[0]]!r}. "
                "List every tip of the tree."
            )
        in_order = clade_of[order.nodes[order.is_tip]]
        changes = np.empty(tree.n_tips, int)
        changes[order.nodes[order.is_tip]] = np.cumsum(np.diff(in_order, prepend=in_order[0]) != 0)
        first, last = order.spanning_tips
        by_clade = np.array([fraction for _, fraction in self.clades.values()])
        return np.where(changes[first] == changes[last], by_clade[clade_of[first]], self.backbone)[
            order.positions
        ]


Sampling = float | Richness | CladeSampling


def branch_fractions(order: Preorder, sampling: Sampling | None) -> np.ndarray:
    """The sampling fraction of each branch and of the root, by node number."""
    if sampling is None:
        raise InputError(NO_DEFAULT)
    if isinstance(sampling, CladeSampling):
        return sampling.fractions(order)
    if isinstance(sampling, Richness):
        tips, species = order.tree.n_tips, sampling.species
        if not isinstance(species, int) or species < tips:
            raise InputError(
                f"The tree has {tips:,} tips, so give one count of at least that, not {species}."
            )
        sampling = tips / species
    return np.full(len(order.nodes), checks.fraction(sampling, "sampling"))
