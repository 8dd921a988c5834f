"""The functions that rearrange elements. Those that need not move any return views."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import broadcast_view
from kernelbay_array_api import _arguments
from kernelbay_array_api._arguments import Shape, array, axes_of, axis_of, integers
from kernelbay_array_api._public import public


@public
def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape to which arrays of these shapes are broadcast together.

    >>> xp.broadcast_shapes((2, 1), (3,))
    (2, 3)
    """
    return np.broadcast_shapes(*shapes)


@public
def broadcast_to(x: kb.Array, /, shape: Shape) -> kb.Array:
    """Return a read-only view that repeats `x` along new leading axes and those of length 1.

    >>> xp.broadcast_to(xp.asarray([1, 2]), (2, 2)).numpy()
    array([[1, 2],
           [1, 2]])
    """
    x, shape = array(x), integers(shape)
    return x if x.shape == shape else broadcast_view(x, shape)


@public
def broadcast_arrays(*arrays: kb.Array) -> tuple[kb.Array, ...]:
    """Return the arrays broadcast to one shape.

    >>> [x.shape for x in xp.broadcast_arrays(xp.zeros((2, 1)), xp.zeros(3))]
    [(2, 3), (2, 3)]
    """
    parts = _arguments.arrays(arrays)
    shape = np.broadcast_shapes(*[x.shape for x in parts])
    return tuple(broadcast_to(x, shape) for x in parts)


@public
def concat(arrays: Sequence[kb.Array], /, *, axis: int | None = 0) -> kb.Array:
    """Return the arrays joined along an axis, or flattened and joined if `axis` is `None`.

    >>> xp.concat([xp.asarray([1, 2]), xp.asarray([3])]).numpy()
    array([1, 2, 3])
    """
    joined: kb.Array = kb.concatenate(_arguments.arrays(list(arrays)), axis=axis)
    return joined


@public
def expand_dims(x: kb.Array, /, axis: int | tuple[int, ...]) -> kb.Array:
    """Return a view with new axes of length 1 at these positions of the result.

    >>> xp.expand_dims(xp.zeros(3), axis=(0, -1)).shape
    (1, 3, 1)
    """
    x, added = array(x), integers(axis)
    shape = list(x.shape)
    for position in sorted(axes_of(added, x.ndim + len(added))):
        shape.insert(position, 1)
    return x.reshape(shape)


@public
def flip(x: kb.Array, /, *, axis: int | tuple[int, ...] | None = None) -> kb.Array:
    """Return a view with the order reversed along some axes, by default all.

    >>> xp.flip(xp.asarray([1, 2, 3])).numpy()
    array([3, 2, 1])
    """
    x = array(x)
    axes = axes_of(axis, x.ndim)
    return x[(*[slice(None, None, -1 if a in axes else 1) for a in range(x.ndim)], ...)]


@public
def moveaxis(x: kb.Array, source: int | tuple[int, ...], destination: int | tuple[int, ...], /) -> kb.Array:
    """Return a view with some axes at new positions, and the others in their old order.

    >>> xp.moveaxis(xp.zeros((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    x = array(x)
    moved, places = axes_of(integers(source), x.ndim), axes_of(integers(destination), x.ndim)
    if len(moved) != len(places):
        raise ValueError(f"moveaxis got {len(moved)} axes to move, but {len(places)} destinations")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x.transpose(order)


@public
def permute_dims(x: kb.Array, /, axes: tuple[int, ...]) -> kb.Array:
    """Return a view with the axes in another order.

    >>> xp.permute_dims(xp.zeros((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    return array(x).transpose(axes)


@public
def reshape(x: kb.Array, /, shape: Shape, *, copy: bool | None = None) -> kb.Array:
    """Return the elements in another shape, in which one length may be -1.

    The result is a view if one is possible, unless `copy` is true. With `copy=False` it must be one.

    >>> xp.reshape(xp.arange(6), (2, -1)).shape
    (2, 3)
    """
    x, shape = array(x), integers(shape)
    if copy is None:
        try:
            return x.reshape(shape, copy=False)
        except ValueError:  # the method's own copy would be read-only. A bad shape raises again below.
            copy = True
    return x.reshape(shape, copy=copy)


@public
def roll(
    x: kb.Array, /, shift: int | tuple[int, ...], *, axis: int | tuple[int, ...] | None = None
) -> kb.Array:
    """Return `x` shifted along axes, with what leaves one end entering the other.

    >>> xp.roll(xp.asarray([1, 2, 3]), 1).numpy()
    array([3, 1, 2])
    """
    rolled: kb.Array = kb.roll(array(x), shift, axis=axis)
    return rolled


@public
def squeeze(x: kb.Array, /, axis: int | tuple[int, ...]) -> kb.Array:
    """Return a view without some axes of length 1.

    >>> xp.squeeze(xp.zeros((1, 3)), axis=0).shape
    (3,)
    """
    x = array(x)
    shape = x.shape
    axes = [a for a, n in enumerate(shape) if n == 1] if axis is None else axes_of(axis, len(shape))
    if any(shape[a] != 1 for a in axes):
        raise ValueError(f"only axes of length 1 can be squeezed, not axis {axis} of the shape {shape}")
    return x.reshape([n for a, n in enumerate(shape) if a not in axes])


@public
def stack(arrays: Sequence[kb.Array], /, *, axis: int = 0) -> kb.Array:
    """Return arrays of one shape joined along a new axis.

    >>> xp.stack([xp.zeros(3), xp.ones(3)], axis=1).shape
    (3, 2)
    """
    parts = _arguments.arrays(list(arrays))
    if not parts:
        raise ValueError("stack needs at least one array")
    shape = parts[0].shape
    if any(x.shape != shape for x in parts):
        raise ValueError(f"stack needs arrays of one shape, not {sorted({x.shape for x in parts})}")
    axis = axis_of(axis, len(shape) + 1)
    widened = (*shape[:axis], 1, *shape[axis:])
    joined: kb.Array = kb.concatenate([x.reshape(widened) for x in parts], axis=axis)
    return joined


@public
def tile(x: kb.Array, repetitions: tuple[int, ...], /) -> kb.Array:
    """Return `x` repeated as a whole along each axis. The shorter of the two is padded with ones in front.

    >>> xp.tile(xp.asarray([1, 2]), (2,)).numpy()
    array([1, 2, 1, 2])
    """
    x, counts = array(x), integers(repetitions)
    if min(counts, default=0) < 0:
        raise ValueError(f"repetitions can't be negative, but are {counts}")
    ndim = max(x.ndim, len(counts))
    pairs = list(zip(_padded(counts, ndim), _padded(x.shape, ndim), strict=True))
    result = kb.empty([count * n for count, n in pairs], dtype=x.dtype, device=x.device)
    if result.size:
        # Each axis becomes one for the repetitions and one for `x`, without those of length 1.
        axes = [axis for count, n in pairs for axis in ((count, 1), (n, n)) if axis[0] != 1]
        result.reshape([n for n, _ in axes])[...] = x.reshape([n for _, n in axes])
    return result


def _padded(lengths: Shape, ndim: int) -> Shape:
    return (1,) * (ndim - len(lengths)) + lengths


@public
def unstack(x: kb.Array, /, *, axis: int = 0) -> tuple[kb.Array, ...]:
    """Return a view for each position along an axis.

    >>> [row.shape for row in xp.unstack(xp.zeros((2, 3)))]
    [(3,), (3,)]
    """
    x = array(x)
    before: tuple[Any, ...] = (slice(None),) * axis_of(axis, x.ndim)
    return tuple(x[(*before, index, ...)] for index in range(x.shape[len(before)]))
