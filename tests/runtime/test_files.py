"""The saved file, atomic writes and CSV export, on plain values."""

import csv
import io
import json
import os
import resource
import zipfile

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.runtime import Failure, Saveable, atomic_write
from commands import invoke


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.cf"


def saved(value, path):
    Saveable.save(value, path)
    return path


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, 0.1 + 0.2, -0.0, float("inf"), float("nan"), "é\n\ud800", b"\0\xff"],
        {"ref": 0, 1: (2, [3, ()]), ("a", "b"): frozenset({1}), None: {}},
        Failure(3, "KeyError", "x"),
    ],
)
def test_plain_values_come_back_exactly(value, path):
    assert repr(cf.load(saved(value, path))) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.int32).reshape(2, 3).T,
        np.arange(9.0)[::2],
        np.empty((0, 3)),
        np.array(["a", "bé"]),
        np.array([["a", None]], object),
    ],
)
def test_arrays_come_back_exactly(array, path):
    np.testing.assert_array_equal(cf.load(saved(array, path)), array, strict=True)


def test_a_shared_array_is_held_once_and_stays_read_only(path):
    array = np.zeros(100_000)
    array.flags.writeable = False
    first, second = cf.load(saved([array, array], path))
    assert first is second
    assert not first.flags.writeable
    assert path.stat().st_size < 1.1 * array.nbytes


MIXED = pd.DataFrame(
    {
        "text": ["a", None],
        "no text": pd.array([None, None], "string"),
        "objects": pd.Series(["a", "b"], dtype=object),
        "count": pd.array([1, None], "Int64"),
        "class": pd.Categorical(["u", None], ["v", "u"], ordered=True),
        "flag": [True, False],
        0: [0.1, np.nan],
    }
)


@pytest.mark.parametrize(
    "frame",
    [MIXED, MIXED.set_index("text"), MIXED.set_index(["flag", 0]), MIXED[:0], MIXED[[]], MIXED[[0, 0]]],
)
def test_frames_come_back_exactly(frame, path):
    pd.testing.assert_frame_equal(cf.load(saved(frame, path)), frame, check_exact=True)


def test_series_come_back_exactly(path):
    series = pd.Series({"a": 1.5, "b": 2.5}, name="rate")
    pd.testing.assert_series_equal(cf.load(saved(series, path)), series)


def test_a_function_is_left_out_and_asked_for_by_name(path):
    def decay(age):
        return -age

    saved({"number": 1.5, "rate": decay, "others": [lambda: 1, lambda: 2]}, path)
    loaded = cf.load(path)
    assert loaded["number"] == 1.5
    assert [function.name for function in loaded["others"]] == ["<lambda>", "<lambda> 2"]
    with pytest.raises(cf.InputError, match=r"functions=\{'decay'"):
        loaded["rate"](1)
    assert cf.load(saved(loaded, path), functions={"decay": decay})["rate"] is decay
    with pytest.raises(cf.InputError, match=r"no function called growth.*decay"):
        cf.load(path, functions={"growth": decay})


@pytest.mark.parametrize("name", ["Fraction", "fractions:Fraction", "Checkpoint", "data.tree:Tree"])
def test_only_the_listed_kinds_are_built(name, path):
    objects = [["object", name, [], []]]
    manifest = json.dumps({"format": 1, "version": "9.0", "value": {"ref": 0}, "objects": objects})
    rewrite(saved(None, path), lambda members: members.update({"cladeflow.json": manifest}))
    with pytest.raises(cf.InputError, match=rf"holds a {name}, which.*does not know.*9\.0"):
        cf.load(path)


def test_a_file_says_nothing_of_where_a_class_lives(path):
    with zipfile.ZipFile(saved(Failure(3, "KeyError", "x"), path)) as archive:
        manifest = archive.read("cladeflow.json").decode()
    assert json.loads(manifest)["objects"][0][:2] == ["object", "Failure"]
    assert "runtime" not in manifest


