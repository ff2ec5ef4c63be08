"""Tree files as people save them give the clean tree, or a message that names the cause."""

import bz2
import gzip
import lzma
import pickle
import zipfile

import cladeflow as cf
import dendropy
import numpy as np
import pandas as pd
import pytest

PLAIN = "((a:1,b:1):2,c:3);"
NEXUS = "#NEXUS\nbegin trees;\n{}\nend;\n"
AWKWARD = [
    "a b",
    "a_b",
    "x,y",
    "(z)",
    "[w]",
    "O'Brien",
    "''",
    'q"r',
    "p:q;",
    "Café",
    "猫",
    "1",
    "a-b",
    " s\t",
]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN[:-1],
        "\ufeff" + PLAIN,
        PLAIN.encode("utf-16"),
        "(\r\n  (a:1,\r  b : 1)\n:2,\tc:3\r\n);\r\n\r\n",
        "((a:1.0\n00,b:1):2,c:3);",
        "(('a':1e0,\"b\":10E-1):+2.,c:.3e1);",
        '[it\'s a [nested] note; (1,2)] [&R] ((a[&r={1,2}]:1,b:[&x="y"]1)[&p=1]:2[&z],c:3):0.0;',
        NEXUS.format("translate 3 c, 1 a, 2 'b';\ntree one = [&U] ((1:1,2:1):2,3:3);"),
        NEXUS.format("TRANSLATE\n1 c,\n2 b,\n3 a,\n;\nTREE *, STATE_0 [&lnP=-1] = ((3:1,2:1):2,1:3);"),
        "#nexus begin taxa; taxlabels c b a; end; begin trees; tree t=((3:1,2:1):2,1:3); end;",
        NEXUS.format(f"tree 'a = b' = {PLAIN}") + 'begin figtree; set tree="x;y"; end;',
        gzip.compress(PLAIN.encode(), mtime=0),
        bz2.compress(PLAIN.encode()),
        lzma.compress(PLAIN.encode()),
    ],
)
def test_forms_of_one_tree(saved, content):
    tree = cf.read_tree(saved(content))
    assert tree.tip_names == ("a", "b", "c")
    assert tree.parents.tolist() == [3, 3, 4, 4, -1]
    assert tree.ages.tolist() == [0, 0, 0, 1, 3]


def test_zip_of_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.tre", PLAIN)
        archive.writestr("__MACOSX/._t.tre", "")
    assert cf.read_tree(tmp_path / "t.zip").root_age == 3


def test_polytomy_one_child_labels_and_root_edge():
    tree = cf.Tree.from_newick("((a:1,b:1,c:1)95:0,((d:0.5)inner:0.25)0.9/100:0.25)root:7;")
    assert tree.parents.tolist() == [4, 4, 4, 5, 7, 6, 7, -1]
    assert tree.labels == {4: "95", 5: "inner", 6: "0.9/100", 7: "root"}
    assert (tree.root_age, tree.root_edge, tree.node("inner"), tree.node("d")) == (1, 7, 5, 3)


