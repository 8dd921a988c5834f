"""NumPy's loops for the maths functions, and when to prefer them to a compiled one.

The loops are mended where they differ from the array API standard. Each takes its inputs and then
`out`, which may be one of them.
"""

import sys
from collections.abc import Callable

import numpy as np

from kernelbay.plugin import Call, Capabilities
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
    """Where a whole row has the exponent 0.5, NumPy takes a square root, which differs at -0.0 and -inf."""
    if y.size == 1 or (y.size and not any(y.strides)):
        exponent = y.item(0)
        if exponent == 0.5:
            infinite = x == -np.inf
            np.abs(np.sqrt(x, out), out)
            np.copyto(out, np.inf, where=infinite)
            return
        if exponent == 3 and x.itemsize > 2:  # NumPy is 100 times as slow at powers of negative numbers
            np.multiply(x * x, x, out)
            return
    elif y.shape != out.shape or not all(y.strides):
        x = np.where((y == 0.5) & ((x == 0) | (x == -np.inf)), np.abs(x), x)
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

COMPILED_FROM = {**dict.fromkeys(("erf", "hypot", "logaddexp"), 1 << 8), "pow": 1 << 11}
"""NumPy and SciPy have no vector loop for these, or none for negative bases and for integers.

From about this many elements, they took longer than the kernel.
"""
_WITH_SVML = ("tan", "asin", "acos", "cosh", "asinh", "acosh", "atanh", "log1p", "log2", "log10")


def numpy_keeps_up(capabilities: Capabilities, call: Call) -> bool:
    """On Linux with AVX-512, NumPy uses Intel's SVML, which took 0.35 to 1.2 times as long for these."""
    many_exponents = call.op == "pow" and call.outputs[0].dtype.kind == "f" and call.inputs[1].size > 1
    has_svml = sys.platform == "linux" and "avx512f" in capabilities.features
    return has_svml and (many_exponents or call.op in _WITH_SVML)
