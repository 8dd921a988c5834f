"""`isin` and the four `unique_*` functions, which sort and then compare neighbours."""

from typing import Any, NamedTuple

import numpy as np

import kernelbay as kb
from kernelbay_array_api._arguments import array
from kernelbay_array_api._compaction.functions import compress, is_small_on_cpu, positions
from kernelbay_array_api._public import public
from kernelbay_array_api._reductions.functions import cumulative_sum
from kernelbay_array_api._sorting import ops
from kernelbay_array_api._sorting.functions import argsort, pair, sort
from kernelbay_array_api._sorting.labels import count_labels, gapless_labels

_SMALL = 1 << 12
"""Up to this many elements, NumPy is done before the ops for a new length of result have been planned."""


class UniqueAllResult(NamedTuple):
    values: kb.Array
    indices: kb.Array
    inverse_indices: kb.Array
    counts: kb.Array


class UniqueCountsResult(NamedTuple):
    values: kb.Array
    counts: kb.Array


class UniqueInverseResult(NamedTuple):
    values: kb.Array
    inverse_indices: kb.Array


@public
def isin(x1: kb.Array | int, x2: kb.Array | int, /, *, invert: bool = False) -> kb.Array:
    """Say of each element of `x1` whether it equals some element of `x2`.

    >>> xp.isin(xp.asarray([1, 2, 3]), xp.asarray([3, 1])).numpy()
    array([ True, False,  True])
    """
    values, table = pair(x1, x2)
    table = table.reshape(-1)
    if {values.dtype.kind, table.dtype.kind} == {"i", "u"} and np.uint64 in (values.dtype, table.dtype):
        # Their common dtype is float64, which would round. Only numbers below 2**63 can be in both.
        values, table = values.astype(np.int64), table.astype(np.int64)
        table = compress(table, table >= 0)
    found: kb.Array = ops.contains(sort(table), values, invert=bool(invert))
    return found


@public
def unique_values(x: kb.Array, /) -> kb.Array:
    """Return the distinct elements of `x` in ascending order. Every NaN counts as distinct.

    >>> xp.unique_values(xp.asarray([3, 1, 3])).numpy()
    array([1, 3])
    """
    x = array(x)
    if is_small_on_cpu(x, _SMALL):
        return _with_numpy(x, inverse=False, counts=False)[0]
    if (values := gapless_labels(x)) is not None:
        return array(values, x)
    if (labels := count_labels(x)) is not None:
        return array(labels.values, x)
    ordered = sort(x.reshape(-1))
    return compress(ordered, _edges(ordered)[:-1])


@public
def unique_counts(x: kb.Array, /) -> UniqueCountsResult:
    """Return the distinct elements of `x` in ascending order, and how often each occurs.

    >>> xp.unique_counts(xp.asarray([3, 1, 3])).counts.numpy()
    array([1, 2])
    """
    x = array(x)
    if is_small_on_cpu(x, _SMALL):
        return UniqueCountsResult(*_with_numpy(x, inverse=False, counts=True))
    if (labels := count_labels(x)) is not None:
        return UniqueCountsResult(array(labels.values, x), array(labels.counts, x))
    ordered = sort(x.reshape(-1))
    bounds = positions(_edges(ordered))
    return UniqueCountsResult(kb.gather(ordered, bounds[:-1]), bounds[1:] - bounds[:-1])


@public
def unique_inverse(x: kb.Array, /) -> UniqueInverseResult:
    """Return the distinct elements of `x` in ascending order, and where each element of `x` is among them.

    >>> xp.unique_inverse(xp.asarray([3, 1, 3])).inverse_indices.numpy()
    array([1, 0, 1])
    """
    x = array(x)
    if is_small_on_cpu(x, _SMALL):
        return UniqueInverseResult(*_with_numpy(x, inverse=True, counts=False))
    if (labels := count_labels(x)) is not None:
        return UniqueInverseResult(array(labels.values, x), array(labels.inverse().reshape(x.shape), x))
    order, ordered, edges = _grouped(x)
    return UniqueInverseResult(compress(ordered, edges[:-1]), _inverse(order, edges).reshape(x.shape))


@public
def unique_all(x: kb.Array, /) -> UniqueAllResult:
    """Return the distinct elements of `x`, their first flat positions, the inverse indices and the counts.

    >>> [part.tolist() for part in xp.unique_all(xp.asarray([3, 1, 3]))]
    [[1, 3], [1, 0], [1, 0, 1], [1, 2]]
    """
    x = array(x)
    if is_small_on_cpu(x, _SMALL):
        return UniqueAllResult(*_with_numpy(x, inverse=True, counts=True, index=True))
    order, ordered, edges = _grouped(x)
    bounds = positions(edges)
    starts, inverse = bounds[:-1], _inverse(order, edges).reshape(x.shape)
    return UniqueAllResult(kb.gather(ordered, starts), kb.gather(order, starts), inverse, bounds[1:] - starts)


def _edges(ordered: kb.Array) -> kb.Array:
    """Return a mask that is true where a run of equal elements starts, and once more after the last."""
    edges = kb.empty(ordered.size + 1, dtype=bool, device=ordered.device)
    edges[:: max(ordered.size, 1)] = True
    if ordered.size > 1:
        kb.not_equal(ordered[1:], ordered[:-1], out=edges[1:-1])
    return edges


def _grouped(x: kb.Array) -> tuple[kb.Array, kb.Array, kb.Array]:
    flat = x.reshape(-1)
    order = argsort(flat)
    ordered = kb.gather(flat, order)
    return order, ordered, _edges(ordered)


def _inverse(order: kb.Array, edges: kb.Array) -> kb.Array:
    ranks = cumulative_sum(edges[:-1], dtype=np.int64) - 1
    inverse: kb.Array = kb.scatter(ranks, order, ranks)
    return inverse


def _with_numpy(x: kb.Array, *, inverse: bool, counts: bool, index: bool = False) -> list[kb.Array]:
    """Floats ask for the first positions too, as only then does NumPy keep the first of 0.0 and -0.0."""
    values = x.numpy()
    stable = index or values.dtype.kind in "fc"
    found: Any = np.unique(values, stable, inverse, counts, equal_nan=False)  # type: ignore[call-overload]
    parts = list(found) if isinstance(found, tuple) else [found]
    if stable and not index:
        del parts[1]
    return [array(part, x) for part in parts]
