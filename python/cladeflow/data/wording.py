"""Small pieces of messages."""

from collections.abc import Iterable
from itertools import islice


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 5) -> str:
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (" and more" if len(shown) > most else "")


def quoted(items: Iterable[str], most: int = 5) -> str:
    return listed((repr(item if len(item) < 90 else item[:80] + "...") for item in items), most)
