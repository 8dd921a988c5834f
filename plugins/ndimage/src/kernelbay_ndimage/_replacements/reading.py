"""Reads a call's arguments within a microsecond or two. For bad ones it may raise, and SciPy then answers."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from kernelbay_ndimage._arguments import DType, HostArray, is_dtype

Arguments: TypeAlias = dict[str, Any]

_SEQUENCES = (tuple, list, range)


def array(arguments: Arguments, name: str = "input") -> HostArray:
    """Return an argument as an array. A list is converted only once."""
    values: HostArray = arguments[name]
    if type(values) is not np.ndarray:
        values = arguments[name] = np.asarray(values)
    return values


def axes(arguments: Arguments) -> Sequence[int]:
    """Return the axes along which a filter works."""
    given = arguments["axis"] if "axis" in arguments else arguments.get("axes")
    return range(array(arguments).ndim) if given is None else each(given, 1)


def each(value: Any, count: int) -> Sequence[Any]:
    """Accept one value for all the axes, or one for each."""
    is_several = isinstance(value, _SEQUENCES) or (type(value) is np.ndarray and value.ndim)
    return value if is_several else (value,) * count


def window(arguments: Arguments) -> Sequence[int]:
    """Return the shape of a filter's window."""
    for name in ("weights", "structure", "footprint"):
        if arguments.get(name) is not None:
            return tuple(array(arguments, name).shape)
    return each(arguments["size"], len(axes(arguments)))


def output_dtype(arguments: Arguments) -> DType:
    output = arguments.get("output")
    return (
        array(arguments).dtype if output is None else np.dtype(output) if is_dtype(output) else output.dtype
    )


def has_sequence_index(arguments: Arguments) -> bool:
    return arguments["labels"] is not None and np.ndim(arguments["index"]) > 0


def largest(values: HostArray) -> Any:
    """Return the largest magnitude, as a Python number. It is NaN if any value is."""
    if not values.size:
        return 0
    if values.dtype.kind == "c":
        return np.abs(values).max().item()
    if values.size <= 4096:  # these methods start several times as fast as `max` and `min`, but may copy
        return max(values.item(values.argmax()), -values.item(values.argmin()))
    return max(values.max().item(), -values.min().item())


def is_finite(values: HostArray) -> bool:
    """A sum of squares is the quickest pass that NumPy has, so only one that overflows needs another."""
    if values.dtype.kind not in "fc":
        return True
    if values.size <= 8192 and abs(np.vdot(values, values)) < np.inf:  # beyond that, BLAS wakes its threads
        return True
    return bool(np.isfinite(values).all())
