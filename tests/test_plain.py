"""The plain solver is itself checked: against the reference cases, closed forms and castor."""

import numpy as np
import pytest
from plain import Solution
from plain.cases import CASES, data_of, process_of
from plain.fossils import CASTOR, TREE, TREE_WITH_ANCESTORS, data_with_fossils, fossilised_birth_death

SLOW = {"large_bisse_10000", "large_musse4_2000", "hard_stiff", "hard_survival_underflow"}


@pytest.mark.parametrize("name", sorted(CASES.keys() - SLOW))
def test_reference_case(name):
    case = CASES[name]
    data, labels = data_of(case)
    solution = Solution(process_of(case), data)
    assert solution.loglik(**case["root"]) == pytest.approx(case["loglik"] or -np.inf, abs=1e-9, rel=0)
    if "marginals" in case:
        found = solution.marginals(**case["root"])[[labels.index(label) for label in case["marginals"]]]
        np.testing.assert_allclose(found, list(case["marginals"].values()), atol=1e-9, rtol=0)


def test_fossils_agree_with_castor():
    solution = Solution(CASTOR["process"], data_with_fossils(TREE, CASTOR["states"]))
    assert solution.loglik(**CASTOR["root"]) == pytest.approx(CASTOR["loglik"], abs=1e-8, rel=0)


@pytest.mark.parametrize(("newick", "recorded"), [(TREE, False), (TREE, True), (TREE_WITH_ANCESTORS, True)])
@pytest.mark.parametrize("removal", [0, 0.4])
def test_fossils_agree_with_the_closed_form(newick, recorded, removal):
    rates = {"birth": 0.7, "death": 0.3, "fossil_rate": 0.25, "removal": removal, "sampling": 0.6}
    data = data_with_fossils(newick, ancestors_recorded=recorded)
    solution = Solution({"states": ["x"]} | {name: [rate] for name, rate in rates.items()}, data)
    assert solution.loglik("equal", "none") == pytest.approx(fossilised_birth_death(data, **rates), abs=1e-10)
