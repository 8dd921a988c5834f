"""A stream of a synchronous runtime: a thread that exists while there is work."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelbay._base.errors import DeviceClosedError, FunctionError, LaunchError, translate
from kernelbay._base.interrupts import InterruptSafeCondition
from kernelbay._runtime.driver import Driver, Failure
from kernelbay._runtime.queues.base import Action, Queue, on_worker
from kernelbay._runtime.queues.fences import Fence, Resource

_IDLE_TIMEOUT = 0.25
_WAIT_SLICE = 0.1
"""Waits are cut into slices, because on some platforms Ctrl-C can't interrupt a wait for a lock."""


class _Job(NamedTuple):
    fence: Fence
    name: str
    action: Action | None
    operands: Sequence[Any]
    hazards: Sequence[Fence]
    sources: Sequence[Fence]
    """The work that wrote the inputs. If that failed, so does this."""


class WorkerQueue(Queue):
    deferred = True

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self._jobs: deque[_Job] = deque()
        self._changed = InterruptSafeCondition(self.lock)
        self._worker: threading.Thread | None = None

    def run(
        self,
        name: str,
        action: Action,
        operands: Sequence[Any],
        reads: Sequence[Resource],
        writes: Sequence[Resource],
    ) -> None:
        hazards = self._hazards(reads, writes)
        sources = [block.writer for block in reads if block.writer is not None]
        with self.lock:
            self.driver.check_open()
            self._push(_Job(self._issue(reads, writes), name, action, operands, hazards, sources))

    def record(self) -> Fence:
        return self._push_marker(())

    def order_after(self, fence: Fence) -> None:
        self._push_marker((fence,))

    def _push_marker(self, hazards: Sequence[Fence]) -> Fence:
        with self.lock:
            fence = self._issue()
            self._push(_Job(fence, "waiting", None, (), hazards, ()))
            return fence

    def _push(self, job: _Job) -> None:
        self.driver.busy.add(self)
        self._jobs.append(job)
        self._wake_worker()

    def _wake_worker(self) -> None:
        """Wake the worker, or start one. The caller holds the lock."""
        if self._worker is None:
            worker = threading.Thread(target=self._work, name="kernelbay-stream", daemon=True)
            worker.start()
            self._worker = worker
        self._changed.notify_all()

    def _work(self) -> None:
        on_worker.set(True)
        while True:
            with self.lock:
                if self._worker is not threading.current_thread():  # Ctrl-C interrupted this thread's start
                    return
                if not self._changed.wait_for(lambda: self._jobs, _IDLE_TIMEOUT):
                    self._worker = None
                    return
            number = self._perform(self._jobs[0])
            with self.lock:
                self._jobs.popleft()
                self.completed = number
                self._changed.notify_all()
            self._note_idle()

    def _perform(self, job: _Job) -> int:
        fence = job.fence
        for hazard in job.hazards:
            hazard.queue.wait(hazard, None)
        fence.failure = next((source.failure for source in job.sources if source.failure), None)
        if job.action is None:
            fence.event = time.perf_counter()
        elif fence.failure is None:
            try:
                job.action(None, *job.operands)
            except FunctionError as error:
                fence.failure = Failure(translate(error.original, LaunchError, job.name, self.driver.id))
            except Exception as error:
                fence.failure = Failure(self.driver.translate(error, LaunchError, job.name))
            except BaseException as error:
                fence.failure = Failure(LaunchError(f"{job.name} raised {error!r} on {self.driver.id}"))
        if fence.failure is not None:
            self.driver.note_failure(self, fence.number, fence.failure)
        return fence.number

    def poll(self, fence: Fence) -> bool:
        if not fence.passed and (self._worker is None or not self._jobs):
            with self.lock:  # Ctrl-C can leave a fence without its job, or a job without a worker
                if self._jobs:
                    self._wake_worker()
                else:
                    self.completed = self.submitted
        return fence.passed

    def wait(self, fence: Fence, timeout: float | None) -> None:
        if fence.passed:
            return
        deadline = None if timeout is None else time.monotonic() + timeout
        with self.lock:
            while not self.poll(fence):
                left = _WAIT_SLICE if deadline is None else deadline - time.monotonic()
                if timeout is not None and left <= 0:
                    raise self._timed_out(timeout)
                self._changed.wait(min(left, _WAIT_SLICE))

    def after_fork(self) -> None:
        failure = Failure(
            DeviceClosedError(
                f"this work was still queued on {self.driver.id} when the process forked. Synchronize "
                "before forking, or start processes with the 'spawn' method."
            )
        )
        for job in self._jobs:
            job.fence.failure, job.fence.event = failure, time.perf_counter()
        self._jobs.clear()
        self.completed = self.submitted
        self._changed, self._worker = InterruptSafeCondition(self.lock), None
