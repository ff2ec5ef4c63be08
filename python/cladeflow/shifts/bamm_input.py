"""BAMM's control and sampling files."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from .. import _core
from ..data.files import naming, read_bytes
from ..data.numbers import as_number
from ..data.states import loose
from ..errors import InputError
from ..runtime import PathLike
from .bamm_output import output_paths
from .sampling import CladeSampling

_SETTING = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_READ = """modeltype treefile useGlobalSamplingProbability globalSamplingFraction sampleProbsFilename
    expectedNumberOfShifts poissonRatePrior lambdaInitPrior muInitPrior lambdaShiftPrior seed
    lambdaIsTimeVariablePrior minCladeSizeForShift sampleFromPriorOnly mcmcOutfile eventDataOutfile outName
    overwrite"""
_WITHOUT_EFFECT = {
    "the run stops when its chains converge": "numberOfGenerations numberGenerations runMCMC initializeModel",
    "chains are independent and unheated": "numberOfChains deltaT swapPeriod chainSwapFileName",
    "chains choose their own starts": "lambdaInit0 lambdaShift0 muInit0 muShift0 initialNumberEvents "
    "loadEventData eventDataInfile",
    "the root's regime has the same prior as any other": r"(?:lambda|mu)(?:Init|Shift)RootPrior",
    "extinction is constant within a regime": "muShiftPrior",
    "the tree and the events are always checked": "checkUltrametric validateEventConfiguration",
    "the likelihood is exact": "segLength combineExtinctionAtNodes extinctionProbMax conditionOnSurvival",
    "they tune BAMM's own proposals": r"update\w+ localGlobalMoveRatio autotune acceptanceResetFreq",
    "two files are written, with every kept draw": r"\w+Freq runInfoFilename lambdaOutfile muOutfile "
    "writeMeanBranchLengthTrees simulatePriorShifts priorOutputFileName outputAcceptanceInfo "
    "acceptanceInfoFileName",
}


@dataclass(frozen=True)
class Control:
    """What a control file asks for.

    Attributes:
        options: Keywords for `sample_regimes`.
        outputs: The names of the event file, the trace, and the tree that goes with them.
        notes: Sentences that name each key that has no effect or is not supported.
    """

    tree: Path
    options: dict[str, Any]
    outputs: tuple[Path, ...]
    overwrite: bool
    notes: tuple[str, ...]
    sampling_file: Path | None = None


def _lines(path: PathLike) -> Iterator[tuple[int, str]]:
    content = read_bytes(path)
    with naming(path):
        text = _core.decode(content)
    return ((number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip())


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


_GAPS = {mark: re.compile(rf"\s*{mark}\s*") for mark in "\t;,"}


def _cells(line: str) -> list[str]:
    """Between tabs, semicolons or commas any name may hold spaces; between spaces, only the first."""
    line = line.rstrip(",;\t ")
    splits = (gap.split(line, maxsplit=2) for mark, gap in _GAPS.items() if mark in line)
    cells = next((cells for cells in splits if len(cells) == 3), line.rsplit(maxsplit=2))
    return [cell.strip("'\"") for cell in cells]


def read_sampling(path: PathLike) -> CladeSampling:
    """Reads a BAMM sampling file: the backbone's fraction, then a line of tip, clade and fraction per tip."""

    read_number, spelling = cache(as_number), cache(loose)  # A clade's name and fraction recur for each tip.

    def fraction(number: int, text: str) -> float:
        if not 0 < (value := read_number(text) or 0) <= 1:
            raise InputError(f"{path}, line {number}: {text[:80]!r} is not a fraction above 0 and at most 1.")
        return value

    rows = [
        (number, _cells(line))
        for number, line in _lines(path)
        if line.strip(",;") and not line.startswith("# ")
    ]
    if not rows or len(rows[0][1]) != 1:
        raise InputError(
            f"{path}, line {rows[0][0] if rows else 1}: start with the backbone's fraction alone."
        )
    clades: dict[str, tuple[list[str], float]] = {}
    places: dict[str, str] = {}
    spellings: dict[Hashable, str] = {}
    for number, words in rows[1:]:
        if len(words) != 3:
            raise InputError(
                f"{path}, line {number}: expected a tip, clade and fraction, between tabs, commas or spaces."
            )
        tip, clade, value = words[0], words[1], fraction(number, words[2])
        clade = spellings.setdefault(spelling(clade.rstrip(".")), clade)
        if tip in places:
            raise InputError(f"{path}, line {number}: {tip!r} is listed already, in {places[tip]}.")
        tips, known = clades.setdefault(clade, ([], value))
        if value != known:
            raise InputError(
                f"{path}, line {number}: clade {clade} has the fraction {value:g} here, but {known:g} in "
                f"{places[tips[0]]}. Give each clade one fraction."
            )
        tips.append(tip)
        places[tip] = f"{path}, line {number}"
    return CladeSampling(clades, backbone=fraction(rows[0][0], rows[0][1][0]), places=places)


