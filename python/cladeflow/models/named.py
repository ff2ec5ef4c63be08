"""The models of the literature, each a few choices within a family."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, combinations_with_replacement, product
from typing import Any, NamedTuple, TypedDict, Unpack

from ..data.cells import cell_text
from ..data.states import join_labels, split_labels
from ..data.wording import listed
from ..errors import InputError
from . import checks
from .cladogenetic import AnyDaughters, Ranges, TwoStateDaughters
from .family import DEPENDENCE, DIVERSIFICATION, NO_TRAIT, Discrete, hidden_names
from .model import Model
from .sampling import checked_sampling, fractions
from .transitions import allowed_moves

States = Sequence[Any] | Mapping[str, Sequence[Any]]
Hidden = int | Sequence[str]


class Options(TypedDict, total=False):
    """The keywords that named models share."""

    sampling: Any
    """Required wherever there is speciation: a fraction, a dict by observed state, or `Richness`."""
    reveal: Any
    """By observed state, the chance that a sampled species' state is known."""
    rates: str
    """Either "birth_death", or "turnover" for turnover and extinction fraction."""
    transitions: Any
    """One of "free", "equal", "symmetric" or "ordered"; for several traits also "correlated" or
    "independent"; a list such as `["a->b"]`; or a matrix in which 0 forbids a change and equal numbers
    share a rate."""
    hidden_transitions: Any
    """The same for hidden classes. By default, "equal"."""
    depends: str | Mapping[str, str]
    """One of "observed", "hidden", "both" or "neither": for diversification, or in a dict by rate."""
    dual: bool
    """Allows a change of state and class at once, at the rate `dual_transition`."""
    effects: str
    """For several traits: "interactions" frees each combination, "main" adds up effects, or "none"."""


class _Observed(NamedTuple):
    labels: tuple[str, ...]
    traits: tuple[tuple[str, ...], ...] = ()


def _labels(states: Any, what: str = "states") -> tuple[str, ...]:
    labels = checks.state_names(map(cell_text, checks.sequence(states, what)), what, 2)
    if unfit := [label for label in labels if not label or "|" in label or "->" in label or "*" in label]:
        raise InputError(f"A state cannot be empty or hold |, * or ->, unlike {unfit[0]!r}. Recode it.")
    return labels


def _observed(states: Any) -> _Observed:
    if not isinstance(states, Mapping):
        return _Observed(_labels(states))
    each = [_labels(values, f"The trait {name}") for name, values in states.items()]
    if not 2 <= (count := math.prod(map(len, each))) <= checks.MAX_STATES:
        raise InputError(
            f"The traits make {count:,} states, but a model has from 2 to {checks.MAX_STATES:,}."
        )
    traits = tuple(product(*each))
    return _Observed(join_labels(traits), traits)


def _dependence(options: Options, extra: Mapping[str, str], speciation: bool) -> dict[str, str]:
    rates = checks.choice(options.get("rates", "birth_death"), "rates", Discrete.pairs)
    switches = options.get("hidden_transitions", "equal")
    depends = dict.fromkeys(Discrete.pairs[rates] if speciation else (), "both") | dict(extra)
    depends["hidden_transition"] = (
        "neither" if isinstance(switches, str) and switches == "equal" else "hidden"
    )
    if options.get("dual") not in (None, True, False):
        raise InputError(f"dual must be True or False, not {options['dual']!r}.")
    if options.get("dual"):
        depends["dual_transition"] = "neither"
    given = options.get("depends", {})
    if isinstance(given, str):
        given = dict.fromkeys(depends.keys() & DIVERSIFICATION or ["transition"], given)
    for rate, choice in checks.mapping(given, "depends").items():
        depends[checks.choice(rate, "A rate in depends", depends)] = checks.choice(
            choice, "depends", DEPENDENCE
        )
    return depends


