"""Small pieces of messages."""

from collections.abc import Iterable, Sized
from itertools import islice


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 5) -> str:
    shown = [str(item) for item in islice(items, most + 1)]
    rest = f"{len(items) - most:,} more" if isinstance(items, Sized) else "more"
    return ", ".join(shown[:most]) + (f" and {rest}" if len(shown) > most else "")


def quoted(items: Iterable[str], most: int = 5) -> str:
    return listed((repr(item if len(item) < 90 else item[:80] + "...") for item in items), most)
