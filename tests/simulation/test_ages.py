"""Trees whose age follows from their size, and trees that are simulated only back to an oldest age."""

import cladeflow as cf
import numpy as np
import pytest
from plain.summaries import z_score

FORKS = cf.Tree.from_newick("(((a:3,b:3):1,(c:3.5,old:0.2):0.5):1,(d:1,e:1):4);")
"""Four lineages cross the age 2, and one ends before it."""


def test_tips_alone_take_the_age_at_which_they_are_expected():
    # Each of two lineages of pure birth is expected to leave exp(the integral of the rate).
    process = cf.Process(["x"], birth=cf.Steps([0, 1], [2.0, 0.5]))
    tree = cf.simulate(process, tips=100, seed=1).tree
    assert tree.n_tips == 100
    assert tree.root_age == pytest.approx(1 + (np.log(50) - 2) / 0.5, rel=0.005)


@pytest.mark.parametrize("fossils", [{}, {"fossil_rate": 0.4, "removal": 0.5}], ids=len)
def test_a_size_alone_takes_the_age_at_which_its_middle_is_expected(fossils):
    rates = {"birth": [1, 2], "death": 0.5, "transitions": 0.5, "sampling": [0.3, 0.6]}
    process = cf.Process(["0", "1"], **rates, **fossils, pulses=[cf.Pulse(1, survival=0.3)])
    tree = cf.simulate(process, size=(50, 70), seed=1).tree
    assert 50 <= tree.n_tips <= 70
    sizes = [each.tree.n_tips for each in cf.simulate_many(process, 3000, age=tree.root_age, seed=1)]
    assert abs(z_score(np.array(sizes), 60)) < 3.5


@pytest.mark.parametrize(
    ("birth", "message"),
    [
        (cf.Steps([0, 1], [1.0, 0.1]), "At no age up to"),
        (cf.Trend("linear", cf.Curve([0, 2], [1, 2])), "curve ends"),
    ],
)
def test_a_size_that_is_never_expected(birth, message):
    model = cf.BirthDeath(sampling=1).vary("birth", birth)
    with pytest.raises(cf.InputError, match=message):
        cf.simulate(model.process([0.5] * len(model.names)), tips=1000)


def test_each_lineage_that_crosses_the_oldest_age_starts_afresh():
    process = cf.Process(["0", "1"], birth=1e-9, fossil_rate=1e-9)
    drawn = list(cf.simulate_many(process, 2000, like=FORKS, oldest_age=2, root_state=[3, 1], seed=1))
    assert drawn[0].tree.ages.tolist() == pytest.approx([0, 0, 0, 0, 3, 4, 5])
    ones = np.array([each.state_numbers[:4].sum() for each in drawn])
    assert abs(z_score(ones, 4 * 0.25)) < 3.5
    assert abs(z_score((ones - 1.0) ** 2, 4 * 0.25 * 0.75)) < 3.5


def test_clades_on_either_side_of_the_oldest_age():
    plain = cf.Process(["x"], birth=1e-9, fossil_rate=1e-9)
    clades = {cf.Clade(tips): plain for tips in (["a", "b"], ["c", "old"], ["d"])}
    sim = cf.simulate(
        cf.Process(["x"], birth=1e-9, fossil_rate=1e-9, clades=clades), like=FORKS, oldest_age=2
    )
    stems = [sim.tree.ages[sim.tree.parents[sim.tree.mrca(clade.tips)]] for clade in sim.process.clades]
    assert stems == pytest.approx([4, 4, 1])
    with pytest.raises(cf.InputError, match="no lineage of its own"):
        extinct = cf.Process(["x"], birth=1, fossil_rate=1, clades={cf.Clade(["old"]): plain})
        cf.simulate(extinct, like=FORKS, oldest_age=2)


def test_a_bootstrap_and_adequacy_need_no_curve_beyond_the_oldest_age():
    tree = cf.simulate(cf.Process(["x"], birth=1, death=0.3), age=6, size=(100, 150), seed=1).tree
    model = cf.BirthDeath(sampling=1).vary("birth", cf.Trend("exponential", cf.Curve([0, 1, 3], [0, 1, 0.5])))
    fit = cf.fit(model, tree, root=cf.Root(oldest_age=3), seed=1)
    ages = next(fit.replicates(1, seed=1)).likelihood.tree.ages
    assert sorted(ages[ages >= 3]) == pytest.approx(sorted(tree.ages[tree.ages >= 3]))
    assert not fit.bootstrap(10, seed=1).failures
    assert not cf.adequacy(fit, 39, seed=1).failures
