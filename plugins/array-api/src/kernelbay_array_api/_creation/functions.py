"""The functions that make arrays from numbers and shapes."""

from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay_array_api import _arguments
from kernelbay_array_api._arguments import DeviceLike, Shape, array, integers
from kernelbay_array_api._inspection import default_dtype
from kernelbay_array_api._manipulation import broadcast_to
from kernelbay_array_api._public import public


@public
def asarray(
    obj: Any, /, *, dtype: Any = None, device: DeviceLike = None, copy: bool | None = None
) -> kb.Array:
    """Return `obj` as an Array."""
    return kb.asarray(obj, dtype=dtype, device=device, copy=copy)


@public
def astype(x: kb.Array, dtype: Any, /, *, copy: bool = True, device: DeviceLike = None) -> kb.Array:
    """Return `x` converted to a dtype."""
    return kb.asarray(x, dtype=dtype, device=device, copy=copy or None)


@public
def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> kb.Array:
    """Return an Array over the memory of another library's array."""
    return kb.asarray(kb.from_dlpack(x), device=device, copy=copy)


@public
def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: Any = None,
    device: DeviceLike = None,
) -> kb.Array:
    """Return evenly spaced numbers."""
    if stop is None:
        start, stop = 0, start
    return kb.asarray(np.arange(start, stop, step, dtype=dtype), device=device)


@public
def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: DeviceLike = None,
    endpoint: bool = True,
) -> kb.Array:
    """Return `num` evenly spaced numbers."""
    return kb.asarray(np.linspace(start, stop, num, endpoint, dtype=dtype), device=device)


@public
def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: DeviceLike = None
) -> kb.Array:
    """Return a matrix with ones on a diagonal."""
    return kb.asarray(
        np.eye(n_rows, n_cols, k, default_dtype("f", device) if dtype is None else dtype), device=device
    )


@public
def full(
    shape: int | Shape, fill_value: complex, *, dtype: Any = None, device: DeviceLike = None
) -> kb.Array:
    """Return an array that holds one value."""
    value = np.asarray(fill_value, dtype)
    result = kb.empty(integers(shape), dtype=value.dtype, device=device)
    result[...] = value
    return result


@public
def full_like(
    x: kb.Array, /, fill_value: complex, *, dtype: Any = None, device: DeviceLike = None
) -> kb.Array:
    """Return an array like `x` that holds one value."""
    x = array(x)
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


@public
def meshgrid(*arrays: kb.Array, indexing: str = "xy") -> tuple[kb.Array, ...]:
    """Return the coordinates of a grid."""
    vectors = _arguments.arrays(arrays)
    axes = list(range(len(vectors)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = tuple(vectors[axis].size for axis in axes)
    return tuple(
        broadcast_to(x.reshape([x.size if a == axis else 1 for a in range(len(axes))]), shape)
        for x, axis in zip(vectors, axes, strict=True)
    )


@public
def empty(shape: int | Shape, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return a new array."""
    return kb.empty(
        integers(shape), dtype=default_dtype("f", device) if dtype is None else dtype, device=device
    )


@public
def empty_like(x: kb.Array, /, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return a new array like `x`."""
    x = array(x)
    return empty(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


@public
def zeros(shape: int | Shape, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return a new array."""
    return kb.zeros(
        integers(shape), dtype=default_dtype("f", device) if dtype is None else dtype, device=device
    )


@public
def zeros_like(x: kb.Array, /, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return a new array like `x`."""
    x = array(x)
    return zeros(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


@public
def ones(shape: int | Shape, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return a new array."""
    return full(shape, 1, dtype=default_dtype("f", device) if dtype is None else dtype, device=device)


@public
def ones_like(x: kb.Array, /, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return a new array like `x`."""
    x = array(x)
    return ones(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


@public
def tril(x: kb.Array, /, *, k: int = 0) -> kb.Array:
    """Return a triangle of each matrix."""
    x = array(x)
    return array(np.tril(x.numpy(), k), x)


@public
def triu(x: kb.Array, /, *, k: int = 0) -> kb.Array:
    """Return a triangle of each matrix."""
    x = array(x)
    return array(np.triu(x.numpy(), k), x)
