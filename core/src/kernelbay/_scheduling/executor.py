"""A `concurrent.futures.Executor` for one device, with priorities, batching and memory admission."""

import concurrent.futures
import sys
import threading
import time
import weakref
from collections.abc import Callable
from queue import Full
from typing import Any, TypeVar

from kernelbay._base.checks import at_least_one, one_of
from kernelbay._base.context import ambient_spec
from kernelbay._base.errors import DeviceClosedError, KernelbayError, OutOfMemoryError
from kernelbay._base.interrupts import InterruptSafeCondition
from kernelbay._base.lifecycle import after_fork, at_exit
from kernelbay._contract.ops import PRIORITIES
from kernelbay._devices.control import before_shutdown
from kernelbay._devices.device import Spec, default_device, spec_text
from kernelbay._dispatch.dry_run import bind, is_op
from kernelbay._scheduling import batching
from kernelbay._scheduling.backlog import Backlog
from kernelbay._scheduling.counters import Counters, ExecutorStats
from kernelbay._scheduling.task import USUAL, Task, Work, unseen_failures
from kernelbay._scheduling.worker import Worker

T = TypeVar("T")

_IDLE_TIMEOUT = 1.0
_TINY_SECONDS = 2e-5
"""About the cost of taking a task off the queue. Calls this short are taken together, and run in turn."""
_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


