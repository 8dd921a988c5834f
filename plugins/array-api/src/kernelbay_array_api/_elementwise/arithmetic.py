"""Arithmetic, and the parts of complex numbers."""

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import array
from kernelbay_array_api._elementwise.operands import Operand, is_number, pair
from kernelbay_array_api._public import public


@public
def add(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 + x2`.

    >>> np.asarray(xp.add(xp.asarray([1, 2]), 10))
    array([11, 12])
    """
    result: kb.Array = kb.add(*pair(x1, x2))
    return result


@public
def subtract(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 - x2`.

    >>> np.asarray(xp.subtract(10, xp.asarray([1, 2])))
    array([9, 8])
    """
    result: kb.Array = kb.subtract(*pair(x1, x2))
    return result


@public
def multiply(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 * x2`.

    >>> np.asarray(xp.multiply(xp.asarray([1, 2]), 3))
    array([3, 6])
    """
    result: kb.Array = kb.multiply(*pair(x1, x2))
    return result


@public
def divide(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 / x2`, in floating point.

    >>> np.asarray(xp.divide(xp.asarray([1.0, 2.0]), 4))
    array([0.25, 0.5 ])
    """
    result: kb.Array = kb.divide(*pair(x1, x2))
    return result


@public
def floor_divide(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 // x2`. Infinities give Python's answers, and an integer divided by 0 gives 0.

    >>> np.asarray(xp.floor_divide(xp.asarray([7, -7]), 2))
    array([ 3, -4])
    """
    result: kb.Array = kb.floor_divide(*pair(x1, x2))
    return result


@public
def remainder(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 % x2`, which has the sign of `x2`. An integer modulo 0 gives 0.

    >>> np.asarray(xp.remainder(xp.asarray([7, -7]), 3))
    array([1, 2])
    """
    result: kb.Array = kb.remainder(*pair(x1, x2))
    return result


@public
def pow(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 ** x2`. An integer to a negative integer power raises `ValueError`.

    >>> np.asarray(xp.pow(xp.asarray([2, 3]), 3))
    array([ 8, 27])
    """
    base, exponent = pair(x1, x2)
    if not (isinstance(base, ARRAY_TYPES) or is_number(base)):  # an ndarray's operator gives an ndarray
        base = array(base, exponent)
    # The operator takes a square root for this exponent, which differs from the power at -0.0 and -inf.
    result: kb.Array = kb.pow(base, x2) if type(x2) is float and x2 == 0.5 else base**exponent
    return result


@public
def negative(x: kb.Array, /) -> kb.Array:
    """Return `-x`.

    >>> np.asarray(xp.negative(xp.asarray([1, -2])))
    array([-1,  2])
    """
    result: kb.Array = kb.negative(array(x))
    return result


@public
def positive(x: kb.Array, /) -> kb.Array:
    """Return a copy of `x`.

    >>> np.asarray(xp.positive(xp.asarray([1, -2])))
    array([ 1, -2])
    """
    return +array(x)


@public
def abs(x: kb.Array, /) -> kb.Array:
    """Return the absolute value, which is real for complex input.

    >>> np.asarray(xp.abs(xp.asarray([-3, 4])))
    array([3, 4])
    """
    result: kb.Array = kb.abs(array(x))
    return result


@public
def square(x: kb.Array, /) -> kb.Array:
    """Return `x * x`.

    >>> np.asarray(xp.square(xp.asarray([-3, 4])))
    array([ 9, 16])
    """
    x = array(x)
    result: kb.Array = kb.multiply(x, x)
    return result


@public
def reciprocal(x: kb.Array, /) -> kb.Array:
    """Return `1 / x`, in floating point.

    >>> np.asarray(xp.reciprocal(xp.asarray([2.0, -4.0])))
    array([ 0.5 , -0.25])
    """
    result: kb.Array = kb.divide(1, array(x))
    return result


@public
def real(x: kb.Array, /) -> kb.Array:
    """Return a copy of the real part.

    >>> np.asarray(xp.real(xp.asarray([1 + 2j])))
    array([1.])
    """
    result: kb.Array = kb.real(array(x))
    return result


@public
def imag(x: kb.Array, /) -> kb.Array:
    """Return a copy of the imaginary part.

    >>> np.asarray(xp.imag(xp.asarray([1 + 2j])))
    array([2.])
    """
    result: kb.Array = kb.imag(array(x))
    return result


@public
def conj(x: kb.Array, /) -> kb.Array:
    """Return the complex conjugate.

    >>> np.asarray(xp.conj(xp.asarray([1 + 2j])))
    array([1.-2.j])
    """
    result: kb.Array = kb.conj(array(x))
    return result
