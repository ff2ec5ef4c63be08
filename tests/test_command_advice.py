"""On the command line, advice names flags and not Python, and following it works."""

import ast
import json
from pathlib import Path

import cladeflow as cf
import pytest
from cladeflow.cli import fit
from cladeflow.cli.wording import PHRASES, with_flags
from commands import invoke

RANGES = {"a": "A+B", "b": "A", "c": "B", "d": "A+B"}
RECODE = "--recode A+B=0 --recode A=1 --recode B=2"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tree.nwk").write_text("((a:1,b:1):1,(c:1.5,d:1.5):0.5);")
    Path("gap.nwk").write_text("((a:1,b:0.99):1,(c:1.5,d:1.5):0.5);")
    Path("star.nwk").write_text("((a:1,b:1,c:1):1,d:2);")
    Path("table.csv").write_text("tip,range,size\na,0,x\nb,1,y\nc,2,x\nd,0,y\n")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("fit tree.nwk", "with --sampling, or their count with --richness."),
        ("fit tree.nwk --sampling 40", "counts of species with --richness."),
        ("fit tree.nwk table.csv --sampling 1", "Choose with --column."),
        (
            "fit tree.nwk table.csv --column size --states x,z --sampling 1",
            "--recode, or list it in --unknown.",
        ),
        ("fit tree.nwk --sampling 1 --stem-age 3", "--stem-age needs --condition stem."),
        ("fit gap.nwk --sampling 1", "with --living all. If they are fossils, use a model with --fossils"),
        ("check gap.nwk", "with --living all."),
        ("fit star.nwk table.csv --column size --model classe --sampling 1", "Use --resolve-polytomies 1,"),
        ("fit tree.nwk table.csv --column range --model geosse --sampling 1", RECODE),
        ("check tree.nwk table.csv --recode A", "takes NEW=OLD"),
    ],
)
def test_advice_names_flags(arguments, advice):
    result = invoke(arguments)
    assert result.exit_code == 2 and advice in result.output


def test_coded_ranges_can_be_recoded():
    data = f"tree.nwk table.csv --column range {RECODE}"
    assert invoke(f"check {data} --states A,B,A+B").exit_code == 0
    fixed = "--fix birth=1 --fix vicariance=0.5 --fix death=0.1"
    found = json.loads(invoke(f"fit {data} --model geosse --sampling 1 {fixed} --seed 1 --json").stdout)
    process = cf.GeoSSE(sampling=1).process(found["params"])
    assert found["loglik"] == pytest.approx(cf.loglik(process, cf.read_tree("tree.nwk"), RANGES))


def test_text_that_is_no_advice_stays():
    text = "The tip 'column=a' has birth=1. Add varying=True."
    assert with_flags(text, fit.command) == text


def test_every_phrase_is_in_some_message():
    sources = [path for path in Path(cf.__file__).parent.rglob("*.py") if path.parent.name != "cli"]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    messages = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    assert [phrase for phrase in PHRASES if phrase not in messages] == []
