"""The reference cases as plain arrays and dicts."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from .likelihood import Data

FOLDER = Path(__file__).parents[1] / "reference"
CASES = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}


def process_of(case):
    return case["process"] | case.get("time", {}) | {"pulses": case.get("pulses", [])}


def tip_states(case):
    with (FOLDER / case["tips"]).open() as file:
        return {row["tip"]: row["state"] for row in csv.DictReader(file)}


def read_newick(text):
    """Parents, depths and labels, tips first and the root last. Enough for the reference trees."""
    nodes, open_clades = [], [[]]
    for opening, closing, label, length in re.findall(
        r"(\()|(?=[^,;\s])(\))?([^(),:;\s]*)(?::([^(),;]+))?", text
    ):
        if opening:
            open_clades.append([])
            continue
        nodes.append((label, float(length or 0), open_clades.pop() if closing else []))
        open_clades[-1].append(len(nodes) - 1)
    order = sorted(range(len(nodes)), key=lambda node: bool(nodes[node][2]))
    numbers = np.argsort(order)
    parents, depths = np.full(len(nodes), -1), np.zeros(len(nodes))
    for node in reversed(order):
        for child in nodes[node][2]:
            parents[numbers[child]] = numbers[node]
            depths[numbers[child]] = depths[numbers[node]] + nodes[child][1]
    return parents, depths, [nodes[node][0] for node in order]


def data_of(case):
    """The case's `Data`, and the labels of its nodes."""
    parents, depths, labels = read_newick((FOLDER / case["tree"]).read_text())
    process, states = case["process"], tip_states(case)
    shown = [states[label] for label in labels[: len(states)]]
    observed = process.get("observed", process["states"])
    matches = [[not state or label in state.split("|") for label in observed] for state in shown]
    ages = depths.max() - depths
    if "birth" in process or "cladogenesis" in process:
        ages[: len(states)] = 0
    return Data(parents, ages, np.array(matches, float), np.array([not state for state in shown])), labels
