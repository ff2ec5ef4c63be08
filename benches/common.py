"""What the benchmarks share: timing, figures beside their targets, and running R.

Importing this module refuses a debug build.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cladeflow import _core

if not _core.optimised:
    sys.exit("This is a debug build, whose times mean nothing. Install with `pip install .` first.")

R_PRELUDE = """
suppressMessages(library(jsonlite))
input <- fromJSON(commandArgs(TRUE)[1])
report <- function(value) write_json(value, commandArgs(TRUE)[2], digits = NA, auto_unbox = TRUE)
best_time <- function(call, budget = 1, at_least = 2) {
  timed <- function(calls) {
    started <- Sys.time()
    for (i in seq_len(calls)) call()
    as.numeric(Sys.time() - started, units = "secs") / calls
  }
  deadline <- Sys.time() + budget
  times <- timed(1)
  calls <- ceiling(0.002 / max(times, 1e-6))
  while (length(times) < at_least || Sys.time() < deadline) times <- c(times, timed(calls))
  min(times)
}
"""


def timed(call: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    started = clock()
    result = call()
    return clock() - started, result


def best_time(
    call: Callable[[], Any],
    budget: float = 1.0,
    at_least: int = 2,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The least seconds per call over about `budget` seconds. Quick calls are timed in batches of 2 ms."""

    def batch(calls: int) -> float:
        started = clock()
        for _ in range(calls):
            call()
        return (clock() - started) / calls

    deadline = time.perf_counter() + budget
    times = [batch(1)]
    while len(times) < at_least or time.perf_counter() < deadline:
        times.append(batch(1 + int(0.002 / max(min(times), 1e-6))))
    return min(times)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{_figure(seconds * scale)} {unit}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def report(
    measure: str,
    value: float,
    unit: str = "",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    note: str = "",
) -> bool:
    """Prints a figure beside its target, and returns whether it was met."""
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    bounds = [f"{sign} {bound:g}" for sign, bound in ((">=", at_least), ("<=", at_most)) if bound is not None]
    verdict = f"target {', '.join(bounds)}: {'met' if met else 'MISSED'}" if bounds else ""
    print(f"  {measure:<58} {_figure(value):>9} {unit:<6} {verdict:<26} {note}".rstrip(), flush=True)
    return met


def report_ratio(measure: str, *, ours: float, peer: float, at_least: float | None = None) -> bool:
    """Prints how many times faster we are than a peer, given both times in seconds."""
    note = f"{duration(ours)} against {duration(peer)}"
    return report(measure, peer / ours, "times", at_least=at_least, note=note)


def run_parts(*parts: Callable[[], Any]) -> None:
    """Those that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}
    if set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Name any of: {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def run_r(script: str, *, timeout: float | None = None, **inputs: Any) -> Any:
    """Runs R code on one thread, and returns what it passed to `report(...)`.

    The code finds the keyword arguments in the list `input`, and can time a call with `best_time(function)`.
    Pass a large tree as the path of a file. After `timeout` seconds it raises `subprocess.TimeoutExpired`.
    """
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if rscript is None:
        sys.exit(
            "This benchmark needs R: run `micromamba create -p DIR -c conda-forge r-castor r-jsonlite`, "
            "and set RSCRIPT to DIR/bin/Rscript."
        )
    with tempfile.TemporaryDirectory() as folder:
        code, given, answer = (Path(folder, name) for name in ("script.R", "input.json", "output.json"))
        code.write_text(R_PRELUDE + script)
        given.write_text(json.dumps(inputs, default=_plain))
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [rscript, code, given, answer]
        subprocess.run(command, check=True, env=os.environ | one_thread, timeout=timeout)
        return json.loads(answer.read_text()) if answer.exists() else None


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()
