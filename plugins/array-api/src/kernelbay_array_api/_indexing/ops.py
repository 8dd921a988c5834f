"""The op behind `take_along_axis`.

Its kernels get `x` as (outer, length, inner) and int64 indices as (outer, count, inner). In either, `outer`
and `inner` may be 1, and are then broadcast. Each index is from `-length` to `length - 1`, which the caller
has checked. The result has (outer, count, inner) elements.
"""

import math
from importlib import import_module
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ArraySpec, Call, Cost, Op, apply
from kernelbay_array_api._arguments import DType, Shape

_INDEX = np.dtype(np.int64)


def take_lines(x: Any, indices: Any, *, axis: int, out: Any = None, device: Any = None) -> Any:
    return apply(TAKE_ALONG_AXIS, [x, indices], {"axis": axis}, out, device)


def result_shape(x: Shape, indices: Shape, axis: int) -> Shape:
    if len(x) != len(indices):
        raise ValueError(f"indices of shape {indices} need as many dimensions as the array of shape {x}")
    pairs = list(enumerate(zip(x, indices, strict=True)))
    if any(a != axis and n != m and 1 not in (n, m) for a, (n, m) in pairs):
        raise ValueError(f"the shapes {x} and {indices} can't be broadcast beside axis {axis}")
    return tuple(n if m == 1 and a != axis else m for a, (n, m) in pairs)


def extents(call: Call) -> tuple[int, int, int]:
    """Return the result's `outer`, `count` and `inner`."""
    outer, count, inner = result_shape(call.inputs[0].shape, call.inputs[1].shape, 1)
    return outer, count, inner


def steps(spec: ArraySpec) -> tuple[int, int, int]:
    """Return an input's strides in elements, which are 0 where it is broadcast."""
    outer, length, inner = spec.shape
    return length * inner if outer > 1 else 0, inner, int(inner > 1)


def word_of(dtype: DType) -> tuple[DType, int]:
    """Return the unsigned dtype in which to move another, and how many of those make an element."""
    parts = 2 if dtype.kind == "c" else 1  # a complex number is aligned only as its parts are
    return np.dtype(f"u{dtype.itemsize // parts}"), parts


def _signature(x: ArraySpec, indices: ArraySpec, *, axis: int) -> Call:
    def around(shape: Shape) -> Shape:
        return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])

    result = ArraySpec(result_shape(x.shape, indices.shape, axis), x.dtype)
    inputs = ArraySpec(around(x.shape), x.dtype), ArraySpec(around(indices.shape), _INDEX)
    return Call("array_api.take_along_axis", inputs, (result,))


def _by_flat_positions(call: Call, x: Any, indices: Any) -> Any:
    outer, length, inner = x.shape
    starts = np.arange(outer)[:, None, None] * (length * inner) + np.arange(inner)
    return kb.gather(x, kb.where(indices < 0, indices + length, indices) * inner + starts, axis=None)


TAKE_ALONG_AXIS = Op(
    name="array_api.take_along_axis",
    function=take_lines,
    signature=_signature,
    typical=lambda dtype: _signature(ArraySpec((2, 4), dtype), ArraySpec((2, 4), _INDEX), axis=1),
    cost=lambda call: Cost(flops=20 * call.outputs[0].size),  # as the core counts a gather
    composition=_by_flat_positions,
    host=lambda call, x, indices: np.take_along_axis(x, indices, 1),
    checks=lambda: import_module(".checks", __package__).CHECKS,
)

OPS: tuple[Op, ...] = (TAKE_ALONG_AXIS,)
