"""One fit to several clades that share some of their parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from ..data.cautions import cautions
from ..errors import InputError
from ..histories.history import History
from ..histories.source import Source
from ..likelihood.likelihood import Likelihood
from ..models import checks
from ..models.expressions import Value, parameter, substitute
from ..models.names import Name, NameIndex, Pattern
from ..models.parameters import Parameter
from ..models.process import Process
from ..runtime import PathLike, start_run
from ..search.refinement import maximise_refined
from ..search.search import maximise
from ..search.space import Problem
from .estimate import Estimate
from .fitting import conventions, warn_unless_converged
from .quantities import Vocabulary, derived_rates


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(Estimate):
    """A shared parameter keeps its name, and each other one ends in `@clade`."""

    clades: Mapping[str, Mapping[str, Any]]
    """What the likelihood of each was made from."""
    shared: tuple[str, ...]

    @cached_property
    def likelihoods(self) -> dict[str, Likelihood]:
        return {name: Likelihood(**inputs) for name, inputs in self.clades.items()}

    @cached_property
    def problem(self) -> Problem:
        return _joined(self.likelihoods, self.shared)

    @property
    def n_tips(self) -> int:
        return sum(inputs["tree"].n_tips for inputs in self.clades.values())

    @property
    def cautions(self) -> tuple[str, ...]:
        return cautions(self.n_tips, *(inputs["traits"] for inputs in self.clades.values()))

    @property
    def processes(self) -> dict[str, Process]:
        """The process of each clade at the estimates."""
        places = zip(self.clades, self.problem.at(self.x), strict=True)
        return {name: each.model.process(own) for name, (each, own) in places}

    @cached_property
    def histories(self) -> dict[str, History]:
        """States, rates and events on the tree of each clade, at the estimates."""
        places = zip(self.clades, self.problem.at(self.x), strict=True)
        return {name: History((Source.at(each, [own]),)) for name, (each, own) in places}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        own: dict[Name, Value] = {
            name: parameter(each.name) for each in self.problem.parameters for name in each.members
        }
        derived: dict[Name, Value] = {}
        for (clade, each), slots in zip(self.likelihoods.items(), self.problem.slots, strict=True):
            renamed = {
                name: parameter(self.names[slot]) for name, slot in zip(each.names, slots, strict=True)
            }
            for found, values in ((own, each.model.constraints.values), (derived, derived_rates(each.model))):
                for name, value in zip(values, substitute([*values.values()], renamed), strict=True):
                    if found is derived or name not in own:
                        found[_within(name, clade)] = value
        return Vocabulary(own, derived)

    def _heading(self) -> list[str]:
        lines = [
            f"Joint fit to {len(self.clades)} clades with {self.n_tips:,} tips, "
            f"sharing {', '.join(self.shared) or 'nothing'}"
        ]
        for name, each in self.likelihoods.items():
            lines.append(
                "; ".join([f"{name}: {each.model.title} on {each.tree.n_tips:,} tips", *conventions(each)])
            )
        return lines


def fit_jointly(
    clades: Mapping[str, Likelihood],
    *,
    shared: str | Iterable[str],
    starts: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> JointFit:
    """Maximises the sum of several log-likelihoods. The other keywords are those of `fit`.

    Args:
        clades: By name, a `Likelihood` with the clade's own model, sampling, tree and traits. The trees must
            be in one unit of time, and must not overlap.
        shared: Patterns of the parameters that are the same in every clade that has them, or "*" for all.
    """
    clades = checks.mapping(clades, "The clades")
    if len(clades) < 2 or not all(isinstance(each, Likelihood) for each in clades.values()):
        raise InputError(
            "Give two or more clades, in a dict from name to cf.Likelihood(model, tree, traits)."
        )
    inputs = {checks.identifier(name, "The clade"): _inputs(each) for name, each in clades.items()}
    patterns = (shared,) if isinstance(shared, str) else tuple(shared)

    def joined(likelihoods: Sequence[Likelihood]) -> Problem:
        return _joined(dict(zip(inputs, likelihoods, strict=True)), patterns)

    given = joined([Likelihood(**each, threads=threads) for each in inputs.values()]).likelihoods
    opened, seed = start_run(checkpoint, seed, clades=inputs, shared=patterns, starts=starts)
    search = partial(
        maximise, starts=starts, seed=seed, threads=threads, executor=executor, checkpoint=opened
    )
    problem, optimum = maximise_refined(given, joined, search)
    likelihoods = dict(zip(inputs, problem.likelihoods, strict=True))
    fitted = {name: _inputs(each) for name, each in likelihoods.items()}
    result = JointFit(tuple(each.name for each in problem.parameters), optimum, seed, fitted, patterns)
    vars(result).update(likelihoods=likelihoods, problem=problem)
    warn_unless_converged(result)
    return result


def _inputs(likelihood: Likelihood) -> dict[str, Any]:
    return {
        "model": likelihood.model,
        "tree": likelihood.tree,
        "traits": likelihood.data,
        "root": likelihood.root,
    }


def _within(name: Name, clade: str) -> Name:
    return name._replace(clade=clade if name.clade is None else f"{clade}_{name.clade}")


def _joined(likelihoods: Mapping[str, Likelihood], shared: tuple[str, ...]) -> Problem:
    everyone = [each for likelihood in likelihoods.values() for each in likelihood.model.parameters]
    index = NameIndex(dict.fromkeys(name for each in everyone for name in each.members))
    chosen = {name for text in shared for name in index.select(Pattern.parse(text)).names}
    joined: dict[str, Parameter] = {}
    slots = []
    for clade, likelihood in likelihoods.items():
        members = {
            each.name: each.members
            if chosen.intersection(each.members)
            else tuple(_within(name, clade) for name in each.members)
            for each in likelihood.model.parameters
        }
        names = {name: str(group[0]) for name, group in members.items()}
        for each in likelihood.model.parameters:
            own = replace(
                each, name=names[each.name], members=members[each.name], birth=names.get(each.birth or "")
            )
            joined[own.name] = _agreed(joined.get(own.name, own), own)
        slots.append([list(joined).index(name) for name in names.values()])
    for name in chosen:
        holders = [each for each in everyone if name in each.members]
        if len(holders) < 2 or len({each.members for each in holders}) > 1:
            raise InputError(
                f"{name} cannot be shared: it must be free in two or more clades, and tied alike in each. "
                "Check that their models name the same states."
            )
    return Problem(tuple(joined.values()), tuple(likelihoods.values()), tuple(slots))


def _agreed(first: Parameter, second: Parameter) -> Parameter:
    lower, upper = max(first.lower, second.lower), min(first.upper, second.upper)
    if lower >= upper:
        raise InputError(f"{first.name} is shared, but its bounds in two clades do not overlap. Change one.")
    return replace(first, lower=lower, upper=upper)
