"""The functions that make arrays."""
