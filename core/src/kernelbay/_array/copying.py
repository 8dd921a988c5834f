"""Copies into and out of views, with the op `strided_copy`."""

import functools
from typing import Any

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._base.lifecycle import when_stale
from kernelbay._contract.host import as_bytes
from kernelbay._contract.kernels import Kernel
from kernelbay._contract.layout import c_strides
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.apply import apply
from kernelbay._execution.operands import ArrayBase
from kernelbay._execution.small import SMALL_BYTES, copy_of, elements
from kernelbay._execution.strided import negotiate
from kernelbay._registry.routes import find_route
from kernelbay._runtime import storage
from kernelbay._runtime.layouts import Layout, layout_of
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import Storage

_COPIED_BY_ONE_THREAD = 1 << 20
"""The CPU's `strided_copy` spreads a longer copy over its threads."""


def gather(view: Storage) -> Storage:
    """Return a contiguous copy of a view's elements."""
    layout = view.layout
    if layout is None or layout.contiguous:
        return storage.duplicate(view)
    if layout.spec.nbytes <= SMALL_BYTES and (values := elements(view, layout.spec)) is not None:
        small: Storage = copy_of(values, view.allocation.session, ArrayBase._public)._storage
        return small
    shape = layout.spec.shape
    flat, start = _flat(view)
    options = {"size": layout.spec.size, "shape": shape, "source": (start, layout.strides)}
    copy: Storage = apply(
        CATALOG["strided_copy"], (flat,), options | {"target": (0, c_strides(shape))}
    )._storage
    return copy


def scatter(target: Storage, source: "Storage | HostArray") -> None:
    """Fill a view from values of its dtype, which are broadcast. A storage must have its layout."""
    assert target.layout is not None
    if target.layout.spec.nbytes <= SMALL_BYTES and _assign_in_numpy(target, target.layout, source):
        return
    if target.layout.contiguous and source.nbytes == target.nbytes and _copy_bytes(target, source):
        return
    flat, start = _flat(target)
    values: Any = source
    if isinstance(source, Storage):
        assert source.layout is not None
        layout, (values, first) = source.layout, _flat(source)
        if source.allocation is target.allocation and values._storage.may_overlap(flat._storage):
            # The op's flat operands must not overlap, as those of two columns do. This copies the least.
            layout = layout_of(layout.spec.shape, None, layout.spec.dtype)
            values, first = _flat(gather(source)._replace(layout=layout))
    else:
        layout, first = layout_of(source.shape, None, source.dtype), 0
    shape = target.layout.spec.shape
    strides = ((0,) * len(shape) + layout.strides)[len(layout.strides) :]
    options = {"size": flat._spec.size, "shape": shape, "source": (first, strides)}
    apply(CATALOG["strided_copy"], (values,), options | {"target": (start, target.layout.strides)}, flat)


def _assign_in_numpy(target: Storage, layout: Layout, source: "Storage | HostArray") -> bool:
    """Fill a view without a plan, if its memory and the source's are at hand."""
    allocation, values = target.allocation, source
    if (destination := elements(target, layout.spec, written=True)) is None:
        return False
    block = allocation.block
    may_overlap = block.shared
    if isinstance(values, Storage):
        assert values.layout is not None
        if values.allocation.session is not allocation.session:
            return False
        may_overlap |= values.allocation is allocation
        if (at_hand := elements(values, values.layout.spec)) is None:
            return False
        values = at_hand
    try:
        destination[...] = values.copy() if may_overlap else values
    finally:
        block.known = None
    return True


def _copy_bytes(target: Storage, source: "Storage | HostArray") -> bool:
    """Fill a contiguous view without a kernel, unless that would be wrong or slower."""
    session = target.allocation.session
    if session.direct and target.nbytes > _COPIED_BY_ONE_THREAD:
        return False
    if not isinstance(source, Storage):
        storage.upload(target, as_bytes(source))
    elif source.allocation.session is session and not source.is_strided():
        storage.copy(target, source)
    else:
        return False
    return True


def _flat(view: Storage) -> tuple[ArrayBase, int]:
    """Return a flat Array around a view, and the index of the view's first element in it.

    It starts at the view's lowest element if it can, so that the copies of all rows share one plan.
    """
    assert view.layout is not None
    allocation, dtype, lead = view.allocation, view.layout.spec.dtype, view.layout.lead
    offset, nbytes = view.offset, view.nbytes
    way = "plain" if allocation.session.direct else _way_to_offsets(allocation.session, dtype)
    if way == "none":
        offset, nbytes, lead = 0, max(allocation.nbytes, offset + nbytes), lead + offset
    layout = layout_of((nbytes // dtype.itemsize,), None, dtype)
    held = Storage(allocation, offset, layout.nbytes, None, layout if way == "view" else None)
    return ArrayBase._public._over(held, layout.spec), lead // dtype.itemsize


@functools.lru_cache(256)
def _way_to_offsets(session: Session, dtype: DType) -> str:
    """Say how a device's `strided_copy` takes an operand in the middle of its memory, if it does."""
    op = CATALOG["strided_copy"]
    call = op.typical(dtype)
    route = find_route(op, call, session.record)
    if not isinstance(route, Kernel):
        return "plain"
    return "view" if len(negotiate(route, call, {0: (1,), 1: (1,)}, session.id)[1]) == 2 else "none"


when_stale(_way_to_offsets.cache_clear)
