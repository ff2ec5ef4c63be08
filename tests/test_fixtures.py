"""A file of each kind, as an earlier version saved it, still loads whole."""

import json
import pickle
import zipfile
from pathlib import Path

import cladeflow as cf
import pytest
from cladeflow.models.recipe import Recipe
from cladeflow.runtime import Saveable, fingerprint

FILES = sorted((Path(__file__).parent / "fixtures").glob("*.cladeflow"))


def fields_in(path):
    """Each class of the file, with each field that it holds."""
    with zipfile.ZipFile(path) as archive:
        entries = json.loads(archive.read("cladeflow.json"))["objects"]
    objects = [entry for entry in entries if entry[0] == "object"]
    return {(name.partition(":")[2], field) for _, name, fields, _ in objects for field in fields}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_loads_whole_and_saves_again(path, tmp_path):
    loaded = cf.load(path)
    loaded.save(tmp_path / "again")
    assert not fields_in(path) - fields_in(tmp_path / "again")
    for copy in (cf.load(tmp_path / "again"), pickle.loads(pickle.dumps(loaded))):
        assert fingerprint(copy) == fingerprint(loaded)
        assert repr(copy) == repr(loaded)


def test_every_kind_has_a_file():
    def kinds(cls):
        """Models differ only in their constructors, so one file serves for all."""
        subclasses = [] if cls is Recipe else cls.__subclasses__()
        return [kind for each in subclasses for kind in kinds(each)] or [cls]

    for name in cf.__all__:
        getattr(cf, name)
    saved = [cf.load(path) for path in FILES]
    ours = {kind for kind in kinds(Saveable) if kind.__module__.startswith("cladeflow.")}
    assert not [kind for kind in ours if not any(isinstance(each, kind) for each in saved)]
