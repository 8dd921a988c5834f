"""Roots, exponentials, logarithms, and the circular and hyperbolic functions. Integers become floats."""

import kernelbay as kb
from kernelbay_array_api._arguments import array
from kernelbay_array_api._elementwise.operands import Operand, pair
from kernelbay_array_api._public import public


@public
def sqrt(x: kb.Array, /) -> kb.Array:
    """Return the square root.

    >>> np.asarray(xp.sqrt(xp.asarray([4.0, 9.0]))).round(3)
    array([2., 3.])
    """
    result: kb.Array = kb.sqrt(array(x))
    return result


@public
def hypot(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `sqrt(x1**2 + x2**2)`, without overflow on the way.

    >>> np.asarray(xp.hypot(xp.asarray([3.0]), 4.0)).round(3)
    array([5.])
    """
    result: kb.Array = kb.hypot(*pair(x1, x2))
    return result


@public
def exp(x: kb.Array, /) -> kb.Array:
    """Return `e ** x`.

    >>> np.asarray(xp.exp(xp.asarray([0.0, 1.0]))).round(3)
    array([1.   , 2.718])
    """
    result: kb.Array = kb.exp(array(x))
    return result


@public
def expm1(x: kb.Array, /) -> kb.Array:
    """Return `exp(x) - 1`, accurately near 0.

    >>> np.asarray(xp.expm1(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 1.718])
    """
    result: kb.Array = kb.expm1(array(x))
    return result


@public
def log(x: kb.Array, /) -> kb.Array:
    """Return the natural logarithm.

    >>> np.asarray(xp.log(xp.asarray([1.0, 10.0]))).round(3)
    array([0.   , 2.303])
    """
    result: kb.Array = kb.log(array(x))
    return result


@public
def log1p(x: kb.Array, /) -> kb.Array:
    """Return `log(1 + x)`, accurately near 0.

    >>> np.asarray(xp.log1p(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 0.693])
    """
    result: kb.Array = kb.log1p(array(x))
    return result


@public
def log2(x: kb.Array, /) -> kb.Array:
    """Return the logarithm to base 2.

    >>> np.asarray(xp.log2(xp.asarray([1.0, 8.0]))).round(3)
    array([0., 3.])
    """
    result: kb.Array = kb.log2(array(x))
    return result


@public
def log10(x: kb.Array, /) -> kb.Array:
    """Return the logarithm to base 10.

    >>> np.asarray(xp.log10(xp.asarray([1.0, 100.0]))).round(3)
    array([0., 2.])
    """
    result: kb.Array = kb.log10(array(x))
    return result


@public
def logaddexp(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `log(exp(x1) + exp(x2))`, without overflow on the way.

    >>> np.asarray(xp.logaddexp(xp.asarray([0.0, 1000.0]), 0.0)).round(3)
    array([6.93e-01, 1.00e+03])
    """
    result: kb.Array = kb.logaddexp(*pair(x1, x2))
    return result


@public
def sin(x: kb.Array, /) -> kb.Array:
    """Return the sine of radians.

    >>> np.asarray(xp.sin(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 0.841])
    """
    result: kb.Array = kb.sin(array(x))
    return result


@public
def cos(x: kb.Array, /) -> kb.Array:
    """Return the cosine of radians.

    >>> np.asarray(xp.cos(xp.asarray([0.0, 1.0]))).round(3)
    array([1.  , 0.54])
    """
    result: kb.Array = kb.cos(array(x))
    return result


@public
def tan(x: kb.Array, /) -> kb.Array:
    """Return the tangent of radians.

    >>> np.asarray(xp.tan(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 1.557])
    """
    result: kb.Array = kb.tan(array(x))
    return result


@public
def asin(x: kb.Array, /) -> kb.Array:
    """Return the inverse sine, in radians.

    >>> np.asarray(xp.asin(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 1.571])
    """
    result: kb.Array = kb.asin(array(x))
    return result


@public
def acos(x: kb.Array, /) -> kb.Array:
    """Return the inverse cosine, in radians.

    >>> np.asarray(xp.acos(xp.asarray([0.0, 1.0]))).round(3)
    array([1.571, 0.   ])
    """
    result: kb.Array = kb.acos(array(x))
    return result


@public
def atan(x: kb.Array, /) -> kb.Array:
    """Return the inverse tangent, in radians.

    >>> np.asarray(xp.atan(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 0.785])
    """
    result: kb.Array = kb.atan(array(x))
    return result


@public
def atan2(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return the angle of the point `(x2, x1)`, from -pi to pi.

    >>> np.asarray(xp.atan2(xp.asarray([1.0, -1.0]), -1.0)).round(3)
    array([ 2.356, -2.356])
    """
    result: kb.Array = kb.atan2(*pair(x1, x2))
    return result


@public
def sinh(x: kb.Array, /) -> kb.Array:
    """Return the hyperbolic sine.

    >>> np.asarray(xp.sinh(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 1.175])
    """
    result: kb.Array = kb.sinh(array(x))
    return result


@public
def cosh(x: kb.Array, /) -> kb.Array:
    """Return the hyperbolic cosine.

    >>> np.asarray(xp.cosh(xp.asarray([0.0, 1.0]))).round(3)
    array([1.   , 1.543])
    """
    result: kb.Array = kb.cosh(array(x))
    return result


@public
def tanh(x: kb.Array, /) -> kb.Array:
    """Return the hyperbolic tangent.

    >>> np.asarray(xp.tanh(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 0.762])
    """
    result: kb.Array = kb.tanh(array(x))
    return result


@public
def asinh(x: kb.Array, /) -> kb.Array:
    """Return the inverse hyperbolic sine.

    >>> np.asarray(xp.asinh(xp.asarray([0.0, 1.0]))).round(3)
    array([0.   , 0.881])
    """
    result: kb.Array = kb.asinh(array(x))
    return result


@public
def acosh(x: kb.Array, /) -> kb.Array:
    """Return the inverse hyperbolic cosine.

    >>> np.asarray(xp.acosh(xp.asarray([1.0, 2.0]))).round(3)
    array([0.   , 1.317])
    """
    result: kb.Array = kb.acosh(array(x))
    return result


@public
def atanh(x: kb.Array, /) -> kb.Array:
    """Return the inverse hyperbolic tangent.

    >>> np.asarray(xp.atanh(xp.asarray([0.0, 0.5]))).round(3)
    array([0.   , 0.549])
    """
    result: kb.Array = kb.atanh(array(x))
    return result
