import json
from pathlib import Path

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.plot import style
from commands import run

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_map_is_drawn_with_its_time_in_each_state():
    process = cf.Process(["a", "b", "c"], birth=1, transitions=0.4)
    data = cf.simulate(process, tips=30, seed=1)
    maps = cf.history(process, data.tree, data.traits).stochastic_maps(3, seed=1)
    lines = cf.plot.tree(maps, number=2).collections[2]
    lengths = np.array([top[0] - foot[0] for top, foot in lines.get_segments()])
    drawn = [lengths[np.isclose(lines.get_colors(), color).all(axis=1)].sum() for color in style.palette(3)]
    assert drawn == pytest.approx(maps.times.loc[2].tolist())
    with pytest.raises(cf.InputError, match="coloured by its states"):
        cf.plot.tree(maps, "net")


@pytest.mark.parametrize(
    ("name", "flags", "kind"),
    [
        ("stochastic_maps", [], "tree"),
        ("comparison", [], "comparison"),
        ("comparison", ["--color", "net"], "tree"),
        ("posterior", [], "posterior"),
        ("tree_fits", ["--kind", "lineages"], "lineages"),
        ("report", ["--kind", "dependence-test"], "dependence-test"),
    ],
)
def test_the_command_draws_what_a_result_is_about(name, flags, kind, tmp_path):
    result = run(["plot", FIXTURES / f"{name}.cladeflow", "-o", tmp_path / "figure.pdf", "--json", *flags])
    assert json.loads(result.stdout)["kind"] == kind
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--kind", "profile"], "needs one --quantity"),
        (["--kind", "lineages", "--color", "net"], "--color has no meaning"),
        (["--kind", "adequacy"], "takes a result of"),
        (["--map", 1], "has none"),
    ],
)
def test_the_command_gives_its_reasons(flags, message, tmp_path):
    result = run(["plot", FIXTURES / "comparison.cladeflow", "-o", tmp_path / "figure.png", *flags], 2)
    assert message in result.output and not (tmp_path / "figure.png").exists()
