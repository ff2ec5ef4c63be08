"""The calls of castor that benchmarks share, and the processes of Louca & Pennell (2020)."""

import tempfile
from pathlib import Path

import cladeflow as cf
import numpy as np
from common import run_r

READ_TREE = """
tree <- castor::read_tree(file = input$tree)
tips <- length(tree$tip.label)
states <- scan(input$states, quiet = TRUE)[match(tree$tip.label, readLines(input$names))] + 1
"""

DSSE_PARAMETERS = """
suppressMessages(library(castor))
q <- input$transitions
parameters <- list(birth_rates = input$birth, death_rates = input$death,
                   transition_matrix_A = q - diag(rowSums(q)))
"""

MUSSE = """
k <- length(input$birth)
depths <- castor::get_all_distances_to_root(tree)
ages <- c(rep(0, tips), max(depths) - depths[-(1:tips)])
edges <- as.vector(t(tree$edge)) - 1
q <- input$transitions - diag(rowSums(input$transitions))
shown <- matrix(input$shown, ncol = k)[states, , drop = FALSE]
at_tips <- as.vector(t(shown) * input$sampling)
call <- function() castor:::get_MuSSE_loglikelihood_CPP(
  tips, tree$Nnode, nrow(tree$edge), k, max(ages), edges, ages, as.vector(t(q)), input$birth, input$death,
  rep(0, k), at_tips, 1 - input$sampling, "likelihoods", numeric(0), "madfitz", FALSE, FALSE,
  1e4, 0.1, 1e-4, 100, 0)
report(list(loglik = call()$loglikelihood, seconds = best_time(call, budget = 0.5, at_least = 1)))
"""


def random_rates(states, seed):
    """Transitions in U[0.1, 0.5], births in U[5, 10], deaths in U[0, 5], and sampling 0.1."""
    random = np.random.default_rng(seed)
    return {
        "transitions": random.uniform(0.1, 0.5, (states, states)) * (1 - np.eye(states)),
        "birth": random.uniform(5, 10, states),
        "death": random.uniform(0, 5, states),
        "sampling": np.full(states, 0.1),
    }


def run_on(script, tree, states, **inputs):
    """Runs R code that finds `tree`, `tips`, and `states`, which count from 1 there."""
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, name) for name in ("tree", "names", "states")}
        files["tree"].write_text(tree.to_newick())
        files["names"].write_text("\n".join(tree.tip_names) + "\n")
        files["states"].write_text("\n".join(map(str, np.asarray(states).tolist())) + "\n")
        return run_r(READ_TREE + script, **files, **inputs)


def musse_likelihood(tree: cf.Tree, states, rates, shown=None):
    """The value and the seconds, at the settings that `fit_musse` passes by default.

    Row `state` of `shown` marks the states of the process that such a tip may be in.
    """
    shown = np.eye(len(rates["birth"])) if shown is None else shown
    return run_on(MUSSE, tree, states, shown=shown, **rates)
