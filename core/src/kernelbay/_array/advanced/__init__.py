"""Index arrays and masks, which NumPy calls advanced indexing. `Array` imports this on first use."""