def test_a_pickled_array_is_refused(path):
    np.save(pickled := io.BytesIO(), np.array([{}]), allow_pickle=True)
    rewrite(saved(np.zeros(1), path), lambda members: members.update({"0.npy": pickled.getvalue()}))
    with pytest.raises(cf.InputError, match="allow_pickle"):
        cf.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    manifest = json.dumps({"format": 99, "version": "9.0"})
    rewrite(saved(None, path), lambda members: members.update({"cladeflow.json": manifest}))
    with pytest.raises(cf.InputError, match=r"cladeflow 9\.0.*Upgrade"):
        cf.load(path)


def test_a_damaged_file_is_refused_and_never_misread(path):
    whole = saved(["name", 0.25, np.arange(3.0)], path).read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(cf.InputError):
            cf.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            loaded = cf.load(path)
        except cf.InputError:
            continue
        assert repr(loaded) == "['name', 0.25, array([0., 1., 2.])]"


def test_a_full_disk_leaves_the_old_file_whole(path):
    saved("old", path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"too large.*{path.name}"):
            saved(np.zeros(500_000), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cf.load(path) == "old"
    assert os.listdir(path.parent) == [path.name]


def test_replacing_a_file_keeps_its_permissions_and_links(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_wrong_paths_are_input_errors(tmp_path):
    for wrong in tmp_path, tmp_path / "absent" / "file":
        with pytest.raises(cf.InputError, match="Cannot write"):
            saved(1, wrong)
        with pytest.raises(cf.InputError, match="Cannot read"):
            cf.load(wrong)


def test_names_stay_text_in_a_spreadsheet(path):
    altered = ["=1+1", "+a", "-a", "@a", " =a", "\ta", "007", "1e5", "1-2", "3/4", "12:30", "MARCH1", "2-Sep"]
    altered += ["1234567890123456", "1.10", "0\n"]
    kept = ["Homo_sapiens", "Aloë", "0", "-1", "12", "0/A", "birth[H]", "Marmota2", 'a;=b,"c"']
    names = altered + kept
    table = pd.DataFrame({"=rate": -0.1 - 0.2, "state": pd.Categorical(names)}, pd.Index(names, name="tip"))
    cf.write_csv(table, path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == ["tip", "'=rate", "state"]
    assert rows == [[name, -0.1 - 0.2, name] for name in [f"'{name}" for name in altered] + kept]
    assert list(table["state"]) == names


def test_csv_files_keep_every_kind_of_value(tmp_path):
    numbers = [0.1 + 0.2, 1e-300, -1e22, np.inf, np.nan]
    table = pd.DataFrame(
        {
            "number": numbers,
            "whole": np.array([-3, 0, 1, 2, 2**31 - 1], np.int32),
            "mixed": [1, 1.5, True, "x\ny", None],
            "flag": [True, False, True, True, False],
            "text": ["a", None, "a", "b", "b"],
            "optional": pd.array([1, None, 3, 4, 5], "Int64"),
        }
    )
    cf.write_csv(table, tmp_path / "kinds.csv")
    with (tmp_path / "kinds.csv").open(encoding="utf-8-sig", newline="") as file:
        columns = {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    np.testing.assert_array_equal([float(cell or "nan") for cell in columns.pop("number")], numbers)
    assert columns == {
        "whole": ["-3", "0", "1", "2", "2147483647"],
        "mixed": ["1", "1.5", "True", "x\ny", ""],
        "flag": ["True", "False", "True", "True", "False"],
        "text": ["a", "", "a", "b", "b"],
        "optional": ["1", "", "3", "4", "5"],
    }


def test_a_long_table_is_written_whole(tmp_path):
    table = pd.DataFrame({"x": np.random.default_rng(1).normal(size=70_000)}).rename_axis("node")
    cf.write_csv(table, tmp_path / "long.csv")
    read = np.loadtxt(tmp_path / "long.csv", delimiter=",", skiprows=1, encoding="utf-8-sig")
    np.testing.assert_array_equal(read, table.reset_index())


def test_a_command_prints_its_result_even_if_the_disk_is_full(tmp_path):
    cf.simulate(cf.Process(["x"], birth=1.0), tips=2000, seed=1).tree.write(tmp_path / "tree.nwk")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        result = invoke(["fit", tmp_path / "tree.nwk", "--sampling", 1, "--save", tmp_path / "fit.cladeflow"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 1
    assert "birth" in result.stdout
    assert "fit.cladeflow" in result.stderr
    assert os.listdir(tmp_path) == ["tree.nwk"]
