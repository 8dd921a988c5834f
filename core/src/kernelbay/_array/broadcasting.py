"""Views that repeat an Array's elements without storing them again."""

import operator
from collections.abc import Sequence

from kernelbay._array.array import Array
from kernelbay._contract.layout import broadcast_strides, spreads
from kernelbay._runtime import views
from kernelbay._runtime.layouts import layout_of

_BROADCAST = "it is a broadcast, in which one element stands for many. Take .copy() first."


def broadcast_view(x: Array, shape: Sequence[int]) -> Array:
    """Return a read-only view that repeats `x` along new leading axes and along those of length 1.

    Like any view, it gets its own copy if its elements are written through another array.

    >>> from kernelbay.plugin import broadcast_view
    >>> broadcast_view(kb.asarray([1, 2]), (2, 2)).numpy()
    array([[1, 2],
           [1, 2]])
    """
    spec, lengths = x._spec, tuple(map(operator.index, shape))
    if min(lengths, default=0) < 0 or not spreads(spec.shape, lengths):
        raise ValueError(f"an array of shape {spec.shape} can't be broadcast to {lengths}")
    if type(x) is not Array:  # a stand-in, while a function is traced
        return x._broadcast(lengths)  # type: ignore[attr-defined, no-any-return]
    held = x._storage
    strides = broadcast_strides(spec.shape, lengths, held.layout.strides if held.layout else None)
    view = x._view(held, held.offset, layout_of(lengths, strides, spec.dtype))
    if view is None:
        return broadcast_view(x, lengths)
    with views.detaching:  # or this could undo another thread's detaching
        view._storage = view._storage._replace(read_only=_BROADCAST)
    return view
