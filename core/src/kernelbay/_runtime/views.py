"""Keeps a view's values from changing behind its back.

A view is an Array or a Buffer whose storage has a layout. Before memory is written, each live view of the
written elements is detached, which gives it a read-only copy. Only the view that is written, and those that
it was taken from, see the write.

Another thread may detach a view at any moment, by replacing its storage. So code that works on a view's
memory does so inside `pinned`, on the storage that it is handed there.
"""

import operator
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from kernelbay._base.lifecycle import after_fork, fork_safe_lock
from kernelbay._runtime.live_views import MOST_RECENT, LiveViews, tidying
from kernelbay._runtime.storage import Allocation, Holder, Storage

T = TypeVar("T")

OVERWRITTEN = (
    "it was a view, and got its own copy when its elements were written through another array. "
    "Take the slice again after that write, or take .copy()."
)
SHARED = (
    "slices of memory that is shared with another library are copies. "
    "Assign with x[key] = ..., or take .copy() first."
)
ELEMENT = (
    "a single element stands for a number, as in NumPy. Assign with x[key] = ..., or take .copy() first."
)
EXPORTED = "it was a view, and got its own copy when it was handed to another library. Take .copy() first."
FREED = "it was a view, and got its own copy when its array was freed. Take .copy() first."

_storage_of = operator.attrgetter("_storage")
_new_lock = type(threading.RLock())  # the C class, without the Python function around it
detaching = fork_safe_lock()
_pins: dict[Any, list[Storage]] = {}
"""For each call that is working on views, a lock that it holds, and their storage."""
after_fork(_pins.clear)


def register(view: Holder, source: Holder, held: Storage) -> bool:
    """Note a new view that was taken from `source`, whose storage was `held`.

    Returns `False` if `source` has been detached since, as the view may then have missed a write.
    """
    allocation = held.allocation
    live = allocation.views or _start(allocation)
    if held.layout is None:
        view._sources = ()
    elif source._sources:  # without the dead ones, which a loop of `x = x[1:]` would pile up
        view._sources = (weakref.ref(source), *[ref for ref in source._sources if ref() is not None])
    else:
        view._sources = (weakref.ref(source),)
    live.recent.append(weakref.ref(view))
    if len(live.recent) > MOST_RECENT:
        live.tidy()
    if live.ended or allocation.session.driver.closed is not None:
        _give_copy(view, SHARED)  # which raises for memory that is gone
    return source._storage is held


def _start(allocation: Allocation) -> LiveViews:
    live = LiveViews(ended=allocation.block.shared)
    with tidying:
        if allocation.views is None:
            allocation.views = live
        return allocation.views


def pinned(holders: Iterable[Holder], use: Callable[..., T], *arguments: Any) -> T:
    """Return `use(storages, *arguments)`. Until then, no other thread starts a write to those storages.

    `use` only has to queue its work, as the queues order later writes after it. It must not call
    `before_write`, or two threads could wait for each other.
    """
    storages: list[Storage] = []
    with (lock := _new_lock()):
        try:
            _pins[lock] = storages
            storages += map(_storage_of, holders)  # one C call, so no writer can slip in halfway
            return use(storages, *arguments)
        finally:
            _pins.pop(lock, None)


def before_write(writer: Holder, target: Storage, touches: Callable[[Storage], bool] | None = None) -> None:
    """Detach the other views of `target`, which is all or a part of the memory of `writer`.

    If only some elements of `target` are written, `touches` says whether a view has any of them.
    """
    target.check_writable()
    if target.allocation.views is not None and target.nbytes:
        _detach_from(target, writer, OVERWRITTEN, touches)


def end_views(allocation: Allocation, why: str) -> None:
    """Detach all the views of memory that is about to be freed or shared. Later slices are copies."""
    live = allocation.views or _start(allocation)
    live.ended = True
    _detach_from(Storage(allocation, 0, allocation.nbytes), None, why)


def _detach_from(
    target: Storage, writer: Holder | None, why: str, touches: Callable[[Storage], bool] | None = None
) -> None:
    live, found = target.allocation.views, True
    assert live is not None
    while found:  # again, as other threads may have taken views of these before they were detached
        found = False
        for view in live.near(target.offset, target.nbytes):
            if view is writer or not _reaches(held := view._storage, target) or _is_source(view, writer):
                continue
            if touches is None or touches(held):
                detach(view, why)
                found = True
    if _pins:
        for lock, storages in list(_pins.items()):
            if any(_reaches(held, target) for held in storages):
                with lock:
                    pass


def _is_source(view: Holder, of: Holder | None) -> bool:
    return of is not None and of._storage.layout is not None and any(ref() is view for ref in of._sources)


def _reaches(held: Storage, target: Storage) -> bool:
    return held.allocation is target.allocation and held.layout is not None and held.may_overlap(target)


def detach(view: Holder, why: str) -> None:
    with detaching:  # or a second writer could change the values while the first is copying them
        _give_copy(view, why)


def _give_copy(view: Holder, why: str) -> None:
    if (held := view._storage).layout is not None:
        view._storage = view._gathered(held)._replace(read_only=held.read_only or why)
