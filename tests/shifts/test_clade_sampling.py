import cladeflow as cf
import pytest
from cladeflow.data.preorder import Preorder

ORDER = Preorder(cf.Tree.from_newick("(((A:1,B:1):2,C:3):1,(D:2,E:2):2);"))


def fractions(left, right):
    return cf.CladeSampling({"left": (left, 0.5), "right": (right, 0.2)}, backbone=0.9).fractions(ORDER)


def test_a_branch_has_the_fraction_of_its_tips():
    found, tree = fractions(["B", "a", "A"], ["E", "D", "C"]), ORDER.tree
    assert found[:5].tolist() == [0.5, 0.5, 0.2, 0.2, 0.2]
    assert [found[tree.mrca(list(tips))] for tips in ("AB", "AC", "DE", "AE")] == [0.5, 0.9, 0.2, 0.9]


@pytest.mark.parametrize(
    ("right", "message"),
    [("DEb", "right.*'b' is in another clade"), ("DXE", "right.*lacks 1 name: 'X'"), ("D", "such as 'E'")],
)
def test_the_first_faulty_tip_is_named(right, message):
    with pytest.raises(cf.InputError, match=message):
        fractions(list("ABC"), list(right))
