"""Seeds, and their numbered streams. Number streams by task, never by thread."""

from __future__ import annotations

import os
from numbers import Integral

import numpy as np

from ..errors import InputError


def resolve_seed(seed: int | None) -> int:
    """The user's seed, checked, or a fresh one for the result to record."""
    if seed is None:
        return int.from_bytes(os.urandom(5))
    if not isinstance(seed, Integral) or not 0 <= seed < 2**64:
        raise InputError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}.")
    return int(seed)


def random_stream(seed: int, *stream: int) -> np.random.Generator:
    """NumPy's generator for a numbered stream, such as `(seed, replicate)` or `(seed, stage, start)`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=stream))


def derive_seed(seed: int, *stream: int) -> int:
    """A seed of its own for a numbered stream, to hand to the core or to a nested analysis."""
    return int(np.random.SeedSequence(seed, spawn_key=stream).generate_state(1, np.uint64)[0])