def is_control_file(path: PathLike) -> bool:
    """Whether it opens with a setting, as no tree file does, or has a line with one of BAMM's main keys."""
    lines = [line for _, line in _lines(path) if not line.startswith("#")] or [""]
    opens = re.match(r"\w+\s*=|(?:modeltype|treefile)\b", lines[0]) is not None
    return opens or any(line.startswith(("modeltype", "treefile")) and "=" in line[:40] for line in lines)


class _Settings:
    """The lines of a control file, which remembers the keys whose values were used."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.lines: dict[str, tuple[int, str]] = {}
        self.used: set[str] = set()
        for number, line in _lines(path):
            if not (line := line.partition("#")[0].strip()):
                continue
            if not (match := _SETTING.fullmatch(line)):
                raise InputError(f"{path}, line {number}: expected 'key = value', not {line[:80]!r}.")
            first, value = self.lines.setdefault(match[1], (number, match[2]))
            if value != match[2]:
                raise InputError(f"{path}, line {number}: {match[1]} has another value on line {first}.")

    def fault(self, key: str, complaint: str) -> InputError:
        number, value = self.lines[key]
        return InputError(f"{self.path}, line {number}: {key} = {value[:200]}: {complaint}.")

    def text(self, key: str, default: str | None = None) -> str:
        self.used.add(key)
        if value := self.lines.get(key, (0, ""))[1].strip("'\"") or default:
            return value
        if default is None:
            raise InputError(f"{self.path} gives no {key}. Add the line '{key} = ...'.")
        return default

    def number(self, key: str, wanted: str, valid: Callable[[float], bool]) -> float | None:
        if key not in self.lines:
            return None
        if not math.isfinite(value := _parse_number(self.text(key, ""))) or not valid(value):
            raise self.fault(key, f"expected {wanted}")
        return value

    def positive(self, key: str) -> float | None:
        return self.number(key, "a number above 0", lambda value: value > 0)

    def flag(self, key: str, default: bool) -> bool:
        value = self.number(key, "0 or 1", lambda value: value in (0, 1))
        return default if value is None else bool(value)

    def is_zero(self, key: str) -> bool:
        return key in self.lines and _parse_number(self.lines[key][1]) == 0

    def holds_at_zero(self, update: str, *starts: str) -> bool:
        """Whether a parameter is never updated, which is supported only if it starts at 0."""
        if not self.is_zero(update):
            return False
        for start in starts:
            if start in self.lines and not self.is_zero(start):
                raise self.fault(update, f"this fixes a parameter, which is supported only with {start} = 0")
        self.used.update([update, *starts])
        return True

    def file(self, key: str) -> Path:
        name = self.text(key)
        for path in (self.path.parent / name, Path(name).expanduser()):
            if path.is_file():
                return path
        raise self.fault(key, "there is no such file, beside the control file or in the working folder")


def read_control(path: PathLike) -> Control:
    """Reads a BAMM control file for speciation and extinction."""
    settings = _Settings(path)
    for key in settings.lines:
        if key not in _READ.split() and not _reason(key):
            near = difflib.get_close_matches(key.lower(), _READ.lower().split(), 1, 0.85)
            for known in _READ.split():
                if [known.lower()] == near:
                    raise settings.fault(key, f"unknown key. Did you mean {known}? If not, remove the line")
    if settings.text("modeltype", "speciationextinction") != "speciationextinction":
        raise settings.fault("modeltype", "only speciationextinction is supported")
    options = {"sampling": _sampling(settings), **_priors(settings)}
    options["prior_only"] = settings.flag("sampleFromPriorOnly", False)
    size = settings.number(
        "minCladeSizeForShift", "a whole number from 1", lambda n: n >= 1 and n.is_integer()
    )
    seed = settings.number("seed", "a whole number from -1", lambda n: -1 <= n < 2**64 and n.is_integer())
    exact_seed = None if seed in (None, -1) else int(Decimal(settings.text("seed")))
    options |= {"min_clade_size": int(size or 1), "seed": exact_seed}
    prefix = settings.text("outName", "")
    events, trace, tree = (path.name for path in output_paths("."))
    names = settings.text("eventDataOutfile", events), settings.text("mcmcOutfile", trace), tree
    outputs = tuple(Path(f"{prefix}_{name}" if prefix else name) for name in names)
    options = {name: value for name, value in options.items() if value is not None}
    sampling_file = settings.file("sampleProbsFilename") if "sampleProbsFilename" in settings.used else None
    overwrite = settings.flag("overwrite", False)
    return Control(settings.file("treefile"), options, outputs, overwrite, _notes(settings), sampling_file)


def _sampling(settings: _Settings) -> float | CladeSampling | None:
    only_a_file = "sampleProbsFilename" in settings.lines and "globalSamplingFraction" not in settings.lines
    if not settings.flag("useGlobalSamplingProbability", not only_a_file):
        return read_sampling(settings.file("sampleProbsFilename"))
    return settings.number("globalSamplingFraction", "a fraction above 0 and at most 1", lambda f: 0 < f <= 1)


def _priors(settings: _Settings) -> dict[str, Any]:
    def mean(key: str) -> float | None:
        return None if (rate := settings.positive(key)) is None else 1 / rate

    shiftless = settings.holds_at_zero("updateRateEventNumber", "initialNumberEvents", "loadEventData")
    fixed = ["updateRateLambda0"] + ([] if shiftless else ["updateRateEventRate", "updateRateEventPosition"])
    for key in filter(settings.is_zero, fixed):
        raise settings.fault(key, "holding this parameter fixed is not supported")
    for key in ("updateRateMuShift", "numberOccurrences"):
        if key in settings.lines and not settings.is_zero(key):
            raise settings.fault(
                key, "fossils, and extinction that varies within a regime, are not supported"
            )
    for key in settings.lines:
        if key.endswith("RootPrior") and _parse_number(settings.lines[key][1]) > 0:
            raise settings.fault(key, "the root cannot have a prior of its own. Remove the line")
    if settings.is_zero("conditionOnSurvival"):
        raise settings.fault("conditionOnSurvival", "the likelihood is always conditioned on survival")
    constant = settings.holds_at_zero("updateRateLambdaShift", "lambdaShift0")
    if constant and settings.is_zero("lambdaIsTimeVariablePrior"):
        settings.used.add("lambdaIsTimeVariablePrior")
    chance = 0 if constant else settings.number("lambdaIsTimeVariablePrior", "0 to 1", lambda p: 0 <= p <= 1)
    varying = 1 if chance is None else chance
    expected = 0 if shiftless else settings.positive("expectedNumberOfShifts") or mean("poissonRatePrior")
    return {
        "expected_shifts": expected,
        "varying": varying,
        "birth_prior": mean("lambdaInitPrior"),
        "death_prior": 0 if settings.holds_at_zero("updateRateMu0", "muInit0") else mean("muInitPrior"),
        "trend_prior": settings.positive("lambdaShiftPrior") if varying else None,
    }


def _reason(key: str) -> str | None:
    matching = (why for why, keys in _WITHOUT_EFFECT.items() if re.fullmatch(keys.replace(" ", "|"), key))
    return next(matching, None)


def _notes(settings: _Settings) -> tuple[str, ...]:
    groups: dict[str, list[str]] = {}
    for key, (number, _) in settings.lines.items():
        if key in settings.used:
            continue
        reason = "other settings override them" if key in _READ.split() else _reason(key)
        opening = f"No effect, since {reason}" if reason else "Not supported, and ignored"
        groups.setdefault(opening, []).append(key if reason else f"{key} (line {number})")
    return tuple(f"{opening}: {', '.join(keys)}." for opening, keys in groups.items())
