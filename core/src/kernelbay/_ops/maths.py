"""The elementwise maths functions beyond `exp`, `log`, `sin`, `cos` and `tanh`, under the array API's names.

They take their arguments as the ops of `elementwise.py` do. Zeros, infinities and NaN follow the standard.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._base.dtypes import DType, floating
from kernelbay._contract.ops import Op, Traits
from kernelbay._dispatch.apply import apply
from kernelbay._execution.operands import host_array
from kernelbay._graph.numbers import Number
from kernelbay._graph.ufuncs import natural
from kernelbay._ops import checks, maths_host
from kernelbay._ops.elementwise_rules import Resolver, declare, types_of

# A released backend knows only the older names, so withholding those must cover these ops too.
_TRAITS = Traits(withheld_with=("exp", "log", "sin", "cos"))


def _declare(
    function: Callable[..., Any],
    meaning: Callable[..., Any],
    *,
    types: Resolver | None = None,
    flops: float = 40,
    tolerance: float = 16,
) -> Op:
    """The tolerance covers a formula of the portable dialect's functions, each of which may be off by 8."""
    plain = declare(function, meaning, types=types, flops=flops, tolerance=tolerance)
    return replace(plain, checks=lambda: checks.maths.checks(plain), _traits=_TRAITS)


def tan(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the tangent of radians, as `numpy.tan`.

    >>> kb.tan([0, np.pi / 4]).round(3)
    array([0., 1.])
    """
    return apply(TAN, (x,), {}, out, device)


TAN = _declare(tan, maths_host.tan, types=types_of(np.tan))


def asin(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the inverse sine, in radians, as `numpy.asin`.

    >>> kb.asin([0, 1]).round(3)
    array([0.   , 1.571])
    """
    return apply(ASIN, (x,), {}, out, device)


ASIN = _declare(asin, np.arcsin)


def acos(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the inverse cosine, in radians, as `numpy.acos`.

    >>> kb.acos([0, 1]).round(3)
    array([1.571, 0.   ])
    """
    return apply(ACOS, (x,), {}, out, device)


ACOS = _declare(acos, np.arccos)


def atan(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the inverse tangent, in radians, as `numpy.atan`.

    >>> kb.atan([0, 1]).round(3)
    array([0.   , 0.785])
    """
    return apply(ATAN, (x,), {}, out, device)


ATAN = _declare(atan, np.arctan)


def atan2(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the angle of the point whose y is `x1` and whose x is `x2`, as `numpy.atan2`.

    >>> kb.atan2([1, -1], -1).round(3)
    array([ 2.356, -2.356])
    """
    return apply(ATAN2, (x1, x2), {}, out, device)


ATAN2 = _declare(atan2, np.arctan2, tolerance=8)


def sinh(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the hyperbolic sine, as `numpy.sinh`.

    >>> kb.sinh([0, 1]).round(3)
    array([0.   , 1.175])
    """
    return apply(SINH, (x,), {}, out, device)


SINH = _declare(sinh, np.sinh)


def cosh(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the hyperbolic cosine, as `numpy.cosh`.

    >>> kb.cosh([0, 1]).round(3)
    array([1.   , 1.543])
    """
    return apply(COSH, (x,), {}, out, device)


COSH = _declare(cosh, np.cosh)


def asinh(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the inverse hyperbolic sine, as `numpy.asinh`.

    >>> kb.asinh([0, 1]).round(3)
    array([0.   , 0.881])
    """
    return apply(ASINH, (x,), {}, out, device)


ASINH = _declare(asinh, np.arcsinh)


def acosh(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the inverse hyperbolic cosine, as `numpy.acosh`.

    >>> kb.acosh([1, 2]).round(3)
    array([0.   , 1.317])
    """
    return apply(ACOSH, (x,), {}, out, device)


ACOSH = _declare(acosh, np.arccosh)


def atanh(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the inverse hyperbolic tangent, as `numpy.atanh`.

    >>> kb.atanh([0, 0.5]).round(3)
    array([0.   , 0.549])
    """
    return apply(ATANH, (x,), {}, out, device)


ATANH = _declare(atanh, np.arctanh)


def expm1(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `exp(x) - 1` without losing a small `x`, as `numpy.expm1`.

    >>> kb.expm1([1e-20])
    array([1.e-20])
    """
    return apply(EXPM1, (x,), {}, out, device)


EXPM1 = _declare(expm1, maths_host.expm1, types=types_of(np.expm1), flops=20)


def log1p(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `log(1 + x)` without losing a small `x`, as `numpy.log1p`.

    >>> kb.log1p([1e-20])
    array([1.e-20])
    """
    return apply(LOG1P, (x,), {}, out, device)


LOG1P = _declare(log1p, maths_host.log1p, types=types_of(np.log1p))


def log2(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the logarithm to base 2, as `numpy.log2`.

    >>> kb.log2([1, 8])
    array([0., 3.])
    """
    return apply(LOG2, (x,), {}, out, device)


LOG2 = _declare(log2, np.log2)


def log10(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the logarithm to base 10, as `numpy.log10`.

    >>> kb.log10([1, 1000])
    array([0., 3.])
    """
    return apply(LOG10, (x,), {}, out, device)


LOG10 = _declare(log10, np.log10)


def hypot(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `sqrt(x1**2 + x2**2)` without overflowing on the way, as `numpy.hypot`.

    >>> kb.hypot([3, 5], [4, 12])
    array([ 5., 13.])
    """
    return apply(HYPOT, (x1, x2), {}, out, device)


HYPOT = _declare(hypot, np.hypot, flops=20, tolerance=8)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `log(exp(x1) + exp(x2))` without overflowing on the way, as `numpy.logaddexp`.

    >>> kb.logaddexp([0, 1000], 0).round(3)
    array([6.93e-01, 1.00e+03])
    """
    return apply(LOGADDEXP, (x1, x2), {}, out, device)


LOGADDEXP = _declare(logaddexp, np.logaddexp, flops=60)


def pow(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 ** x2`, as `numpy.pow`. Integers wrap around.

    Raising integers to a negative integer is an error if the exponent is a number. In an array of exponents,
    which a device can't report on, it gives the result truncated towards zero.

    >>> kb.pow([2, 3], 3)
    array([ 8, 27])
    """
    if isinstance(x2, (int, np.integer)) and x2 < 0 and _gives_integers(x1, x2):
        raise ValueError(
            f"pow can't raise integers to the negative integer power {x2}. Write the exponent as {x2}.0."
        )
    if isinstance(x2, Number) and _gives_integers(x1, x2.value):
        x2 = natural(x2)
    return apply(POW, (x1, x2), {}, out, device)


def _gives_integers(base: Any, exponent: Any) -> bool:
    if isinstance(base, Number):
        base = base.value
    if not isinstance(getattr(base, "dtype", None), np.dtype):
        base = host_array(base)
    return np.result_type(base.dtype, exponent).kind in "iu"


POW = _declare(pow, maths_host.pow, types=types_of(np.power), flops=80)


def erf(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the error function of real numbers, as `scipy.special.erf`. Integers are promoted as for `exp`.

    >>> kb.erf([0, 1]).round(3)
    array([0.   , 0.843])
    """
    return apply(ERF, (x,), {}, out, device)


def _erf_types(types: Sequence[Any]) -> tuple[DType, ...]:
    dtype = np.dtype(types[0])
    if dtype.kind == "c":
        raise TypeError("it needs real numbers")
    return (floating(dtype),) * 2


ERF = _declare(erf, maths_host.erf, types=_erf_types, tolerance=8)
