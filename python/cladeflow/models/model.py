"""A model: a map from named parameters to a process, and the methods that every model has."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from ..data.wording import listed
from ..errors import InputError
from . import checks, nesting, rates, transitions
from .clades import Clade
from .definitions import parse_definition
from .family import DEPENDENCE
from .names import BACKGROUND, Pattern, UnfinishedError
from .parameters import own_quantity
from .recipe import Recipe
from .sampling import checked_sampling
from .shapes import Shape, Trend
from .steps import Bound, Declare, Define, Fossils, Miscoding, PulseAt, Split, Step, Tie, Vary


class Model(Recipe):
    """Named parameters, and the process that they give. Each method returns a new model.

    Parameters are named `rate[state/hidden]@clade.coefficient`. In a pattern, `*` stands for any text, `[*]`
    for every state and class, and a part left out means "within each", whatever the order of the calls.
    """

    def _with(self, *steps: Step) -> Self:
        model = self.changed(steps=(*self.steps, *steps))
        with suppress(UnfinishedError):
            _ = model.constraints
        return model

    def tie(self, *patterns: str) -> Self:
        """Makes these parameters one, as in `tie("death[*]")` or `tie("birth[a]", "birth[b]")`.

        It takes the name of the first of them in the model's order.
        """
        if len(patterns) == 1 and not isinstance(patterns[0], str):
            return self.tie(*checks.sequence(patterns[0], "What is tied"))
        if not patterns:
            raise InputError('Name the parameters to tie, as in tie("death[*]").')
        return self._with(Tie(tuple(map(Pattern.parse, patterns))))

    def fix(self, values: Mapping[str, Any]) -> Self:
        """Holds parameters at numbers. A rate may also be held at `Steps` or `Linear`.

        A name with a clade overrules the same name without, so that `fix(fit.params)` holds each at its own.
        """
        return self._with(*_fixes(self._by_clade(checks.mapping(values, "What is fixed"))))

    def _by_clade(self, given: dict[str, Any]) -> dict[str, Any]:
        """With each name that is also given for a clade spelt out for the other clades."""
        patterns = {Pattern.parse(key): value for key, value in given.items()}
        overruled = {each._replace(clade=None) for each in patterns if each.clade} & patterns.keys()
        if not overruled:
            return given
        for plain in sorted(overruled, key=str):
            value = patterns.pop(plain)
            for clade in (BACKGROUND, *self.clades):
                if clade == BACKGROUND or str(plain._replace(clade=clade)) in self.names:
                    patterns.setdefault(plain._replace(clade=clade), value)
        return {str(pattern): value for pattern, value in patterns.items()}

    def bound(self, bounds: Mapping[str, Any]) -> Self:
        """Keeps free parameters within `(lower, upper)` in fits and posteriors. None is no bound."""
        pairs = checks.mapping(bounds, "What is bounded").items()
        return self._with(*(Bound((Pattern.parse(key),), *checks.interval(pair, key)) for key, pair in pairs))

    def define(self, pattern: str, expression: str, *, new: Mapping[str, float] | None = None) -> Self:
        """Computes parameters from others, as in `define("death", "0.5 * birth")`.

        Args:
            expression: Names, numbers, `age`, `+ - * / ^`, exp, log, sqrt, abs, sin, cos, tanh, min and max.
            new: Further free parameters that the expression uses, each with its start. One that starts
                above 0 stays at or above 0.
        """
        declared = [
            Declare(checks.identifier(name, "The parameter"), own_quantity(checks.number(start, name)))
            for name, start in checks.mapping(new or {}, "new").items()
        ]
        return self._with(*declared, Define((Pattern.parse(pattern),), parse_definition(expression)))

    def split(
        self, clades: Mapping[str, Clade], *patterns: str, sampling: Mapping[str, Any] | None = None
    ) -> Self:
        """Gives each clade its own copy of these parameters, named `@clade`. The rest is `@background`.

        Args:
            sampling: By clade, its own fraction or `Richness`.
        """
        clades, sampling = checks.mapping(clades, "The clades"), checks.mapping(sampling or {}, "sampling")
        if len(patterns) == 1 and not isinstance(patterns[0], str):
            patterns = tuple(checks.sequence(patterns[0], "What is split"))
        if strangers := sampling.keys() - clades.keys():
            raise InputError(f"sampling is by clade, but names {listed(sorted(strangers))}.")
        if sampling:
            self._needs_speciation("Sampling")
        chosen = tuple(map(Pattern.parse, patterns))
        if any(pattern.clade for pattern in chosen):
            raise InputError("What is split cannot name a clade. Give the inner clade by its own tips.")
        steps = []
        for name, clade in clades.items():
            if checks.identifier(name, "The clade") == BACKGROUND:
                raise InputError(f"{BACKGROUND} is the name of all outside the clades. Choose another.")
            if not chosen and name not in sampling:
                raise InputError(f'Say what differs in {name}: parameters such as "birth", or sampling=.')
            own = checked_sampling(sampling[name], self.labels) if name in sampling else None
            steps.append(Split(chosen, name, clade if isinstance(clade, Clade) else Clade(clade), own))
        if not steps:
            raise InputError("Name at least one clade, as in {'rosids': cf.Clade(['tip a', 'tip b'])}.")
        return self._with(*steps)

    def vary(self, pattern: str, shape: Shape | rates.Piecewise | Callable[..., Any]) -> Self:
        """Lets rates follow `Epochs`, `Knots`, a `Trend`, or a function of age and coefficients."""
        if isinstance(shape, rates.Piecewise):
            return self.fix({pattern: shape})
        if not isinstance(shape, Shape) and not callable(shape):
            raise InputError(f"A rate varies by cf.Epochs, cf.Knots, cf.Trend or a function, not {shape!r}.")
        return self._with(
            Vary((Pattern.parse(pattern),), shape if isinstance(shape, Shape) else Trend(shape))
        )

    def pulse(
        self,
        name: str,
        age: float,
        *,
        survival: Any = None,
        transition: Any = None,
        hidden: bool = False,
        depends: str = "neither",
    ) -> Self:
        """Adds a mass extinction, with the parameter `survival.name`, or an instant change of state.

        A node of exactly this age lies on the older side, so both of its daughters meet the pulse.

        Args:
            survival: A chance to hold it at, or True to fit it. By default it is fitted, unless the pulse
                has `transition` or `hidden`.
            transition: True, or a pattern like a model's `transitions`. Adds the chances `jump[a->b].name`.
            hidden: Adds `hidden_jump.name`, the chance of moving to another hidden class, each alike.
            depends: What survival depends on: "observed", "hidden", "both" or "neither".
        """
        name, age = checks.identifier(name, "The pulse"), checks.number(age, "The age of a pulse", 0)
        jumps: transitions.Moves = {}
        if transition is not None and transition is not False:
            self._needs_trait("A change of state")
            jumps = transitions.allowed_moves("free" if transition is True else transition, self.labels)
        if not isinstance(hidden, bool) or (hidden and len(self.family.hidden) < 2):
            raise InputError("A pulse's hidden is True or False, and True needs two or more hidden classes.")
        kills = not (jumps or hidden) if survival is None else survival is not False
        if kills:
            self._needs_speciation("A mass extinction")
        if age == 0 or not (kills or jumps or hidden):
            raise InputError("A pulse must be older than the present, and either kill or change states.")
        if any(isinstance(step, PulseAt) and (step.name == name or step.age == age) for step in self.steps):
            raise InputError(f"The model has a pulse named {name} or at age {age:g}. Give each its own.")
        fixed = (
            [] if survival is None or isinstance(survival, bool) else _fixes({f"survival.{name}": survival})
        )
        pulse = PulseAt(checks.choice(depends, "depends", DEPENDENCE), name, age, kills, jumps, hidden)
        return self._with(pulse, *fixed, *transitions.ties(jumps, "jump", coefficient=name))

    def fossils(
        self, *, removal: float | None = 0.0, ancestors: bool | None = None, depends: str = "observed"
    ) -> Self:
        """Takes tips above the present as samples through time, with the parameter `fossil_rate`.

        Args:
            removal: The chance that sampling ends a lineage, or None to fit it.
            ancestors: Whether the tree shows every sampled ancestor, as a tip on an edge of length 0. By
                default it does if it has any. If not, the likelihood allows for those that it leaves out.
            depends: What the rate and removal depend on: "observed", "hidden", "both" or "neither".
        """
        self._needs_speciation("Fossil sampling")
        removal = None if removal is None else checks.number(removal, "removal", 0, 1)
        if self.has_fossils:
            raise InputError("The model has fossils already.")
        if ancestors not in (None, True, False):
            raise InputError(f"ancestors must be True, False or None, not {ancestors!r}.")
        return self._with(Fossils(checks.choice(depends, "depends", DEPENDENCE), removal, ancestors))

    def miscoding(self, *, depends: str = "neither") -> Self:
        """Adds the parameter `miscoding`: the chance that a known tip shows another state, each alike."""
        self._needs_trait("Miscoding")
        if any(isinstance(step, Miscoding) for step in self.steps):
            raise InputError("The model has miscoding already.")
        return self._with(Miscoding(checks.choice(depends, "depends", DEPENDENCE)))

    def null(self, hidden: int | None = None) -> Model:
        """The character-independent null: the trait evolves as before, and hidden classes set the rates.

        Constraints that name a state's diversification are left out, and every other step is kept.

        Args:
            hidden: The number of classes. By default it is the model's number of states, so that both have
                as many rates. With 1, diversification is the same everywhere.
        """
        count = len(self.family.cells) if hidden is None else checks.whole_number(hidden, "hidden", 1)
        return nesting.null(self, count)

    def simpler(self) -> tuple[Model, ...]:
        """Models of the same data that are one step simpler, whose fits make good starts for this one."""
        return self._simpler

    @cached_property
    def _simpler(self) -> tuple[Model, ...]:
        return tuple(each for each in nesting.simpler(self) if len(each.names) < len(self.names))

    def start_from(self, other: Model, params: Any) -> dict[str, float]:
        """Values that give another model's process, as nearly as names and bounds allow.

        Parameters of which the other says nothing get the value at which they have no effect, or are left
        out if there is none.
        """
        return nesting.start_from(self, other, params)

    def _needs_speciation(self, what: str) -> None:
        if self.is_mk:
            raise InputError(f"{what} needs speciation. Mk takes the tree as given: use MuSSE in its place.")

    def _needs_trait(self, what: str) -> None:
        if len(self.labels) < 2:
            raise InputError(
                f"{what} needs an observed trait with two or more states, and this model has none."
            )


def _fixes(values: Any) -> list[Define]:
    return [
        Define(
            (Pattern.parse(key),),
            rates.scalar(value, key) if isinstance(value, rates.Piecewise) else checks.number(value, key),
        )
        for key, value in checks.mapping(values, "What is fixed").items()
    ]
