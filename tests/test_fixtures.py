"""A file of each kind, as an earlier version saved it, still loads whole."""

import json
import pickle
import zipfile
from pathlib import Path

import cladeflow as cf
import pytest
from cladeflow.runtime import fingerprint

FILES = sorted((Path(__file__).parent / "fixtures").glob("*.cladeflow"))


def fields_in(path):
    """Each class of the file, with each field that it holds."""
    with zipfile.ZipFile(path) as archive:
        entries = json.loads(archive.read("cladeflow.json"))["objects"]
    return {(entry[1], field) for entry in entries if entry[0] == "object" for field in entry[2]}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_loads_whole_and_saves_again(path, tmp_path):
    loaded = cf.load(path)
    loaded.save(tmp_path / "again")
    assert not fields_in(path) - fields_in(tmp_path / "again")
    for copy in (cf.load(tmp_path / "again"), pickle.loads(pickle.dumps(loaded))):
        assert fingerprint(copy) == fingerprint(loaded)
        assert repr(copy) == repr(loaded)
