"""`cladeflow check`."""

import json

from commands import invoke


def check(*arguments):
    result = invoke(["check", *arguments, "--json"])
    report = json.loads(result.stdout)
    assert result.exit_code == (2 if report["faults"] else 0)
    return report


def assert_lists(items, *phrases):
    assert len(items) == len(phrases), items
    for item, phrase in zip(items, phrases, strict=True):
        assert phrase in item


def test_every_fault_at_once(saved):
    tree = saved("((a:1,a:1):1,(b:-1,c):1,(d:1,e:1,f:1,Gg:1,gG:1):1);", "tree")
    table = saved("species,x\na,woody\nb,woody\nc,wody\nd,herb\nd,woody\ne,woody\ngg,herb", "table")
    faults = ["is missing", "is negative", "duplicate name", "differ only in case", "'wody'", "rows conflict"]
    assert_lists(check(tree, table)["faults"], *faults)
    assert_lists(check(tree, table, "--states", "woody,herb")["faults"], *faults)


def test_both_files_broken(saved):
    assert_lists(check(saved("((a:1", "tree"), saved("", "table"))["faults"], "still open", "empty")


def test_every_repair(saved):
    tree = saved("((a_a:1,b:1.000001):1,(c:1,d:1):1);", "tree")
    table = saved("species,x\nA a,1\nb,1.0\nc,0\nc,0\nz,1", "table")
    report = check(tree, table)
    assert report["ok"]
    assert_lists(
        report["repairs"],
        *[
            "3 living tips moved",
            "'A a' as 'a_a'",
            "1 repeat",
            "without a row: d",
            "'z' (line 6)",
            "'1.0' as '1'",
        ],
    )
    assert report["counts"]["traits"] == {"x": {"states": {"0": 1, "1": 2}, "ambiguous": 0, "unknown": 1}}
    assert "No faults." in invoke(["check", str(tree), str(table)]).stdout


def test_fossils(saved):
    tree = saved("((a:2,b:2):1,c:1);")
    assert_lists(check(tree)["faults"], "not dated to the present")
    assert check(tree, "--fossils")["counts"]["fossils"] == 1
    assert check(tree, "--fossils", "--youngest-age", 5)["counts"]["fossils"] == 3
    assert_lists(check(tree, "--fossils", "--living", "a")["faults"], "cannot be fossils: b")


def test_later_trees(saved):
    report = check(saved("(a:1,b:1);(a:1,z:1);" + "(a:1,b:-1);" * 4))
    assert_lists(report["faults"], "Tree number 3", "Tree number 4", "Tree number 5", "1 more tree: number 6")
    assert_lists(report["notes"], "differ from the first tree's in 1 tree: 2")
