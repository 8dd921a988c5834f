"""Runs the schedule of a whole graph on a device: finds its tasks' routes, plans its memory, and launches."""