def test_names_keep_their_spelling():
    tree = cf.Tree.from_newick("('O''Brien, (1)':1,Homo sapiens:1,Pan_tro\nglodytes:1,D'Urville:1,猫:1);")
    assert tree.tip_names == ("O'Brien, (1)", "Homo sapiens", "Pan_troglodytes", "D'Urville", "猫")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no tree here"),
        ("species,state\na,1", "expected a tree"),
        ("((a:1,b:1):2,\nc:3", r"line 2, column 4.*1 '\(' still open"),
        ("(a:1,b:1));", "closes nothing"),
        ("(a:1,b:1)(c:1,d:1);", "expected ';'"),
        ("(a:1,b:x);", "must be a number"),
        ("('a:1,b:1);", "quote is never closed"),
        ("(a[:1,b:1);", "comment is never closed"),
        ("((a,b),c);", "All 4 branch lengths are missing"),
        ("((a:1,b):2,c:3);", "1 branch length is missing: above tip 'b'"),
        ("((a:1,5,b:1,5):2,c:3);", "decimal commas"),
        ("((a:3,b:3):-1,c:2);", "1 branch length is negative: -1.0 above the ancestor of 'a' and 'b'"),
        ("(a:inf,b:1);", "infinite"),
        ("((a:1,a:1):2,a:3);", r"2 tips have a duplicate name: 'a' \(tip number 2\)"),
        ("(a:1,:1,b:1);", "no name: number 2, after 'a'"),
        (PLAIN + PLAIN, "holds 2 trees"),
        (NEXUS.format("translate 1 a; tree t = (1:1,2:1);"), "Tip 2 is not in the translate table"),
        (NEXUS.format("translate 1 a\n2 b; tree t = (1:1,2:1);"), "each entry of a translate table"),
        ("(café:1,b:1);".encode("latin-1"), "not UTF-8"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_faults_are_named(saved, content, message):
    path = saved(content)
    with pytest.raises(cf.InputError, match=message) as error:
        cf.read_tree(path)
    assert str(path) in str(error.value)


def test_missing_file(tmp_path):
    with pytest.raises(cf.InputError, match="No such file"):
        cf.read_tree(tmp_path / "absent.tre")


def test_many_trees_are_read_lazily(saved):
    path = saved("(a:1,b:broken);\n" + "".join(f"(a:{age},b:{age});\n" for age in range(1, 10)))
    assert [tree.root_age for tree in cf.read_trees(path, burnin=0.3, thin=3)] == [3, 6, 9]
    trees = cf.read_trees(path, burnin=1)
    assert (len(trees), trees[-1].root_age, trees[2:4][0].root_age) == (9, 9, 3)
    assert pickle.loads(pickle.dumps(trees)) == list(trees)
    assert cf.read_tree(path, index=4).root_age == 4
    with pytest.raises(cf.InputError, match="tree number 1: At line 1"):
        cf.read_trees(path)[0]
    with pytest.raises(cf.InputError, match="leaves none"):
        cf.read_trees(path, burnin=10)


@pytest.fixture
def awkward():
    count = len(AWKWARD)
    lengths = np.append(np.random.default_rng(1).lognormal(0, 10, count), 0.5)
    return cf.Tree.from_arrays([count] * count + [-1], lengths=lengths, names=AWKWARD, labels={count: "a, b"})


@pytest.mark.parametrize("name", ["t.tre", "t.nex", "t.tre.gz", "t.nex.xz", "t.nwk.bz2"])
def test_written_trees_read_back_the_same(awkward, tmp_path, name):
    awkward.write(tmp_path / name)
    assert cf.read_tree(tmp_path / name) == awkward


@pytest.mark.parametrize("schema", ["newick", "nexus"])
def test_dendropy_reads_what_is_written(awkward, schema):
    text = awkward.to_newick() if schema == "newick" else awkward.to_nexus()
    leaves = dendropy.Tree.get(data=text, schema=schema, preserve_underscores=True).leaf_nodes()
    assert [leaf.taxon.label for leaf in leaves] == AWKWARD
    assert [leaf.edge.length for leaf in leaves] == awkward.lengths[:-1].tolist()


def test_annotations_reach_their_nodes(tmp_path):
    tree = cf.Tree.from_newick(PLAIN)
    columns = {
        "birth rate": pd.Series({4: 0.5, 0: 0.25}),
        "state": ["x", "y],z", None, "x", "x"],
        "range": np.arange(10.0).reshape(5, 2),
    }
    tree.write(tmp_path / "t.tree", annotations=columns)
    nodes = dendropy.Tree.get(path=tmp_path / "t.tree", schema="nexus").postorder_node_iter()
    found = dict(zip(tree.postorder(), (node.annotations.values_as_dict() for node in nodes), strict=True))
    assert found[0] == {"birth_rate": "0.25", "state": "x", "range": ["0.0", "1.0"]}
    assert found[1]["state"] == "y__z"
    assert found[2] == {"range": ["4.0", "5.0"]}
    assert found[4]["birth_rate"] == "0.5"
    assert cf.read_tree(tmp_path / "t.tree") == tree
    with pytest.raises(cf.InputError, match="each of the 5 nodes"):
        tree.to_nexus({"rate": [1, 2, 3]})
