"""Whatever the text, a reader gives a sound result or an InputError; whatever the tree, it reads back."""

import itertools
from contextlib import suppress

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.data import match_values
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

repeatable = settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=6)
marks = st.sampled_from([*"(),:;[]'\" \t\r\n=*|é0", "-1", "1e999", "nan", "end;", "tree", "translate", ""])


@st.composite
def trees(draw):
    """Any shape, with polytomies, one-child nodes and zero lengths."""
    parents = [-1, *(draw(st.integers(0, node)) for node in range(draw(st.integers(2, 12))))]
    inner = sorted(set(parents[1:]))
    n_tips = len(parents) - len(inner)
    return cf.Tree.from_arrays(
        parents,
        lengths=[draw(st.floats(0, 1e6)) for _ in parents],
        names=draw(st.lists(words, min_size=n_tips, max_size=n_tips, unique=True)),
        labels=draw(st.dictionaries(st.sampled_from(inner), words)),
    )


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(marks) + text[at + draw(st.integers(0, 3)) :]
    return text


def clades(tree):
    """The tips, length and label of every node, whatever the numbering."""
    below = [[name] for name in tree.tip_names] + [[] for _ in range(tree.n_nodes - tree.n_tips)]
    for node, parent in enumerate(tree.parents[:-1]):
        below[parent] += below[node]
    labels = (tree.labels.get(node, "") for node in itertools.count())
    return sorted(zip(map(sorted, below), tree.lengths.tolist(), labels, strict=False))


@repeatable
@given(trees())
def test_any_tree_reads_back(tree):
    for text in (tree.to_newick(), tree.to_nexus()):
        assert clades(cf.Tree.from_newick(text)) == clades(tree)


SAMPLE = cf.Tree.from_newick("((a:1,'b c':1,d:1)x:2,(e:2):1);")


@pytest.mark.parametrize("text", [SAMPLE.to_newick(), SAMPLE.to_nexus({"rate": np.ones((7, 2))})])
@repeatable
@given(data=st.data())
def test_a_damaged_tree_is_sound_or_refused(text, data):
    with suppress(cf.InputError):
        tree = cf.Tree.from_newick(data.draw(damaged(text)))
        assert (tree.parents[:-1] > np.arange(tree.n_nodes - 1)).all()
        assert np.isfinite(tree.ages).all()
        assert (tree.lengths >= 0).all()
        assert len(set(tree.tip_names)) == tree.n_tips


@repeatable
@given(damaged('species,x\na,0\n"b c",1\nd,1\n'))
def test_a_damaged_table_is_sound_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(text.encode())
    with suppress(cf.InputError):
        data = cf.match_traits(SAMPLE, cf.read_traits(path), "01")
        assert data.weights[data.kinds].any(axis=1).all()
    with suppress(cf.InputError):
        assert not np.isinf(match_values(SAMPLE, cf.read_traits(path))).any()
