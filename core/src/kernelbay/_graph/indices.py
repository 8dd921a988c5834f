"""Index arrays and masks on traced arrays, and the checks that keep every index within its axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array.advanced import keys
from kernelbay._array.advanced.keys import Selection
from kernelbay._array.advanced.writing import as_fill
from kernelbay._array.bounds import checked_bounds
from kernelbay._array.indexing import check_assignable
from kernelbay._contract.layout import Axes
from kernelbay._contract.ops import CATALOG
from kernelbay._contract.structure import Reduction
from kernelbay._dispatch.apply import apply
from kernelbay._execution.operands import ArrayBase
from kernelbay._graph.nodes import Node
from kernelbay._graph.numbers import Number
from kernelbay._graph.recording import IndexCheck, current, refuse
from kernelbay._graph.ufuncs import clip, holds_symbols, named

_INDEX = np.dtype(np.int64)


def split(key: Any) -> tuple[Any, ...]:
    """Return a key's parts. An array stays traced only if it depends on the arguments."""
    return tuple(map(_part, key if isinstance(key, tuple) else (key,)))


def _part(part: Any) -> Any:
    if type(part) in (int, slice) or part is None or part is Ellipsis:
        return part
    if isinstance(part, Number):
        part = part._pinned()
    elif isinstance(part, ArrayBase):
        part = part._to_host()
    elif holds_symbols(part):
        part = current().lift(part)
        if part.dtype.kind not in "biu":
            raise IndexError(f"index arrays must hold integers or bools, not {part.dtype}")
        if not part._is_known():
            return part
        part = part._concrete("")
    return keys.integer_or_array(part, None)


def select(x: Any, parts: Sequence[Any]) -> Any:
    selection = keys.resolve(parts, x.shape)
    merged = _view(x, selection).reshape(selection.merged)
    return apply(CATALOG["gather"], (merged, _positions(selection)), {"axis": len(selection.before)})


def assign(x: Any, parts: Sequence[Any], value: Any, reduce: str | None = None) -> None:
    selection = keys.resolve(parts, x.shape)
    target, mask = _view(x, selection), selection.mask
    if mask is not None and reduce is None and mask.size and (fill := as_fill(value, selection)) is not None:
        target[...] = named("where", mask.reshape(mask.shape + (1,) * len(selection.after)), fill, target)
        return
    positions = _positions(selection)
    operands = (
        target.reshape(selection.merged),
        positions,
        spread(value, selection.picked_shape(positions.shape)),
    )
    updated = apply(CATALOG["scatter"], operands, {"axis": len(selection.before), "reduce": reduce})
    target[...] = updated.reshape(target.shape)


def spread(value: Any, shape: Axes) -> Any:
    """Broadcast values as an assignment does."""
    check_assignable(value.shape, shape)
    return value.reshape(value.shape[max(value.ndim - len(shape), 0) :])._broadcast(shape)


def _view(x: Any, selection: Selection) -> Any:
    return x[selection.basic]._permuted(selection.order)


def _positions(selection: Selection) -> Any:
    """Return the places that are picked along the merged axis. They are in range, but may be negative."""
    if all(isinstance(array, np.ndarray) for array, _, _ in selection.arrays):
        return keys.positions(selection, None)
    arrays = [(_numbered(array), axis, math.prod(lengths)) for array, axis, lengths in selection.arrays]
    if not math.prod(shape := keys.broadcast_shape([array.shape for array, _, _ in arrays])):
        return np.empty(shape, _INDEX)
    flat: Any = None
    for array, axis, length in arrays:
        array._check_indices(length, axis)
        if len(arrays) == 1:
            return array
        array = array.astype(_INDEX)
        array = named("where", array < 0, array + length, array)
        flat = array if flat is None else flat * length + array
    return flat


def _numbered(array: Any) -> Any:
    if array.dtype.kind == "b":
        if not isinstance(array, np.ndarray):
            refuse(
                "pick elements with a mask, as how many there are depends on the data",
                "Use where(mask, x, 0), which keeps the shape, or pick them outside.",
            )
        array = np.flatnonzero(array)
    return current().lift(array)


def checked(indices: Any, length: int, axis: int | None) -> Any:
    """See to it that each call checks these indices. Return those that kernels can safely be given."""
    recording, origin = current(), _origin(indices._node)
    dtype = origin.spec.dtype
    if 1 << (8 * dtype.itemsize - (dtype.kind == "i")) <= length or _counts_within(origin, length):
        return indices
    if not recording.is_fused:  # the real run of a composition checks them
        recording.checks.append(IndexCheck(None, length, axis))
    elif indices._is_known():
        checked_bounds(indices._concrete(""), length, axis)
    elif not length:
        raise IndexError(f"every index is out of bounds for axis {axis} of length 0")
    elif type(origin.source) is int:
        recording.checks.append(IndexCheck(origin.source, length, axis))
    else:
        # Their extremes are read after the call, so that the device never waits in the middle of it.
        recording.checks.append(IndexCheck((indices.min()._node, indices.max()._node), length, axis))
        return clip(indices, -length, length - 1)
    return indices


def _origin(node: Node) -> Node:
    """Return the earliest node that has the very same integers, in any order and number."""
    while len(node.operands) == 1:
        (operand,) = node.operands
        if node.op is not None:
            before = operand.spec.dtype
            same = (
                node.op is CATALOG["astype"] and before.kind in "iu" and np.can_cast(before, node.spec.dtype)
            )
        elif node.window is not None:
            lengths = [n for n, along in zip(node.spec.shape, node.window.axes, strict=True) if along]
            same = math.prod(lengths) == operand.spec.size
        else:
            same = True
        if not same:
            break
        node = operand
    return node


def _counts_within(node: Node, length: int) -> bool:
    """Say whether a node is an argmax, or the like, of at most `length` values."""
    structure = node.call and node.call.structure
    if not isinstance(structure, Reduction) or structure.result != "index":
        return False
    return node.operands[0].spec.size <= length * node.spec.size
