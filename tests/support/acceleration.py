"""Helps to see which way accelerated calls went."""

from contextlib import contextmanager
from unittest import mock

import kernelbay as kb
from kernelbay._bridges.acceleration import worth


@contextmanager
def at_every_size(**options):
    """Accelerate on the CPU, as if no call were too small."""
    thresholds = {"_LEAST_SECONDS": 0, "_PLANNING_SECONDS": 0, "_STARTING_SECONDS": 0}
    with mock.patch.multiple(worth, **thresholds), kb.use("cpu"), kb.accelerate(**options) as acceleration:
        yield acceleration


def routes(acceleration):
    """Return the number of calls by their device and reason."""
    return {(row.device, row.reason): row.calls for row in acceleration.report().rows}


def only_row(acceleration):
    (row,) = acceleration.report().rows
    return row
