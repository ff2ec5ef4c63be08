"""Both samplers beside a plain simulator and castor: `python benches/simulation_agreement.py`.

Lineages through time and pairwise distances are compared over 1,000 trees of 500 tips: first with exactly
that many, and then at the age that gives about that many on average.
"""

import random
import sys
from pathlib import Path

import cladeflow as cf
import numpy as np
from castor import DSSE_PARAMETERS
from common import heading, report, run_r
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from plain.simulator import Simulator

PROCESS = {"states": ["0", "1"], "birth": [1, 2], "death": [0.5, 1], "transitions": [[0, 1], [2, 0]]}
TREES, TIPS, AGE = 1000, 500, 7.2
LINEAGES_AT = [0.05, 0.25, 0.5, 1, 2, 3, 4, 5, 6]

CASTOR = """
surviving <- function(...) repeat {
  made <- simulate_dsse(2, parameters = parameters, start_state = 1, no_full_extinction = FALSE, ...)
  if (made$success && length(made$tip_states) > 0) return(made)
}
newick <- function(made) sub("(:[^:)]*)?;", "", write_tree(made$tree, digits = 12))
side <- function() {
  made <- surviving(max_time = input$age)
  if (length(made$tip_states) == 1) return(paste0("1:", input$age))
  # castor may end its tips a little before max_time.
  to_tips <- made$tree$edge[, 2] <= length(made$tip_states)
  made$tree$edge.length[to_tips] <- made$tree$edge.length[to_tips] + input$age - made$final_time
  paste0(newick(made), ":", made$root_time)
}
set.seed(1)
report(list(
  tips = replicate(input$trees, paste0(newick(surviving(max_tips = input$tips)), ";")),
  age = replicate(input$trees, paste0("(", gsub("([(,]|^)([0-9])", "\\\\1a\\\\2", side()), ",", side(), ");"))
))
"""


def statistics(trees):
    """By tree: lineages at each age, the mean distance between tips, and that of one random pair."""
    generator, rows = np.random.default_rng(1), []
    for tree in trees:
        tips, below = tree.n_tips, tree.tip_counts()[:-1].astype(float)
        mean = (below * (tips - below)) @ tree.lengths[:-1] / (tips * (tips - 1) / 2)
        pair = tree.distances([generator.choice(tips, 2, replace=False)])[0]
        rows.append([*tree.lineages(LINEAGES_AT), mean, pair])
    return np.array(rows).round(6)


def compare(samples):
    """Each sample against the first. The least p-value is multiplied by the number of statistics."""
    (name, trees), *others = samples.items()
    ours = statistics(trees)
    for other, trees in others:
        theirs = statistics(trees)
        p_values = stats.ks_2samp(ours, theirs, method="asymp").pvalue
        note = f"mean distance {ours[:, -2].mean():.2f} and {theirs[:, -2].mean():.2f}"
        report(
            f"{name} against {other}", min(p_values.min() * len(p_values), 1), "p", at_least=0.01, note=note
        )


def main():
    process, plain = cf.Process(**PROCESS), Simulator(PROCESS, random.Random(1))
    castor = run_r(DSSE_PARAMETERS + CASTOR, **PROCESS, trees=TREES, tips=TIPS, age=AGE)

    def ours(seed, **options):
        return [each.tree for each in cf.simulate_many(process, TREES, root_state="0", seed=seed, **options)]

    def plainly(draw, stop):
        arrays = (draw(stop, 0) for _ in range(TREES))
        return [cf.Tree.from_arrays(parents, ages=ages) for parents, ages, *_ in arrays]

    heading(f"{TREES:,} trees of {TIPS} tips (Kolmogorov-Smirnov)")
    compare(
        {
            "Gillespie": ours(1, tips=TIPS),
            "Gillespie with history": ours(2, tips=TIPS, history=True),
            "the plain simulator": plainly(plain.of_size, TIPS),
            "castor": map(cf.Tree.from_newick, castor["tips"]),
        }
    )
    reconstructed = ours(3, age=AGE)
    size = np.mean([each.n_tips for each in reconstructed])
    heading(f"{TREES:,} trees of age {AGE}, with {size:.0f} tips on average")
    compare(
        {
            "Reconstructed": reconstructed,
            "Gillespie": ours(4, age=AGE, method="gillespie"),
            "the plain simulator": plainly(plain.of_age, AGE),
            "castor": map(cf.Tree.from_newick, castor["age"]),
        }
    )


if __name__ == "__main__":
    main()
