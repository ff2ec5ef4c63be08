"""Likelihoods, fits and all that is inferred from them."""
