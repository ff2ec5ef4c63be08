"""Tables as people save them give the clean values, or a message that names the cause."""

import gzip

import cladeflow as cf
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from cladeflow.data import match_values

TREE = cf.Tree.from_newick("((Aa_a:1,Bb_b:1):1,(Cc_c:1,Dd_d:1):1);")
ROWS = "Cc_c,1\nAa_a,0\nBb_b,1\nDd_d,NA\n"
EXPECTED = [[1, 0], [0, 1], [0, 1], [1, 1]]
MATRIX = (
    '#NEXUS\nbegin data; dimensions ntax=4 nchar={}; format symbols="012" missing=? gap=-;\nmatrix\n{};\nend;'
)


def weights(traits, labels=("0", "1"), tree=TREE):
    data = cf.match_traits(tree, traits, labels)
    return data.weights[data.kinds].tolist()


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        *(
            ("species,state\n" + ROWS).replace(",", mark)
            for mark in [",", "\t", ";", " ", "   ", " , ", "\t\t"]
        ),
        *(("species,state\n" + ROWS).replace("\n", end) for end in ["\r", "\r\n", "\n\n", ",,\n"]),
        "\ufeff" + ROWS,
        ROWS.encode("utf-16"),
        gzip.compress(ROWS.encode(), mtime=0),
        "Table S1. Traits, by species\n\nspecies,state\n,\n" + ROWS,
        "sep=;\nspecies;state\n" + ROWS.replace(",", ";"),
        "# from the field\n" + ROWS,
        '"","x"\n"Cc_c",1\n"Aa_a",0\n"Bb_b",1\n"Dd_d",NA\n',
        '"x"\n"Cc_c" 1\n"Aa_a" 0\n"Bb_b" 1\n"Dd_d" NA\n',
        '"","species","x"\n"1","Cc_c",1\n"2","Aa_a",0\n"3","Bb_b",1\n',
        '"species" "x"\n"1" "Cc c" 1\n"2" "Aa a" 0\n"3" "Bb b" 1\n',
        "state,species\n1,Cc_c\n0,Aa_a\n1,Bb_b\n?,Dd_d",
        " cc C , 1.0\nAA  A,0.0\nBb\xa0b,1\nDd d,\n",
        "Cc_c;1,0\nAa_a;0,0\nBb_b;1\n",
        "Cc_c,TRUE\nAa_a,false\nBb_b,true\n",
        ROWS + "Cc c,1.0\nAa_a,?\nEe_e,7\n",
        MATRIX.format(1, "Cc_c 1\n'Aa a' 0\nBb_b 1\nDd_d ?\n"),
    ],
)
def test_forms_of_one_table(saved, content):
    assert weights(cf.read_traits(saved(content))) == EXPECTED


@pytest.mark.parametrize(
    "source",
    [
        {"Cc_c": 1, "Aa_a": 0, "Bb_b": "1", "Dd_d": None},
        {"Cc_c": True, "Aa_a": False, "Bb_b": True},
        pd.Series({"Cc_c": 1, "Aa_a": 0, "Bb_b": 1, "Dd_d": np.nan}),
        pd.DataFrame({"x": pd.array([1, 0, 1, None], "Int64")}, index=["Cc_c", "Aa_a", "Bb_b", "Dd_d"]),
        pd.DataFrame({"1": [1, 0, 1], "species": ["Cc c", "Aa a", "Bb b"]}),
        pl.DataFrame({"species": ["Cc_c", "Aa_a", "Bb_b", "Dd_d"], "x": [1, 0, 1, None]}),
    ],
)
def test_objects_serve_as_traits(source):
    assert weights(source) == EXPECTED


def test_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Notes on the next sheet"])
    sheet = book.create_sheet("data")
    for row in [["Title"], [], ["species", "x"], ["Cc c", 1.0], ["Aa a", 0], ["Bb b", "1"], ["Dd d"]]:
        sheet.append(row)
    book.save(path)
    assert weights(cf.read_traits(path)) == EXPECTED
    book.copy_worksheet(sheet)
    book.save(path)
    assert weights(cf.read_traits(path, "x", sheet="data")) == EXPECTED
    with pytest.raises(cf.InputError, match="Choose with sheet="):
        cf.read_traits(path)


def test_polymorphic_nexus_cells(saved):
    path = saved(MATRIX.format(2, "Aa_a 0(0 1)\nBb_b 0{12}\nCc_c 12\nDd_d 1-\n"))
    assert weights(cf.read_traits(path, column=2), "012") == [[1, 1, 0], [0, 1, 1], [0, 0, 1], [1, 1, 1]]
    with pytest.raises(cf.InputError, match="Choose with column="):
        weights(cf.read_traits(path), "12")


def test_tips_named_by_numbers(saved):
    tree = cf.Tree.from_newick("((1:1,2:1):1,(3:1,4:1):1);")
    path = saved(",id,x\n1,3,1\n2,1,0\n3,2,1\n4,4,\n")
    assert weights(cf.read_traits(path, "x"), tree=tree) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "Aa_a,1234.5\nBb_b,-0.25\nCc_c,1e3",
        "#NEXUS\nbegin data; dimensions ntax=4 nchar=1; format datatype=continuous missing=?; matrix\n"
        "'Aa a' 1234.5 [g]\nBb_b -0.25\nCc_c 1e3\nDd_d ?\n; end;",
        "Aa_a;1234,5\nBb_b;-0,25\nCc_c;1000",
        "Aa_a 1234,5\nBb_b −0,25\nCc_c 1000",
        "name\tmass\nAa_a\t1.234,5\nBb_b\t-0,25\nCc_c\t1.000\nDd_d\tNA",
        'Aa_a,"1,234.5"\nBb_b,-.25\nCc_c,"1,000"',
    ],
)
def test_numbers(saved, content):
    np.testing.assert_equal(match_values(TREE, cf.read_traits(saved(content))), [1234.5, -0.25, 1000, np.nan])


