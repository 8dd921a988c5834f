"""`nonzero`, `repeat`, and the selection by a mask that other functions and `Array` build on."""

import operator

import numpy as np

import kernelbay as kb
from kernelbay_array_api._arguments import array, axis_of
from kernelbay_array_api._compaction import ops
from kernelbay_array_api._public import public
from kernelbay_array_api._reductions.functions import cumulative_sum

# One thread goes through a block of a mask. A CPU has few threads and likes long loops, and a GPU has many.
_CPU_BLOCK, _GPU_BLOCK = 4096, 32
_SMALL = 1 << 14
"""Up to this many elements, NumPy is done before the ops for a new length of result have been planned."""


def is_small_on_cpu(x: kb.Array, most: int = _SMALL) -> bool:
    """Say whether NumPy can cheaply read `x`, which it can't while a function is traced."""
    return isinstance(x, kb.Array) and x.size <= most and x.device.backend == "cpu"


def _compact(mask: kb.Array, *x: kb.Array) -> kb.Array:
    if not mask.size:
        return kb.empty(0, dtype=x[0].dtype if x else np.int64, device=mask.device)
    block = _CPU_BLOCK if mask.device.kind == "cpu" else _GPU_BLOCK
    ends = cumulative_sum(ops.count_blocks(mask, block=block))
    kept: kb.Array = ops.compact(mask, ends, *x, block=block, count=int(ends[-1]))
    return kept


def positions(mask: kb.Array) -> kb.Array:
    """Return where the flattened mask is true."""
    return _compact(mask)


def compress(x: kb.Array, mask: kb.Array) -> kb.Array:
    """Return `x[mask]`, for a 1-d mask as long as the first axis of `x`."""
    if x.ndim == 1 and x.dtype.kind != "c":
        return _compact(mask, x)
    taken: kb.Array = kb.gather(x, _compact(mask))
    return taken


@public
def nonzero(x: kb.Array, /) -> tuple[kb.Array, ...]:
    """Return, for each axis, the indices of the elements that are not zero, in row-major order.

    >>> [indices.tolist() for indices in xp.nonzero(xp.asarray([[0, 5], [7, 0]]))]
    [[0, 1], [1, 0]]
    """
    x = array(x)
    if not x.ndim:
        raise ValueError("nonzero needs an array with at least one axis. Reshape a 0-d array to (1,) first.")
    if is_small_on_cpu(x):
        return tuple(array(indices, x) for indices in x.numpy().nonzero())
    rest = positions(x if x.dtype.kind == "b" else x != 0)
    later: list[kb.Array] = []
    for length in x.shape[:0:-1]:
        later.append(rest % length)
        rest = rest // length
    return rest, *reversed(later)


@public
def repeat(x: kb.Array, repeats: int | kb.Array, /, *, axis: int | None = None) -> kb.Array:
    """Return `x` with each slice along an axis repeated. Without an axis, `x` is flattened first.

    An array of `repeats` has a count for each slice, and makes the call wait for their sum.

    >>> xp.repeat(xp.asarray([7, 8, 9]), xp.asarray([2, 0, 1])).numpy()
    array([7, 7, 9])
    """
    x = array(x, repeats)
    if axis is None or not x.ndim:
        x = x.reshape(-1)
    axis = axis_of(axis or 0, x.ndim)
    ends: tuple[kb.Array, ...] = ()
    if isinstance(repeats, int | np.integer):
        least = operator.index(repeats)
        length = least * x.shape[axis]
    else:
        counts = _counts(repeats, x, axis)
        if counts.size == 1:
            return repeat(x, int(counts), axis=axis)
        if (
            is_small_on_cpu(x)
            and is_small_on_cpu(counts)
            and (few := counts.numpy()).max(initial=0) <= _SMALL
        ):
            return array(x.numpy().repeat(few, axis), x)
        ends, least, length = (cumulative_sum(counts),), 0, 0
        if counts.size:
            # A total that overflows turns negative too, so one read tells all that is needed.
            lowest = kb.minimum(kb.min(counts), kb.min(ends[0])).reshape(1)
            least, length = kb.concatenate([lowest, ends[0][-1:]]).numpy().tolist()
    if least < 0:
        raise ValueError("repeats can't be negative, and their sum must fit in int64")
    repeated: kb.Array = ops.repeat(x, *ends, axis=axis, length=length)
    return repeated


def _counts(repeats: kb.Array, x: kb.Array, axis: int) -> kb.Array:
    counts = array(repeats, x)
    if counts.dtype.kind not in "biu" and counts.size:
        raise TypeError(f"repeats must be integers, not {counts.dtype}")
    if counts.shape not in ((), (1,), (x.shape[axis],)):
        raise ValueError(
            f"repeats must hold one count, or one for each of the {x.shape[axis]} slices, "
            f"but has the shape {counts.shape}"
        )
    return counts if counts.dtype == np.int64 else counts.astype(np.int64)
