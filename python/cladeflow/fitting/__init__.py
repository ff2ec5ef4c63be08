"""Maximum-likelihood estimates and their intervals."""
