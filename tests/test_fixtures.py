"""A file of each kind, as an earlier version saved it, still loads whole."""

import inspect
import json
import pickle
import re
import sys
import zipfile
from pathlib import Path
from typing import get_args

import cladeflow as cf
import pytest
from cladeflow.models.recipe import Recipe
from cladeflow.runtime import Saveable, fingerprint
from cladeflow.runtime.encoding import is_record
from cladeflow.runtime.kinds import KINDS, class_of_kind, name_of_kind

FILES = sorted((Path(__file__).parent / "fixtures").glob("*.cladeflow"))


def fields_in(path):
    """Each class of the file, with each field that it holds."""
    with zipfile.ZipFile(path) as archive:
        entries = json.loads(archive.read("cladeflow.json"))["objects"]
    objects = [entry for entry in entries if entry[0] == "object"]
    return {(name, field) for _, name, fields, _ in objects for field in fields}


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


def test_each_kind_is_where_the_table_says():
    assert [name_of_kind(class_of_kind(name)) for name in KINDS] == list(KINDS)


def classes_in_fields(cls):
    """Those that the annotations name, with their subclasses."""
    found = [
        vars(sys.modules[base.__module__]).get(word)
        for base in cls.__mro__
        for annotation in inspect.get_annotations(base).values()
        for word in re.findall(r"\w+", str(annotation))
    ]
    for each in found:
        ours = isinstance(each, type) and each.__module__.startswith("cladeflow.")
        found += each.__subclasses__() if ours else get_args(each)
    return {each for each in found if isinstance(each, type) and is_record(each)}


def test_whatever_a_result_can_hold_is_listed():
    """Or a long run would fail only when it is saved, and only under a rare option."""
    listed = {class_of_kind(name) for name in KINDS}
    held = {each for cls in listed for each in classes_in_fields(cls)}
    assert not {each for each in held - listed if not each.__subclasses__()}
