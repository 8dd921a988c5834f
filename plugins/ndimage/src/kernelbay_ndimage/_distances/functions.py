"""The public functions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay import NotSupportedError
from kernelbay.plugin import ARRAY_TYPES, DTYPES
from kernelbay_ndimage._arguments import HostArray, Spec, as_image, is_dask, per_axis
from kernelbay_ndimage._distances.metrics import Metric
from kernelbay_ndimage._distances.ops import chamfer, euclidean
from kernelbay_ndimage._results import deliver


def distance_transform_edt(
    input: Any,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
    *,
    device: Spec = None,
) -> Any:
    """Return each element's exact Euclidean distance from the nearest zero, or that zero's indices, or both.

    `sampling` is the spacing along each axis. What is written into `distances` or `indices` isn't returned.

    >>> ndi.distance_transform_edt([[0, 1], [1, 1]], sampling=(3, 4))
    array([[0., 4.],
           [3., 5.]])
    """
    mask = _mask(input, "distance_transform_edt")
    if not mask.ndim:
        mask = mask.reshape(1)
    steps = tuple(abs(float(step)) for step in per_axis(1 if sampling is None else sampling, mask.ndim))
    if not all(0 < step < math.inf for step in steps):
        raise ValueError(f"sampling must be finite and not 0, but it is {sampling}")
    run = functools.partial(euclidean, mask, sampling=steps, device=device)
    wanted = (return_distances, return_indices)
    return _results(run, mask.shape, np.float64, RuntimeError, wanted, distances, indices)


def distance_transform_cdt(
    input: Any,
    metric: Any = "chessboard",
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
    *,
    device: Spec = None,
) -> Any:
    """Return each element's number of steps from the nearest zero, or that zero's indices, or both.

    `metric` is "taxicab", "chessboard", or an array of length 3 along each axis that marks the steps. Where
    no zero can be reached, the distance is -1. What is written into `distances` or `indices` isn't returned.

    >>> ndi.distance_transform_cdt([[0, 1], [1, 1]], "taxicab")
    array([[0, 1],
           [1, 2]], dtype=int32)
    """
    mask = _mask(input, "distance_transform_cdt")
    if not mask.ndim:
        raise TypeError("distance_transform_cdt needs an input with at least one axis")
    metric = Metric.read(metric, mask.ndim)
    run = functools.partial(chamfer, mask, _steps(metric), metric=metric, device=device)
    wanted = (return_distances, return_indices)
    return _results(run, mask.shape, np.int32, ValueError, wanted, distances, indices)


@functools.lru_cache(32)
def _steps(metric: Metric) -> HostArray:
    return metric.steps()


def _mask(input: Any, name: str) -> Any:
    image = as_image(input)
    if is_dask(image):
        raise NotSupportedError(
            f"{name} can't be lazy, as the nearest zero may lie in any chunk. Compute the Dask array first, "
            "or use `map_overlap` with a depth that exceeds the largest distance."
        )
    return image if image.dtype in DTYPES else image.astype(bool)


def _results(
    run: Callable[..., Any],
    shape: tuple[int, ...],
    dtype: type,
    error: type[Exception],
    wanted: tuple[bool, bool],
    *given: Any,
) -> Any:
    """Check the arrays for distances and indices, run the op, and return what has no array."""
    arrays = [x if isinstance(x, (np.ndarray, ARRAY_TYPES)) else None for x in given]
    if not any(wanted):
        raise RuntimeError("at least one of return_distances/return_indices must be True")
    specs = ("distances", shape, dtype), ("indices", (len(shape), *shape), np.int32)
    for array, is_wanted, (name, its_shape, its_dtype) in zip(arrays, wanted, specs, strict=True):
        if array is None:
            continue
        if not is_wanted:
            raise RuntimeError(f"return_{name} must be True if {name} is supplied")
        if array.shape != its_shape:
            raise error(f"{name} array has wrong shape: it is {array.shape}, and must be {its_shape}")
        if array.dtype.type != its_dtype:
            raise error(f"{name} array must be {its_dtype.__name__}, not {array.dtype}")
    if not wanted[1]:
        result = run(with_indices=False, out=arrays[0])
        return result if arrays[0] is None else None
    returned = []
    for result, array, is_wanted in zip(run(with_indices=True), arrays, wanted, strict=True):
        if array is not None:
            deliver(result, array)
        elif is_wanted:
            returned.append(result)
    return tuple(returned) if len(returned) == 2 else returned[0] if returned else None
