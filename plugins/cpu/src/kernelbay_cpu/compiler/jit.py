"""Whether Numba can be used, and the guard around its use. It is slow to import and may be broken."""

import functools
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from kernelbay import CompileError
from kernelbay.plugin import Problem
from kernelbay_cpu.compiler import cache

_SLOWER = "large arrays and Python kernels take slower routes through NumPy and SciPy"
_DISABLED = Problem(f"NUMBA_DISABLE_JIT is set, so jit is off and {_SLOWER}", "unset NUMBA_DISABLE_JIT")

_lock = threading.RLock()
_found: Problem | None = None
_has_worked = False
"""Whether the cache has shown that Numba works, so that its folder need not be listed for each new shape."""


class UnavailableError(CompileError):
    """Numba turned out to be broken when a kernel had to be compiled. `known_problem` now says so too."""


def _free_lock() -> None:
    global _lock
    _lock = threading.RLock()


@functools.cache
def _make_fork_wait(logging_is_imported: bool) -> None:
    """A child forked in the middle of a load or a compile would wait for ever for LLVM's or Numba's locks.

    Numba logs as it compiles, so a fork must wait here before it takes the lock of `logging`. The hook that
    was registered last runs first, so it is registered again once `logging` has registered its own.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_free_lock
        )


def known_problem(wanted: bool) -> Problem | None:
    """Say why kernels are not compiled, as far as is known without importing Numba."""
    if not wanted:
        return Problem(f"the option jit is off, so {_SLOWER}", 'kb.configure(cpu={"jit": True})')
    return _DISABLED if os.environ.get("NUMBA_DISABLE_JIT", "0").strip() not in ("", "0") else _found


def expected_problem(wanted: bool) -> Problem | None:
    """Say why kernels are not compiled. Imports Numba to find out, unless the cache shows that it works."""
    global _has_worked
    if known := known_problem(wanted):
        return known
    _has_worked = _has_worked or (cache.has_kernels() and _can_load())
    return None if _has_worked else problem(wanted)


@functools.cache
def _can_load() -> bool:
    try:
        with loading():
            from kernelbay_cpu.compiler import loader

            loader.start()
    except Exception:  # Numba then fails too, and its error is the one to show
        return False
    return True


def problem(wanted: bool) -> Problem | None:
    """Say why kernels are not compiled. Imports Numba if it is wanted."""
    global _found
    if wanted:
        _found = _numba_problem()
    return known_problem(wanted)


@functools.cache
def _numba_problem() -> Problem | None:
    try:
        with compiling():
            import numba
    except Exception as error:  # a mismatched NumPy or LLVM raises more than ImportError
        return Problem(
            f"Numba can't be imported ({type(error).__name__}: {error}), so jit is off and {_SLOWER}",
            "pip install --upgrade numba",
        )
    if numba.config.DISABLE_JIT:
        return _DISABLED
    try:
        from kernelbay_cpu.compiler import internals, pipeline  # noqa: F401
    except (ImportError, AttributeError) as error:
        return Problem(
            f"Numba {numba.__version__} lacks a name that the compiler uses ({error}), so jit is off and "
            f"{_SLOWER}",
            "pip install --upgrade kernelbay-cpu, which brings a version of Numba that it supports",
        )
    return None


@contextmanager
def _without_collections() -> Iterator[None]:
    """The compiler makes millions of objects that stay alive, and collections took a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def compiling() -> Iterator[None]:
    """As `loading`, for a block that imports or runs Numba."""
    import logging  # noqa: F401

    with loading():
        yield


@contextmanager
def loading() -> Iterator[None]:
    """Guard a block that imports or runs LLVM from other threads, from `fork` and from a first Ctrl-C.

    An interrupt would leave a package half imported, or be swallowed by one of LLVM's callbacks, so it is
    delivered when the block ends. A second one is delivered at once.
    """
    _make_fork_wait("logging" in sys.modules)
    with _lock, _without_collections():
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            yield
            return
        held: list[FrameType | None] = []

        def hold(number: int, frame: FrameType | None) -> None:
            if held:
                handler(number, frame)
            held.append(frame)

        signal.signal(signal.SIGINT, hold)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            if held:
                handler(signal.SIGINT, held[0])
