"""Reductions, running sums and products, and differences."""
