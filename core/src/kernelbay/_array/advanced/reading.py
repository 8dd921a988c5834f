"""`x[key]` with index arrays or masks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array import namespace
from kernelbay._array.advanced import host_memory, keys
from kernelbay._array.advanced.keys import Selection
from kernelbay._base.compiles import allow_stand_ins
from kernelbay._base.context import recording
from kernelbay._base.errors import NotSupportedError
from kernelbay._contract.array_spec import ArraySpec
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.apply import apply
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.small import is_at_hand
from kernelbay._runtime.layouts import Layout, layout_of


def select(x: Any, key: Any) -> Any:
    session = x._storage.allocation.session
    parts, arrays = keys.split(key, session)
    if not arrays:
        view = x[tuple(parts)]
        # A 0-d Array stands for NumPy's scalar, but with a 0-d ndarray NumPy gives a copy.
        given = key if isinstance(key, tuple) else (key,)
        return view.copy() if view.ndim and any(isinstance(part, np.ndarray) for part in given) else view
    if (traced := recording.get()) is not None and any(isinstance(part, Symbol) for part in arrays):
        return traced.lift(x)[key]
    at_hand = is_at_hand(session)
    if at_hand and _most_work(x._spec, parts, arrays) <= host_memory.SMALL:
        if (picked := host_memory.read(x, parts)) is not None:
            return picked
        at_hand = False
    selection = keys.resolve(parts, x.shape)
    own = x._storage.layout or layout_of(x.shape, None, x.dtype)
    window = selection.window(own)[1]
    picked = host_memory.read(x, parts) if at_hand and _is_quicker_in_place(selection, window) else None
    if picked is not None:
        return picked
    try:
        return _gathered(x if window is own else x[selection.basic], selection)
    except NotSupportedError:  # as for a mask on a CPU without its compiler, where NumPy can still answer
        if not at_hand or (picked := host_memory.read(x, parts)) is None:
            raise
        return picked


def _most_work(spec: ArraySpec, parts: Sequence[Any], arrays: Sequence[Any]) -> int:
    """Bound the elements that a key reads, in less time than it takes to resolve it."""
    first, size = arrays[0], spec.size
    if not size or not spec.shape or (len(arrays) == 1 and first.dtype.kind == "b"):
        return size
    count, leading = first.size, 0
    for array in arrays[1:]:
        count *= 1 if array.shape == first.shape else array.size
    while leading < len(arrays) and parts[leading] is arrays[leading] and arrays[leading].dtype.kind != "b":
        leading += 1
    return int(count * (math.prod(spec.shape[leading:]) if leading else size // min(spec.shape)))


def _is_quicker_in_place(selection: Selection, window: Layout) -> bool:
    """Say whether the result is small, or smaller than the copy that `gather` takes of a strided view."""
    shapes = [(array.size,) if array.dtype.kind == "b" else array.shape for array, _, _ in selection.arrays]
    masked = any(array.dtype.kind == "b" for array, _, _ in selection.arrays)
    picked = max(map(math.prod, shapes)) if masked else math.prod(keys.broadcast_shape(shapes))
    most = math.prod(selection.picked_shape((picked,)))
    in_order = selection.order == tuple(range(len(selection.order)))
    return most <= host_memory.SMALL or (most < window.spec.size and not (window.contiguous and in_order))


@allow_stand_ins
def _gathered(view: Any, selection: Selection) -> Any:
    session, mask = view._storage.session, selection.mask
    if selection.order != tuple(range(view.ndim)):
        view = view._permuted(selection.order)
    if len(selection.indexed) > 1:
        view = view._reshaped(selection.merged)
    if mask is not None and not selection.before and mask.size and view.size:
        compress = getattr(namespace.find(), "__kernelbay_compress__", None)
        if compress is not None and (session.direct or not isinstance(mask, np.ndarray)):
            if isinstance(mask, np.ndarray):
                mask = view._from_host(session, np.ascontiguousarray(mask))
            return compress(view, mask.reshape(-1))
    positions = keys.positions(selection, session)
    spec = ArraySpec(selection.picked_shape(positions.shape), view.dtype)
    if not spec.size:
        return view._empty(session, spec)
    return apply(CATALOG["gather"], (view, positions), {"axis": len(selection.before)})
