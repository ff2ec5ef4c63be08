"""Statistics of simulated trees, and how far two sets of them lie apart."""

import numpy as np


def summary(parents, ages, states, records, *, n_states, n_labels, at):
    """Numbers that between them respond to every rate and to the shape. Lineages are counted `at` ages."""
    tips, above = len(records), parents[:-1]
    lengths, is_living = ages[above] - ages[:-1], ages[:tips] == 0
    below = (np.arange(len(parents)) < tips).astype(int)
    for node, parent in enumerate(above):
        below[parent] += below[node]
    found = {
        "root age": ages[-1],
        "length": lengths.sum(),
        "tip edges": lengths[:tips].mean(),
        "sampled ancestors": (lengths[:tips] == 0).sum(),
        "cherries": (below == 2).sum() / tips,
        "depth": below[tips:].sum() / tips,
        "distance": (below[:-1] * (tips - below[:-1]) * lengths).sum() / (tips * (tips - 1) / 2),
        "edges with a change": (states[above] != states[:-1]).sum(),
    }
    found |= {f"lineages at {age:g}": ((ages[:-1] <= age) & (ages[above] > age)).sum() for age in at}
    found |= {f"records of {label}": (records == label).sum() for label in range(n_labels + 1)}
    for state in range(n_states):
        here = states == state
        found[f"living in {state}"] = (here[:tips] & is_living).sum()
        found[f"fossils in {state}"] = (here[:tips] & ~is_living).sum()
        found[f"nodes in {state}"] = here[tips:].sum()
        found[f"length below {state}"] = lengths[here[above]].sum()
    return found


def z_scores(these, those):
    """For each statistic, the difference between two means, in standard errors."""
    scores = {}
    for name in these[0]:
        a, b = (np.array([row[name] for row in rows], float) for rows in (these, those))
        error = np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))
        scores[name] = (a.mean() - b.mean()) / max(error, 1e-9)
    return scores


def z_score(values, expected):
    """How many standard errors the mean of each column lies from what theory expects."""
    values = np.asarray(values, float)
    return (values.mean(axis=0) - expected) / np.maximum(
        values.std(axis=0, ddof=1) / np.sqrt(len(values)), 1e-9
    )
