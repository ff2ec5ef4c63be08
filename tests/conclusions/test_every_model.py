"""The quick cells of the table of analyses by models."""

import pytest
from every_model import FILES, Case, check

QUICK = [name for name in FILES if name != "GeoHiSSE" and not name.startswith("QuaSSE with")]
CELLS = {
    "states": QUICK,
    "maps": QUICK,
    "adequacy": [name for name in QUICK if name != "QuaSSE"],
    "posterior": ["QuaSSE", "Mk", "GeoSSE", "clades", "fossils", "oldest_age", "Custom"],
    "tree_sets": ["Mk", "GeoSSE", "clades", "oldest_age", "Custom"],
    "intervals": ["BirthDeath", "ClaSSE", "BiSSEness", "GeoSSE", "pulses", "clades", "Custom"],
    "comparison": ["BirthDeath", "Mk", "oldest_age"],
    "dependence": ["BirthDeath", "Mk", "clades", "oldest_age"],
    "plots": ["Mk", "oldest_age"],
    "commands": ["Mk"],
    "report": ["Mk", "Custom"],
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return {name: Case(name, tmp_path_factory.mktemp(name)) for name in FILES}


@pytest.mark.parametrize(("analysis", "model"), [(each, name) for each in CELLS for name in CELLS[each]])
def test_a_cell(analysis, model, cases):
    check(analysis, cases[model])
