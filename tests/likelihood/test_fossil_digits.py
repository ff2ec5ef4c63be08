"""A fossil tip takes the chance of leaving no sample, which is tiny where deaths are rare beside fossils."""

from decimal import Decimal, localcontext

import cladeflow as cf
import numpy as np
import pytest
from kernel import gradient_faults, value_faults
from plain.scenarios import scenario


def closed_form(tree, birth, death, fossil_rate, unsampled=0, since=0):
    """Stadler (2010) in 90 digits, with no sampled ancestor recorded. Fossils are taken from `since` on."""
    with localcontext(prec=90):
        net = birth - death - fossil_rate
        c1 = (net**2 + 4 * birth * fossil_rate).sqrt()
        c2 = (2 * birth * (1 - unsampled) - net) / c1
        ages = [Decimal(float(age)) - since for age in tree.ages]
        decays = [(-c1 * age).exp() for age in ages]
        mixes = [decay * (1 - c2) + 1 + c2 for decay in decays]
        flows = [(4 * decay / mix**2).ln() for decay, mix in zip(decays, mixes, strict=True)]
        total = (tree.n_tips - 1) * birth.ln()
        for node, parent in enumerate(tree.parents[:-1]):
            total += flows[parent] - flows[node] + fossil_rate * (ages[parent] - ages[node])
            if node < tree.n_tips and ages[node] > 0:
                drop = c1 * (decays[node] * (1 - c2) - (1 + c2)) / mixes[node]
                total += (fossil_rate * (birth + death + fossil_rate + drop) / (2 * birth)).ln()
        return total


def ladder(tips=30):
    parents = [tips, *range(tips, 2 * tips - 1), *range(tips + 1, 2 * tips - 1), -1]
    return cf.Tree.from_arrays(parents, ages=[*np.linspace(0, 30, tips), *np.linspace(2, 40, tips - 1)])


def likelihood():
    def process(birth, death, fossil_rate):
        return cf.Process(["x"], birth=birth, death=death, fossil_rate=fossil_rate, sampling=1.0)

    model = cf.Custom(process, {"birth": 0.4, "death": 0.1, "fossil_rate": 1.0})
    return cf.Likelihood(model, ladder(), root=cf.Root("equal", "none"))


@pytest.mark.parametrize("fossil_rate", [1e-18, 1e-9, 0.01, 10.0, 300.0])
@pytest.mark.parametrize("death", [0.3, 1e-3, 1e-6, 1e-12, 1e-30])
def test_the_chance_of_no_sample_keeps_its_digits(death, fossil_rate):
    rates = np.array([0.4, death, fossil_rate])
    found, slopes = likelihood().value_and_grad(rates)
    exact = [Decimal(rate) for rate in rates]
    expected = closed_form(ladder(), *exact)
    assert found == pytest.approx(float(expected), abs=1e-6, rel=0)
    for index, slope in enumerate(slopes * rates):
        moved = [rate * Decimal("1.000000000001") if at == index else rate for at, rate in enumerate(exact)]
        assert slope == pytest.approx(
            1e12 * float(closed_form(ladder(), *moved) - expected), abs=1e-6, rel=1e-6
        )


def test_a_fossil_is_impossible_where_every_lineage_is_sampled():
    assert likelihood()([0.4, 0.0, 1.0]) == -np.inf


@pytest.mark.parametrize(("birth", "death"), [("0.5", "0.001"), ("1.3", "0.2")])
def test_a_long_time_without_samples_changes_nothing(birth, death):
    """The chance of no sample is then 1, from which any error grows as fast as the clade does."""
    tree = cf.Tree.from_arrays([3, 3, 4, 4, -1], ages=[68, 70, 72, 75, 80.0])
    fossil_rate = cf.Steps([0, 66], [0, 0.5])
    process = cf.Process(["x"], birth=float(birth), death=float(death), sampling=0, fossil_rate=fossil_rate)
    expected = closed_form(tree, *map(Decimal, (birth, death, "0.5")), unsampled=1, since=66)
    assert cf.loglik(process, tree, root=cf.Root("equal", "none")) == pytest.approx(
        float(expected), abs=1e-6, rel=0
    )


@pytest.mark.parametrize("feature", ["cladogenesis", "linear", "pulses", "clades", "ancestors"])
def test_rare_deaths_with_other_features(feature):
    case = scenario(["fossils", feature], states=3, tips=15, extreme=False)
    for process in case.processes:
        process |= {"death": np.array([1e-3, 2e-3, 3e-4]), "fossil_rate": np.array([3.0, 4.0, 5.0])}
        process |= {"sampling": np.full(3, 0.97), "removal": np.zeros(3)}
        for pulse in process.get("pulses", []):
            pulse["survival"] = np.array([0.96, 0.97, 0.98])
    assert not value_faults(case)
    assert not gradient_faults(case, "likelihood", "madfitz")
