"""Every analysis on every kind of model, each checked by an independent route. About 10 CPU minutes.

Usage: python benches/analyses_by_model.py [--models NAME ...] [--analyses NAME ...]
"""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

import matplotlib
from common import heading, report

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from every_model import CHECKS, FILES, Case, check


def passes(analysis, case):
    started = time.process_time()
    try:
        check(analysis, case)
    except Exception:
        traceback.print_exc()
        return False
    return report(analysis, time.process_time() - started, "s")


if __name__ == "__main__":
    matplotlib.use("agg")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--analyses", nargs="+", choices=CHECKS, default=list(CHECKS))
    arguments, failed = parser.parse_args(), []
    for name in arguments.models:
        heading(name)
        with tempfile.TemporaryDirectory() as folder:
            case = Case(name, Path(folder))
            failed += [f"{name}: {each}" for each in arguments.analyses if not passes(each, case)]
    heading(f"{len(arguments.models) * len(arguments.analyses)} cells")
    report("Cells that fail", len(failed), at_most=0, note=", ".join(failed))
