"""The likelihood of a tree and its traits: prepared once, then called many times."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from ..data import TipData, Tree
from ..errors import InputError
from ..models import checks
from ..models.clades import node_classes
from ..models.custom import Custom
from ..models.model import Model
from ..models.process import Process
from ..models.quasse import ContinuousProcess, QuaSSE
from ..models.recipe import labelled_tips
from ..runtime import Rebuilt, Saveable, thread_count
from .grids import extrapolated, grid_parts, rooted, weights_by_state
from .root import Root

_FLOAT = np.dtype(np.float64)


class Likelihood(Rebuilt, Saveable):
    """The log-likelihood as a function of a model's free parameters, on their natural scale.

    Attributes:
        model: The model, with fractions in place of any counts of species.
        tree: The tree, with rounding repaired if the model has speciation.
        data: The traits, matched to the tips.
        names: The free parameters.
        tolerance: The error allowed in the log-likelihood, for the first stage of a search. None is 1e-6.
        core: The log-likelihood as the core computes it.
        parts: What that is made of, with the weight of each. Only a continuous trait has several.
    """

    def __init__(
        self,
        model: Model | Process,
        tree: Tree,
        traits: Any = None,
        *,
        root: Root | str | None = None,
        threads: int | None = None,
        tolerance: float | None = None,
    ) -> None:
        if isinstance(model, Process):
            model = model.model if isinstance(model, ContinuousProcess) else Custom(model)
        if not isinstance(model, Model):
            raise InputError(f"Expected a model, such as cf.BiSSE(states, sampling=...), not {model!r}.")
        thread_count(threads)
        self.root, self.threads = Root.of(root), threads
        self.tolerance = None if tolerance is None else checks.number(tolerance, "tolerance", 1e-13)
        self.tree = _dated(tree, model.is_mk, model.has_fossils)
        for shape in model.constraints.shapes.values():
            shape.check_reach(self.reach)
        self.data = model.tip_data(self.tree, traits)
        model = rooted(model, self.tree, self.root) if isinstance(model, QuaSSE) else model
        self.model = model.placed_on(self.tree, self.data)
        self.names = self.model.names
        self.parts: tuple[tuple[float, _core.Likelihood | _core.Brownian], ...]
        self.core: _core.Part
        if isinstance(self.model, QuaSSE):
            self.parts = tuple(grid_parts(self.model, self.tree, self.data, self.root, _part))
            self.core = extrapolated(self.parts, self.tree.n_tips)
        else:
            ((_, template, formula, data),) = self.model.parts(self.data)
            recorded = model.ancestors_recorded
            self.core = _part(template, formula, self.tree, data, self.root, recorded, tolerance=tolerance)
            self.parts = ((1.0, self.core),)

    def __call__(self, x: Any) -> float:
        """The log-likelihood at a dict by name, or an array in the order of `names`. -inf if impossible."""
        if type(x) is not np.ndarray or x.dtype is not _FLOAT or x.ndim != 1:
            x = self.model.vector(x)
        return self.core.value(x, thread_count(self.threads))

    def value_and_grad(self, x: Any) -> tuple[float, np.ndarray]:
        """The log-likelihood, and its exact gradient in the order of `names`."""
        if type(x) is not np.ndarray or x.dtype is not _FLOAT or x.ndim != 1:
            x = self.model.vector(x)
        return self.core.value_and_gradient(x, thread_count(self.threads))

    def on(self, tree: Tree | None = None, traits: Any = None, *, model: Model | None = None) -> Likelihood:
        """The same settings on another tree, other traits or another model, with nothing done twice.

        Sampling fractions stay as they are. `TipData.from_codes` is the quickest form of traits.
        """
        if tree is None and traits is None and (model is None or model.labels == self.model.labels):
            traits = self.data
        tree = self.tree if tree is None else tree
        return Likelihood(model or self.model, tree, traits, root=self.root, threads=self.threads)

    def ordered(self, x: Any) -> np.ndarray:
        """The same point with hidden classes in a fixed order, unless model or root tells them apart."""
        if isinstance(self.model, QuaSSE):
            weights = weights_by_state(self.model, self.root)
        else:
            weights = self.root.weights_for(self.model.template)
        if (
            not isinstance(weights, str)
            and np.ptp(np.reshape(weights, (len(self.model.family.hidden), -1)), axis=0).any()
        ):
            return self.model.vector(x)
        return self.model.ordered(x)

    @property
    def reach(self) -> float:
        """The age back to which the tree counts. The data say nothing of older rates."""
        return min(self.tree.root_age, self.root.oldest_age or np.inf)

    @property
    def fossil_names(self) -> list[str]:
        """The tips that were taken as fossils."""
        return self.tree.fossil_names() if self.model.has_fossils else []

    def _to_state(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "tree": self.tree,
            "traits": self.data,
            "root": self.root,
            "threads": self.threads,
            "tolerance": self.tolerance,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Likelihood:
        return cls(**state)

    def __repr__(self) -> str:
        fossils = f" ({np.count_nonzero(self.tree.tip_ages):,} fossils)" if self.model.has_fossils else ""
        return (
            f"<Likelihood of {self.model.title} on {self.tree.n_tips:,} tips{fossils}, with {self.root}, "
            f"in {', '.join(self.names) or 'no parameters'}>"
        )


def loglik(
    process: Process,
    tree: Tree,
    traits: Any = None,
    *,
    root: Root | str | None = None,
    ancestors: bool | None = None,
    threads: int | None = None,
) -> float:
    """The log-likelihood of a process, or -inf if it cannot give these data.

    Args:
        ancestors: With fossils, whether the tree shows every sampled ancestor. By default, if it has any.
    """
    if not isinstance(process, Process):
        raise InputError(
            "loglik takes a cf.Process. For a model, use model.process(params) or cf.Likelihood."
        )
    if isinstance(process, ContinuousProcess):
        model = process.model.with_ancestors(ancestors)
        return Likelihood(model, tree, traits, root=root, threads=threads)(np.empty(0))
    tree = _dated(tree, process.is_mk, process.fossil_rate is not None)
    data = labelled_tips(tree, traits, process.labels)
    part = _part(process, process.formula, tree, data, Root.of(root), ancestors)
    return part.value(np.empty(0), thread_count(threads))


def _dated(tree: Tree, is_mk: bool, fossils: bool) -> Tree:
    tree = Tree.from_object(tree)
    return tree if is_mk else tree.dated(fossils=fossils)


def sampled_ancestors(tree: Tree) -> np.ndarray:
    """For each tip of a dated tree, whether it is a fossil on an edge of length 0."""
    return np.asarray((tree.tip_ages > 0) & (tree.tip_ages == tree.ages[tree.parents[: tree.n_tips]]))


def _part(
    process: Process,
    formula: _core.Formula,
    tree: Tree,
    data: TipData,
    root: Root,
    ancestors: bool | None,
    **accuracy: Any,
) -> _core.Likelihood:
    fossil, on_edges = None, np.zeros(0, np.intp)
    if process.fossil_rate is not None:
        fossil, on_edges = tree.tip_ages > 0, np.flatnonzero(sampled_ancestors(tree))
        if on_edges.size and ancestors is False:
            raise InputError(
                f"The tree has sampled ancestors, such as {tree.tip_name(on_edges[0])}, so it does record "
                "them. Drop those tips, or leave out ancestors=False."
            )
    if process.changes_at_speciation:
        _refuse_polytomies(tree, on_edges)
    return _core.Likelihood(
        formula,
        tree.parents,
        tree.ages,
        tree.n_tips,
        data.kinds,
        data.weights,
        data.unknown,
        fossil=fossil,
        ancestors_recorded=bool(ancestors or on_edges.size),
        classes=node_classes(tree, list(process.clades)) if process.clades else None,
        **root.keywords(process, tree),
        **accuracy,
    )


def _refuse_polytomies(tree: Tree, ancestors: np.ndarray) -> None:
    daughters = np.bincount(np.delete(tree.parents[:-1], ancestors))
    if count := np.count_nonzero(daughters > 2):
        raise InputError(
            f"The tree has polytomies ({count:,}, the largest with {daughters.max():,} daughters). With "
            "change at speciation each resolution has its own likelihood, so there is no single value. Use "
            "tree.resolve_polytomies(seed=1), and compare a few seeds."
        )
