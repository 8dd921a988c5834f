"""Products, norms and factorisations."""
