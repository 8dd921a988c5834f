"""Makes the nodes that only pick, move or convert elements. None is made where nothing would change."""

import math
from typing import Any

import numpy as np

from kernelbay._array import indexing
from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.layout import Axes
from kernelbay._contract.ops import CATALOG
from kernelbay._graph.nodes import Node, Window


def of_key(shape: Axes, key: Any) -> tuple[Axes, Window]:
    """Return the shape and the window that integers, slices, `None` and `...` pick."""
    ndim = len(shape)
    # With a stride of 1 on one axis and 0 on the others, an offset is a start and a stride is a step.
    units = [tuple(int(other == axis) for other in range(ndim)) for axis in range(ndim)]
    picks: list[Any] = [indexing.window(shape, unit, key) for unit in units or [()]]
    lengths = picks[0][0]
    steps = {at: (axis, step) for axis, pick in enumerate(picks) for at, step in enumerate(pick[2]) if step}
    axes = tuple(None if n == 1 else steps.get(at) for at, n in enumerate(lengths))
    return lengths, Window(tuple(pick[1] for pick in picks[:ndim]), axes)


def of_order(shape: Axes, order: Axes) -> tuple[Axes, Window]:
    axes = tuple(None if shape[axis] == 1 else (axis, 1) for axis in order)
    return tuple(shape[axis] for axis in order), Window((0,) * len(shape), axes)


def of_broadcast(shape: Axes, target: Axes) -> Window:
    whole = _whole(shape)
    return whole._replace(axes=(None,) * (len(target) - len(shape)) + whole.axes)


def _whole(shape: Axes) -> Window:
    return of_order(shape, tuple(range(len(shape))))[1]


def nested(outer: Window, inner: Window) -> Window:
    """Return the window that `inner` picks from `outer`."""
    starts = list(outer.starts)
    for start, along in zip(inner.starts, outer.axes, strict=True):
        if along is not None:
            starts[along[0]] += start * along[1]

    def through(axis: int, step: int) -> tuple[int, int] | None:
        along = outer.axes[axis]
        return along and (along[0], along[1] * step)

    return Window(tuple(starts), tuple(along and through(*along) for along in inner.axes))


def strides_of(window: Window, strides: Axes) -> Axes:
    return tuple(strides[along[0]] * along[1] if along else 0 for along in window.axes)


def constant(values: HostArray) -> Node:
    return Node(ArraySpec(values.shape, values.dtype), source=values)


def unless_empty(node: Node) -> Node:
    """An empty value is a constant, so that nothing is computed for it."""
    return node if node.spec.size else constant(np.empty(node.spec.shape, node.spec.dtype))


def windowed(node: Node, shape: Axes, window: Window) -> Node:
    if node.window is not None and len(node.operands) == 1:
        window, node = nested(node.window, window), node.operands[0]
    if shape == node.spec.shape and window == _whole(shape):
        return node
    return unless_empty(Node(ArraySpec(shape, node.spec.dtype), (node,), window=window))


def broadcast(node: Node, shape: Axes) -> Node:
    return windowed(node, shape, of_broadcast(node.spec.shape, shape))


def is_reshape(node: Node) -> bool:
    return node.op is None and node.window is None and bool(node.operands)


def reshaped(node: Node, shape: Axes) -> Node:
    if is_reshape(node):
        node = node.operands[0]
    if shape == node.spec.shape:
        return node
    if node.window is not None and len(node.operands) == 1 and not any(node.window.axes):  # of one element
        return windowed(node.operands[0], shape, node.window._replace(axes=(None,) * len(shape)))
    return unless_empty(Node(ArraySpec(shape, node.spec.dtype), (node,)))


def assigned(base: Node, window: Window, value: Node) -> Node:
    """Return `base` with `value`, which has the window's shape, in the place of the window's elements."""
    shape = base.spec.shape
    if not value.spec.size:
        return base
    if value.spec.size < math.prod(shape):
        return Node(base.spec, (base, value), window=window)
    # Nothing is left of the base, so the result is the value, transposed and flipped back.
    back = {along[0]: (at, along[1]) for at, along in enumerate(window.axes) if along}
    starts = tuple(window.starts[along[0]] if along else 0 for along in window.axes)
    return windowed(value, shape, Window(starts, tuple(map(back.get, range(len(shape))))))


def cast(node: Node, dtype: DType) -> Node:
    if node.spec.dtype == dtype:
        return node
    op = CATALOG["astype"]
    call = op.signature(node.spec, dtype=dtype)
    return Node(call.outputs[0], (node,), op, call, options={"dtype": dtype})
