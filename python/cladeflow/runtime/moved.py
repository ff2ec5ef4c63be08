"""A saved file names the module of each class. When such a module moves, list it here."""

MOVED = {
    "cladeflow.inference.bootstrap": "cladeflow.fitting.bootstrap",
    "cladeflow.inference.fitting": "cladeflow.fitting.fitting",
    "cladeflow.inference.history": "cladeflow.histories.history",
    "cladeflow.inference.joint": "cladeflow.fitting.joint",
    "cladeflow.inference.likelihood": "cladeflow.likelihood.likelihood",
    "cladeflow.inference.maps": "cladeflow.histories.maps",
    "cladeflow.inference.posterior": "cladeflow.posteriors.posterior",
    "cladeflow.inference.posterior_set": "cladeflow.posteriors.posterior_set",
    "cladeflow.inference.priors": "cladeflow.posteriors.priors",
    "cladeflow.inference.root": "cladeflow.likelihood.root",
    "cladeflow.inference.search": "cladeflow.search.search",
    "cladeflow.inference.source": "cladeflow.histories.source",
    "cladeflow.inference.space": "cladeflow.search.space",
    "cladeflow.inference.summary": "cladeflow.fitting.summary",
    "cladeflow.inference.tree_sets": "cladeflow.fitting.tree_sets",
}
