"""A model, a tree and its traits, prepared as a function of the parameters."""
