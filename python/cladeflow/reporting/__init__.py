"""The whole analysis of a tree and a trait, as one page."""
