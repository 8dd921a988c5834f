"""The compiled parts of `fused_loops`: the stages of a loop nest, and the walk that calls them."""
