"""Checking that runs from separate jobs can be pooled."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import InputError
from .fingerprint import fingerprint


def merged_seeds(runs: Sequence[Any], about: Callable[[Any], Mapping[str, Any]]) -> tuple[int, ...]:
    """The `seeds` of all runs, if they are of one kind, agree in all of `about`, and share no seed."""
    first, *others = runs
    for other in others:
        if type(other) is not type(first):
            raise InputError(
                f"A {type(first).__name__} merges only with its like, not {type(other).__name__}."
            )
    ours, *theirs = ({name: fingerprint(value) for name, value in about(run).items()} for run in runs)
    if differing := [name for name in ours if any(other[name] != ours[name] for other in theirs)]:
        raise InputError(f"These runs cannot be merged, since they differ in: {', '.join(differing)}.")
    seeds = tuple(seed for run in runs for seed in run.seeds)
    if len(set(seeds)) < len(seeds):
        raise InputError("Two of these runs have one seed, and so the same draws. Give each job its own.")
    return seeds
