"""The functions that make evenly spaced numbers, and grids of them."""

import cmath
import math
import operator
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api import _arguments
from kernelbay_array_api._arguments import DeviceLike, DType, as_dtype
from kernelbay_array_api._creation import ops
from kernelbay_array_api._dtypes import iinfo
from kernelbay_array_api._inspection import default_dtype
from kernelbay_array_api._public import public

UPLOADED_LENGTH = 1 << 13
"""An array of up to this many elements is made on the host, which takes less time than planning a kernel."""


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
    """Return the numbers from `start` up to but without `stop`, or from 0 to `start` if there is no `stop`.

    Integers are exact at any size. Floats are computed in float64, and then rounded to `dtype`.

    >>> xp.arange(2**62, 2**62 + 3).numpy() - 2**62
    array([0, 1, 2])
    """
    start, stop, step = map(_number, (0, start, step) if stop is None else (start, stop, step))
    if step == 0:
        raise ValueError("the step of arange can't be 0")
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        kind, length = "i", max(-((start - stop) // step), 0)
    elif math.isfinite(steps := (stop - start) / step):
        # The quotient is 0 for an infinite step, or if it underflows, though `start` is in the range.
        kind, length = "f", max(math.ceil(steps), int(start < stop if step > 0 else start > stop))
    else:
        raise ValueError(f"the range from {start} to {stop} in steps of {step} has no finite length")
    dtype = default_dtype(kind, device) if dtype is None else as_dtype(dtype)
    if length < 2:
        step = 0
    if dtype.kind in "fc":
        if kind == "f":
            step = (start + step) - start  # as NumPy rounds it, so that float64 ranges have its bits
        return _range(
            start, step, start + (length - 1) * step if length > 1 else start, length, dtype, device
        )

    first = int(start)
    step = int(start + step) - first
    last = first + (length - 1) * step
    least, most = (0, 1) if dtype.kind == "b" else (iinfo(dtype).min, iinfo(dtype).max)
    if length and not (least <= first <= most and least <= last <= most):
        raise OverflowError(f"{dtype} can't hold the range from {first} to {last}. Pass a wider dtype.")
    return _range(first, step, last, length, dtype, device)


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
    """Return `num` evenly spaced numbers from `start` to `stop`, which `endpoint=False` leaves out.

    >>> xp.linspace(0, 1, 5, dtype=xp.float32).numpy()
    array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """
    start, stop, num = _number(start) * 1.0, _number(stop) * 1.0, operator.index(num)
    if num < 0:
        raise ValueError(f"linspace can't make {num} numbers")
    kind = "c" if isinstance(stop - start, complex) else "f"
    dtype = default_dtype(kind, device) if dtype is None else as_dtype(dtype)
    if kind == "c" and dtype.kind != "c":
        raise TypeError(f"{dtype} can't hold the complex numbers from {start} to {stop}")
    intervals = num - 1 if endpoint else num
    step = np.divide(stop - start, max(intervals, 1)).item()  # Python rounds a complex quotient differently
    if dtype.kind not in "fc" or num < 2 or not cmath.isfinite(step) or (step == 0 and start != stop):
        # NumPy has rules of its own for these: it rounds integers down, and scales a step that underflows.
        return kb.asarray(np.linspace(start, stop, num, endpoint, dtype=dtype), device=device)
    return _range(start, step, stop if endpoint else start + (num - 1) * step, num, dtype, device)


def _number(value: Any) -> Any:
    if isinstance(value, (np.generic, np.ndarray, ARRAY_TYPES)):
        value = value.item()
    if not isinstance(value, int | float | complex):
        raise TypeError(f"the bounds and the step of a range must be numbers, not {type(value).__name__}")
    return value


def _range(first: Any, step: Any, last: Any, length: int, dtype: DType, device: DeviceLike) -> kb.Array:
    terms = ops.terms_of(first, step, last, dtype)
    if length <= UPLOADED_LENGTH:
        return kb.asarray(ops.on_host(terms, length, dtype), device=device)
    result = kb.empty(length, dtype=dtype, device=device)
    if terms.dtype in result.device.capabilities.dtypes:
        ops.progression(terms, length=length, dtype=dtype, out=result)
    else:  # narrower arithmetic would give other numbers
        result[...] = ops.on_host(terms, length, dtype)
    return result


@public
def meshgrid(*arrays: kb.Array, indexing: str = "xy") -> tuple[kb.Array, ...]:
    """Return, for each vector, its coordinate at every point of their grid.

    The grid's axes follow the vectors with `indexing="ij"`. With "xy", the first two are swapped.

    >>> x, y = xp.meshgrid(xp.asarray([1, 2, 3]), xp.asarray([4, 5]))
    >>> x.numpy()
    array([[1, 2, 3],
           [1, 2, 3]])
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    vectors = _arguments.arrays(arrays)
    axes = list(range(len(vectors)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = [vectors[axis].size for axis in axes]
    grids = tuple(kb.empty(shape, dtype=x.dtype, device=x.device) for x in vectors)
    for grid, x, axis in zip(grids, vectors, axes, strict=True):
        grid[...] = x.reshape(x.size, *[1] * (len(axes) - 1 - axis))
    return grids
