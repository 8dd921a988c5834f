"""Remembers the least and greatest index in an Array, so that checking them again needs no wait."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay._base.bounded import remember
from kernelbay._base.dtypes import HostArray
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.apply import apply
from kernelbay._execution.operands import ArrayBase
from kernelbay._registry.routes import is_host

Bounds = tuple[int, int]

_LARGEST_HOST_COPY = 64 << 10
_RANGES_KEPT = 16
_CHECKED_ON_HOST = 1 << 18
"""Bytes of indices that are quicker to download than to reduce twice."""


def note_upload(array: ArrayBase, values: HostArray) -> None:
    """Keep the bytes of a small new integer array on the host, in case it is used as indices.

    Most never are, and copying the bytes costs much less than finding their bounds would.
    """
    held = array._storage
    if held.nbytes <= _LARGEST_HOST_COPY:
        held.allocation.block.known = {(held.offset, held.nbytes, values.dtype, None): values.tobytes()}


def checked_bounds(indices: Any, length: int, axis: int | None) -> Bounds:
    """Return `index_bounds`, or raise `IndexError` if an index is outside an axis of `length`."""
    bounds = index_bounds(indices, length, _extremes)
    for index in bounds:
        check_index(index, length, axis)
    return bounds


def check_index(index: int, length: int, axis: int | None) -> None:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for axis {axis} of length {length}")


def _extremes(indices: Any) -> Bounds:
    if not isinstance(indices, np.ndarray):
        if indices.nbytes > _CHECKED_ON_HOST and _has_extremes(indices):
            options = {"axis": None, "keepdims": False}
            least, most = (apply(CATALOG[name], (indices,), options) for name in ("min", "max"))
            return int(least), int(most)
        indices = indices.numpy()
    return int(indices.min()), int(indices.max())


def _has_extremes(indices: Any) -> bool:
    """The host isn't asked, because asking a device what it supports starts discovery."""
    return is_host(indices._storage.session.record) or all(
        indices.device.supports(name, indices.dtype) for name in ("min", "max")
    )


def index_bounds(indices: Any, length: int, measure: Callable[[Any], Bounds]) -> Bounds:
    """Return bounds that are exact, or else within an axis of `length`.

    `measure(indices)` finds the exact ones. It may wait for the device, so it is the last resort.
    """
    if not isinstance(indices, ArrayBase):
        return measure(indices)
    held, dtype = indices._storage, indices._spec.dtype
    block = held.allocation.block
    if 1 << (8 * dtype.itemsize - (dtype.kind == "i")) <= length:  # no value of this dtype is out of range
        return 0, 0
    if block.shared:  # another library's writes can't be seen
        return measure(indices)
    # A write drops this dict, so bounds that are measured while another thread writes are dropped with it.
    if (known := block.known) is None:
        known = block.known = {}
    if indices._storage is not held:  # a view that another thread has just detached
        return measure(indices)
    key = held.offset, held.nbytes, dtype, held.layout
    found: Bounds | bytes | None = known.get(key)
    if isinstance(found, tuple):
        return found
    bounds = measure(indices if found is None else np.frombuffer(found, dtype))
    remember(known, key, bounds, _RANGES_KEPT)
    return bounds
