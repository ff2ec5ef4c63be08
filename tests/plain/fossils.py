"""Likelihoods with fossils from other sources: the closed form, and castor."""

import numpy as np

from .cases import read_newick
from .likelihood import Data

TREE = "(((a:1.5,b:1.5):2,f1:1.25):1.5,((f2:0.5,f3:2):1,(c:3,(d:0.75,f4:0.25):2.25):1):1);"
TREE_WITH_ANCESTORS = "((((a:1.5,b:1.5):1,s1:0):1,f1:1.25):1.5,((f2:0.5,s2:0):1,(c:3,f3:1):1):1);"

CASTOR = {
    "states": dict(zip(["a", "b", "f1", "f2", "f3", "c", "d", "f4"], "00101110", strict=True)),
    "process": {
        "states": ["0", "1"],
        "birth": [0.5, 0.9],
        "death": [0.2, 0.4],
        "transitions": [[0, 0.15], [0.3, 0]],
        "sampling": [0.8, 0.5],
        "fossil_rate": [0.1, 0.35],
        "removal": [1.0, 1.0],
    },
    "root": {"weights": "equal", "condition": "none"},
    "loglik": -33.710929528,
}
"""On TREE, from the likelihood inside castor 1.8.5's `fit_musse` with `sampling_rates`, at tight settings."""


def data_with_fossils(newick, states=None, ancestors_recorded=True):
    parents, depths, labels = read_newick(newick)
    tips = [label for label in labels if label]
    matches = np.eye(2)[[int(states[tip]) for tip in tips]] if states else np.ones((len(tips), 1))
    return Data(parents, depths.max() - depths, matches, np.zeros(len(tips), bool), None, ancestors_recorded)


def fossilised_birth_death(data, birth, death, fossil_rate, removal, sampling):
    """lnL with constant rates, the root's split included and no conditioning (Stadler 2010, with removal)."""
    net = birth - death - fossil_rate
    c1 = np.sqrt(net**2 + 4 * birth * fossil_rate)
    c2 = (2 * birth * sampling - net) / c1
    decay = np.exp(-c1 * data.ages)
    mixture = decay * (1 - c2) + (1 + c2)
    extinct = (birth + death + fossil_rate + c1 * (decay * (1 - c2) - (1 + c2)) / mixture) / (2 * birth)
    log_q = np.log(4 * decay / mixture**2)

    tips, parents = len(data.matches), data.parents[:-1]
    lengths = data.ages[parents] - data.ages[:-1]
    living, ancestor = data.ages[:tips] == 0, lengths[:tips] == 0
    ends = fossil_rate * (removal + (1 - removal) * extinct[:tips])
    factors = np.select([living, ancestor], [sampling, fossil_rate * (1 - removal)], ends)
    splits = tips - 1 - ancestor.sum()
    unseen = 0 if data.ancestors_recorded else fossil_rate * (1 - removal) * lengths.sum()
    return (log_q[parents] - log_q[:-1]).sum() + np.log(factors).sum() + splits * np.log(birth) + unseen
