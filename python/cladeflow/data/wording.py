"""Small pieces of messages."""

import textwrap
from collections.abc import Iterable, Sized
from itertools import islice


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int | None = None) -> str:
    """By default a dozen of a collection, or five of an iterator, whose items may be dear to describe."""
    most = most or (12 if isinstance(items, Sized) else 5)
    shown = [str(item) for item in islice(items, most + 1)]
    rest = f"{len(items) - most:,} more" if isinstance(items, Sized) else "more"
    return ", ".join(shown[:most]) + (f" and {rest}" if len(shown) > most else "")


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False)


def note_lines(notes: Iterable[str]) -> list[str]:
    return [wrapped(f"Note: {note}") for note in notes]


def quoted(items: Iterable[str], most: int = 5) -> str:
    return listed((repr(item if len(item) < 90 else item[:80] + "...") for item in items), most)
