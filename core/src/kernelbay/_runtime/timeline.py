"""Times actions for the profiler, by the device's own events where it has them."""

import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from kernelbay._base import compiles
from kernelbay._base.context import stream_scope
from kernelbay._base.errors import KernelbayError
from kernelbay._base.lifecycle import after_fork
from kernelbay._runtime.driver import Driver
from kernelbay._runtime.queues.base import Action, Queue
from kernelbay._runtime.queues.fences import Fence

Kind = Literal["kernel", "transfer", "compile"]


@dataclass
class Span:
    """`start` and `end` are `perf_counter` times, or fences until `resolve` has asked the device."""

    name: str
    kind: Kind
    device: str
    stream: int
    nbytes: int
    start: Any
    end: Any
    anchor: tuple[Fence, float] | None
    route: str | None

    def resolve(self) -> bool:
        """Wait for the work and read the clock. Returns whether the times are known."""
        start, end = self.start, self.end
        if not isinstance(end, Fence):
            return end is not None
        try:
            end.queue.wait(end, None)
            if self.anchor is not None and end.queue.failure_of(end) is None:
                anchor, host_time = self.anchor
                began = host_time + end.queue.elapsed(anchor, start)
                self.start, self.end = began, began + end.queue.elapsed(start, end)
                return True
        except KernelbayError:  # whoever waits for the result is told; the profile merely lacks it
            pass
        self.start = self.end = None
        return False


recorders: list[list[Span]] = []
"""One list for each profile that is running."""
_anchors: "weakref.WeakKeyDictionary[Driver, tuple[Fence, float]]" = weakref.WeakKeyDictionary()
# The key is the driver's id, because the driver itself refers to the queue and would keep it alive.
download_queues: "weakref.WeakValueDictionary[int, Queue]" = weakref.WeakValueDictionary()
"""A device's clock is read on its queue for downloads, where an event waits for no kernel."""
after_fork(recorders.clear)


def timed(
    queue: Queue,
    name: str,
    kind: Kind,
    nbytes: int,
    action: Action,
    *,
    route: str | None = None,
    shown_as: str | None = None,
) -> Action:
    """Return `action`, which `queue` will run, wrapped if a profile is running.

    With `route`, it is a function that the calling thread runs, and that may put work on `queue`. A function
    that `queue` runs as it would a kernel names its route in `shown_as`.
    """
    if not recorders:
        return action
    driver, listeners, downloads = queue.driver, list(recorders), download_queues[id(queue.driver)]
    stream = _current_stream_id(driver) if queue is downloads else queue.id
    clock: Callable[[], Any] = time.perf_counter
    if route is not None or (driver.asynchronous and kind != "compile"):
        clock = queue.record
        if driver not in _anchors:  # ties the device's clock to the host's
            anchor = downloads.record()
            downloads.wait(anchor, None)
            _anchors.setdefault(driver, (anchor, time.perf_counter()))

    tie, taken = _anchors.get(driver), route or shown_as or ("kernel" if kind == "kernel" else None)

    def run(*arguments: Any) -> Any:
        start, stand_ins = clock(), compiles.this_thread.stand_ins
        result = action(*arguments)
        stood_in = route is None and compiles.this_thread.stand_ins != stand_ins
        span = Span(
            name, kind, driver.id, stream, nbytes, start, clock(), tie, "stand-in" if stood_in else taken
        )
        for spans in listeners:
            spans.append(span)
        return result

    return run


def _current_stream_id(driver: Driver) -> int:
    entered = stream_scope.get()
    while entered is not None and entered.queue.driver is not driver:
        entered = entered.outer
    return 0 if entered is None else int(entered.queue.id)


def forget_clocks() -> None:
    """Two clocks drift apart, so each profile ties them anew."""
    if not recorders:
        _anchors.clear()


def resolve_spans(driver: Driver) -> None:
    """Read the clock of a device that is about to close."""
    for spans in list(recorders):
        for span in list(spans):
            if span.device == driver.id:
                span.resolve()
    _anchors.pop(driver, None)
