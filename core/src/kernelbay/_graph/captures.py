"""The arrays that a traced function uses, but doesn't get as arguments. Each keeps the values that it had."""

import weakref
import zlib
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.host import as_bytes
from kernelbay._contract.kernels import ArraySpec
from kernelbay._graph import windows
from kernelbay._graph.nodes import Node

_LARGEST_CONSTANT = 64 << 10
"""Bytes. Every plan has its own copy of a constant, so a larger array is an operand of the call instead."""

_copies: "weakref.WeakValueDictionary[object, HostArray]" = weakref.WeakValueDictionary()


class Captured:
    """An Array is not copied. A view of it is kept, which gets a copy if the Array is ever written."""

    __slots__ = ("_array", "_held", "_view")

    def __init__(self, array: Any) -> None:
        self._array = self._view = array
        self._held = None
        if not isinstance(array, np.ndarray):
            self._view = array[...]
            self._held = self._view._storage
            if self._held.layout is None:  # memory that another library shares has no views, but copies
                self._array = self._view

    def values(self) -> Any:
        return self._array if self._held is None or self._view._storage is self._held else self._view


def of_host(data: Any, dtype: DType, known: dict[object, Node]) -> Node:
    """`known` has the arrays that this trace has captured so far."""
    values = np.array(data, dtype, order="C")
    if values.nbytes <= _LARGEST_CONSTANT:
        return windows.constant(values)
    # The traces for all shapes share one copy of a model's weights.
    raw = as_bytes(values)
    copy = _copies.setdefault((values.shape, dtype, zlib.crc32(raw.data)), values)
    values = copy if np.array_equal(as_bytes(copy), raw) else values
    return known.setdefault(id(values), Node(ArraySpec(values.shape, dtype), source=Captured(values)))


def of_array(x: Any, known: dict[object, Node]) -> Node:
    held = x._storage
    if not x.size:
        return windows.constant(np.empty(x.shape, x.dtype))
    if held.layout is None:
        return _whole(x, known)
    # A transpose, as of the weights in `x @ w.T`, is a window of the array that it was taken from.
    order = tuple(sorted(range(x.ndim), key=lambda axis: -held.layout.strides[axis]))
    dense = x._permuted(order)
    if held.offset or dense._storage.is_strided():
        return _whole(x.copy(), known)
    node = _whole(x._over(dense._storage._replace(layout=None), dense._spec), known)
    return windows.windowed(node, *windows.of_order(dense.shape, tuple(map(order.index, range(x.ndim)))))


def _whole(x: Any, known: dict[object, Node]) -> Node:
    held = x._storage
    key = id(held.allocation), held.offset, x._spec
    if key not in known or known[key].source.values()._storage.allocation is not held.allocation:
        known[key] = Node(x._spec, source=Captured(x))
    return known[key]
