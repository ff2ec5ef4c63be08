"""QuaSSE: speciation and extinction that depend on a continuous trait (FitzJohn 2010)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from ..data import TipData, Tree
from ..data.traits import as_traits
from ..data.values import TipValues
from ..errors import InputError
from . import checks, named, nesting
from .brownian import Motion
from .companion import companion
from .diffusing import ANY_GRID, Diffusing, GridProcess
from .expressions import evaluate, parameter_names
from .family import NO_TRAIT
from .grids import NO_DEMAND, Demand, Grid, Gridding
from .model import Model
from .names import BACKGROUND, Name, Pattern
from .parameters import Parameter, Quantity, Search
from .process import Process
from .responses import Response
from .sampling import checked_sampling
from .steps import Bound, Define, Lookup

if TYPE_CHECKING:
    import pandas as pd

_STEEPEST = 3.0
_NARROWEST = 0.8
"""Per coarse step, and in coarse steps: the sharpest sigmoid and hump that a grid can follow."""
_FURTHEST_DRIFT = 3, 10
"""From the root to the present, in standard deviations of the tips' values: without fossils, and with."""
_MOST_CLASSES = 4


class QuaSSE(Model):
    """A continuous trait that moves by Brownian motion, and sets the rates of speciation and extinction.

    Args:
        birth: "constant", "linear", "sigmoid", "humped", or a function `f(x, a=0.1, b=0.0)` of the trait,
            whose other arguments are fitted from their defaults.
        death: The same for extinction.
        sampling: The share of living species that are in the tree, or `Richness`.
        error: The standard deviation of the measurement error: one number, values by tip name, or the name
            of a column in the table of traits.
        drift: Whether to fit the mean change per unit of time, which is otherwise 0.
        hidden: The number of hidden classes, up to 4. Each has its own levels of birth and death, and they
            share the shape of the response.
        step: The spacing of the grid. By default the data choose it, and a fit refines it.
        jumps: Whether one daughter's value jumps at each speciation, with the fitted `jump_variance`.
        states: Those of a discrete trait, or a dict with the states of several. Each has its own levels of
            birth and death. Its column follows that of the continuous trait.
        discrete: The model of those states: "MuSSE", "BiSSEness", "ClaSSE" or "GeoSSE".
        options: That model's, such as `transitions`, `depends` and `reveal`.
    """

    family: Diffusing

    def __init__(
        self,
        birth: str | Callable[..., Any] = "sigmoid",
        death: str | Callable[..., Any] = "constant",
        *,
        sampling: Any = None,
        error: Any = 0.0,
        drift: bool = False,
        hidden: int = 1,
        step: float | None = None,
        jumps: bool = False,
        states: named.States | None = None,
        discrete: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(drift, bool):
            raise InputError(
                f'drift is True or False, not {drift!r}. To set it, use .fix({{"drift": 0.01}}).'
            )
        if not isinstance(jumps, bool):
            raise InputError(f"jumps is True or False, not {jumps!r}. To set their size, fix jump_variance.")
        if step is not None and checks.number(step, "step", 0) == 0:
            raise InputError("step must be above 0.")
        hidden = checks.whole_number(hidden, "hidden", 1, _MOST_CLASSES)
        beside, reveal = companion(states, discrete, hidden, sampling, options)
        family = Diffusing(
            labels=beside.labels,
            hidden=beside.hidden,
            discrete=beside,
            birth=Response.of("birth", birth),
            death=Response.of("death", death),
            drifts=drift,
            error=_checked_error(error),
            step=step,
            jumps=jumps,
        )
        responses = (family.birth, family.death)
        parts = [f"{each.title} {each.rate}" for each in responses if each.form != "constant"] or ["constant"]
        parts += ["jumps"] * jumps + [f"{len(family.labels)} states"] * (states is not None)
        parts += [f"{hidden} classes"] * (hidden > 1)
        title = f"QuaSSE ({', '.join(parts)})"
        super().__init__(title, family, checked_sampling(sampling, family.labels), reveal)

    def rebuilt(self, **fields: Any) -> Self:
        return self.changed(**fields)

    def with_family(self, **fields: Any) -> Self:
        return self.changed(family=replace(self.family, **fields))

    @property
    def has_trait(self) -> bool:
        return True

    @property
    def has_states(self) -> bool:
        """Whether a discrete trait is observed too."""
        return self.labels != NO_TRAIT

    @cached_property
    def quantities(self) -> dict[Name, Quantity]:
        """With what shapes each rate beside its levels. Every grid has the same, and a small one is quick."""
        if self.family.grid != ANY_GRID:
            return self.on_grid(ANY_GRID).quantities
        found, order = super().quantities, ("birth", "death", "diffusion", "drift", "jump")
        rank = {rate: number for number, rate in enumerate(order)}

        def place(name: Name) -> tuple[int, bool]:
            rate, _, role = name.rate.partition("_")
            return (len(order) if name.coefficient else rank.get(rate, len(order))), bool(role)

        return {name: found[name] for name in sorted(found, key=place)}

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """Once the model has met its data, each starts and is searched for on the scale of the trait."""
        gridding, free = self.family.gridding, self.constraints.parameters
        return free if gridding is None else tuple(self._scaled(each, gridding) for each in free)

    def _scaled(self, each: Parameter, gridding: Gridding) -> Parameter:
        centre, spread, age, diffusion = gridding.centre, gridding.spread, gridding.age, gridding.diffusion
        rate, _, role = each.parts.rate.partition("_")
        response = {"birth": self.family.birth, "death": self.family.death}.get(rate)
        slope = 3 / (spread * age)
        if each.kind in ("birth", "death") and response and response.form == "linear":
            size = slope * (spread + abs(centre))
            return replace(
                each, search=Search(0.0, size, -1e4 * size, 1e4 * size).within(each.lower, each.upper)
            )
        if each.kind != "other" or (response and callable(response.form)):
            return each
        # Jumps can stand in for all of the diffusion, but a grid cannot carry a drift without any.
        jumps, jump = self.family.jumps, gridding.jump
        least = 0.0 if jumps and not self.family.drifts else diffusion / 1e4
        drift = _FURTHEST_DRIFT[self.has_fossils] * spread / age
        usual = {
            "diffusion": Search(
                min(diffusion, jump * gridding.splits) / 2 if jumps else diffusion,
                diffusion,
                least,
                diffusion * 100,
            ),
            "jump_variance": Search(jump / 2, jump, 0.0, 10 * jump),
            "drift": Search(0.0, spread / age, -drift, drift),
            "slope": Search(0.0, slope, -1e4 * slope, 1e4 * slope),
            "midpoint": Search(centre, spread, centre - 5 * spread, centre + 5 * spread),
            "steepness": Search(3 / spread, 3 / spread, 0.1 / spread, _STEEPEST / gridding.resolution),
            "width": Search(spread / 2, spread / 2, _NARROWEST * gridding.resolution, 10 * spread),
        }
        if (search := usual.get(role if response else each.parts.rate)) is None:
            return each
        search = search.within(each.lower, each.upper)
        return replace(each, start=search.start, search=search)

    def tip_data(self, tree: Tree, traits: Any) -> TipValues:
        return TipValues.of(tree, traits, self.family.error, self.labels if self.has_states else ())

    def placed_on(self, tree: Tree, data: Any) -> Self:
        model = super().placed_on(tree, data.states or super().tip_data(tree, None))
        family = model.family
        choose = partial(
            Gridding.choose,
            tree,
            data,
            step=family.step,
            origin=family.origin,
            states=len(family.discrete_states),
        )
        demand = family.demand if model.names else model.demand(np.empty(0), tree.root_age)
        gridding = choose(demand._replace(fits_jump=model.fits_jump))
        if model.names and demand == NO_DEMAND:  # Parameters that are fixed may ask for more.
            starts = [each.start or 0.0 for each in model.with_family(gridding=gridding).parameters]
            # With no estimate to go by, the jumps may be of any size that a posterior reaches.
            gridding = choose(model.demand(np.array(starts), tree.root_age)._replace(jump_room=1.0))
        gridding = gridding.rough() if family.is_rough else gridding
        return model.with_family(gridding=gridding, grid=gridding.fine)

    @property
    def gridding(self) -> Gridding:
        if self.family.gridding is None:
            raise InputError("The data choose the grid. Use fit.model, or cf.Likelihood(...).model.")
        return self.family.gridding

    def lookup(self, clade: str | None) -> Lookup:
        return partial(self.constraints.in_clade, clade=clade)

    @cached_property
    def motions(self) -> dict[str | None, Motion]:
        """In the background, and then in each clade."""
        return {clade: self.family.motion(self.lookup(clade)) for clade in (None, *self.clades)}

    @property
    def fits_jump(self) -> bool:
        return bool(parameter_names(each.jump for each in self.motions.values()))

    def demand(self, x: np.ndarray, age: float) -> Demand:
        """What these parameters ask of a grid, on a tree of this age."""
        values, count = dict(zip(self.names, x.tolist(), strict=True)), 64
        ages, variances, shifts, steps = (np.arange(count) + 0.5) * age / count, [], [0.0], [math.inf]
        jumps: list[float] = []
        for motion in self.motions.values():
            diffusion, drift, jump = (
                np.broadcast_to(each, count) for each in evaluate([*motion], values, ages)
            )
            jumps += jump.tolist()
            variances.append(float(diffusion.mean() * age))
            if pace := np.abs(drift).mean():  # A step must be short for diffusion to outweigh drift over it.
                steps.append(max(float(0.5 * diffusion.mean() / pace), 1e-300))
            shifts += np.cumsum(drift * age / count).tolist()
        least = min(variances) + (max(jumps) > 0 and not any(shifts)) * 1e-300
        if not (np.isfinite([*variances, *shifts, *jumps]).all() and least > 0 and min(jumps) >= 0):
            raise InputError(
                "The diffusion must be above 0, unless the trait has jumps and no drift. All three must be "
                "finite, and jump_variance at least 0."
            )
        for name, value in zip(self.constraints.values, self.values(x).values(), strict=True):
            if name.rate in ("birth_steepness", "death_steepness") and value > 0:
                steps.append(_STEEPEST / value)
            elif name.rate in ("birth_width", "death_width") and value > 0:
                steps.append(value / _NARROWEST)
        return Demand(
            max(variances),
            min(variances),
            max(shifts),
            -min(shifts),
            min(steps),
            self.family.demand.refinements,
            max(jumps),
            self.fits_jump,
        )

    def refined(self, x: np.ndarray) -> Self:
        """The model with a grid that is finer and wider, and suits these parameters."""
        demand = self.demand(x, self.gridding.age)
        return self.with_family(demand=demand._replace(refinements=demand.refinements + 1), grid_error=None)

    def on_grid(self, grid: Grid) -> Self:
        return self if grid == self.family.grid else self.with_family(grid=grid)

    def parts(self, data: Any) -> Iterator[tuple[float, Process, _core.Formula, TipData]]:
        for weight, grid in self.gridding.weighted:
            model = self.on_grid(grid)
            yield weight, model.template, model.formula, self.gridding.tips(grid, data)

    def process(self, params: Any) -> ContinuousProcess:
        fixes = []
        for each, value in zip(self.constraints.parameters, self.vector(params).tolist(), strict=True):
            pattern = Pattern.parse(each.name)
            fixes.append(
                Define(
                    (pattern._replace(clade=pattern.clade or BACKGROUND),), checks.number(value, each.name)
                )
            )
        steps = [step for step in self.steps if not isinstance(step, Bound)]
        model = self.changed(steps=(*steps, *fixes))
        return ContinuousProcess(**model.template.__getstate__(), model=model)

    def null(self, hidden: int | None = None) -> Model:
        """The traits evolve as before, and affect no rate.

        Args:
            hidden: The number of hidden classes, which set the rates. By default 2. With 1, diversification
                is the same everywhere.
        """
        count = 2 if hidden is None else checks.whole_number(hidden, "hidden", 1, _MOST_CLASSES)
        return nesting.null(self.with_family(demand=NO_DEMAND, grid_error=None), count)

    def simpler(self) -> tuple[Model, ...]:
        plainer = [self.null(1)] if self.family.hidden == ("A",) else []
        if self.family.jumps:
            family = replace(self.family, jumps=False, demand=NO_DEMAND, grid_error=None)
            plainer.append(nesting.carried_over(self, family, self.steps, self.title.replace(", jumps", "")))
        return (*super().simpler(), *(each for each in plainer if len(each.names) < len(self.names)))

    def discrete_part(self) -> Model:
        """The model of the states alone, with constant rates in place of the curves."""
        plain = Model(**self.__getstate__())
        return nesting.carried_over(plain, self.family.at_a_point, self.steps, self.title)

    @property
    def responds(self) -> bool:
        """Whether birth or death can differ between values of the continuous trait."""
        family, points = self.family, self.family.grid.points.tolist()
        return any(
            len(set(map(repr, map(family.curve(self.lookup(clade), name), points)))) > 1
            for clade in self.motions
            for name in family.rate_names
        )

    def _needs_trait(self, what: str) -> None:
        if not self.has_states:
            raise InputError(
                f"{what} needs discrete states. A continuous trait diffuses, and is recorded with error=. "
                "For a discrete trait beside it, give states=."
            )

    def notes(self) -> list[str]:
        gridding, error = self.family.gridding, self.family.grid_error
        checked = "" if error is None else f"; another changes the log-likelihood by {error:.1g}"
        return super().notes() + ([f"Grid: {gridding}{checked}"] if gridding else [])


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousProcess(GridProcess):
    """QuaSSE at some values. Its states are the points of a grid, but each analysis picks its own."""

    model: QuaSSE = field(kw_only=True)
    """With every parameter fixed."""

    def rates(self, values: ArrayLike, *, age: float = 0.0, clade: str | None = None) -> pd.DataFrame:
        """`birth` and `death` at these values of the trait. States and classes may have a pair each."""
        import pandas as pd

        points = [checks.number(value, "A value of the trait") for value in np.ravel(values).tolist()]
        family, age = self.model.family, checks.number(age, "age", 0)
        get = self.model.lookup(clade and checks.choice(clade, "clade", self.model.clades))
        columns = {
            str(name): evaluate([*map(family.curve(get, name), points)], {}, age)
            for name in family.rate_names
        }
        return pd.DataFrame(columns, pd.Index(points, name="trait"), dtype=float)

    def with_values(self, values: list[Any]) -> Process:
        return GridProcess(**{each.name: getattr(self, each.name) for each in fields(Process)}).with_values(
            values
        )

    def __repr__(self) -> str:
        values = ", ".join(f"{name} {value:.6g}" for name, value in self.model.values({}).items())
        return f"<Process of {self.model.title}: {values}>"


def _checked_error(error: Any) -> Any:
    if isinstance(error, Real) or error is None:
        return checks.number(error, "error, a standard deviation,", 0)
    return error if isinstance(error, str) else as_traits(error)
