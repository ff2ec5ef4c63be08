"""What every result says of data that are small or lopsided."""

from collections.abc import Iterator

from .values import states_in
from .wording import listed

SMALL = 300
LOPSIDED = 0.1


def about_size(n_tips: int) -> Iterator[str]:
    if n_tips < SMALL:
        yield f"The data are small ({n_tips} tips, under {SMALL}): estimates are rough, and tests weak."


def about_states(data: object) -> Iterator[str]:
    states = states_in(data)
    counts = states.counts if states and len(states.labels) > 1 else {}
    total = sum(counts.values())
    if rare := [f"{label} ({count:,})" for label, count in counts.items() if count < LOPSIDED * total]:
        yield (
            f"The states are lopsided, with under {LOPSIDED:.0%} of the {total:,} known tips in "
            f"{listed(rare)}. The rates of a rare state are poorly estimated, and often biased."
        )


def cautions(n_tips: int, *data: object) -> tuple[str, ...]:
    return (*about_size(n_tips), *(note for each in data for note in about_states(each)))
