"""Measures how far a replacement's results are from the original's."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_PIECE = 1 << 18
"""The elements that are compared at a time, so that their float64 copies stay small."""


def compare(ours: Any, theirs: Any, tolerance: Mapping[str, float], magnitude: float) -> tuple[float, bool]:
    """Return the largest difference as a share of the largest magnitude, and whether all are allowed.

    Results of another type, shape or dtype differ infinitely. Integers have no tolerance.
    """
    differences = list(_differences(ours, theirs, magnitude))
    largest = max((difference for difference, _ in differences), default=0.0)
    return largest, all(difference <= tolerance.get(dtype, 0) for difference, dtype in differences)


def _differences(ours: Any, theirs: Any, magnitude: float) -> Iterator[tuple[float, str]]:
    """Yield each part's difference, with the name of its real float dtype if it has one."""
    if ours is theirs:
        return
    if type(ours) is not type(theirs):
        yield math.inf, ""
    elif isinstance(ours, dict):
        yield from _differences(list(ours.items()), list(theirs.items()), magnitude)
    elif isinstance(ours, list | tuple) or (isinstance(ours, np.ndarray) and ours.dtype == object):
        if getattr(ours, "shape", None) != getattr(theirs, "shape", None) or len(ours) != len(theirs):
            yield math.inf, ""
        for own, other in zip(ours, theirs, strict=False):
            yield from _differences(own, other, magnitude)
    elif isinstance(ours, np.ndarray | np.number | np.bool | int | float | complex):
        yield _of_arrays(np.asarray(ours), np.asarray(theirs), magnitude)
    else:
        yield (0.0 if ours == theirs else math.inf), ""


@np.errstate(all="ignore")
def _of_arrays(ours: Any, theirs: Any, magnitude: float) -> tuple[float, str]:
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return math.inf, ""
    is_float = ours.dtype.kind in "fc"
    largest, scale = 0.0, magnitude if is_float else 0.0
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for own, other in np.nditer([ours, theirs], flags, buffersize=_PIECE):
        sizes = np.abs(other.astype(np.result_type(other, np.float64)))
        scale = max(scale, float(sizes.max(where=np.isfinite(sizes), initial=0)))
        if (unequal := (own != other) & ((own == own) | (other == other))).any():
            wide = np.result_type(other, np.float64) if is_float else object  # exact beyond 2**53 too
            gap = float(np.abs(own[unequal].astype(wide) - other[unequal].astype(wide)).max())
            largest = max(largest, math.inf if math.isnan(gap) else gap)
    return largest / (scale or 1), ours.real.dtype.name if is_float else ""