class _Named(Model):
    def _build(
        self,
        observed: _Observed,
        hidden: Hidden,
        options: Options,
        *,
        family: type[Discrete] = Discrete,
        rates: Mapping[str, str] = {"transition": "observed"},
        lacks: Sequence[str] = (),
        title: str | None = None,
        **fields: Any,
    ) -> None:
        title, (labels, traits) = title or type(self).__name__, observed
        if not traits:
            lacks = (*lacks, "effects")
        if "transition" not in rates:
            lacks = (*lacks, "transitions", "dual")
        known = [name for name in Options.__annotations__ if name not in lacks]
        if strangers := [name for name in options if name not in known]:
            raise InputError(f"{title} has no option {strangers[0]} here. It has {listed(known)}.")
        speciation, classes = "sampling" in known, hidden_names(hidden)
        effects = checks.choice(
            options.get("effects", "interactions"), "effects", ("interactions", "main", "none")
        )
        pattern = options.get("transitions", "correlated" if traits else "free")
        depends = _dependence(options, rates, speciation)
        by_class = depends["hidden_transition"] in ("hidden", "both")
        switches = options.get("hidden_transitions", "free" if by_class else "equal")
        built = family(
            labels,
            classes,
            depends,
            allowed_moves(pattern, labels, traits) if "transition" in rates else {},
            allowed_moves(switches, classes, what="hidden_transitions"),
            switches if isinstance(switches, str) else "free",
            traits if effects == "main" else (),
            **fields,
        )
        reveal = options.get("reveal")
        Model.__init__(
            self,
            title,
            built.independent() if effects == "none" else built,
            checked_sampling(options.get("sampling"), labels) if speciation else None,
            None if reveal is None else fractions(reveal, "reveal", labels),
        )


def _two(states: States, title: str, instead: str) -> _Observed:
    observed = _observed(states)
    if len(observed.labels) != 2:
        raise InputError(f"{title} has two states, not {listed(observed.labels)}. Use {instead}.")
    return observed


