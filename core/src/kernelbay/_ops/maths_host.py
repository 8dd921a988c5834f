"""Host versions of the maths functions that NumPy lacks, or in which it departs from the standard."""

import math
from typing import Any

import numpy as np

from kernelbay._base.dtypes import HostArray


def _complex(real: Any, imag: Any, like: HostArray) -> HostArray:
    """`real + 1j * imag` would turn an infinite part into NaN, and lose the sign of a zero."""
    result = np.empty(like.shape, like.dtype)
    result.real, result.imag = real, imag
    return result


def erf(x: HostArray) -> HostArray:
    return np.fromiter(map(math.erf, x.flat), x.dtype, x.size).reshape(x.shape)


@np.errstate(all="ignore")
def expm1(x: HostArray) -> Any:
    """NumPy gives NaN for several complex infinities whose result the standard defines."""
    if x.dtype.kind != "c":
        return np.expm1(x)
    return np.where((np.abs(x.real) < 1) & np.isfinite(x) & (x != 0), np.expm1(x), np.exp(x) - 1)


@np.errstate(all="ignore")
def log1p(x: HostArray) -> Any:
    """NumPy adds 1 to a complex number first, which loses a small real part."""
    if x.dtype.kind != "c":
        return np.log1p(x)
    a, b = x.real, x.imag
    plain = np.log(_complex(1 + a, b, x))
    return _complex(np.where(np.abs(x) < 0.5, np.log1p(a * (2 + a) + b * b) / 2, plain.real), plain.imag, x)


def tanh(x: HostArray) -> Any:
    """At an infinite real part, the standard gives the result's zero the sign of the imaginary part."""
    y = np.tanh(x)
    if x.dtype.kind != "c":
        return y
    return _complex(y.real, np.where(np.isinf(x.real), np.copysign(0, x.imag), y.imag), x)


def tan(x: HostArray) -> Any:
    if x.dtype.kind != "c":
        return np.tan(x)
    turned = tanh(_complex(-x.imag, x.real, x))
    return _complex(turned.imag, -turned.real, x)


@np.errstate(all="ignore")
def pow(x: HostArray, y: HostArray) -> Any:
    if x.dtype.kind == "i":  # NumPy refuses negative exponents
        return np.power(x, np.where(y < 0, y & 1, y)) * ((y >= 0) | (np.abs(x) == 1))
    if x.dtype.kind == "f":  # NumPy may take a square root, which differs at -0.0 and at -inf
        x = np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x)
    return np.power(x, y)
