"""Runs NumPy's BLAS on the plugin's threads instead of its own.

BLAS's threads would ignore the option `threads`, and they spin for a while after each product, which
takes cores from the next kernel. So BLAS is held to one thread while a large product runs.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from kernelbay_cpu.threads import accelerate
from kernelbay_cpu.threads.pool import SERIAL, Pool

T = TypeVar("T")

_lock = threading.RLock()
_holders: set[object] = set()
_lowered: dict[Any, int] = {}
"""The count to restore, of each library that has one count for the whole process."""


def run(pool: Pool, task: Callable[[T], object], pieces: Iterable[T]) -> None:
    """As `pool.run`, for a task that calls BLAS."""
    shared, local = _libraries()

    def work(piece: T) -> None:
        lowered: dict[Any, int] = {}
        try:
            _lower(local, lowered)
            with np.errstate(all="ignore"):
                task(piece)
        finally:
            _restore(lowered)

    with _held(shared):
        # threadpoolctl ignores us while another thread is inside a limit of its own, and Accelerate before
        # macOS 15 has no limit to set. BLAS then brings its own threads, so the pool's stay out of the way.
        obeyed = all(library.get_num_threads() == 1 for library in shared)
        (pool if obeyed else SERIAL).run(work, pieces)


@contextmanager
def serial() -> Iterator[None]:
    """Keep BLAS in the calling thread for the length of the block."""
    shared, local = _libraries()
    lowered: dict[Any, int] = {}
    with _held(shared):
        try:
            _lower(local, lowered)
            yield
        finally:
            _restore(lowered)


@functools.cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """Return those with one count for the process, and those with one for each thread."""
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    local = [x for x in found if x.internal_api == "mkl" or getattr(x, "threading_layer", "") == "openmp"]
    shared = [library for library in found if library not in local]
    if apple := accelerate.find():
        (local if apple.can_be_limited else shared).append(apple)
    return shared, local


@contextmanager
def _held(libraries: list[Any]) -> Iterator[None]:
    """Keep the counts at 1 from the first of any overlapping calls to the last."""
    token = object()
    try:
        with _lock:
            _holders.add(token)
            _lower(libraries, _lowered)
        yield
    finally:
        with _lock:
            _holders.discard(token)
            if not _holders:
                _restore(_lowered)


def _lower(libraries: list[Any], lowered: dict[Any, int]) -> None:
    for library in libraries:
        if (count := library.get_num_threads() or 1) > 1:
            lowered[library] = count
            _set(library, 1)


def _restore(lowered: dict[Any, int]) -> None:
    for library, count in lowered.items():
        if library.get_num_threads() == 1:  # else the user has set it meanwhile
            _set(library, count)
    lowered.clear()


def _set(library: Any, count: int) -> None:
    library.set_num_threads(count)
    if library.internal_api == "openblas":  # or threadpoolctl would obey only this thread from now on
        library.clear_controlling_thread()


def _forget_holders() -> None:
    """The threads that held the limit don't exist in a forked child."""
    global _lock
    _lock = threading.RLock()
    _holders.clear()
    _restore(_lowered)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_forget_holders,
    )
