"""Plans `fused_loops`: the stages of each loop nest, its tiles, and the table that the walk follows."""
