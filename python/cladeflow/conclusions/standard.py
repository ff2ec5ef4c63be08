"""The models that an analysis takes when it is given none."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..data import TipData, Tree, trait_states
from ..data.states import split_labels
from ..errors import InputError
from ..fitting.fitting import as_model
from ..models import nesting
from ..models.custom import Written
from ..models.family import Discrete
from ..models.model import Model
from ..models.named import BirthDeath, BiSSE, MiSSE, MuSSE
from ..models.quasse import QuaSSE
from ..models.sampling import checked_sampling, fractions
from ..models.transitions import Moves, allowed_moves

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
    rivals. For a model without a trait, the rivals have two, three and four hidden classes. For Mk they have
    equal, symmetric and free rates, and hidden classes; with several traits, also independent change.
    """
    if isinstance(model.family, Written):
        raise InputError(
            "Only you know which rates of your own model to tie, so it has no standard set. Give models= a "
            "list to compare."
        )
    if model.is_mk:
        return _of_mk(model)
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


def _of_mk(model: Model) -> dict[str, Model]:
    """Each allows the changes that the model does. A pattern that repeats an earlier one is left out."""
    family = model.family
    assert isinstance(family, Discrete)
    patterns = {
        "Mk (equal rates)": dict.fromkeys(family.moves, 0),
        **_independent(family),
        "Mk (symmetric rates)": allowed_moves("symmetric", family.labels),
        "Mk (free rates)": allowed_moves("free", family.labels),
        "Mk": family.moves,
    }
    found: dict[tuple[str, ...], Model] = {}
    for title, numbers in patterns.items():
        plain = replace(family.with_hidden(1), moves={pair: numbers[pair] for pair in family.moves})
        rival = nesting.carried_over(model, plain, model.steps, title)
        found.setdefault(tuple(sorted(str(each.members) for each in rival.parameters)), rival)
    classes = family.with_hidden(max(len(family.hidden), 2))
    hidden = nesting.carried_over(model, classes, model.steps, "Mk (hidden classes)")
    return {each.title: each for each in (*found.values(), hidden)}


def _independent(family: Discrete) -> dict[str, Moves]:
    """Pagel's (1994) null, if the states combine traits that change one at a time."""
    for count in range(2, len(family.labels).bit_length()):
        traits = split_labels(family.labels, count)
        if (
            traits
            and (moves := allowed_moves("independent", family.labels, traits)).keys() == family.moves.keys()
        ):
            return {"Mk (independent traits)": moves}
    return {}


def _with_classes(model: Model, count: int, title: str) -> Model:
    if len(model.family.hidden) == count:
        return model
    return nesting.carried_over(model, model.family.with_hidden(count), model.steps, title)