def test_unclear_decimal_mark(saved):
    path = saved("Aa_a;1,234\nBb_b;5")
    with pytest.raises(cf.InputError, match="may group thousands"):
        match_values(TREE, cf.read_traits(path))
    assert match_values(TREE, cf.read_traits(path, decimal=","))[0] == 1.234
    assert match_values(TREE, cf.read_traits(path, decimal="."))[0] == 1234


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("", None, "empty"),
        ("Aa_a\nBb_b", None, "names but no states"),
        ("x,0\ny,1", None, "No name in the table matches"),
        ("species,x,y\nAa_a,0,1", None, "several columns.*'x', 'y'"),
        ("species,x\n" + ROWS, "y", "no column 'y'"),
        ("species,x,x\nAa_a,0,1", "x", "2 columns are named 'x'"),
        ("species,x\nAa_a,0,5\nBb_b,1,5", None, "line 2 has more"),
        ('Aa_a,"0\nBb_b,1\n', None, "quote on line 1 is never closed"),
        (ROWS + "aa a,1", None, r"conflict for 1 tip: 'Aa_a' \(line 2\) against 'aa a' \(line 5\)"),
        (ROWS.replace("NA", "2"), None, r"lacks '2' \[1 tip, first 'Dd_d' \(line 4\)"),
        ("Aa_a,é".encode("cp1252"), None, "not UTF-8"),
        (MATRIX.format(3, "Aa_a 777"), None, "NEXUS matrix cannot be read"),
        (MATRIX.format(2, "Aa_a 01\nBb_b 01\nCc_c 01\nDd_d 0"), 1, "3 whole rows.*NTAX is 4"),
        (MATRIX.format(1, "Aa_a 0\nAa_a 1\nBb_b 0\nCc_c 0\nDd_d 0"), 1, "duplicate rows for 'Aa_a'"),
    ],
)
def test_faults_are_named(saved, content, column, message):
    with pytest.raises(cf.InputError, match=message):
        weights(cf.read_traits(saved(content), column))


@pytest.mark.parametrize(
    "content",
    [
        "0,1\n2,2\n2,4\n4,5\n",
        'Temperatures, 2020\n\n"T";"Age (Ma)";Remarks\nC;Myr;\n5;4;ok\n3,0;2;\nNA;1;\n1;0;\n',
        '"Age" "T"\n"1" 0 1\n"2" 2 3\r\n"3" 4 5',
        "Age (Ma) T (C)\n0 1\n2 3\n4 5",
        "T,Mid age\n1,0\n3,2\n5,4",
        "d18O,AgeMa\n1,0\n3,2\n# a gap\n5,4",
        "0,0 1,0\n2,0 3,0\n4,0 5,0",
    ],
)
def test_curves(saved, content):
    np.testing.assert_equal(cf.read_curve(saved(content))([0, 1, 2, 4, 5]), [1, 2, 3, 5, np.nan])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("age,t\nabout 0,1\n1,2\n2,3", "line 2 has 'about 0'"),
        ("age,t,co2\n0,1,2\n1,2,3", "Choose the values with column="),
        ("age,t\n-2,1\n0,2", "positive times before the present"),
        ("T,Midpoint (Ma)\n1,0\n2,10", "unclear which of 'T', 'Midpoint .Ma.' holds the ages"),
        ("T (C)  Age (Ma)\n1  0\n2  10", "unclear which"),
        ("T,Alter\n15,0\n12,10\n19,20", "unclear which"),
        ("age,t\n0,1,5\n10,2,5", "decimal comma"),
        ("age,t\n0,-3\n1,-999.9\n2,4", "-999.9 lies far below"),
    ],
)
def test_faults_in_curves(saved, content, message):
    with pytest.raises(cf.InputError, match=message):
        cf.read_curve(saved(content))


def test_the_ages_of_a_curve_among_columns_like_them(saved):
    assert cf.read_curve(saved("age error,age,t\n1,0,5\n2,9,6"), "t").ages.tolist() == [0, 9]
    with pytest.raises(cf.InputError, match="'age_min', 'age_max' holds the ages"):
        cf.read_curve(saved("age_min,age_max,t\n0,1,5\n1,9,6"), "t")


def test_a_stand_in_for_no_value_is_never_taken_as_a_measurement(saved):
    tree, path = cf.Tree.from_newick("(a:1,b:1,c:1);"), saved("name,mass\na,3\nb,-999.00\nc,1e8")
    with pytest.raises(cf.InputError, match="-999 lies far below"):
        match_values(tree, cf.read_traits(path))
    with pytest.raises(cf.InputError, match="-999 lies far below"):
        cf.match_traits(tree, cf.read_traits(path).cut([10], ["small", "large"]))
    np.testing.assert_equal(match_values(tree, cf.read_traits(path, unknown=-999)), [3, np.nan, 1e8])
    assert match_values(tree, {"a": -99, "b": -80, "c": -20}).tolist() == [-99, -80, -20]
    assert cf.read_curve(saved("0,1\n1,-999.0\n2,3"), unknown=-999).ages.tolist() == [0, 2]


def test_invisible_marks_do_not_hide_a_name():
    assert cf.Tree.from_newick("(ab:1,cd:1);").tips(["\ufeffcd", "a\u00adb\u200b"]).tolist() == [1, 0]
