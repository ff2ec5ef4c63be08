"""The models that an analysis takes when it is given none."""

from __future__ import annotations

from typing import Any

from ..data import TipData, Tree, trait_states
from ..errors import InputError
from ..fitting.fitting import as_model
from ..models import nesting
from ..models.model import Model
from ..models.named import BirthDeath, BiSSE, MiSSE, MuSSE
from ..models.quasse import QuaSSE
from ..models.sampling import checked_sampling, fractions

_WITH_CLASSES = {"BiSSE": "HiSSE", "MuSSE": "MuHiSSE", "GeoSSE": "GeoHiSSE"}


def base_model(model: Any, tree: Tree, traits: Any, sampling: Any, reveal: Any) -> Model:
    """The user's model; or else BiSSE or MuSSE on the states that the tips show, or birth-death with none."""
    if model is not None:
        model = as_model(model)
        if not isinstance(model, Model):
            raise InputError(f"Expected a model, such as cf.BiSSE(states, sampling=...), not {model!r}.")
        check_agreement(model, sampling, reveal)
        return model
    if traits is None:
        return BirthDeath(sampling=sampling)
    found = {"": traits.labels} if isinstance(traits, TipData) else trait_states(tree, traits)
    if len(found) > 1:
        return MuSSE(found, sampling=sampling, reveal=reveal)
    (states,) = found.values()
    if len(states) < 2:
        raise InputError(f"Every known tip has the state {states[0]!r}, so the trait can explain nothing.")
    return (BiSSE if len(states) == 2 else MuSSE)(states, sampling=sampling, reveal=reveal)


def check_agreement(model: Model, sampling: Any, reveal: Any) -> None:
    """`sampling` and `reveal` may be given beside a model, if they repeat what it holds."""
    if (sampling is not None and checked_sampling(sampling, model.labels) != model.sampling) or (
        reveal is not None and fractions(reveal, "reveal", model.labels) != model.reveal
    ):
        raise InputError(
            f"Models hold their own sampling and reveal, and those of {model.title} differ from the ones "
            "given here. Give them in the model alone."
        )


def standard_set(model: Model) -> dict[str, Model]:
    """By name: no dependence, the model, CID-2, CID-4, and the model with two hidden classes.

    Each keeps the model's sampling, clades, epochs, fossils and constraints. QuaSSE has only the first two
    rivals. For a model without a trait, the rivals have two, three and four hidden classes.
    """
    if model.is_mk:
        raise InputError(
            "Mk has no diversification, so it has no standard set. Give models= a list to compare."
        )
    if isinstance(model, QuaSSE):
        models = [model.null(1), model, model.null(2)]
    elif model.has_trait:
        plain = _with_classes(model, 1, model.title + " with one class")
        title = _WITH_CLASSES.get(model.title, f"{model.title} with hidden classes")
        hidden = _with_classes(model, 2, title) if plain is model else model
        models = [model.null(1), plain, model.null(2), model.null(4), hidden]
    elif isinstance(model, BirthDeath) and not model.steps:
        models = [model, *(MiSSE(count, sampling=model.sampling) for count in (2, 3, 4))]
    else:
        models = [_with_classes(model, count, f"MiSSE-{count}") for count in (1, 2, 3, 4)]
    return {each.title: each for each in models}


def _with_classes(model: Model, count: int, title: str) -> Model:
    if len(model.family.hidden) == count:
        return model
    return nesting.carried_over(model, model.family.with_hidden(count), model.steps, title)