class Executor(concurrent.futures.Executor):
    """Runs ops, or functions that call ops, on up to `streams` threads with a stream each.

    Args:
        device: where tasks run unless their arguments say otherwise; by default the current device.
        batch_size: the most queued calls of one op that share a launch.
        max_pending: beyond this many waiting tasks, `submit` raises `queue.Full`.
        memory_limit: tasks run side by side only while their `nbytes` add up to no more than this.

    >>> with kb.Executor() as executor:
    ...     executor.submit(kb.add, [1, 2], 1).result()
    array([2, 3])
    """

    def __init__(
        self,
        device: Spec | None = None,
        *,
        streams: int = 4,
        batch_size: int = 8,
        max_pending: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._most_threads = at_least_one("streams", streams)
        self._batch_size = at_least_one("batch_size", batch_size)
        self._max_pending = None if max_pending is None else at_least_one("max_pending", max_pending)
        self._memory_limit = None if memory_limit is None else at_least_one("memory_limit", memory_limit)
        self._device = default_device(device)
        self._spec = None if device is None else f"{self._device},{spec_text(device)}"
        self._shut_down = False
        self._reset()
        _executors.add(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._work_ready = InterruptSafeCondition(self._lock)
        self._all_done = InterruptSafeCondition(self._lock)
        self._backlog, self._counters = Backlog(), Counters()
        self._threads: set[threading.Thread] = set()
        self._idle_threads = 0
        self._running: set[Task[Any]] = set()
        self._running_bytes = 0
        self._running_alone = False
        self._taken = 0
        """Tasks that are running or calling back. Only workers change this, and Ctrl-C never reaches them."""

    @property
    def _unfinished(self) -> int:
        return self._backlog.length + self._taken

    # Submitting

    def submit(  # type: ignore[override]  # it takes a priority too
        self, fn: Callable[..., T], /, *args: Any, priority: str = USUAL, **kwargs: Any
    ) -> Task[T]:
        """Queue `fn(*args, **kwargs)` at `"low"`, `"normal"`, `"high"` or `"critical"` priority.

        It runs in this thread's context. Tasks are unordered, and their inputs must stay unchanged
        until they are done.
        """
        return self._submit(
            Work(fn, args, kwargs), priority, self._spec or f"{self._device.id},{ambient_spec()}"
        )

    def _submit(self, work: Work, priority: str, spec: str) -> Task[Any]:
        if not callable(work.fn):
            raise TypeError(f"a task needs a function, not {type(work.fn).__name__}")
        work.spec = spec
        task = self._describe(work, priority)
        too_large = self._memory_limit is not None and task.nbytes > self._memory_limit
        with self._lock:
            if self._shut_down:
                raise RuntimeError("this executor has been shut down")
            if too_large:
                self._counters.failed += 1
            elif self._max_pending is not None and self._backlog.length >= self._max_pending:
                raise Full(f"{self._max_pending} tasks are already waiting for {self._device}")
            else:
                self._wake_a_thread()
                self._backlog.add(task, work.batch_key)
                return task
        task._work = None
        task._fail(
            OutOfMemoryError(
                f"{task.name} needs {task.nbytes:,} bytes on {task.device}, but the executor's "
                f"memory_limit is {self._memory_limit:,}. Raise the limit, or work in smaller pieces."
            )
        )
        return task

    def _describe(self, work: Work, priority: str) -> Task[Any]:
        bound = None
        if is_op(work.fn):
            try:
                bound = bind(work.fn, work.args, work.kwargs)
                forecast = bound.signature.forecast(work.spec)
            except (ArithmeticError, KernelbayError, LookupError, TypeError, ValueError):
                bound = None  # running it will raise this again, as the task's own failure
        if priority is USUAL:
            priority = bound.signature.op._traits.priority if bound else "normal"
        task: Task[Any] = Task(work, self._device, one_of("priority", priority, PRIORITIES), self._cancel)
        if bound is None:
            task.nbytes = sum(_bytes_of(value) for value in (*work.args, *work.kwargs.values()))
            return task
        task.device, task.estimated_seconds, task.nbytes = forecast
        signature = bound.signature
        work.exclusive = signature.exclusive
        work.on_host = signature.resident is None and signature.op._traits.version_for is None
        if self._batch_size > 1 and batching.worthwhile(work.fn, signature, task.device._record):
            work.batch_key, work.bound = (signature.batch_key, task.device.id), bound
        elif work.on_host and forecast.seconds < _TINY_SECONDS:
            work.batch_key = signature
        return task

    def _wake_a_thread(self) -> None:
        if self._idle_threads:
            self._work_ready.notify()
        if self._backlog.length >= self._idle_threads and len(self._threads) < self._most_threads:
            thread = threading.Thread(target=self._serve, name="kernelbay-executor", daemon=True)
            thread.start()
            self._threads.add(thread)

    def _cancel(self, tasks: list[Task[Any]]) -> int:
        """Cancel those of `tasks` that are still waiting, and return how many they were."""
        try:
            return self._withdraw(tasks)
        except BaseException:  # Ctrl-C must not leave a task that is neither waiting nor cancelled
            self._withdraw(tasks)
            raise

    def _withdraw(self, tasks: list[Task[Any]]) -> int:
        with self._lock:
            before = self._backlog.length
            try:
                for task in tasks:
                    self._backlog.remove(task)
            finally:
                count = before - self._backlog.length
                self._counters.cancelled += count
            if count:
                self._work_ready.notify_all()  # one of them may have kept the others waiting
                self._all_done.notify_all()
        for task in tasks:
            task._mark_cancelled()
        return count

    # Running

    def _serve(self) -> None:
        with self._lock:
            if threading.current_thread() not in self._threads:  # Ctrl-C interrupted this thread's start
                return
        worker, finished = Worker(self._device), 0
        while batch := self._next_batch(finished):
            finished = len(batch)
            self._run(worker, batch)
            del batch  # an idle thread must not keep results alive

    def _next_batch(self, finished: int) -> list[Task[Any]]:
        with self._lock:
            self._taken -= finished
            if not self._taken and not self._backlog.length:
                self._all_done.notify_all()
            while not (batch := self._admit()):
                if not self._backlog.length and self._shut_down:
                    break
                self._idle_threads += 1
                woken = self._work_ready.wait(_IDLE_TIMEOUT)
                self._idle_threads -= 1
                if not woken and not self._backlog.length:
                    break
            if not batch:
                self._threads.discard(threading.current_thread())
            return batch

    def _admit(self) -> list[Task[Any]]:
        """Take the next batch if it may start. Nothing overtakes one that may not, or it could starve."""
        backlog = self._backlog
        if not backlog.length or self._running_alone:
            return []
        head, most = backlog.head(), self._batch_size
        assert head._work is not None
        if self._memory_limit is not None and head.nbytes:
            most = min(most, (self._memory_limit - self._running_bytes) // head.nbytes)
        if most < 1 or (head._work.exclusive and self._running):
            return []
        self._counters.batches += 1
        self._counters.waiting += backlog.length
        batch = backlog.take(head, most)
        self._taken += len(batch)
        for task in batch:
            task.set_running_or_notify_cancel()
        self._running.update(batch)
        self._running_bytes += head.nbytes * len(batch)
        self._running_alone = head._work.exclusive
        return batch

    def _run(self, worker: Worker, batch: list[Task[Any]]) -> None:
        start = time.perf_counter()
        outcomes, launches = worker.run(batch)
        failed = len([error for _, error in outcomes if error is not None])
        with self._lock:  # before the results, so that whoever has waited for them sees the statistics add up
            counters = self._counters
            counters.completed += len(batch) - failed
            counters.failed += failed
            counters.launches += launches
            counters.busy_seconds += time.perf_counter() - start
            self._running.difference_update(batch)
            self._running_bytes -= batch[0].nbytes * len(batch)
            self._running_alone = False
            if self._idle_threads and self._backlog.length:
                self._work_ready.notify_all()
        for task, (result, error) in zip(batch, outcomes, strict=True):
            task._work = None
            if error is None:
                task.set_result(result)
            else:
                task._fail(error)

    # Statistics and shutdown

    def pending(self, priority: str | None = None) -> int:
        """Return how many tasks have not started: all, or those of one priority."""
        with self._lock:
            return self._backlog.count(one_of("priority", priority, (*PRIORITIES, None)))

    def cancel_pending(self) -> int:
        """Cancel the tasks that have not started, and return how many there were."""
        with self._lock:
            waiting = self._backlog.tasks()
        return self._cancel(waiting)

    def stats(self, reset: bool = False) -> ExecutorStats:
        """Return the counts since the start or the last reset."""
        with self._lock:
            stats = self._counters.stats()
            if reset:
                self._counters = Counters()
            return stats

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more tasks, and wait for those that were submitted."""
        with self._lock:
            self._shut_down = True
            self._work_ready.notify_all()
        if cancel_futures:
            self.cancel_pending()
        if wait:
            self._drain()

    def _drain(self) -> None:
        with self._lock:
            if threading.current_thread() not in self._threads:  # a task would wait for itself
                while self._unfinished:
                    self._all_done.wait(_IDLE_TIMEOUT)

    def __repr__(self) -> str:
        return f"<Executor on {self._device}, {self._backlog.length} pending>"


def _bytes_of(value: Any) -> int:
    nbytes = getattr(value, "nbytes", 0)
    return nbytes if isinstance(nbytes, int) else 0


def _is_busy(executor: Executor) -> bool:
    with executor._lock:
        return executor._unfinished > 0 and threading.current_thread() not in executor._threads


def drain_all() -> bool:
    """Wait for every executor's tasks and for those that they submit. Returns whether there were any."""
    waited = False
    while busy := list(filter(_is_busy, list(_executors))):
        waited = True
        for executor in busy:
            executor._drain()
    return waited


def _print_unseen_failures() -> None:
    for message in list(unseen_failures.values()):
        print(f"kernelbay: a task failed and nothing asked for its result: {message}", file=sys.stderr)
    unseen_failures.clear()


before_shutdown.append(drain_all)
at_exit(drain_all, _print_unseen_failures)


@after_fork
def _carry_on_in_child() -> None:
    unseen_failures.clear()
    for executor in list(_executors):
        orphans = [*executor._backlog.tasks(), *executor._running]
        executor._reset()
        for task in orphans:
            task._abandon(
                DeviceClosedError("this task belongs to the parent process. Use 'spawn', or submit it anew.")
            )
