"""What the process knows of its waits for compilers, and of the stand-ins that saved it one."""

import functools
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

_QUIET_SECONDS = 2.0
_LEAST_WAIT = 0.1
"""A shorter block found its kernel in a cache, and so doesn't count towards the notice."""

disturbed = 0
"""Grows with each stand-in that answers and each wait, so that placement learns nothing from them."""
stand_ins: dict[Hashable, int] = {}
"""How many times a stand-in has answered each call whose kernel has not run since."""
stand_ins_allowed: ContextVar[bool] = ContextVar("kernelbay_stand_ins_allowed", default=False)
"""True inside a function that has `allow_stand_ins`. It is a part of every plan's key."""


class Replacing(NamedTuple):
    """A call that `kb.accelerate` has taken from another library's function."""

    waits: bool
    has_original: bool
    """Whether that function can answer while a kernel compiles. It is often faster than a stand-in."""
    devices: set[str]
    """The ids of those that have run the call's ops so far."""


replacing: ContextVar[Replacing | None] = ContextVar("kernelbay_replacing", default=None)


class StandInRefused(BaseException):
    """Leaves a call that has an original. It is no `Exception`, so that nobody takes it for a failure."""


class _Thread(threading.local):
    stand_ins = 0
    silent = False
    """Whether a wait goes unannounced, as an outer block sees to it, or no caller waits for this thread."""


this_thread = _Thread()
_waited = 0.0
_told = False


def allow_stand_ins(function: _Function) -> _Function:
    """Decorate a function whose ops need not wait for their kernels, even on a device that the program named.

    Its results may then change in the last bits when a kernel takes over. With `compile="wait"`, they wait.

    >>> from kernelbay.plugin import allow_stand_ins
    >>> @allow_stand_ins
    ... def norm(x):
    ...     return kb.sqrt(kb.sum(x * x))
    >>> float(norm(kb.asarray([3.0, 4.0], device="cpu")))
    5.0
    """
    is_allowed, allow = stand_ins_allowed.get, stand_ins_allowed.set

    @functools.wraps(function)
    def allowing(*args: Any, **kwargs: Any) -> Any:
        if is_allowed():
            return function(*args, **kwargs)
        try:
            allow(True)  # inside the `try`, so that Ctrl-C can't leave it on
            return function(*args, **kwargs)
        finally:
            allow(False)

    return cast(_Function, allowing)


@contextmanager
def waiting_for_compiler(device_id: str) -> Iterator[None]:
    """Mark a block in which the program waits for a compiler. The core does so around `Runtime.compile`.

    Once such waits add up to two seconds, a terminal is told why the program is slow.
    """
    global disturbed
    try:
        with notice_if_slow(device_id):
            yield
    finally:
        disturbed += 1


@contextmanager
def notice_if_slow(device_id: str) -> Iterator[None]:
    global _waited
    if _told or this_thread.silent or not _is_watched():
        yield
        return
    start = time.monotonic()
    timer = threading.Timer(max(_QUIET_SECONDS - _waited, _LEAST_WAIT), _tell, [device_id])
    timer.daemon = this_thread.silent = True
    try:
        with suppress(RuntimeError):  # Python is exiting, or the system allows no more threads
            timer.start()
        yield
    finally:
        this_thread.silent = False
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if (seconds := time.monotonic() - start) > _LEAST_WAIT:
            _waited += seconds


def _is_watched() -> bool:
    with suppress(AttributeError, OSError, ValueError):  # standard error may be None or closed
        return sys.stderr.isatty()
    return False


def _tell(device_id: str) -> None:
    global _told
    told, _told = _told, True
    if not told:
        with suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(
                f"Kernelbay is compiling kernels for {device_id}. `kernelbay warm` does that ahead of time.\n"
            )
