"""Ops that compute each element from the same element of their broadcast inputs.

Host data in gives NumPy out, finished on return; an Array in gives an Array on its device. `out`
receives the result and is returned, and `device` is a spec for where to run.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._base.dtypes import DType, HostArray, floating
from kernelbay._dispatch.apply import apply
from kernelbay._ops import maths_host
from kernelbay._ops.elementwise_rules import compare, declare, types_of


def add(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 + x2`, as `numpy.add`.

    >>> kb.add([1, 2], 10)
    array([11, 12])
    """
    return apply(ADD, (x1, x2), {}, out, device)


ADD = declare(add, np.add, tolerance=1)


def subtract(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 - x2`, as `numpy.subtract`.

    >>> kb.subtract([5, 7], [1, 2])
    array([4, 5])
    """
    return apply(SUBTRACT, (x1, x2), {}, out, device)


SUBTRACT = declare(subtract, np.subtract, tolerance=1)


def multiply(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 * x2`, as `numpy.multiply`.

    >>> kb.multiply([1, 2], 3)
    array([3, 6])
    """
    return apply(MULTIPLY, (x1, x2), {}, out, device)


MULTIPLY = declare(multiply, np.multiply, tolerance=2)


def divide(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 / x2`, in floating point, as `numpy.divide`.

    >>> kb.divide([1, 2], 4)
    array([0.25, 0.5 ])
    """
    return apply(DIVIDE, (x1, x2), {}, out, device)


DIVIDE = declare(divide, np.divide, flops=8, tolerance=4)


def maximum(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the larger of each pair, or NaN if either is, as `numpy.maximum`.

    >>> kb.maximum([1, 5], 3)
    array([3, 5])
    """
    return apply(MAXIMUM, (x1, x2), {}, out, device)


MAXIMUM = declare(maximum, np.maximum)


def minimum(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the smaller of each pair, or NaN if either is, as `numpy.minimum`.

    >>> kb.minimum([1, 5], 3)
    array([1, 3])
    """
    return apply(MINIMUM, (x1, x2), {}, out, device)


MINIMUM = declare(minimum, np.minimum)


def equal(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 == x2`, as `numpy.equal`.

    >>> kb.equal([1, 2], 2)
    array([False,  True])
    """
    return compare(EQUAL, x1, x2, out, device)


EQUAL = declare(equal, np.equal)


def not_equal(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 != x2`, as `numpy.not_equal`.

    >>> kb.not_equal([1, 2], 2)
    array([ True, False])
    """
    return compare(NOT_EQUAL, x1, x2, out, device)


NOT_EQUAL = declare(not_equal, np.not_equal)


def less(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 < x2`, as `numpy.less`.

    >>> kb.less([1, 2], 2)
    array([ True, False])
    """
    return compare(LESS, x1, x2, out, device)


LESS = declare(less, np.less)


def less_equal(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 <= x2`, as `numpy.less_equal`.

    >>> kb.less_equal([1, 2], 1)
    array([ True, False])
    """
    return compare(LESS_EQUAL, x1, x2, out, device)


LESS_EQUAL = declare(less_equal, np.less_equal)


def greater(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 > x2`, as `numpy.greater`.

    >>> kb.greater([1, 2], 1)
    array([False,  True])
    """
    return compare(GREATER, x1, x2, out, device)


GREATER = declare(greater, np.greater)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 >= x2`, as `numpy.greater_equal`.

    >>> kb.greater_equal([1, 2], 2)
    array([False,  True])
    """
    return compare(GREATER_EQUAL, x1, x2, out, device)


GREATER_EQUAL = declare(greater_equal, np.greater_equal)


def negative(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `-x`, as `numpy.negative`.

    >>> kb.negative([1, -2])
    array([-1,  2])
    """
    return apply(NEGATIVE, (x,), {}, out, device)


NEGATIVE = declare(negative, np.negative)


def abs(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the absolute value, which is real for complex input, as `numpy.abs`.

    >>> kb.abs([-3, 4])
    array([3, 4])
    """
    return apply(ABS, (x,), {}, out, device)


ABS = declare(abs, np.abs, tolerance=4)


def sqrt(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the square root, as `numpy.sqrt`.

    >>> kb.sqrt([4, 9])
    array([2., 3.])
    """
    return apply(SQRT, (x,), {}, out, device)


SQRT = declare(sqrt, np.sqrt, flops=8, tolerance=4)


def sin(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the sine of radians, as `numpy.sin`.

    >>> kb.sin([0, np.pi / 2]).round(3)
    array([0., 1.])
    """
    return apply(SIN, (x,), {}, out, device)


SIN = declare(sin, np.sin, flops=30, tolerance=8)


def cos(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the cosine of radians, as `numpy.cos`.

    >>> kb.cos([0, np.pi]).round(3)
    array([ 1., -1.])
    """
    return apply(COS, (x,), {}, out, device)


COS = declare(cos, np.cos, flops=30, tolerance=8)


def exp(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `e ** x`, as `numpy.exp`.

    >>> kb.exp([0, 1]).round(3)
    array([1.   , 2.718])
    """
    return apply(EXP, (x,), {}, out, device)


EXP = declare(exp, np.exp, flops=20, tolerance=8)


def log(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the natural logarithm, as `numpy.log`.

    >>> kb.log([1, 10]).round(3)
    array([0.   , 2.303])
    """
    return apply(LOG, (x,), {}, out, device)


LOG = declare(log, np.log, flops=30, tolerance=8)


def tanh(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the hyperbolic tangent, as `numpy.tanh`.

    >>> kb.tanh([0, 1]).round(3)
    array([0.   , 0.762])
    """
    return apply(TANH, (x,), {}, out, device)


TANH = declare(tanh, maths_host.tanh, types=types_of(np.tanh), flops=30, tolerance=8)


def conj(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the complex conjugate, as `numpy.conj`.

    >>> kb.conj([1 + 2j])
    array([1.-2.j])
    """
    return apply(CONJ, (x,), {}, out, device)


CONJ = declare(conj, np.conj)


def real(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return a copy of the real part, as `numpy.real`.

    >>> kb.real([1 + 2j])
    array([1.])
    """
    return apply(REAL, (x,), {}, out, device)


def _part_types(types: Sequence[Any]) -> tuple[DType, ...]:
    dtype = np.dtype(types[0])
    return dtype, np.empty(0, dtype).real.dtype


REAL = declare(real, np.real, types=_part_types)


def imag(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return a copy of the imaginary part, as `numpy.imag`.

    >>> kb.imag([1 + 2j])
    array([2.])
    """
    return apply(IMAG, (x,), {}, out, device)


IMAG = declare(imag, np.imag, types=_part_types)


def relu(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `maximum(x, 0)`, as `torch.relu`.

    >>> kb.relu([-1, 2])
    array([0, 2])
    """
    return apply(RELU, (x,), {}, out, device)


def _relu_types(types: Sequence[Any]) -> tuple[DType, ...]:
    dtype = np.dtype(types[0])
    if dtype.kind in "bc":
        raise TypeError("it needs integers or floats")
    return dtype, dtype


RELU = declare(relu, lambda x: np.maximum(x, 0), types=_relu_types, composition=lambda x: maximum(x, 0))


def sigmoid(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `1 / (1 + exp(-x))`, as `torch.sigmoid`. Integers are promoted as for `exp`.

    >>> kb.sigmoid([0, 2]).round(3)
    array([0.5  , 0.881])
    """
    return apply(SIGMOID, (x,), {}, out, device)


def _sigmoid_types(types: Sequence[Any]) -> tuple[DType, ...]:
    return (floating(np.dtype(types[0])),) * 2


def _sigmoid(x: HostArray) -> Any:
    left = x.real < 0
    small = np.exp(np.where(left, x, -x))  # which can't overflow
    return np.where(left, small, 1) / (1 + small)


def _composed_sigmoid(x: Any) -> Any:
    if x.dtype.kind == "c":  # a complex exponential that overflows would give NaN
        left = real(x) < 0
        small = exp(where(left, x, -x))
        return where(left, small, 1) / (1 + small)
    return 1 / (1 + exp(-x))


SIGMOID = declare(
    sigmoid, _sigmoid, types=_sigmoid_types, flops=30, tolerance=8, composition=_composed_sigmoid
)


def where(
    condition: ArrayLike, x: ArrayLike, y: ArrayLike, /, *, out: Out = None, device: DeviceLike = None
) -> Any:
    """Return `x` where `condition` holds and `y` elsewhere, as `numpy.where`.

    >>> kb.where([True, False], [1, 2], 0)
    array([1, 0])
    """
    return apply(WHERE, (condition, x, y), {}, out, device)


def _where_types(types: Sequence[Any]) -> tuple[DType, ...]:
    common = np.result_type(*(kind if isinstance(kind, np.dtype) else kind(0) for kind in types[1:]))
    return np.dtype(bool), common, common, common


WHERE = declare(where, np.where, types=_where_types)
