"""Turns the graph of a whole function into calls over numbered buffers. It touches no device."""
