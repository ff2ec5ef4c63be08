"""Input past a limit is refused within a cap on memory and processor time."""

import gzip
import os
import subprocess
import sys

import cladeflow as cf
import pytest

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from cladeflow.cli import main
main(["check", *sys.argv[1:]])
"""
MEBIBYTE = 1 << 20

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")


def refusal(*paths):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, env=environment
    )
    assert run.returncode == 2, run.stderr
    return run.stdout


def repeated(byte, mebibytes):
    return gzip.compress(byte * MEBIBYTE) * mebibytes


def test_size_after_decompression(saved):
    assert "limit of 2 GiB" in refusal(saved(repeated(b" ", 10_000)))


def test_size_of_a_plain_file(saved):
    path = saved("(")
    os.truncate(path, 3 << 30)
    assert "limit of 2 GiB" in refusal(path)


def test_tips(saved):
    assert "limits of 50000000 tips" in refusal(saved(gzip.compress(b"(") + repeated(b",", 48)))


def test_one_long_name_for_every_tip(saved):
    text = f"#NEXUS begin trees; translate 1 {'a' * MEBIBYTE}; tree t = ({'1:1,' * 100_000}1:1); end;"
    assert "duplicate name" in refusal(saved(text))


def test_one_wide_row_among_many(saved):
    table = saved("a,1\n" * 100_000 + "b" + ",1" * 100_000, "table")
    assert "differ widely in length" in refusal(saved("(a:1,b:1);"), table)


def test_states():
    tree = cf.Tree.from_arrays([5000] * 5000 + [-1], ages=[0] * 5000 + [1])
    with pytest.raises(cf.InputError, match="5,000 different states, past the limit of 4,096"):
        cf.match_traits(tree, {name: name for name in tree.tip_names})
