"""`take` and `take_along_axis`."""

import numpy as np

import kernelbay as kb
from kernelbay.plugin import broadcast_view
from kernelbay_array_api._arguments import Shape, array, axis_of
from kernelbay_array_api._indexing import ops
from kernelbay_array_api._public import public


@public
def take(x: kb.Array, indices: kb.Array, /, *, axis: int | None = None) -> kb.Array:
    """Return the slices of `x` at `indices` along an axis. An index out of range raises `IndexError`.

    >>> xp.take(xp.asarray([10, 20, 30]), xp.asarray([2, 0])).numpy()
    array([30, 10])
    """
    x = array(x, indices)
    taken: kb.Array = kb.gather(x, indices, axis=0 if axis is None and x.ndim == 1 else axis)
    return taken


@public
def take_along_axis(x: kb.Array, indices: kb.Array, /, *, axis: int = -1) -> kb.Array:
    """Return, from each line of `x` along an axis, the elements at that line's own indices.

    The other axes are broadcast. An index out of range raises `IndexError`.

    >>> xp.take_along_axis(xp.asarray([[10, 20], [30, 40]]), xp.asarray([[1], [0]])).numpy()
    array([[20],
           [30]])
    """
    x = array(x, indices)
    indices = array(indices, x)
    if axis is None:
        x, axis = x.reshape(x.size), 0
    axis = axis_of(axis, x.ndim)
    shape = ops.result_shape(x.shape, indices.shape, axis)
    # Gathering from an empty array moves nothing, but checks the indices. The core remembers their
    # bounds, so that using them again needs no wait for the device.
    kb.gather(np.empty((0,) * axis + (x.shape[axis], 0), x.dtype), indices, axis=axis)
    taken: kb.Array = ops.take_lines(_regular(x, shape, axis), _regular(indices, shape, axis), axis=axis)
    return taken


def _regular(x: kb.Array, shape: Shape, axis: int) -> kb.Array:
    """Broadcast the axes on one side of `axis`, if `x` has some of them in full and others of length 1."""
    before, after = (
        own if set(own) == {1} else whole
        for own, whole in ((x.shape[:axis], shape[:axis]), (x.shape[axis + 1 :], shape[axis + 1 :]))
    )
    wanted = (*before, x.shape[axis], *after)
    return x if wanted == x.shape else broadcast_view(x, wanted)
