"""A fossil tip takes the chance of leaving no sample, which is tiny where deaths are rare beside fossils."""

from decimal import Decimal, localcontext

import cladeflow as cf
import numpy as np
import pytest


def closed_form(tree, birth, death, fossil_rate):
    """Stadler (2010) in 60 digits, with all living species sampled and no sampled ancestor recorded."""
    with localcontext(prec=60):
        birth, death, fossil_rate = map(Decimal, (birth, death, fossil_rate))
        net = birth - death - fossil_rate
        c1 = (net**2 + 4 * birth * fossil_rate).sqrt()
        c2 = (2 * birth - net) / c1
        ages = [Decimal(float(age)) for age in tree.ages]
        decays = [(-c1 * age).exp() for age in ages]
        mixes = [decay * (1 - c2) + 1 + c2 for decay in decays]
        flows = [(4 * decay / mix**2).ln() for decay, mix in zip(decays, mixes, strict=True)]
        total = (tree.n_tips - 1) * birth.ln()
        for node, parent in enumerate(tree.parents[:-1]):
            total += flows[parent] - flows[node] + fossil_rate * (ages[parent] - ages[node])
            if node < tree.n_tips and ages[node] > 0:
                drop = c1 * (decays[node] * (1 - c2) - (1 + c2)) / mixes[node]
                total += (fossil_rate * (birth + death + fossil_rate + drop) / (2 * birth)).ln()
        return float(total)


@pytest.mark.parametrize("death", [0.3, 1e-3, 1e-5, 1e-6])
def test_the_chance_of_no_sample_keeps_its_digits(death):
    tips = 100
    parents = [tips, *range(tips, 2 * tips - 1), *range(tips + 1, 2 * tips - 1), -1]
    tree = cf.Tree.from_arrays(parents, ages=[*np.linspace(0, 30, tips), *np.linspace(1, 40, tips - 1)])
    process = cf.Process(["x"], birth=0.4, death=death, fossil_rate=10.0, sampling=1.0)
    found = cf.loglik(process, tree, root=cf.Root("equal", "none"))
    assert found == pytest.approx(closed_form(tree, 0.4, death, 10.0), abs=1e-6, rel=0)
