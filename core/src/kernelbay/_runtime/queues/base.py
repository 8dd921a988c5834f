"""What all streams have in common, and the one that runs its work at once."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from kernelbay._base.errors import LaunchError
from kernelbay._runtime.driver import Driver
from kernelbay._runtime.queues.fences import Fence, QueueProgress, Resource

Action = Callable[..., object]

on_worker = ContextVar("kernelbay_on_worker", default=False)
"""Whether this code is a stream's own work, which would deadlock if it waited for work queued after it."""

_SHORTEST_SLEEP, _LONGEST_SLEEP = 1e-5, 5e-3


def poll_interval(waited: float) -> float:
    """Return how long to sleep between two polls, so as to oversleep by a small share of the wait."""
    return min(max(waited / 32, _SHORTEST_SLEEP), _LONGEST_SLEEP)


class Queue(QueueProgress, ABC):
    """Runs actions in order, after the work on other queues that touched the same blocks."""

    deferred = False
    """Whether an action is called after `run` has returned, so that host data must be copied for it."""
    inline = False

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self.id = 0
        """The id of its `Stream`, or 0 for the default stream."""
        self.handle: Any = None

    @abstractmethod
    def run(
        self,
        name: str,
        action: Action,
        operands: Sequence[Any],
        reads: Sequence[Resource],
        writes: Sequence[Resource],
    ) -> None:
        """Queue `action(handle, *operands)`. A block that is written only in part belongs in both lists."""

    @abstractmethod
    def record(self) -> Fence:
        """Return a fence, with an event, for the work queued so far."""

    @abstractmethod
    def order_after(self, fence: Fence) -> None:
        """Hold later work back until a fence of the same device has passed."""

    def after_fork(self) -> None:
        """Carry on in a forked child."""

    def _hazards(self, reads: Sequence[Resource], writes: Sequence[Resource]) -> list[Fence]:
        """Return the unfinished work on other queues that must end first."""
        hazards = []
        for block in reads:
            writer = block.writer
            if writer is not None and writer.queue is not self and not writer.passed:
                hazards.append(writer)
            block.prune()
        for block in writes:
            if block.uses:
                hazards += [fence for fence in block.pending() if fence.queue is not self]
                block.prune()
        return hazards

    def _issue(self, reads: Sequence[Resource] = (), writes: Sequence[Resource] = ()) -> Fence:
        """Take the next fence. The caller holds the lock."""
        fence = Fence(self, self.submitted + 1)
        self.submitted = fence.number
        for block in reads:
            block.uses[self] = fence
        for block in writes:
            block.uses[self] = block.writer = fence
            block.known = None
        return fence

    def _note_idle(self) -> None:
        if self.completed >= self.submitted:
            self.driver.busy.discard(self)
            if self.completed < self.submitted:  # another thread has just queued more
                self.driver.busy.add(self)

    def _timed_out(self, timeout: float) -> TimeoutError:
        return TimeoutError(f"work on {self.driver.id} did not finish within {timeout:g} s")


class InlineQueue(Queue):
    """The default stream of a synchronous device: the calling thread does the work."""

    inline = True

    def run(
        self,
        name: str,
        action: Action,
        operands: Sequence[Any],
        reads: Sequence[Resource],
        writes: Sequence[Resource],
    ) -> None:
        for block in reads:
            if block.writer is not None:
                block.writer.synchronize()
        for block in writes:
            if block.uses:
                block.wait_until_idle()
                block.writer = None
        try:
            action(None, *operands)
        except Exception as error:
            raise self.driver.translate(error, LaunchError, name)  # noqa: B904 (it sets the cause)
        finally:  # afterwards, since another thread may have looked at the contents meanwhile
            for block in writes:
                block.known = None

    def record(self) -> Fence:
        fence = Fence(self, 0)
        fence.event = time.perf_counter()
        return fence

    def order_after(self, fence: Fence) -> None:
        fence.queue.wait(fence, None)
