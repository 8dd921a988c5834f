"""Finds the distinct values of integers in a narrow range, such as class labels, without sorting."""

from dataclasses import dataclass

import numpy as np

import kernelbay as kb
from kernelbay_array_api._arguments import HostArray
from kernelbay_array_api._compaction.functions import is_small_on_cpu

_MOST = 1 << 18
"""One thread counts a copy of this many within the cache. Longer arrays are sorted on all threads."""
_SAMPLE = 1024
"""A sample this long seldom lacks one of a few dozen classes."""


@dataclass(frozen=True)
class Labels:
    values: HostArray
    counts: HostArray
    offsets: HostArray
    """Each element's distance from the least."""
    present: HostArray
    """For each distance, whether an element has it."""

    def inverse(self) -> HostArray:
        return (np.cumsum(self.present, dtype=np.int64) - 1).take(self.offsets)


def gapless_labels(x: kb.Array) -> HostArray | None:
    """Return the distinct values if a sample already has every integer from the least to the greatest."""
    if x.dtype.kind not in "iu" or x.ndim != 1 or x.device.backend != "cpu":
        return None
    elements = x.numpy() if x.size <= _MOST else x  # NumPy reads a short copy sooner than three ops start
    # An odd step doesn't keep in step with labels that alternate.
    sample = np.sort(np.asarray(elements[:: x.size // _SAMPLE | 1]))
    values: HostArray = sample[np.concatenate([[True], sample[1:] != sample[:-1]])]
    least, greatest = int(values[0]), int(values[-1])
    if greatest - least >= values.size or int(elements.min()) < least or int(elements.max()) > greatest:
        return None
    return values


def count_labels(x: kb.Array) -> Labels | None:
    """Return the distinct values of an array that is not empty, or `None` if it is better sorted."""
    if x.dtype.kind not in "iu" or not is_small_on_cpu(x, _MOST):
        return None
    elements = x.numpy().reshape(-1)
    least = elements.min()
    if int(elements.max()) - int(least) >= elements.size:
        return None
    # Large unsigned values wrap around on the way to int64 and back, which keeps their differences.
    offsets, origin = elements.astype(np.int64, copy=False), least.astype(np.int64)
    offsets = offsets - origin if origin else offsets
    counts = np.bincount(offsets)
    present = counts > 0
    return Labels((np.flatnonzero(present) + origin).astype(x.dtype), counts[present], offsets, present)
