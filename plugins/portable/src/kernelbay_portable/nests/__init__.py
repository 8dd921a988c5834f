"""Generates the kernels of `fused_loops`: one for each form of loop nest."""
