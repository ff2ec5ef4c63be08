"""What a model learns from a tree: which clade lies within which, and fractions for counts of species."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..data import TipData, Tree
from .clades import node_classes
from .sampling import Richness, Sampling, counted_fractions, tips_by_label
from .steps import Split

if TYPE_CHECKING:
    from .recipe import Recipe

M = TypeVar("M", bound="Recipe")


def place(model: M, tree: Tree, data: TipData) -> M:
    counted = any(isinstance(each, Richness) for each in model.samplings.values())
    if not counted and len(model.clades) < 2:
        return model
    names: list[str | None] = [None, *model.clades]
    tops = {name: tree.mrca(clade.tips) for name, clade in model.clades.items()}
    classes = node_classes(tree, list(model.clades.values())) if tops else np.zeros(tree.n_nodes, np.uint32)
    around = {name: names[classes[tree.parents[top]]] for name, top in tops.items()}
    enclosing = {name: outer for name, outer in around.items() if outer is not None}
    if not counted:
        return model if enclosing == model.enclosing else model.changed(enclosing=enclosing)

    def sampled_as(name: str | None) -> str | None:
        return name if name is None or name in model.samplings else sampled_as(around[name])

    labels, settled = model.labels, dict[str | None, Sampling]()
    elsewhere = {name: np.zeros(len(labels)) for name in names}
    # A node's number is below its ancestors', so inner clades come first.
    for name in (name for name in [*sorted(tops, key=tops.__getitem__), None] if name in model.samplings):
        governed = np.array([sampled_as(each) == name for each in names])
        tips = tips_by_label(data, governed[classes[: tree.n_tips]] & (tree.tip_ages == 0), model.reveal)
        sampling = model.samplings[name]
        if isinstance(sampling, Richness):
            where = name or ("the background" if len(model.samplings) > 1 else "the tree")
            sampling = tuple(counted_fractions(sampling, tips, elsewhere[name], labels, where).tolist())
        settled[name] = sampling
        if name is not None:
            elsewhere[sampled_as(around[name])] += elsewhere[name] + tips[1] / np.maximum(sampling, 1e-12)
    steps = tuple(
        replace(step, sampling=settled.get(step.name)) if isinstance(step, Split) else step
        for step in model.steps
    )
    return model.changed(sampling=settled.get(None), steps=steps, enclosing=enclosing)
