"""The compiled routes of `matmul`. `ops/matmul.py` is the route through BLAS."""
