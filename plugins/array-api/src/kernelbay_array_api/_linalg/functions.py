"""The products that are both in the main namespace and in `linalg`."""

import math
import operator
from collections.abc import Sequence

import numpy as np

import kernelbay as kb
from kernelbay.plugin import apply
from kernelbay_array_api._arguments import array, axes_of, axis_of
from kernelbay_array_api._linalg.ops import BLAS_DTYPES, VECDOT
from kernelbay_array_api._public import public


@public
def matmul(x1: kb.Array, x2: kb.Array, /) -> kb.Array:
    """Return the matrix product `x1 @ x2`. Stacks of matrices broadcast.

    >>> xp.matmul(xp.asarray([[1, 2], [3, 4]]), xp.asarray([1, 10])).numpy()
    array([21, 43])
    """
    product: kb.Array = kb.matmul(array(x1, x2), array(x2, x1))
    return product


@public
def matrix_transpose(x: kb.Array, /) -> kb.Array:
    """Return a view of each matrix of a stack, transposed.

    >>> xp.matrix_transpose(xp.zeros((5, 2, 3))).shape
    (5, 3, 2)
    """
    return array(x).mT


@public
def tensordot(
    x1: kb.Array, x2: kb.Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> kb.Array:
    """Return the sums of products over pairs of axes. A number pairs the last of `x1` with the first of `x2`.

    >>> xp.tensordot(xp.ones((2, 3, 4)), xp.ones((3, 5)), axes=([1], [0])).shape
    (2, 4, 5)
    """
    a, b = array(x1, x2), array(x2, x1)
    if isinstance(axes, Sequence):
        first, second = axes
        left, right = axes_of(first, a.ndim), axes_of(second, b.ndim)
    elif 0 <= (count := operator.index(axes)) <= min(a.ndim, b.ndim):
        left, right = tuple(range(a.ndim - count, a.ndim)), tuple(range(count))
    else:
        raise ValueError(f"tensordot can't contract {count} axes of the shapes {a.shape} and {b.shape}")
    contracted = [a.shape[axis] for axis in left]
    if contracted != [b.shape[axis] for axis in right]:
        raise ValueError(f"tensordot can't contract axes {left} of {a.shape} with axes {right} of {b.shape}")
    down = [axis for axis in range(a.ndim) if axis not in left]
    across = [axis for axis in range(b.ndim) if axis not in right]
    rows, columns = [a.shape[axis] for axis in down], [b.shape[axis] for axis in across]
    a = a.transpose([*down, *left]).reshape(math.prod(rows), math.prod(contracted))
    b = b.transpose([*right, *across]).reshape(math.prod(contracted), math.prod(columns))
    product: kb.Array = kb.matmul(a, b)
    return product.reshape(rows + columns)


@public
def vecdot(x1: kb.Array, x2: kb.Array, /, *, axis: int = -1) -> kb.Array:
    """Return the dot products along an axis, with `x1` conjugated. The other axes broadcast.

    >>> xp.vecdot(xp.asarray([[1, 2], [3, 4]]), xp.asarray([1, 10])).numpy()
    array([21, 43])
    """
    a, b = array(x1, x2), array(x2, x1)
    if a.shape == b.shape and np.promote_types(a.dtype, b.dtype).char in BLAS_DTYPES:
        product: kb.Array = apply(VECDOT, (a, b), {"axis": operator.index(axis)})
        return product
    mismatch = f"vecdot can't combine the shapes {a.shape} and {b.shape} along axis {axis}"
    a, b = with_axis_last(a, axis), with_axis_last(b, axis)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(mismatch)
    try:
        np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ValueError(mismatch) from None
    if a.dtype.kind != "c":
        return _dots(a, b)
    if a.size <= b.size:
        return _dots(kb.conj(a), b)
    # Conjugating the smaller operand and the result spares a copy of the larger.
    conjugate: kb.Array = kb.conj(_dots(a, kb.conj(b) if b.dtype.kind == "c" else b))
    return conjugate


def with_axis_last(x: kb.Array, axis: int) -> kb.Array:
    axis = axis_of(axis, x.ndim)
    return x if axis == x.ndim - 1 else x.transpose(*range(axis), *range(axis + 1, x.ndim), axis)


def _dots(a: kb.Array, b: kb.Array) -> kb.Array:
    """Return the sums of products along the last axis, as a matrix product."""
    shape = np.broadcast_shapes(a.shape, b.shape)[:-1]
    for matrices, vector in (a, b), (b, a):
        if math.prod(vector.shape[:-1]) == 1:
            return matmul(matrices, vector.reshape(vector.size)).reshape(shape)
    return matmul(a[..., None, :], b[..., None]).reshape(shape)
