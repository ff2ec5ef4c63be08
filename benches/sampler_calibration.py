"""Simulation-based calibration of cf.sample: the truth must rank uniformly among the draws.

Usage: python benches/sampler_calibration.py [REPLICATES]

The default of 200 for each model takes a few minutes. The same ranks are made in the tests, from fewer.
"""

import sys
from pathlib import Path

import cladeflow as cf
import numpy as np
from common import heading, report

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from calibration import KEPT, p_value, ranks

MODELS = [
    cf.BirthDeath(sampling=0.5),
    cf.BiSSE(["a", "b"], sampling={"a": 0.9, "b": 0.6}),
    cf.MiSSE(hidden=2, sampling=0.8),
    cf.GeoSSE(sampling=0.8),
]

if __name__ == "__main__":
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    least = 0.01 / sum(len(model.names) + 1 for model in MODELS)
    for model in MODELS:
        heading(f"{model.title}, {replicates} trees of 10 to 300 tips: p-value of uniform ranks")
        age = 2.5 if isinstance(model, cf.GeoSSE) else 5  # A wide range splits in three ways.
        found = ranks(model, replicates, age=age, sizes=(10, 300), chains=1, max_steps=250, threads=1)
        for name, each in found.items():
            covered = np.mean((each > 0) & (each < KEPT))
            report(name, p_value(each), at_least=round(least, 4), note=f"96% interval covers {covered:.1%}")
