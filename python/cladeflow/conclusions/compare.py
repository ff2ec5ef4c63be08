"""Fitting several models to the same data, on one tree or on each of a set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from ..data import TipData, Tree
from ..errors import InputError
from ..fitting.fitting import Fit, as_model
from ..fitting.joint import JointFit
from ..likelihood.likelihood import Likelihood
from ..likelihood.root import Root
from ..models import checks
from ..models.model import Model
from ..runtime import (
    Checkpoint,
    PathLike,
    derive_seed,
    fingerprint,
    run_tasks,
    split_by_number,
    start_run,
)
from .comparison import CRITERIA, Comparison
from .ladder import fit_in_order
from .over_trees import TreeComparisons
from .standard import base_model, check_agreement, standard_set

Entries = Iterable[Model | Fit] | Mapping[str, Model | Fit]


@overload
def compare(
    tree: Tree | Iterable[Fit] | Mapping[str, Fit], traits: Any = None, **options: Any
) -> Comparison: ...
@overload
def compare(tree: Sequence[Tree], traits: Any = None, **options: Any) -> TreeComparisons: ...
def compare(  # type: ignore[misc]
    tree: Any,
    traits: Any = None,
    *,
    sampling: Any = None,
    reveal: Any = None,
    models: Entries | None = None,
    criterion: str = "aicc",
    starts: int | None = None,
    root: Root | str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
) -> Comparison | TreeComparisons:
    """Fits and ranks models: by default no dependence, BiSSE or MuSSE, CID-2, CID-4 and HiSSE.

    Args:
        tree: A tree; or a set of trees, for a comparison on each; or, alone, fits that are already made.
        sampling: For the standard set, as in a model: a fraction, a dict by state, or `Richness`.
        models: Models or fits in place of the standard set, in a list, or in a dict by name.
        criterion: What gives the weights: "aic", "aicc" or "bic".
        starts: For each model, beyond those from simpler fits. By default, as many as `fit` takes.
    """
    checks.choice(criterion, "criterion", CRITERIA)
    starts = None if starts is None else checks.whole_number(starts, "starts", 1, 10**6)
    several = (
        list(tree.values() if isinstance(tree, Mapping) else tree)
        if isinstance(tree, Sequence | Mapping | ValuesView | Iterator) and not isinstance(tree, str)
        else None
    )
    if several == []:
        raise InputError("There is nothing to compare: the list is empty.")
    if several and any(isinstance(each, JointFit) for each in several):
        raise InputError(
            "Joint fits lie on several trees, and a comparison on one. To ask whether clades share a "
            'parameter, set their .aicc side by side, or take joint.intervals("birth@x - birth@y").'
        )
    if several and isinstance(first := several[0], Fit):
        if traits is not None or models is not None:
            raise InputError(
                "Fits hold their own data. To add models, call cf.compare(tree, traits, models=[...])."
            )
        models = tree if isinstance(tree, Mapping) else several
        tree, traits, several = first.tree, first.data, None
    trees = [Tree.from_object(each) for each in several or [tree]]
    if models is None:
        models = standard_set(base_model(None, trees[0], traits, sampling, reveal))
    entries = _named(models)
    for entry in entries.values():
        check_agreement(entry.model if isinstance(entry, Fit) else entry, sampling, reveal)
    made = [each for each in entries.values() if isinstance(each, Fit)]
    if several and made:
        raise InputError("A fit belongs to one tree. To compare over a set of trees, give the models.")
    plan = _Plan(entries, traits, Root.of(made[0].root if made and root is None else root), criterion, starts)
    if several is None:
        likelihoods = plan.likelihoods(trees[0], threads)
        data = [(each.model, each.tree, each.data, each.root) for each in likelihoods.values()]
        optima = [each.x for each in made]
        opened, seed = start_run(checkpoint, seed, models_or_data=data, fits=optima, starts=starts)
        return plan.run(likelihoods, seed, executor, opened)
    opened, seed = start_run(checkpoint, seed, trees=trees, **vars(plan))
    outcomes = run_tasks(
        _Plan.run_on,
        [(each, derive_seed(seed, number) >> 24) for number, each in enumerate(trees)],
        shared=plan,
        threads=threads,
        executor=executor,
        checkpoint=opened,
        label="Trees",
    )
    return TreeComparisons(*split_by_number(outcomes), seed)


def _named(models: Any) -> dict[str, Model | Fit]:
    """Models that share a title are numbered."""
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise InputError(
            "models must be a list or a dict. For the rivals of one model, use cf.standard_set(model)."
        )
    entries = [as_model(each) for each in (models.values() if isinstance(models, Mapping) else models)]
    if strangers := [each for each in entries if not isinstance(each, Model | Fit)]:
        raise InputError(
            f"Only models and fits to one tree can be compared, not a {type(strangers[0]).__name__}."
        )
    if len(entries) < 2:
        raise InputError("A comparison needs two models or more.")
    if isinstance(models, Mapping):
        return dict(zip(map(str, models), entries, strict=True))
    titles = [(each.model if isinstance(each, Fit) else each).title for each in entries]
    return {
        f"{title} ({titles[: place + 1].count(title)})" if titles.count(title) > 1 else title: entry
        for place, (title, entry) in enumerate(zip(titles, entries, strict=True))
    }


@dataclass(frozen=True)
class _Plan:
    models: dict[str, Model | Fit]
    traits: Any
    root: Root
    criterion: str
    starts: int | None

    def likelihoods(self, tree: Tree, threads: int | None = None) -> dict[str, Likelihood]:
        """For each model. A fit keeps its own, once that is known to be of the data that were given."""
        found: dict[str, Likelihood] = {}
        for name, entry in self.models.items():
            if isinstance(entry, Fit):
                found[name] = entry.likelihood
                if len(found) == 1 and not (tree is entry.tree and self.traits is entry.data):
                    given = Likelihood(entry.model, tree, self.traits, root=self.root)
                    _check_alike(name, entry.likelihood, "what was given", given)
            else:
                found[name] = Likelihood(entry, tree, self.traits, root=self.root, threads=threads)
            first = next(iter(found))
            _check_alike(first, found[first], name, found[name])
        return found

    def run(
        self,
        likelihoods: dict[str, Likelihood],
        seed: int,
        executor: Executor | None,
        opened: Checkpoint | None,
    ) -> Comparison:
        fits = {name: each for name, each in self.models.items() if isinstance(each, Fit)}
        new = {name: each for name, each in likelihoods.items() if name not in fits}
        made = fit_in_order([*new.values()], [*fits.values()], self.starts, seed, executor, opened)
        fits.update(zip(new, made, strict=True))
        return Comparison.of({name: fits[name] for name in likelihoods}, self.criterion, seed)

    def run_on(self, task: tuple[Tree, int]) -> Comparison:
        return self.run(self.likelihoods(task[0]), task[1], None, None)


def _check_alike(name: str, one: Likelihood, other_name: str, other: Likelihood) -> None:
    """Likelihoods rank models only if each is the probability of the same thing."""
    pair = one.model, other.model
    fault = None
    if pair[0].is_mk != pair[1].is_mk:
        fault = "Mk takes the tree as given, while the other also explains the tree. Use model.null(1) for Mk"
    elif not _same_tree(one.tree, other.tree):
        fault = "they are of different trees"
    elif not _same_tips(one.data, other.data):
        fault = "they are of different traits. For a model that ignores the trait, use model.null()"
    elif one.root != other.root:
        fault = f"they treat the root differently, as {one.root} and {other.root}. Fit both with one"
    elif (pair[0].reveal is None) != (pair[1].reveal is None):
        fault = "only one has reveal fractions, and so counts which tips are known among its data"
    elif pair[0].has_fossils != pair[1].has_fossils and not np.array_equal(one.tree.ages, other.tree.ages):
        fault = "only one takes some tips as fossils"
    if fault:
        raise InputError(f"Cannot compare {name} with {other_name}: {fault}.")


def _same_tree(one: Tree, other: Tree) -> bool:
    return one is other or (
        np.array_equal(one.parents, other.parents)
        and np.allclose(one.ages, other.ages, rtol=0, atol=1e-9 * one.root_age)
        and one.tip_names == other.tip_names
    )


def _same_tips(one: Any, other: Any) -> bool:
    if not (isinstance(one, TipData) and isinstance(other, TipData)):
        return fingerprint(one) == fingerprint(other)
    if set(one.labels) != set(other.labels):
        return False
    ours, theirs = np.unique(np.stack([one.kinds, other.kinds]), axis=1)
    columns = [other.labels.index(label) for label in one.labels]
    return np.array_equal(one.weights[ours], other.weights[theirs][:, columns])
