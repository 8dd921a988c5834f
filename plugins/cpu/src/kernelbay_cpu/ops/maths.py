"""NumPy's loops for the maths functions, mended where they differ from the array API standard.

Each takes its inputs and then `out`, which may be one of them.
"""

from collections.abc import Callable

import numpy as np

from kernelbay_cpu.tiles import Array


def _erf(x: Array, out: Array) -> None:
    from scipy.special import erf

    erf(x, out)


def _integer_power(x: Array, y: Array, out: Array) -> None:
    """NumPy refuses negative exponents. Only the powers of 1 and -1 don't truncate to 0."""
    if y.size and (y.item() if y.size == 1 else y.min()) < 0:
        kept = (y >= 0) | (np.abs(x) == 1)
        np.multiply(np.power(x, np.where(y < 0, y & 1, y)), kept, out)
    else:
        np.power(x, y, out)


def _real_power(x: Array, y: Array, out: Array) -> None:
    if y.size and not any(y.strides if y.size > 1 else ()):
        exponent = y.item(0)
        if exponent == 3 and x.itemsize > 2:  # NumPy is very slow at powers of negative numbers
            np.multiply(x * x, x, out)
            return
        if exponent != 0.5:
            np.power(x, y, out)
            return
    # Along a row with the one exponent 0.5, NumPy takes a square root, which differs at -0.0 and at -inf.
    if (halves := y == 0.5).any():
        x = np.where(halves & ((x == 0) | (x == -np.inf)), -x + 0, x)
    np.power(x, y, out)


@np.errstate(all="ignore")
def _complex_expm1(z: Array, out: Array) -> None:
    """NumPy gives NaN for several infinities whose result the standard defines."""
    near = (np.abs(z.real) < 1) & np.isfinite(z) & (z != 0)
    far = ~near
    np.expm1(z, out, where=near)
    np.exp(z, out, where=far)
    np.subtract(out, 1, out, where=far)


@np.errstate(all="ignore")
def _complex_log1p(z: Array, out: Array) -> None:
    """NumPy adds 1 first, which loses a small real part."""
    a, b = z.real, z.imag
    excess = a * (2 + a) + b * b  # |1 + z|² - 1
    size = np.where(np.abs(excess) < 0.5, np.log1p(excess) / 2, np.log(np.hypot(1 + a, b)))
    if (huge := size == np.inf).any():
        size = np.where(huge, np.log(np.hypot(a / 2, b / 2)) + np.log(2), size)
    out.real, out.imag = size, np.arctan2(b, 1 + a)


def _complex_tanh(z: Array, out: Array) -> None:
    """At an infinite real part, the standard gives the result's zero the sign of the imaginary part."""
    infinite, zeros = np.isinf(z.real), np.copysign(0, z.imag)
    np.tanh(z, out)
    np.copyto(out.imag, zeros, where=infinite)


def _complex_tan(z: Array, out: Array) -> None:
    infinite, zeros = np.isinf(z.imag), np.copysign(0, z.real)
    np.tan(z, out)
    np.copyto(out.real, zeros, where=infinite)


_UFUNCS = (
    *("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("expm1", "log1p", "log2", "log10", "hypot", "logaddexp", "pow"),
)
LOOPS: dict[str, Callable[..., object]] = {**{name: getattr(np, name) for name in _UFUNCS}, "erf": _erf}
FOR_KIND: dict[tuple[str, str], Callable[..., object]] = {
    ("pow", "i"): _integer_power,
    ("pow", "f"): _real_power,
    ("expm1", "c"): _complex_expm1,
    ("log1p", "c"): _complex_log1p,
    ("tan", "c"): _complex_tan,
    ("tanh", "c"): _complex_tanh,
}
"""The loops that replace an op's usual one for results of one kind of dtype."""
