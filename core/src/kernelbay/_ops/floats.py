"""Elementwise ops on how a number is represented: its sign, its class and its neighbours."""

from typing import Any

import numpy as np

from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._dispatch.apply import apply
from kernelbay._ops.elementwise import abs, imag, real
from kernelbay._ops.elementwise_rules import declare


def sign(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return -1, 0, 1 or NaN, and `x / abs(x)` for complex input, as `numpy.sign`.

    >>> kb.sign([-3, 0, 2])
    array([-1,  0,  1])
    """
    return apply(SIGN, (x,), {}, out, device)


SIGN = declare(sign, np.sign, tolerance=8)


def signbit(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return whether the sign bit is set, as `numpy.signbit`.

    >>> kb.signbit([-0.0, 0.0])
    array([ True, False])
    """
    return apply(SIGNBIT, (x,), {}, out, device)


SIGNBIT = declare(signbit, np.signbit)


def copysign(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the size of `x1` with the sign of `x2`, as `numpy.copysign`.

    >>> kb.copysign([1.0, 2.0], -0.0)
    array([-1., -2.])
    """
    return apply(COPYSIGN, (x1, x2), {}, out, device)


COPYSIGN = declare(copysign, np.copysign)


def nextafter(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the float next to `x1` in the direction of `x2`, as `numpy.nextafter`.

    >>> kb.nextafter([2.0**53], np.inf) - 2.0**53
    array([2.])
    """
    return apply(NEXTAFTER, (x1, x2), {}, out, device)


NEXTAFTER = declare(nextafter, np.nextafter, flops=4)


def isnan(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return whether a number, or either of its parts, is NaN, as `numpy.isnan`.

    >>> kb.isnan([1.0, np.nan])
    array([False,  True])
    """
    return apply(ISNAN, (x,), {}, out, device)


ISNAN = declare(isnan, np.isnan, composition=lambda x: x != x)


def isinf(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return whether a number, or either of its parts, is infinite, as `numpy.isinf`.

    >>> kb.isinf([1.0, -np.inf])
    array([False,  True])
    """
    return apply(ISINF, (x,), {}, out, device)


def _composed_isinf(x: Any) -> Any:
    if x.dtype.kind == "c":
        return _composed_isinf(real(x)) | _composed_isinf(imag(x))
    return abs(x) == np.inf if x.dtype.kind == "f" else x != x


ISINF = declare(isinf, np.isinf, composition=_composed_isinf)


def isfinite(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return whether a number is neither infinite nor NaN, as `numpy.isfinite`.

    >>> kb.isfinite([1.0, np.inf, np.nan])
    array([ True, False, False])
    """
    return apply(ISFINITE, (x,), {}, out, device)


def _composed_isfinite(x: Any) -> Any:
    if x.dtype.kind == "c":
        return _composed_isfinite(real(x)) & _composed_isfinite(imag(x))
    return abs(x) < np.inf if x.dtype.kind == "f" else x == x


ISFINITE = declare(isfinite, np.isfinite, composition=_composed_isfinite)
