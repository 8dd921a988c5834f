"""Sorting, searching in what is sorted, and the set functions that follow from both."""
