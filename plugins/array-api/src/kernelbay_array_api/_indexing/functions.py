"""`take` and `take_along_axis`."""

import numpy as np

import kernelbay as kb
from kernelbay_array_api._arguments import array, axis_of
from kernelbay_array_api._public import public


@public
def take(x: kb.Array, indices: kb.Array, /, *, axis: int | None = None) -> kb.Array:
    """Return the slices of `x` at `indices` along an axis. An index out of range raises `IndexError`.

    >>> xp.take(xp.asarray([10, 20, 30]), xp.asarray([2, 0])).numpy()
    array([30, 10])
    """
    taken: kb.Array = kb.gather(array(x, indices), indices, axis=axis)
    return taken


@public
def take_along_axis(x: kb.Array, indices: kb.Array, /, *, axis: int = -1) -> kb.Array:
    """Return, from each line of `x` along an axis, the elements at that line's own indices.

    >>> xp.take_along_axis(xp.asarray([[10, 20], [30, 40]]), xp.asarray([[1], [0]])).numpy()
    array([[20],
           [30]])
    """
    x = array(x, indices)
    return array(np.take_along_axis(x.numpy(), np.asarray(indices), axis_of(axis, x.ndim)), x)
