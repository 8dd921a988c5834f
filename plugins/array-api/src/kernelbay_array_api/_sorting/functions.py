"""`sort`, `argsort` and `searchsorted`."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import kernelbay as kb
from kernelbay_array_api._arguments import array, axis_of
from kernelbay_array_api._elementwise.operands import is_number
from kernelbay_array_api._indexing.functions import take_along_axis
from kernelbay_array_api._public import public
from kernelbay_array_api._sorting import ops


@public
def sort(x: kb.Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> kb.Array:
    """Return `x` sorted along an axis, with NaN last in either direction. The sort is always stable.

    >>> xp.sort(xp.asarray([3, 1, 2]), descending=True).numpy()
    array([3, 2, 1])
    """
    x = array(x)
    return _along(_sort_complex if x.dtype.kind == "c" else ops.sort, x, axis, descending)


@public
def argsort(x: kb.Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> kb.Array:
    """Return the indices that sort `x` along an axis. Equal elements always keep their order.

    >>> xp.argsort(xp.asarray([5, 9, 5]), descending=True).numpy()
    array([1, 0, 2])
    """
    x = array(x)
    return _along(_argsort_complex if x.dtype.kind == "c" else ops.argsort, x, axis, descending)


@public
def searchsorted(
    x1: kb.Array,
    x2: kb.Array | int | float,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: kb.Array | None = None,
) -> kb.Array:
    """Return where each element of `x2` would have to go in the ascending `x1` to keep it sorted.

    >>> xp.searchsorted(xp.asarray([10, 20, 20, 30]), xp.asarray([20, 35]), side="right").numpy()
    array([3, 4])
    """
    table, values = pair(x1, x2)
    if sorter is not None:
        if (sorter := array(sorter, table)).shape != table.shape:
            raise ValueError(f"sorter must have the shape of x1, {table.shape}, but has {sorter.shape}")
        table = kb.gather(table, sorter)
    found: kb.Array = ops.searchsorted(table, values, side=side)
    return found


def pair(x1: Any, x2: Any) -> tuple[kb.Array, kb.Array]:
    """Return two operands that will be compared as Arrays on one device."""
    if is_number(x1):
        second = array(x2)
        return _beside(x1, second), second
    first = array(x1, x2)
    return first, _beside(x2, first)


def _beside(value: Any, x: kb.Array) -> kb.Array:
    """A Python number takes the dtype of `x`, unless it is an integer that doesn't fit in that."""
    if is_number(value):
        dtype = np.result_type(x.dtype, value)
        fits = dtype.kind not in "iu" or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
        if not fits and not -(2**63) <= value < 2**64:  # an infinity compares with integers as it does
            value = np.inf if value > 0 else -np.inf
        return kb.asarray(value, dtype=dtype if fits else None, device=x.device)
    return array(value, x)


def _along(last_axis: Callable[..., kb.Array], x: kb.Array, axis: int, descending: bool) -> kb.Array:
    axis, last = axis_of(axis, x.ndim), x.ndim - 1
    if axis == last:
        return last_axis(x, descending=bool(descending))
    swapped = [*range(axis), last, *range(axis + 1, last), axis]
    return last_axis(x.transpose(swapped), descending=bool(descending)).transpose(swapped).copy()


def _sort_complex(x: kb.Array, *, descending: bool) -> kb.Array:
    return take_along_axis(x, _argsort_complex(x, descending=descending))


def _argsort_complex(x: kb.Array, *, descending: bool) -> kb.Array:
    """NumPy orders by which parts are NaN, then by the real part, and then by the imaginary one."""
    real, imag = kb.real(x), kb.imag(x)
    nans = kb.isnan(real).astype(np.uint8) * 2 + kb.isnan(imag).astype(np.uint8)
    order: kb.Array = ops.argsort(imag, descending=descending)
    for key, reverse in (real, descending), (nans, False):
        order = take_along_axis(order, ops.argsort(take_along_axis(key, order), descending=reverse))
    return order
