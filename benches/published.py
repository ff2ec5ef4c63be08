"""The published trees and tables that benchmarks read. They are not ours to ship, and may be absent."""

import os
import sys
from pathlib import Path

import cladeflow as cf

FOLDER = Path(os.environ.get("CLADEFLOW_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
TREES = {
    "whales": "whales/whaletree.tre",
    "primates": "primates-bamm/primates.tre",
    "plants": "plants/Vascular_Plants_rooted.dated.tre.gz",
    "fishes 2013": "fishes-2013/fishtreeFinalPL_Feb8.tre.gz",
    "fishes 2018": "fishes-2018/actinopt_12k_treePL.tre.xz",
}
WOODINESS = "plants/GlobalWoodinessDatabase.csv.gz"
FISH_SPECIES = 31_526
"""Of which the tree of 2018 is a sample."""


def path(name: str) -> Path:
    if not FOLDER.is_dir():
        sys.exit("This benchmark needs the published data. Set CLADEFLOW_DATA to their folder.")
    return FOLDER / name


def tree(name: str) -> cf.Tree:
    return cf.read_tree(path(TREES[name]))


def woodiness() -> cf.Traits:
    return cf.read_traits(path(WOODINESS), "woodiness", ["variable"])
