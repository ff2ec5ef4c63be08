"""Families whose states change at speciation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from .expressions import Value
from .family import Discrete
from .names import Name
from .steps import Lookup

Splits = Iterator[tuple[str, str, str, Value]]
"""The labels of a parent and its daughters, and the rate."""


@dataclass(frozen=True)
class Cladogenetic(Discrete):
    """Daughters keep their parent's hidden class."""

    def splits(self, get: Lookup, parent: str, hidden: str) -> Splits:
        raise NotImplementedError

    def death(self, get: Lookup, label: str, hidden: str) -> Value:
        return self.birth_and_death(get, label, hidden)[1]

    def diversification(self, get: Lookup) -> dict[str, Any]:
        rows = [
            (*(self.state(each, hidden) for each in labels), rate)
            for label, hidden in self.cells
            for *labels, rate in self.splits(get, label, hidden)
        ]
        return {"cladogenesis": rows, "death": [self.death(get, *cell) for cell in self.cells]}


@dataclass(frozen=True)
class AnyDaughters(Cladogenetic):
    """ClaSSE. If birth ignores the state it is the whole rate of speciation, which chances share out."""

    events: tuple[tuple[str, str, str], ...] = ()
    """Those in which a daughter differs from the parent."""

    def splits(self, get: Lookup, parent: str, hidden: str) -> Splits:
        birth = self.birth_and_death(get, parent, hidden)[0]
        unchanged: Value = 1.0
        for _, left, right in (event for event in self.events if event[0] == parent):
            event = f"{parent}->{left},{right}"
            if self.depends["cladogenesis"] in ("observed", "both"):
                rate = get(self.name("cladogenesis", event, hidden))
            else:
                chance = get(Name("daughters", event))
                rate, unchanged = birth * chance, unchanged - chance
            yield parent, left, right, rate
        yield parent, parent, parent, birth * unchanged


@dataclass(frozen=True)
class TwoStateDaughters(Cladogenetic):
    """BiSSE-ness: speciation changes state with some chance, in one daughter or in both."""

    def splits(self, get: Lookup, parent: str, hidden: str) -> Splits:
        other = self.labels[1 - self.labels.index(parent)]
        birth = self.birth_and_death(get, parent, hidden)[0]
        change, asymmetry = (get(self.name(rate, parent, hidden)) for rate in ("change", "asymmetry"))
        yield parent, parent, parent, birth * (1.0 - change)
        yield parent, parent, other, birth * change * asymmetry
        yield parent, other, other, birth * change * (1.0 - asymmetry)


@dataclass(frozen=True)
class Ranges(Cladogenetic):
    """GeoSSE. Each label is a range: its regions, in order, joined by +."""

    @property
    def regions(self) -> list[str]:
        return [label for label in self.labels if "+" not in label]

    def splits(self, get: Lookup, parent: str, hidden: str) -> Splits:
        held = parent.split("+")
        for region in held:
            yield parent, region, parent, self.birth_and_death(get, region, hidden)[0]
        for size in range(len(held) - 1):
            for others in combinations(held[1:], size):
                left = "+".join([held[0], *others])
                right = "+".join(region for region in held[1:] if region not in others)
                if left in self.labels and right in self.labels:
                    yield parent, left, right, get(self.name("vicariance", f"{left},{right}", hidden))

    def death(self, get: Lookup, label: str, hidden: str) -> Value:
        return 0.0 if "+" in label else super().death(get, label, hidden)

    def changes(self, get: Lookup) -> Iterator[tuple[tuple[str, str], Value]]:
        label_of = {frozenset(label.split("+")): label for label in self.labels}
        for (label, hidden), region in product(self.cells, self.regions):
            held = label.split("+")
            if (end := label_of.get(frozenset(held) ^ {region})) is None:
                continue
            if region in held:
                rate = self.birth_and_death(get, region, hidden)[1]
            else:
                rate = sum(get(self.name("dispersal", f"{source}->{region}", hidden)) for source in held)
            yield (self.state(label, hidden), self.state(end, hidden)), rate
