import io

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.plot import style
from cladeflow.plot.layout import Layout
from matplotlib import pyplot, rc_context
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_rgba

SMALL = cf.Tree.from_newick("((a:1,b:1):2,c:3);")
AWKWARD = ["(a:1,b:1);", "(a:1,b:1,c:1,(d:0,e:0):1);", "(((a:1):1,b:0.5):1,c:3):4;"]


def first(ax, kind):
    return next(each for each in ax.collections if type(each) is kind)


def test_branches_join_the_ages_of_the_nodes():
    lines = {tuple(map(tuple, line)) for line in first(cf.plot.tree(SMALL), LineCollection).get_segments()}
    assert lines == {
        ((3, 0.75), (3, 0), (0, 0)),
        ((3, 0.75), (3, 1.5), (1, 1.5)),
        ((1, 1.5), (1, 1), (0, 1)),
        ((1, 1.5), (1, 2), (0, 2)),
    }


def test_a_fan_keeps_time_as_radius():
    lines = first(cf.plot.tree(SMALL, layout="fan"), LineCollection).get_segments()
    radii = sorted(np.unique(np.hypot(*line.T).round(9)).tolist() for line in lines)
    assert radii == [[0, 2], [0, 3], [2, 3], [2, 3]]


def test_each_clade_takes_the_rows_of_its_tips(simulation):
    tree = simulation.tree
    plan = Layout(tree, False, 500)
    for node in range(tree.n_tips, tree.n_nodes):
        rows = sorted(plan.rows[tree.tips(tree.clade(node).tip_names)])
        assert rows == list(range(plan.first_rows[node], plan.first_rows[node] + len(rows)))


def test_a_branch_has_the_colour_of_its_state(simulation):
    colors = first(cf.plot.tree(simulation), LineCollection).get_colors()
    states = simulation.node_states[Layout(simulation.tree, False, 500).branches]
    assert np.allclose(colors, [to_rgba(style.BLUE if state == "a" else style.ORANGE) for state in states])


def test_doubt_is_grey_and_has_a_pie():
    ax = cf.plot.tree(SMALL, [[1, 0], [1, 0], [0, 1], [0.5, 0.5], [0, 1]])
    assert np.allclose(first(ax, LineCollection).get_colors()[-1], to_rgba(style.PALE))
    assert first(ax, PathCollection).get_offsets().tolist() == [[1, 1.5], [1, 1.5]]


def test_a_wedge_has_the_mean_of_its_branches():
    tree = cf.Tree.from_newick("(((a:1,b:1):2,c:3):1,(d:2,e:2):2);")
    values = np.zeros((tree.n_nodes, 1))
    values[tree.node("c")], values[tree.node("d")], values[tree.node("e")] = 7, np.nan, 5
    plan = Layout(tree, False, 1)
    assert dict(zip(plan.sizes[plan.wedges], plan.wedge_means(values)[:, 0], strict=True)) == {3: 3, 2: 5}


def test_a_large_tree_is_drawn_in_few_pieces_that_cover_every_tip():
    large = cf.simulate(cf.Process(["a", "b"], birth=1, transitions=0.1), tips=100_000, seed=1)
    ax = cf.plot.tree(large)
    lines = first(ax, LineCollection).get_segments()
    in_wedges = sum(np.ptp(path.vertices[:, 1]) for path in first(ax, PolyCollection).get_paths())
    assert len(lines) < 4000 and not ax.texts
    assert in_wedges + sum(line[-1, 0] == 0 for line in lines) == 100_000


def test_the_strip_leaves_unknown_tips_blank():
    bars = cf.plot.tree(SMALL, traits={"a": "x", "b": None, "c": "y"}).collections[-1]
    rows = [np.mean(path.vertices[:4, 1]) for path in bars.get_paths()]
    assert dict(zip(rows, map(tuple, bars.get_facecolors()), strict=True)) == {
        0: to_rgba(style.ORANGE),
        1: to_rgba(style.BLUE),
    }


def test_rates_that_hardly_differ_look_alike():
    colors = first(cf.plot.tree(SMALL, [1, 1.001, 1, 1.002]), LineCollection).get_colors()
    assert np.ptp(colors, axis=0).max() < 0.02


@pytest.mark.parametrize("layout", ["rectangular", "fan"])
def test_names_stay_text(layout):
    names = ["$\\broken{$", "a$b$c", "<i>x</i>"]
    tree = cf.Tree.from_arrays(SMALL.parents, ages=SMALL.ages, names=names)
    traits = dict(zip(names, ["_low", "$\\nope$", "_low"], strict=True))
    ax = cf.plot.tree(tree, pd.Series([1, 2, 3, 4], name="$\\rate{$"), traits=traits, layout=layout)
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    for text in [*names[:2], "&lt;i&gt;x&lt;/i&gt;", "_low at the tips", "$\\nope$ at the tips", "$\\rate{$"]:
        assert f">{text}</text>" in svg.getvalue()


@pytest.mark.parametrize("text", AWKWARD)
@pytest.mark.parametrize("layout", ["rectangular", "fan"])
def test_awkward_trees_are_drawn_on_the_given_axes(text, layout):
    tree, (figure, ax) = cf.Tree.from_newick(text), pyplot.subplots()
    assert cf.plot.tree(tree, np.zeros(tree.n_nodes), layout=layout, ax=ax) is ax
    figure.canvas.draw()
    assert len(first(ax, LineCollection).get_segments()) == tree.n_nodes - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "round"}, "layout is 'round', but must be one of"),
        ({"color": "birth"}, "A tree alone has no 'birth'"),
        ({"color": [1, 2, 3]}, "each of the 5 nodes"),
        ({"color": [np.nan] * 5}, "no value to show"),
        ({"color": np.full((5, 2), 3.0)}, "must be probabilities"),
        ({"color": [1] * 5, "limits": (2, 1)}, "limits must be"),
        ({"ax": "left"}, "needs 1 matplotlib axes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.plot.tree(SMALL, **options)


@pytest.mark.parametrize("shape", ["ladder", "star"])
def test_lines_that_would_hide_each_other_are_thinned_and_stay_joined(shape):
    tips = 50_000
    splits = np.arange(tips, 2 * tips - 1)
    parents = np.concatenate([[tips], splits, splits[1:]]) if shape == "ladder" else np.full(tips, tips)
    ages = np.append(np.zeros(tips), np.linspace(9, 1, len(parents) + 1 - tips)[::-1])
    tree = cf.Tree.from_arrays(np.append(parents, -1), ages=ages)
    plan = Layout(tree, False, 500)
    lines = np.array(plan.branch_lines())
    assert len(lines) < 13_000
    feet = set(map(tuple, lines[:, -1])) | {(9, plan.rows[-1])}
    assert set(map(tuple, lines[:, 0])) <= feet
    rows = np.sort(lines[lines[:, -1, 0] == 0, -1, 1])
    assert np.diff(rows, prepend=0).max() <= 2 * tips / 4000 and rows[-1] >= tips - 150
    if shape == "ladder":  # Marks on the nodes that were left out still fall on the backbone.
        assert np.abs(plan.rows[splits[500:]] - plan.first_rows[splits[500:]]).max() < 40
