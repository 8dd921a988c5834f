"""Elementwise ops that round to whole numbers, and division that rounds down."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._base.dtypes import DType, HostArray
from kernelbay._dispatch.apply import apply
from kernelbay._ops.elementwise_rules import declare


def _same_types(types: Sequence[Any]) -> tuple[DType, ...]:
    return (np.dtype(types[0]),) * 2


def _real_types(types: Sequence[Any]) -> tuple[DType, ...]:
    if np.dtype(types[0]).kind == "c":
        raise TypeError("it needs real numbers")
    return _same_types(types)


def _unless_whole(ufunc: np.ufunc) -> Any:
    """NumPy's `rint` makes floats of integers, and so do the others before NumPy 2.1."""

    def rounded(x: HostArray) -> Any:
        return x.copy() if x.dtype.kind in "biu" else ufunc(x)

    return rounded


def floor(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Round down, as `numpy.floor`. Integers stay as they are.

    >>> kb.floor([-1.5, 1.5])
    array([-2.,  1.])
    """
    return apply(FLOOR, (x,), {}, out, device)


FLOOR = declare(floor, _unless_whole(np.floor), types=_real_types)


def ceil(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Round up, as `numpy.ceil`. Integers stay as they are.

    >>> kb.ceil([-1.5, 1.5])
    array([-1.,  2.])
    """
    return apply(CEIL, (x,), {}, out, device)


CEIL = declare(ceil, _unless_whole(np.ceil), types=_real_types)


def trunc(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Round towards zero, as `numpy.trunc`. Integers stay as they are.

    >>> kb.trunc([-1.5, 1.5])
    array([-1.,  1.])
    """
    return apply(TRUNC, (x,), {}, out, device)


TRUNC = declare(trunc, _unless_whole(np.trunc), types=_real_types)


def round(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Round to the nearest whole number, and halves to the even one, as `numpy.round` without decimals.

    >>> kb.round([0.5, 1.5, 1.7])
    array([0., 2., 2.])
    """
    return apply(ROUND, (x,), {}, out, device)


ROUND = declare(round, _unless_whole(np.rint), types=_same_types)


def floor_divide(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 // x2`, as `numpy.floor_divide`. An integer divided by 0 gives 0.

    >>> kb.floor_divide([7, -7], 2)
    array([ 3, -4])
    """
    return apply(FLOOR_DIVIDE, (x1, x2), {}, out, device)


FLOOR_DIVIDE = declare(floor_divide, np.floor_divide, flops=20, tolerance=4)


def remainder(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 % x2`, which has the sign of `x2`, as `numpy.remainder`. An integer modulo 0 gives 0.

    >>> kb.remainder([7, -7], 3)
    array([1, 2])
    """
    return apply(REMAINDER, (x1, x2), {}, out, device)


REMAINDER = declare(remainder, np.remainder, flops=20)
