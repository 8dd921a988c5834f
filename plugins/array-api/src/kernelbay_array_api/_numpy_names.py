"""Functions of NumPy that the standard lacks, but xarray looks for in a namespace.

Without them, its reductions of floats would download the data, and `shift` and `pad` would raise.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import kernelbay as kb
from kernelbay import Array
from kernelbay_array_api._arguments import array, as_dtype
from kernelbay_array_api._indexing.functions import take
from kernelbay_array_api._public import public
from kernelbay_array_api._reductions import functions as reductions
from kernelbay_array_api._reductions.ops import Axis

_COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")


def _filled(x: Array, value: float) -> Array:
    """Return `x` with `value` in the place of each NaN."""
    filled: Array = kb.where(kb.isnan(x), value, x) if x.dtype.kind in "fc" else x
    return filled


def _inexact(x: Array, dtype: DTypeLike | None) -> Array:
    wanted = as_dtype(dtype) if dtype is not None else x.dtype if x.dtype.kind in "fc" else np.dtype(float)
    if wanted.kind not in "fc":
        raise TypeError(f"dtype must be a float or complex dtype, not {wanted}")
    return x if wanted == x.dtype else x.astype(wanted)


def _summable(x: Array) -> Array:
    """Neither the sums nor the counts of many values fit in float16."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def _average(values: Array, missing: Array, axis: Axis, keepdims: bool, ddof: float = 0) -> Array:
    """Return the mean of the values that are not missing, or NaN where no more than `ddof` are left."""
    count = reductions.count_nonzero(~missing, axis=axis, keepdims=keepdims)
    divisor = count.astype(np.finfo(values.dtype).dtype) - ddof
    total = kb.sum(kb.where(missing, 0, values), axis=axis, keepdims=keepdims)
    with np.errstate(invalid="ignore"):  # which NumPy would report of complex numbers
        average: Array = total / kb.where(divisor > 0, divisor, math.nan)
    return average


