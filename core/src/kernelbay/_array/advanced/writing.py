"""`x[key] = value` with index arrays or masks."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array import copying
from kernelbay._array.advanced import host_memory, keys
from kernelbay._array.advanced.keys import Selection
from kernelbay._array.indexing import check_assignable
from kernelbay._base.compiles import allow_stand_ins
from kernelbay._base.context import recording
from kernelbay._base.lifecycle import fork_safe_lock
from kernelbay._contract.array_spec import ArraySpec
from kernelbay._contract.layout import Axes, spreads
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.apply import WEAK, apply
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.operands import ArrayBase, clean, host_array
from kernelbay._execution.small import elements
from kernelbay._runtime import views
from kernelbay._runtime.layouts import Layout, layout_of
from kernelbay._runtime.storage import BYTE, Storage

_rewriting = fork_safe_lock()
"""Held while all of a view is read and written back, or two threads would undo each other's assignments."""


def assign(x: Any, key: Any, value: Any) -> None:
    held, dtype = x._storage, x._spec.dtype
    session = held.allocation.session
    parts, arrays = keys.split(key, session)
    if (traced := recording.get()) is not None and any(isinstance(part, Symbol) for part in arrays):
        traced.lift(x)[key] = value  # raises
    if not arrays:
        x[tuple(parts)] = value
        return
    if not isinstance(value, ArrayBase):
        value = np.array(value, dtype) if type(value) in WEAK else clean(host_array(value, dtype), dtype)
    elif (other := value._storage.session).id != session.id:
        raise ValueError(f"an array on {session.id} got values on {other.id}. Move one with to_device().")
    elif value._spec.dtype != dtype:
        value = _converted(value, dtype)
    memory = elements(held, x._spec, written=True)
    if memory is None or _is_large_fill(arrays, value):
        _assign_with_ops(x, held, parts, value)
        return
    on_host = tuple([host_memory.operand(part, held) for part in parts])
    value = host_memory.operand(value, held)
    if held.allocation.views is not None:
        views.before_write(x, held, _Written(x, held, on_host, value.shape))
    try:
        memory[on_host] = value
    finally:
        held.allocation.block.known = None


def _is_large_fill(arrays: Sequence[Any], value: Any) -> bool:
    """NumPy branches on each element of a mask, which `where` does not."""
    mask = arrays[0]
    return bool(mask.size > host_memory.SMALL and len(arrays) == value.size == 1 and mask.dtype.kind == "b")


@allow_stand_ins
def _converted(value: Any, dtype: np.dtype[Any]) -> Any:
    return value.astype(dtype)


class _Written:
    """Tells whether a view has an element that an assignment writes, so that only such a view is detached.

    That is worked out on the host, but only if a view is alive within the range of the assignment.
    """

    def __init__(self, x: ArrayBase, held: Storage, parts: Sequence[Any], values: Axes = ()) -> None:
        self._held, self._parts, self._values = held, parts, values
        self._layout = held.layout or layout_of(x._spec.shape, None, x._spec.dtype)
        self._marks: Any = None
        self.spared_a_view = False

    def __call__(self, view: Storage) -> bool:
        if self._marks is None:
            marks = np.zeros(self._held.allocation.nbytes, BYTE)
            mark = np.ones(self._layout.spec.dtype.itemsize, BYTE).view(self._layout.spec.dtype)[0]
            key = tuple(part._to_host() if isinstance(part, ArrayBase) else part for part in self._parts)
            # With the values' shape, an assignment that is going to fail does so before any view is detached.
            self._layout.over(marks[self._held.offset :])[key] = np.broadcast_to(mark, self._values)
            self._marks = marks
        assert view.layout is not None
        written = bool(view.layout.over(self._marks[view.offset :]).any())
        self.spared_a_view |= not written
        return written


@allow_stand_ins
def _assign_with_ops(x: Any, held: Storage, parts: Sequence[Any], value: Any) -> None:
    selection = keys.resolve(parts, x.shape)
    target = _window(x, held, selection)
    written = _Written(x, held, parts)
    if (mask := selection.mask) is not None:
        if len(parts) == 1 and parts[0].shape == x.shape and value.ndim > 1:
            raise TypeError(f"a mask of the array's own shape takes 0-d or 1-d values, not {value.ndim}-d")
        if mask.size and (fill := as_fill(value, selection)) is not None:
            if target.size:
                _fill(x, target, mask.reshape(mask.shape + (1,) * len(selection.after)), fill, written)
            return
    positions = keys.positions(selection, held.session)
    spec = ArraySpec(selection.picked_shape(positions.shape), x.dtype)
    check_assignable(value.shape, spec.shape)
    if not spec.size:
        return
    if value.shape != spec.shape:
        given, value = value, x._empty(held.session, spec)
        value[...] = given
    with _rewriting:
        options = {"axis": len(selection.before), "reduce": None}
        updated = apply(CATALOG["scatter"], (_merged(target, selection.merged), positions, value), options)
        views.before_write(x, _storage_of(target), written)
        _store(target, updated)


def _window(x: Any, held: Storage, selection: Selection) -> Any:
    """Return the permuted view that the key's arrays choose from. No write can detach it."""
    own = held.layout or layout_of(x.shape, None, x.dtype)
    offset, layout = selection.window(own)
    shape, strides = (
        tuple(axes[at] for at in selection.order) for axes in (layout.spec.shape, layout.strides)
    )
    layout = layout_of(shape, strides, x.dtype)
    if held.layout is None and layout.contiguous and layout.nbytes == held.nbytes:
        return x._over(held, layout.spec)
    view = x._over(Storage(held.allocation, held.offset + offset, layout.nbytes, None, layout), layout.spec)
    view._sources = (weakref.ref(x), *(() if held.layout is None else x._sources))
    return view


def _layout_of(array: ArrayBase) -> Layout:
    return array._storage.layout or layout_of(array._spec.shape, None, array._spec.dtype)


def _storage_of(array: ArrayBase) -> Storage:
    return array._storage._replace(layout=_layout_of(array))


def _merged(target: Any, shape: Axes) -> Any:
    held = target._storage
    if held.is_strided():
        held = copying.gather(held)
    elif held.layout is not None:
        held = held._replace(layout=layout_of(shape, None, target.dtype))
    return target._over(held, ArraySpec(shape, target.dtype))


def _store(target: ArrayBase, values: ArrayBase) -> None:
    whole = layout_of(target._spec.shape, None, target._spec.dtype)
    copying.scatter(_storage_of(target), values._storage._replace(layout=whole))


def as_fill(value: Any, selection: Selection) -> Any:
    """Return values that are the same at every place in a mask, shaped to broadcast over the view."""
    shape, front = selection.picked_shape((1,)), len(selection.before)
    padded = (1,) * (len(shape) - value.ndim) + value.shape
    extra = len(padded) - len(shape)
    if math.prod(padded[:extra]) != 1 or not spreads(own := padded[extra:], shape):
        return None
    if value.size == 1:
        return value.reshape(())
    return value.reshape((*own[:front], *(1,) * len(selection.indexed), *own[front + 1 :]))


def _fill(x: Any, target: Any, mask: Any, value: Any, written: _Written) -> None:
    """Assign with `where`, which needs neither the mask's positions nor their count."""
    with _rewriting:
        views.before_write(x, _storage_of(target), written)
        if written.spared_a_view:  # which `out=` would detach
            _store(target, apply(CATALOG["where"], (mask, value, target), {}))
        else:
            apply(CATALOG["where"], (mask, value, target), {}, target)
