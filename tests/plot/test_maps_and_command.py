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


def test_the_command_draws_the_rate_that_is_asked_for(tmp_path):
    run(["plot", FIXTURES / "comparison.cladeflow", "-o", tmp_path / "figure.svg", "--rate", "net"])
    text = (tmp_path / "figure.svg").read_text()
    assert style.RATE_NAMES["net"] in text and style.RATE_NAMES["birth"] not in text


def test_the_command_draws_a_curve_for_a_clade_and_leaves_out_names_if_asked(tmp_path):
    saved = FIXTURES / "comparison.cladeflow"
    tips = cf.load(saved).best.tree.tip_names
    run(["plot", saved, "-o", tmp_path / "curve.svg", "--curve", "My clade", tips[0], tips[-1]])
    assert "My clade" in (tmp_path / "curve.svg").read_text()
    for flag, is_written in ("--labels", True), ("--no-labels", False):
        run(
            [
                "plot",
                saved,
                "-o",
                tmp_path / "tree.svg",
                "--overwrite",
                flag,
                "--color",
                "net",
                "--limits",
                0,
                1,
            ]
        )
        assert (f" {tips[-1]} " in (tmp_path / "tree.svg").read_text()) == is_written


def test_an_average_of_unlike_models_has_no_hidden_classes_to_draw():
    data = cf.simulate(cf.Process(["a", "b"], birth=1, transitions=0.4), tips=20, seed=1)
    models = cf.Mk(["a", "b"]), cf.Mk(["a", "b"], hidden=2)
    history = cf.history([(1, cf.fit(model, data.tree, data.traits, starts=1, seed=1)) for model in models])
    with pytest.raises(cf.InputError, match="Colour by state"):
        cf.plot.tree(history, "hidden")


def test_a_result_without_a_tree_says_so():
    with pytest.raises(cf.InputError, match="A Bootstrap has no tree to draw"):
        cf.plot.tree(cf.load(FIXTURES / "bootstrap.cladeflow"))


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
