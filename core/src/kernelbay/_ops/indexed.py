"""`gather` and `scatter`, which move the elements that an array of indices picks.

`gather`'s kernels get `x` as (outer, length, inner) and `count` flat int64 indices. The core has checked
that each is from `-length` to `length - 1`. The result has (outer, count, inner) elements.

`scatter`'s also get `updates` as (outer, count, inner), of `x`'s dtype, and write all of the result. If
the option `reduce` is `None`, the last duplicate wins. If it is "add", duplicates are added to `x` one
at a time in the order of the indices, so that every device rounds alike.
"""

from typing import Any, cast

import numpy as np

from kernelbay._array.array import Array
from kernelbay._array.bounds import checked_bounds
from kernelbay._array.broadcasting import broadcast_view
from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._base.dtypes import canonical
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Cost, Op
from kernelbay._dispatch.apply import apply
from kernelbay._dispatch.arguments import Symbol, array, integer, word
from kernelbay._dispatch.dry_run import DryRun
from kernelbay._graph.numbers import Number
from kernelbay._graph.recording import current
from kernelbay._ops import checks
from kernelbay._ops.operands import around, taken_shape

_INDEX = np.dtype(np.int64)


def gather(
    x: ArrayLike, indices: ArrayLike, *, axis: int | None = 0, out: Out = None, device: DeviceLike = None
) -> Any:
    """Return the slices of `x` at `indices`, as `numpy.take`. An index out of range raises `IndexError`.

    >>> kb.gather([10, 20, 30], [2, 0])
    array([30, 10])
    """
    source, axis = array(x), integer(axis)
    return apply(GATHER, (source, _checked(indices, source, axis, device)), {"axis": axis}, out, device)


def scatter(
    x: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    *,
    axis: int | None = 0,
    reduce: str | None = None,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    """Return a copy of `x` with `updates` where `gather` would read.

    The last of duplicate indices wins; with `reduce="add"`, all are added in order.

    >>> kb.scatter([0, 0, 0], [2, 2], [5, 7], reduce="add")
    array([ 0,  0, 12])
    """
    source, axis = array(x), integer(axis)
    positions = _checked(indices, source, axis, device)
    values = _spread(updates, taken_shape(source.shape, positions.shape, axis), canonical(source.dtype))
    return apply(
        SCATTER, (source, positions, values), {"axis": axis, "reduce": word("reduce", reduce)}, out, device
    )


def _checked(indices: Any, x: Any, axis: int | None, device: object) -> Any:
    """Check indices here, once, so that no backend's kernel can be led out of bounds."""
    positions = array(indices)
    length = x.size if axis is None else x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)]
    if not positions.size:
        return positions
    if positions.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {positions.dtype}")
    if isinstance(positions, Symbol):
        cast(Any, positions)._check_indices(length, axis)
    elif not (isinstance(device, DryRun) or _all_count_from_the_start(positions, length)):
        checked_bounds(positions, length, axis)
    return positions


def _all_count_from_the_start(positions: Any, length: int) -> bool:
    """Settle the usual case in one pass rather than two: read as unsigned, a negative index is huge."""
    if isinstance(positions, Array) or positions.itemsize < 8:
        return False
    return bool(np.maximum.reduce(positions.view(positions.dtype.str.replace("i", "u")), None) < length)


def _spread(updates: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    if isinstance(updates, Number):
        updates = current().lift(updates, np.result_type(dtype, updates.value))
    weak = type(updates) in (int, float, complex)
    values = np.asarray(updates, np.result_type(dtype, updates)) if weak else array(updates)
    if isinstance(updates, list | tuple) and (
        (values.dtype.kind in "iu" and dtype.kind in "iu") or not values.size
    ):
        values = np.asarray(updates, dtype)  # an OverflowError rather than a wrap
    if not np.can_cast(values.dtype, dtype, "same_kind"):
        raise TypeError(f"updates of {values.dtype} can't be cast to x's {dtype}")
    if values.shape == shape:
        return values
    if isinstance(values, Symbol):
        return broadcast_view(cast(Array, values), shape)
    if isinstance(values, Array):
        spread = Array._empty(values._storage.session, ArraySpec(shape, dtype))
        spread[...] = values
        return spread
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(f"updates of shape {values.shape} can't be broadcast to {shape}") from None


def _gather_signature(x: ArraySpec, indices: ArraySpec, axis: int | None) -> Call:
    shape = (1, x.size, 1) if axis is None else around(x.shape, axis)
    inputs = ArraySpec(shape, x.dtype), ArraySpec((indices.size,), _INDEX)
    return Call("gather", inputs, (ArraySpec(taken_shape(x.shape, indices.shape, axis), x.dtype),))


def _scatter_signature(
    x: ArraySpec, indices: ArraySpec, updates: ArraySpec, axis: int | None, reduce: Any
) -> Call:
    """`updates` has been broadcast."""
    if reduce not in (None, "add"):
        raise ValueError(f"reduce must be None or 'add', not {reduce!r}")
    source, flat = _gather_signature(x, indices, axis).inputs
    values = ArraySpec((source.shape[0], indices.size, source.shape[2]), x.dtype)
    return Call("scatter", (source, flat, values), (x,), {"reduce": reduce})


_SOME = ArraySpec((4,), _INDEX)

GATHER = Op(
    name="gather",
    function=gather,
    signature=_gather_signature,
    typical=lambda dtype: _gather_signature(ArraySpec((4,), dtype), _SOME, 0),
    cost=lambda call: Cost(20 * call.inputs[0].shape[0] * call.inputs[1].size),
    host=lambda call, x, indices: x.take(indices, 1),
    checks=lambda: checks.movement.GATHER,
)
SCATTER = Op(
    name="scatter",
    function=scatter,
    signature=_scatter_signature,
    typical=lambda dtype: _scatter_signature(ArraySpec((4,), dtype), _SOME, ArraySpec((4,), dtype), 0, None),
    cost=GATHER.cost,
    checks=lambda: checks.movement.SCATTER,
)
