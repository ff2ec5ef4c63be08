import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.plot.layout import Layout
from matplotlib import pyplot
from matplotlib.collections import LineCollection
from scipy.stats import chi2

BISSE = cf.BiSSE(["a", "b"], sampling=1)


@pytest.fixture(scope="module")
def comparison(simulation):
    return cf.compare(simulation.tree, simulation.traits, models=[BISSE.null(1), BISSE], starts=1, seed=1)


@pytest.fixture(scope="module")
def fit(comparison):
    return comparison["BiSSE"]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_results_tree_shows_its_states_or_its_rates(comparison):
    assert legend_of(cf.plot.tree(comparison)) == ["a", "b"]
    ax = cf.plot.tree(comparison, "birth", limits=(0, 4))
    (lines,) = (each for each in ax.collections if type(each) is LineCollection)
    rates = comparison.branch_rates["birth"][Layout(comparison.tree, False, 500).branches]
    assert np.allclose(lines.get_colors(), cf.plot.style.RATE_COLORS(rates / 4))
    assert legend_of(ax) == ["a at the tips", "b at the tips"]


def test_hidden_classes_are_shown_when_asked_for(simulation):
    model = cf.HiSSE(["a", "b"], sampling=1)
    history = cf.history(model, simulation.tree, simulation.traits, params=dict.fromkeys(model.names, 0.5))
    assert legend_of(cf.plot.tree(history)) == ["a", "b"]
    assert legend_of(cf.plot.tree(history, "hidden"))[:4] == ["a/A", "b/A", "a/B", "b/B"]


def test_each_kind_of_rate_has_a_panel_of_intervals(fit):
    table, panels = fit.intervals(), cf.plot.estimates(fit)
    rows = [[label.get_text() for label in ax.get_yticklabels()] for ax in panels]
    assert rows == [list(fit.names[first : first + 2]) for first in (0, 2, 4)]
    ends = [line[:, 0] for ax in panels for line in ax.collections[0].get_segments()]
    assert np.allclose(ends, table[["lower", "upper"]])


def test_an_open_end_is_an_arrow_and_a_runaway_is_left_off():
    table = pd.DataFrame({"estimate": [1, 900], "lower": [0.5, 1], "upper": [2, np.inf]}, ["$x", "$\\y$"])
    figure, ax = pyplot.subplots()
    assert cf.plot.estimates({"one": table, "_other": table.iloc[:1]}, ax=ax) is ax
    figure.canvas.draw()
    arrows = [line for line in ax.lines if line.get_marker() == ">" and len(line.get_xdata())]
    assert len(arrows) == 1 and ax.get_xlim()[1] < 3 and legend_of(ax) == ["one", "_other"]


def test_a_profile_crosses_its_line_at_the_ends_of_the_interval(fit):
    curve, _, cut = cf.plot.profile(fit, "birth[b]").lines
    ends = fit.intervals("birth[b]", method="profile").iloc[0, 1:]
    assert cut.get_ydata()[0] == pytest.approx(-chi2.ppf(0.95, 1) / 2)
    assert np.allclose(np.interp(ends, *curve.get_data()), cut.get_ydata()[0], atol=0.1)


def test_a_posterior_is_a_density_under_its_prior(simulation):
    result = cf.sample(cf.BirthDeath(sampling=1), simulation.tree, seed=1)
    birth, net = cf.plot.posterior(result, ["birth", "birth - death"])
    density, edges, _ = birth.patches[0].get_data()
    grid, prior = birth.lines[0].get_data()
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.01)
    assert np.allclose(prior, result.priors["birth"].density(grid))
    assert [line.get_xdata()[0] for line in net.lines] == [np.median(result.values("birth - death"))]


def test_conclusions_show_their_numbers(comparison, fit, simulation):
    assert [bar.get_width() for bar in cf.plot.comparison(comparison).patches] == [
        *comparison.weights.values()
    ]
    test = cf.dependence_test(simulation.tree, simulation.traits, model=BISSE, replicates=9, seed=1)
    ax = cf.plot.dependence_test(test)
    assert ax.patches[0].get_data().values.sum() == 9 and ax.lines[0].get_xdata()[0] == test.statistic
    adequacy = cf.adequacy(fit, 39, seed=1)
    panels = cf.plot.adequacy(adequacy)
    assert len(panels) == 5 and panels[0].lines[0].get_xdata()[0] == adequacy.table["observed"].iloc[0]


@pytest.mark.parametrize(
    "name",
    [
        "adequacy",
        "comparison",
        "dependence_test",
        "estimates",
        "posterior",
        "rates_through_time",
        "shift_counts",
    ],
)
def test_the_wrong_kind_of_result_is_named(simulation, name):
    with pytest.raises(cf.InputError, match="Tree"):
        getattr(cf.plot, name)(simulation.tree)
