"""The ops that drop or repeat elements.

Each is told its result's length, which the caller has read from a running total. For a mask, that total is
`ends`: the number of true elements up to the end of each `block` elements. For `repeat`, it is the number of
results up to the end of each element's copies. No kernel leaves its operands, whatever `ends` holds.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from kernelbay.plugin import ArraySpec, Call, Checks, Cost, Op, apply
from kernelbay_array_api._arguments import DType

_BOOL, _INDEX = np.dtype(bool), np.dtype(np.int64)


def count_blocks(mask: Any, *, block: int, out: Any = None, device: Any = None) -> Any:
    """Return the number of true elements in each block of the flattened mask."""
    return apply(COUNT_BLOCKS, (mask,), {"block": block}, out, device)


def compact(
    mask: Any, ends: Any, *x: Any, block: int, count: int, out: Any = None, device: Any = None
) -> Any:
    """Return the elements of `x` where the mask is true, or without `x` their flat positions."""
    return apply(COMPACT, (mask, ends, *x), {"block": block, "count": count}, out, device)


def repeat(x: Any, *ends: Any, axis: int, length: int, out: Any = None, device: Any = None) -> Any:
    """Return `x` stretched to `length` along an axis. Without `ends`, all slices are repeated alike."""
    return apply(REPEAT, (x, *ends), {"axis": axis, "length": length}, out, device)


def _blocks(mask: ArraySpec, block: int) -> ArraySpec:
    if mask.dtype != _BOOL:
        raise TypeError(f"a mask holds bools, not {mask.dtype}")
    if block < 1:
        raise ValueError(f"a block has at least one element, not {block}")
    return ArraySpec((-(-mask.size // block),), _INDEX)


def _count_call(mask: ArraySpec, *, block: int) -> Call:
    flat = ArraySpec((mask.size,), _BOOL)
    return Call("array_api.count_blocks", (flat,), (_blocks(mask, block),), {"block": block})


def _compact_call(mask: ArraySpec, ends: ArraySpec, *x: ArraySpec, block: int, count: int) -> Call:
    if ends != _blocks(mask, block) or not 0 <= count <= mask.size or any(v.size != mask.size for v in x):
        raise ValueError(f"the totals and values don't fit a mask of {mask.size} elements")
    if x and x[0].dtype.kind == "c":
        raise TypeError(f"array_api.compact doesn't take {x[0].dtype}")
    flat, *values = (ArraySpec((mask.size,), spec.dtype) for spec in (mask, *x))
    result = ArraySpec((count,), x[0].dtype if x else _INDEX)
    return Call("array_api.compact", (flat, ends, *values), (result,), {"block": block})


def _repeat_call(x: ArraySpec, *ends: ArraySpec, axis: int, length: int) -> Call:
    before, own, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    fits = ends == (ArraySpec((own,), _INDEX),) if ends else not length % max(own, 1)
    if axis < 0 or length < 0 or not fits or (length and not own):
        raise ValueError(f"axis {axis} of shape {x.shape} can't be repeated to the length {length}")
    result = ArraySpec((*before, length, *after), x.dtype)
    return Call("array_api.repeat", (x, *ends), (result,), {"axis": axis})


def repetition(call: Call) -> tuple[DType, int, int, int]:
    """Return the word that `repeat` moves, the axis's lengths before and after, and the words in a slice."""
    x, axis = call.inputs[0], call.options["axis"]
    parts = 2 if x.dtype.kind == "c" else 1
    word = np.dtype(f"u{x.dtype.itemsize // parts}")
    return word, x.shape[axis], call.outputs[0].shape[axis], parts * math.prod(x.shape[axis + 1 :])


def _count_on_host(call: Call, mask: Any) -> Any:
    starts = np.arange(0, mask.size, call.options["block"])
    return np.add.reduceat(mask, starts, dtype=_INDEX)


def _compact_on_host(call: Call, mask: Any, ends: Any, *x: Any) -> Any:
    return x[0].compress(mask) if x else mask.nonzero()[0]


def _repeat_on_host(call: Call, x: Any, *ends: Any) -> Any:
    axis = call.options["axis"]
    counts = np.diff(ends[0], prepend=0) if ends else call.outputs[0].shape[axis] // x.shape[axis]
    return x.repeat(counts, axis)


def _checks(name: str) -> Callable[[], Checks]:
    return lambda: import_module(".checks", __package__).CHECKS[name]


def _typical_compact(dtype: DType) -> Call:
    operands = ArraySpec((8,), _BOOL), ArraySpec((2,), _INDEX), ArraySpec((8,), dtype)
    return _compact_call(*operands, block=4, count=3)


COUNT_BLOCKS = Op(
    name="array_api.count_blocks",
    function=count_blocks,
    signature=_count_call,
    typical=lambda dtype: _count_call(ArraySpec((8,), dtype), block=4),
    host=_count_on_host,
    checks=_checks("array_api.count_blocks"),
)
COMPACT = Op(
    name="array_api.compact",
    function=compact,
    signature=_compact_call,
    typical=_typical_compact,
    cost=lambda call: Cost(call.inputs[0].size + 4 * call.outputs[0].size),
    host=_compact_on_host,
    checks=_checks("array_api.compact"),
)
REPEAT = Op(
    name="array_api.repeat",
    function=repeat,
    signature=_repeat_call,
    typical=lambda dtype: _repeat_call(ArraySpec((8,), dtype), axis=0, length=16),
    cost=lambda call: Cost(4 * call.outputs[0].size),
    host=_repeat_on_host,
    checks=_checks("array_api.repeat"),
)
OPS: tuple[Op, ...] = (COUNT_BLOCKS, COMPACT, REPEAT)
