"""From fits to conclusions: which model is best, whether it is adequate, and whether the trait matters."""
