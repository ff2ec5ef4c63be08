"""What a model holds, and all that follows from it: parameters, process and formula."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import _core
from ..data import TipData, Tree, match_traits
from ..data.wording import listed
from ..errors import InputError
from ..runtime import Cached, Saveable, fingerprint
from . import checks, placement, vectors
from .clades import Clade
from .compiler import compile_process
from .constraints import Constraints
from .expressions import Expression, Value, evaluate, parameter
from .family import NO_TRAIT, Family
from .names import Name, UnfinishedError
from .parameters import QUANTITIES, RANGES, Parameter, Quantity
from .process import Process
from .sampling import Richness, Sampling
from .shapes import Shape
from .steps import Feature, Fossils, Lookup, Split, Step, Vary

if TYPE_CHECKING:
    from .model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Recipe(Cached, Saveable):
    title: str
    family: Family
    sampling: Sampling | None = None
    reveal: tuple[float, ...] | None = None
    steps: tuple[Step, ...] = ()
    enclosing: Mapping[str, str] = field(default_factory=dict)
    """Which clade lies directly within which, once the model has met a tree."""

    def changed(self, **fields: Any) -> Self:
        """The same kind of model with other fields."""
        model = object.__new__(type(self))
        model.__dict__.update(self.__getstate__(), **fields)
        return model

    def rebuilt(self, **fields: Any) -> Model:
        """A plain model with other fields, for when the name of this kind no longer fits."""
        from .model import Model

        return Model(**self.__getstate__() | fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and fingerprint(self.__getstate__()) == fingerprint(
            other.__getstate__()
        )

    def __hash__(self) -> int:
        return hash((self.title, self.labels))

    @property
    def labels(self) -> tuple[str, ...]:
        """The states that tips can show."""
        return self.family.labels

    @property
    def has_trait(self) -> bool:
        return len(self.labels) > 1

    @property
    def is_mk(self) -> bool:
        return self.family.is_mk

    @property
    def has_fossils(self) -> bool:
        return self.family.has_fossils or any(isinstance(step, Fossils) for step in self.steps)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The free parameters, each with its kind and bounds."""
        return self.constraints.parameters

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the free parameters."""
        return tuple(each.name for each in self.parameters)

    @cached_property
    def clades(self) -> dict[str, Clade]:
        clades: dict[str, Clade] = {}
        for step in self.steps:
            if isinstance(step, Split) and clades.setdefault(step.name, step.clade) != step.clade:
                raise InputError(f"Two different clades are named {step.name}. Give each its own name.")
        if len(set(clades.values())) < len(clades):
            raise InputError(f"Two of the clades {listed(clades)} are the same. Name each once.")
        return clades

    @cached_property
    def samplings(self) -> dict[str | None, Sampling]:
        """By clade, for those that have their own. The background is None."""
        found: dict[str | None, Sampling] = {} if self.sampling is None else {None: self.sampling}
        for step in self.steps:
            own = step.sampling if isinstance(step, Split) else None
            if isinstance(step, Split) and own and found.setdefault(step.name, own) != own:
                raise InputError(f"The clade {step.name} is given two different samplings. Keep one.")
        return found

    @property
    def ancestors_recorded(self) -> bool | None:
        """What the user said of sampled ancestors, if anything."""
        return next((step.ancestors for step in self.steps if isinstance(step, Fossils)), None)

    def with_clades(self, clades: Sequence[Clade]) -> Self:
        """The model with its clades, in order, named by the tips of another tree."""
        by_name = dict(zip(self.clades, clades, strict=True))
        steps = (
            replace(step, clade=by_name[step.name]) if isinstance(step, Split) else step
            for step in self.steps
        )
        return self.changed(steps=tuple(steps))

    def with_ancestors(self, recorded: bool | None) -> Self:
        """The model with the user's word on sampled ancestors replaced, unless that is None."""
        if recorded is None or not self.has_fossils:
            return self
        steps = (
            replace(step, ancestors=recorded) if isinstance(step, Fossils) else step for step in self.steps
        )
        return self.changed(steps=tuple(steps))

    def reshaped(self, shape_of: Callable[[Vary], Shape]) -> Self:
        """The model with other shapes for the rates that vary. Itself if each stays the same object."""
        steps = tuple(
            replace(step, shape=shape)
            if isinstance(step, Vary) and (shape := shape_of(step)) is not step.shape
            else step
            for step in self.steps
        )
        return self if all(map(operator.is_, steps, self.steps)) else self.changed(steps=steps)

    @cached_property
    def quantities(self) -> dict[Name, Quantity]:
        """All that the process asks for, rate by rate, before any clade, time or constraint."""
        asked: dict[Name, Value] = {}
        self._keywords(lambda name: asked.setdefault(name, parameter(str(name))))
        rank = {rate: number for number, rate in enumerate(QUANTITIES)}
        in_order = sorted(
            asked, key=lambda name: -1 if self.family.quantity(name).kind == "other" else rank[name.rate]
        )
        found = {name: self.family.quantity(name) for name in in_order}
        for step in self.steps:
            step.declare(found)
        return found

    @cached_property
    def constraints(self) -> Constraints:
        _ = self.clades, self.samplings
        return Constraints(self.quantities, [*self.family.constraints(), *self.steps], self.enclosing)

    def _keywords(self, get: Lookup) -> dict[str, Any]:
        keywords = self.family.keywords(get)
        features = [step for step in self.steps if isinstance(step, Feature)]
        if keywords.get("clades") and (features or self.clades):
            raise InputError("The function's process has clades of its own, so add all else there too.")
        for feature in features:
            feature.add(keywords, self.family, get)
        return keywords

    def _process_of(self, clade: str | None) -> Process:
        keywords = self._keywords(lambda name: self.constraints.in_clade(name, clade))
        owner = clade
        while owner is not None and owner not in self.samplings:
            owner = self.enclosing.get(owner)
        for name, values in (("sampling", self.samplings.get(owner)), ("reveal", self.reveal)):
            if isinstance(values, tuple):
                by_label = dict(zip(self.labels, values, strict=True))
                keywords[name] = [by_label[label] for label, _ in self.family.cells]
        return self.family.process_type(**keywords)

    @cached_property
    def unsampled(self) -> Process:
        """As `template`, with full sampling in place of counts of species that have not met a tree."""
        process = self._process_of(None)
        clades = {clade: self._process_of(name) for name, clade in self.clades.items()}
        return replace(process, clades=clades) if clades else process

    @cached_property
    def template(self) -> Process:
        """The process, with expressions of the free parameters for its numbers."""
        if any(isinstance(each, Richness) for each in self.samplings.values()):
            raise InputError(
                "Counts of species become fractions only on a tree. Use fit.process, or "
                "cf.Likelihood(model, tree, traits).model.process(params), or give fractions."
            )
        return self.unsampled

    @cached_property
    def formula(self) -> _core.Formula:
        """The compiled form, which takes the free parameters."""
        return compile_process(self.template, self.names)

    def process(self, params: Any) -> Process:
        """The process at these values: a dict by name, or an array in the order of `names`."""
        values = dict(zip(self.names, self.vector(params).tolist(), strict=True))
        for each in self.parameters:
            checks.number(values[each.name], each.name, *RANGES.get(each.kind, (0, np.inf)))
        return self.template.substitute(values)

    def vector(self, params: Any) -> np.ndarray:
        """The free parameters as an array. Keys may also be tied names, or patterns, which names overrule."""
        return vectors.vector(self, params)

    def free_values(self, params: Mapping[str, float]) -> dict[str, float]:
        """As `vector`, but by name, and for only those that are given."""
        return vectors.free_values(self, params)

    def values(self, params: Any) -> dict[str, float]:
        """Every named quantity at these values: free, tied, fixed and defined."""
        quantities = self.constraints.values
        free = dict(zip(self.names, self.vector(params).tolist(), strict=True))
        return dict(
            zip(map(str, quantities), map(float, evaluate([*quantities.values()], free)), strict=True)
        )

    def ordered(self, params: Any) -> np.ndarray:
        """The same point with hidden classes in order of rising turnover, where their labels can swap."""
        return vectors.ordered(self, self.vector(params))

    def tip_data(self, tree: Tree, traits: Any) -> Any:
        """The traits, matched to the tips and to this model's states."""
        if self.labels == NO_TRAIT and traits is not None and not isinstance(traits, TipData):
            raise InputError(f"{self.title} has no observed trait, so it takes no traits. Leave them out.")
        return labelled_tips(tree, traits, self.labels)

    def placed_on(self, tree: Tree, data: Any) -> Self:
        """The model with fractions in place of counts of species, and its clades nested as on this tree."""
        return placement.place(self, tree, data)

    def parts(self, data: Any) -> Iterator[tuple[float, Process, _core.Formula, TipData]]:
        """The process on each of its grids, if it has any: a weight, a template, a formula and the tips."""
        yield 1.0, self.template, self.formula, data

    def __repr__(self) -> str:
        try:
            constraints = self.constraints
        except UnfinishedError as error:
            return f"{self.title}, unfinished: {error}"
        lines = [f"{self.title} with {len(self.names)} free parameter{'' if len(self.names) == 1 else 's'}"]
        for each in self.parameters:
            natural = (each.lower, each.upper) in ((0, np.inf), (-np.inf, np.inf))
            bounds = "" if natural else f", from {each.lower:g} to {each.upper:g}"
            lines.append(f"  {listed(each.members, 4).replace(', ', ' = ')}{bounds}")
        free = {member for each in self.parameters for member in each.members}
        others = [
            f"  {name} = {value if isinstance(value, Expression) else format(value, 'g')}"
            for name, value in constraints.values.items()
            if name not in free
        ]
        return "\n".join([*lines, *(["Fixed or defined:", *others] if others else []), *self.notes()])

    def notes(self) -> list[str]:
        """What the names of the parameters do not say: sampling, clades and ages."""
        notes = [
            f"Sampling{f' in {clade}' if clade else ''}: {self._by_label(sampling)}"
            for clade, sampling in self.samplings.items()
        ]
        notes += [] if self.reveal is None else [f"Reveal: {self._by_label(self.reveal)}"]
        notes += [f"Clade {name}: {clade}" for name, clade in self.clades.items()]
        return notes + [text for step in self.steps if (text := step.note())]

    def _by_label(self, values: Sampling) -> str:
        if isinstance(values, Richness):
            return repr(values)
        pairs = zip(self.labels, values, strict=True)
        return f"{values[0]:.6g}" if len(set(values)) == 1 else listed([f"{a} {b:.6g}" for a, b in pairs])


def labelled_tips(tree: Tree, traits: Any, labels: tuple[str, ...]) -> TipData:
    """As `match_traits`, but with a single label there need be no traits."""
    if traits is None and len(labels) == 1:
        return TipData(labels, np.zeros(tree.n_tips, np.uint32), np.ones((1, 1)), np.zeros(1, bool))
    return match_traits(tree, traits, labels)
