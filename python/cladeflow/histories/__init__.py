"""What happened on the tree, at given values of the parameters."""