class BirthDeath(_Named):
    """One rate of speciation and one of extinction, and no trait."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._build(
            _Observed(NO_TRAIT), 1, options, rates={}, lacks=["reveal", "hidden_transitions", "depends"]
        )


class Mk(_Named):
    """A trait that evolves on a given tree. With hidden classes, each has its own rates of change."""

    def __init__(self, states: States, *, hidden: Hidden = 1, **options: Unpack[Options]) -> None:
        lacks = ["sampling", "rates", "effects"]
        self._build(_observed(states), hidden, options, rates={"transition": "both"}, lacks=lacks)


class BiSSE(_Named):
    """Two states, each with its own rates (Maddison, Midford & Otto 2007)."""

    def __init__(self, states: States = ("0", "1"), **options: Unpack[Options]) -> None:
        self._build(_two(states, "BiSSE", "MuSSE"), 1, options)


class MuSSE(_Named):
    """Any number of states, or a dict with the states of each of several traits (FitzJohn 2012)."""

    def __init__(self, states: States, **options: Unpack[Options]) -> None:
        self._build(_observed(states), 1, options)


class HiSSE(_Named):
    """Diversification depends on the state and on a hidden class (Beaulieu & O'Meara 2016)."""

    def __init__(self, states: States = ("0", "1"), hidden: Hidden = 2, **options: Unpack[Options]) -> None:
        self._build(_observed(states), hidden, options)


class CID(_Named):
    """The character-independent model: diversification depends on a hidden class alone."""

    def __init__(self, states: States = ("0", "1"), hidden: Hidden = 2, **options: Unpack[Options]) -> None:
        self._build(_observed(states), hidden, options, title=f"CID-{len(hidden_names(hidden))}")
        object.__setattr__(self, "family", self.family.independent())


class MiSSE(_Named):
    """Hidden classes and no trait. By default each has its own turnover, and they share one fraction."""

    def __init__(self, hidden: Hidden = 2, **options: Unpack[Options]) -> None:
        depends = options.get("depends", {})
        if options.setdefault("rates", "turnover") == "turnover" and isinstance(depends, Mapping):
            options["depends"] = {"extinction_fraction": "neither", **depends}
        title = f"MiSSE-{len(hidden_names(hidden))}"
        self._build(_Observed(NO_TRAIT), hidden, options, rates={}, lacks=["reveal"], title=title)


class MuHiSSE(_Named):
    """HiSSE for several traits, which change one at a time (Nakov, Beaulieu & Alverson 2019).

    Args:
        states: A dict with the states of each trait, or the combinations of two, as in "01" or "wet_tall".
    """

    def __init__(
        self, states: States = ("00", "01", "10", "11"), hidden: Hidden = 2, **options: Unpack[Options]
    ) -> None:
        labels, traits = _observed(states)
        traits = traits or tuple(split_labels(labels, 2) or ())
        if options.get("effects") == "main" and set(traits) != set(
            product(*map(set, zip(*traits, strict=True)))
        ):
            raise InputError("Main effects need every combination of the traits among the states.")
        self._build(_Observed(labels, traits), hidden, options)


class SecSSE(_Named):
    """Examined and concealed states, by default as many of each (Herrera-Alsina et al. 2019).

    `depends="observed"`, `"hidden"` and `"neither"` give that paper's ETD, CTD and CR models.
    """

    def __init__(self, states: States, hidden: Hidden | None = None, **options: Unpack[Options]) -> None:
        observed = _observed(states)
        self._build(observed, len(observed.labels) if hidden is None else hidden, options)


class BiSSEness(_Named):
    """BiSSE in which speciation may change the state (Magnuson-Ford & Otto 2012).

    `change` is the chance that it does, and `asymmetry` the chance that only one daughter then changes.
    """

    def __init__(
        self, states: States = ("0", "1"), *, hidden: Hidden = 1, **options: Unpack[Options]
    ) -> None:
        rates = dict.fromkeys(["change", "asymmetry", "transition"], "observed")
        self._build(
            _two(states, "BiSSEness", "ClaSSE"), hidden, options, family=TwoStateDaughters, rates=rates
        )


class ClaSSE(_Named):
    """Any states for the daughters of any parent (Goldberg & Igić 2012).

    `birth[a]` is speciation with no change, and `cladogenesis[a->a,b]` each other kind.

    Args:
        events: The other kinds to allow, each as `(parent, left, right)`. By default, all.
    """

    def __init__(
        self,
        states: States,
        *,
        events: Sequence[Sequence[Any]] | None = None,
        hidden: Hidden = 1,
        **options: Unpack[Options],
    ) -> None:
        observed = _observed(states)
        labels = observed.labels
        if events is None:
            checks.quantity_count(len(labels) ** 2 * (len(labels) + 1) // 2 * len(hidden_names(hidden)))
            events = [(each, *pair) for each in labels for pair in combinations_with_replacement(labels, 2)]
        changes: dict[Any, None] = {}
        for event in checks.sequence(events, "events"):
            names = [cell_text(name) for name in checks.sequence(event, "Each event")]
            if len(names) != 3 or not set(names) <= set(labels):
                raise InputError(f"The event {event!r} must be three of the states {listed(labels)}.")
            if len(set(names)) > 1:
                changes[(names[0], *sorted(names[1:], key=labels.index))] = None
        rates = {"cladogenesis": "both", "transition": "observed"}
        self._build(
            observed,
            hidden,
            options,
            family=AnyDaughters,
            rates=rates,
            lacks=["rates"],
            events=tuple(changes),
        )


class GeoSSE(_Named):
    """Ranges over two or more regions (Goldberg, Lancaster & Ree 2011). A tip's range is written "A+B".

    Args:
        regions: The regions; or the ranges themselves, which are then the only ones allowed.
        max_range: The most regions that a species can occupy.
    """

    def __init__(
        self,
        regions: Sequence[Any] = ("A", "B"),
        *,
        max_range: int | None = None,
        hidden: Hidden = 1,
        **options: Unpack[Options],
    ) -> None:
        given = [[part.strip() for part in label.split("+")] for label in _labels(regions, "regions")]
        singles = [parts[0] for parts in given if len(parts) == 1]
        names = _labels(
            list(dict.fromkeys([*singles, *(part for parts in given for part in parts)])), "regions"
        )
        widest = len(names) if max_range is None else checks.whole_number(max_range, "max_range", 2)
        sizes = range(2, min(widest, len(names)) + 1)
        wide = [tuple(sorted(set(parts), key=names.index)) for parts in given if len(parts) in sizes]
        events = [2 ** len(parts) for parts in wide] or [
            math.comb(len(names), size) * 2**size for size in sizes
        ]
        checks.quantity_count(sum(events) * len(hidden_names(hidden)))
        ranges = wide or [parts for size in sizes for parts in combinations(names, size)]
        labels = checks.state_names([*names, *map("+".join, ranges)], "The list of ranges")
        rates = {"vicariance": "both", "dispersal": "observed"}
        self._build(_Observed(labels), hidden, options, family=Ranges, rates=rates)


class GeoHiSSE(GeoSSE):
    """GeoSSE with hidden classes (Caetano, O'Meara & Beaulieu 2018)."""

    def __init__(
        self,
        regions: Sequence[Any] = ("A", "B"),
        hidden: Hidden = 2,
        *,
        max_range: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(regions, max_range=max_range, hidden=hidden, **options)
