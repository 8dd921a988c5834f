"""The functions that pick elements by an array of indices."""
