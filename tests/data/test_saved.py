"""Files that earlier versions saved still load."""

from pathlib import Path

import cladeflow as cf

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_tree_traits_and_curve():
    tree, traits, curve = (cf.load(FIXTURES / f"{kind}.cladeflow") for kind in ("tree", "traits", "curve"))
    assert tree == cf.Tree.from_newick("((a:1,b:1)inner:2,c:3):0.5;")
    assert traits.to_series(tree).tolist() == ["S", "big", "S|big"]
    assert curve([0, 1, 2]).tolist() == [10, 15, 20]
