"""The CPU's compiled loops, which work along the middle axis of (outer, length, inner)."""
