"""Random points to climb from: around the anchor, or variations on a summit already found."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .space import Array, Space

_CANDIDATES = 3
"""Draws of which the likeliest becomes a start."""
_SPREADS = (0.5, 1.0, 1.5)
_ROLES = {"short-lived": 0.35, "churning": 0.25, "dormant": 0.15, "immortal": 0.15, "fast": 0.1}
"""What a hidden state often is at the best optimum, and seldom is in a draw; and how often each is tried."""


class Draws:
    """Each method gives a few candidates, as rows."""

    def __init__(self, space: Space, anchor: Array) -> None:
        self._space, self._anchor = space, anchor
        self._speciates = np.array([each.kind in ("birth", "turnover") for each in space.parameters], bool)
        self._changes = np.array([each.kind == "transition" for each in space.parameters], bool)
        names = (each.parts.hidden for each in space.parameters)
        self.classes = list(dict.fromkeys(name for name in names if name and "->" not in name))
        self._cells = [
            (birth, death)
            for death, birth in enumerate(space.births)
            if birth is not None and space.parameters[death].parts.hidden in self.classes
        ]

    def around_anchor(self, random: np.random.Generator) -> Array:
        space, units, anchor = self._space, self._space.units, self._anchor
        shape = (_CANDIDATES, len(anchor))
        normal = random.standard_normal(shape) * _SPREADS[random.integers(len(_SPREADS))]
        uniform, factors = random.random(shape), np.exp(normal)
        on_ridge = random.random() < 0.5
        draws: Array = np.maximum(anchor, space.sizes / 4) * factors
        # Off the ridge, turnover is drawn anew, and speciation is what the tree's growth then asks for.
        fractions = 0.95 * (0.7 * uniform[:, :1] + 0.3 * uniform) ** 1.5
        if not on_ridge:
            draws[:, self._speciates] *= units.splits / units.birth * (1 - fractions[:, :1]) ** -0.7
        for place, each in enumerate(space.parameters):
            value, size, birth = anchor[place], space.sizes[place], space.births[place]
            if birth is not None:
                # On the ridge, births minus deaths stays near the anchor's.
                net = (anchor[birth] - value) * factors[:, place]
                drawn = draws[:, birth] - net if on_ridge else draws[:, birth] * fractions[:, place]
            elif each.kind == "fraction":
                drawn = 1 - (1 - value) * factors[:, place] if on_ridge else fractions[:, place]
            elif each.parts.rate == "hidden_transition":
                drawn = 5 * units.splits * (5 * units.splits * units.length) ** -uniform[:, place]
            elif each.kind == "transition":
                drawn = size * factors[:, place] ** 1.5
            elif each.kind == "probability":
                drawn = 0.01 + 0.98 * uniform[:, place] ** (1 if each.neutral else 2)
            elif each.lower < 0:
                drawn = value + size * normal[:, place] * (
                    1 if each.start or each.trend or each.search else min(1 / units.age, 1)
                )
            else:
                continue
            draws[:, place] = drawn
        return draws

    def varied(self, leaders: Sequence[Array], random: np.random.Generator) -> Array:
        """A mixture of kinds of start, since each finds optima that the others miss.

        Args:
            leaders: The highest summits so far, best first.
        """
        draws, has_role = self.around_anchor(random), bool(self._cells) and random.random() < 0.6
        if random.random() < 0.4:
            leader = leaders[int(random.exponential(2)) % len(leaders)]
            swapped = self._swapped(leader, random) if random.random() < 0.25 else leader
            share = 0.4 if swapped is leader and not has_role else np.where(self._changes, 0.4, 0.05)
            draws = np.where(random.random(draws.shape) < share, draws, swapped)
        if has_role and random.random() < 0.5:
            # Change into a state that soon dies can stand in for death, and is then about as fast.
            raised = self._changes & (random.random(len(self._anchor)) < 0.5)
            draws[:, raised] = self._space.units.birth * 10 ** random.uniform(-1.2, -0.3, raised.sum())
        for cell in random.permutation(len(self._cells))[: has_role * (1 + (random.random() < 0.3))]:
            birth, death = self._cells[cell]
            draws[:, birth], draws[:, death] = self._role(self._anchor[birth] - self._anchor[death], random)
        return draws

    def _role(self, net: float, random: np.random.Generator) -> tuple[Array, Array]:
        """Birth and death rates for one hidden state, where the tree as a whole grows at `net`."""
        units = self._space.units
        usual, net = np.full(_CANDIDATES, units.birth), max(net, units.splits / 10)
        match random.choice(list(_ROLES), p=list(_ROLES.values())):
            case "short-lived":
                birth = usual * 10 ** random.uniform(-1, 1)
                return birth, birth + usual * 10 ** random.uniform(0, 1)
            case "churning":
                birth = usual * 10 ** random.uniform(0.3, 1)
                return birth, birth - net * random.uniform(-1.5, 1, _CANDIDATES)
            case "dormant":
                return usual / 50, usual / 50
            case "immortal":
                return net * random.uniform(0.4, 1.2, _CANDIDATES), usual / 50
        return usual * random.uniform(1.2, 3, _CANDIDATES), usual / 10

    def _swapped(self, x: Array, random: np.random.Generator) -> Array:
        """With two hidden classes exchanged within one state. Without such a pair, `x` itself."""
        parts = [each.parts for each in self._space.parameters]
        states = list(dict.fromkeys(name.state for name in parts if name.hidden in self.classes))
        if len(states) < 2 or len(self.classes) < 2:
            return x
        state, (first, second) = states[random.integers(len(states))], random.permutation(self.classes)[:2]
        places, swap = {name: place for place, name in enumerate(parts)}, {first: second, second: first}
        twins = (
            name._replace(hidden=swap.get(name.hidden)) if name.state == state else name for name in parts
        )
        return x[[places.get(twin, place) for place, twin in enumerate(twins)]]
