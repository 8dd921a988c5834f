"""Turns what a caller passes into Arrays, dtypes, shapes and axes."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES, DTYPES

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, DType]
Shape: TypeAlias = tuple[int, ...]
DeviceLike: TypeAlias = kb.Device | str | None

_DTYPES: dict[Any, DType] = {key: dtype for dtype in DTYPES for key in (dtype, dtype.type)}


def array(x: Any, beside: Any = None) -> kb.Array:
    """Return `x` as an Array. Host data goes to the device of `beside`, if that is an Array."""
    if isinstance(x, ARRAY_TYPES):
        return x
    return kb.asarray(x, device=beside.device if isinstance(beside, ARRAY_TYPES) else None)


def arrays(values: Sequence[Any]) -> list[kb.Array]:
    """Return each value as an Array. Host data goes to the device of the first that is an Array."""
    beside = next((x for x in values if isinstance(x, ARRAY_TYPES)), None)
    return [array(x, beside) for x in values]


def as_dtype(dtype: Any) -> DType:
    """Accept whatever NumPy does for a dtype that Kernelbay has, such as `float` and `"int32"`."""
    try:
        return _DTYPES[dtype]
    except (KeyError, TypeError):
        if dtype is None:
            raise TypeError("a dtype is needed, not None") from None
    native = np.dtype(dtype).newbyteorder("=")
    if native not in _DTYPES:
        raise TypeError(
            f"dtype {native} is not supported. Convert to bool, an integer, float16 to float64, "
            "complex64 or complex128."
        )
    return _DTYPES[native]


def integers(value: Any) -> tuple[int, ...]:
    """Accept one integer or several, as for a shape. NumPy's integers and 0-d Arrays count."""
    if type(value) is int:
        return (value,)
    if isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0:
        return tuple(map(operator.index, value))
    return (operator.index(value),)


def axis_of(axis: Any, ndim: int) -> int:
    """Return an axis counted from the front, or raise NumPy's `AxisError`."""
    return np.lib.array_utils.normalize_axis_index(operator.index(axis), ndim)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """Return one axis or several counted from the front, in the order given. `None` means all."""
    if axis is None:
        return tuple(range(ndim))
    return np.lib.array_utils.normalize_axis_tuple(integers(axis), ndim)