@public
def nanmean(
    x: Array, /, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """Return the mean of the values that are not NaN.

    >>> xp.nanmean(xp.asarray([1, xp.nan, 3])).item()
    2.0
    """
    x = _inexact(array(x), dtype)
    mean = _average(_summable(x), kb.isnan(x), axis, keepdims)
    return mean if mean.dtype == x.dtype else mean.astype(x.dtype)


@public
def nanvar(
    x: Array, /, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    """Return the variance of the values that are not NaN. The divisor is their count less `ddof`.

    >>> xp.nanvar(xp.asarray([1, xp.nan, 3]), ddof=1).item()
    2.0
    """
    x = _inexact(array(x), dtype)
    values, missing, real = _summable(x), kb.isnan(x), np.finfo(x.dtype).dtype
    deviations = values - _average(values, missing, axis, True)
    deviations = abs(deviations) if x.dtype.kind == "c" else deviations
    variance = _average(deviations * deviations, missing, axis, keepdims, ddof)
    return variance if variance.dtype == real else variance.astype(real)


@public
def nanstd(
    x: Array, /, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    """Return the square root of `nanvar`.

    >>> xp.nanstd(xp.asarray([1, xp.nan, 5])).item()
    2.0
    """
    root: Array = kb.sqrt(nanvar(x, axis, dtype, ddof=ddof, keepdims=keepdims))
    return root


def _extreme(reduce: Callable[..., Array], x: Array, worst: float, axis: Axis, keepdims: bool) -> Array:
    found = reduce(_filled(x, worst), axis=axis, keepdims=keepdims)
    if x.dtype.kind in "fc":
        found = kb.where(reductions.all(kb.isnan(x), axis=axis, keepdims=keepdims), math.nan, found)
    return found


@public
def nanmin(x: Array, /, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Return the smallest value that is not NaN, or NaN if there is none.

    >>> xp.nanmin(xp.asarray([1, xp.nan, 3])).item()
    1.0
    """
    return _extreme(reductions.min, array(x), math.inf, axis, keepdims)


@public
def nanmax(x: Array, /, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Return the largest value that is not NaN, or NaN if there is none.

    >>> xp.nanmax(xp.asarray([1, xp.nan, 3])).item()
    3.0
    """
    return _extreme(reductions.max, array(x), -math.inf, axis, keepdims)


def _place(find: Callable[..., Array], x: Array, worst: float, axis: int | None, keepdims: bool) -> Array:
    if x.size and x.dtype.kind in "fc" and reductions.any(reductions.all(kb.isnan(x), axis=axis)):
        raise ValueError("All-NaN slice encountered")
    return find(_filled(x, worst), axis=axis, keepdims=keepdims)


@public
def nanargmin(x: Array, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Return the index of the smallest value that is not NaN. It waits to see that there is one.

    >>> xp.nanargmin(xp.asarray([xp.nan, 1, 3])).item()
    1
    """
    return _place(reductions.argmin, array(x), math.inf, axis, keepdims)


@public
def nanargmax(x: Array, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Return the index of the largest value that is not NaN. It waits to see that there is one.

    >>> xp.nanargmax(xp.asarray([xp.nan, 1, 3])).item()
    2
    """
    return _place(reductions.argmax, array(x), -math.inf, axis, keepdims)


@public
def nanprod(
    x: Array, /, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """Return the product of the values that are not NaN.

    >>> xp.nanprod(xp.asarray([2, xp.nan, 3])).item()
    6.0
    """
    return reductions.prod(_filled(array(x), 1), axis=axis, dtype=dtype, keepdims=keepdims)


@public
def cumsum(x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """As `cumulative_sum`, but without an axis it runs through all the elements.

    >>> xp.cumsum(xp.asarray([[1, 2], [3, 4]])).numpy()
    array([ 1,  3,  6, 10])
    """
    return reductions.cumulative_sum(array(x).reshape(-1) if axis is None else x, axis=axis, dtype=dtype)


@public
def cumprod(x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """As `cumulative_prod`, but without an axis it runs through all the elements.

    >>> xp.cumprod(xp.asarray([[1, 2], [3, 4]])).numpy()
    array([ 1,  2,  6, 24])
    """
    return reductions.cumulative_prod(array(x).reshape(-1) if axis is None else x, axis=axis, dtype=dtype)


@public
def nancumsum(x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """As `cumsum`, with NaN counted as 0.

    >>> xp.nancumsum(xp.asarray([2, xp.nan, 3])).numpy()
    array([2., 2., 5.])
    """
    return cumsum(_filled(array(x), 0), axis, dtype)


@public
def nancumprod(x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """As `cumprod`, with NaN counted as 1.

    >>> xp.nancumprod(xp.asarray([2, xp.nan, 3])).numpy()
    array([2., 2., 6.])
    """
    return cumprod(_filled(array(x), 1), axis, dtype)


@public
def pad(x: Array, /, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    """Return `x` with a border, as `numpy.pad`. A mode that computes new values goes through the host.

    >>> xp.pad(xp.asarray([1, 2]), (1, 2), constant_values=7).numpy()
    array([7, 1, 2, 7, 7])
    """
    x = array(x)
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"pad_width must hold integers that are not negative, but is {pad_width!r}")
    if mode == "constant" and options.keys() <= {"constant_values"}:
        return _padded(x, widths.tolist(), np.broadcast_to(options.get("constant_values", 0), widths.shape))
    if mode not in _COPYING_MODES or options:
        return array(np.pad(x.numpy(), widths, mode, **options), x)  # type: ignore[call-overload]
    padded = x
    for axis, width in enumerate(widths):
        if width.any():
            indices = np.pad(np.arange(x.shape[axis]), width, mode)  # type: ignore[call-overload]
            padded = take(padded, indices, axis=axis)
    return x.copy() if padded is x else padded


def _padded(x: Array, widths: list[list[int]], values: Any) -> Array:
    """As in NumPy, a corner has the value of its last axis."""
    ends = [(before, before + length) for (before, _), length in zip(widths, x.shape, strict=True)]
    shape = [stop + after for (_, stop), (_, after) in zip(ends, widths, strict=True)]
    padded = kb.empty(shape, dtype=x.dtype, device=x.device)
    padded[tuple(slice(*end) for end in ends)] = x
    for axis, (start, stop) in enumerate(ends):
        for side, value in zip((slice(start), slice(stop, None)), values[axis], strict=True):
            padded[(*[slice(None)] * axis, side)] = value
    return padded


@public
def transpose(x: Array, /, axes: Any = None) -> Array:
    """As `permute_dims`, but without `axes` it reverses them.

    >>> xp.transpose(xp.zeros((2, 3))).shape
    (3, 2)
    """
    return array(x).transpose(axes)
