"""One device from its opening to its closing."""

import weakref

from kernelbay._base import compiles
from kernelbay._base.context import stream_scope
from kernelbay._base.errors import LaunchError
from kernelbay._base.lifecycle import announce_stale, fork_safe_lock
from kernelbay._contract.host import HostRuntime
from kernelbay._contract.runtime import Priority, Runtime
from kernelbay._registry.records import DeviceRecord
from kernelbay._runtime import background, timeline
from kernelbay._runtime.driver import Driver
from kernelbay._runtime.memory.pool import Pool
from kernelbay._runtime.queues.base import Action, InlineQueue, Queue
from kernelbay._runtime.queues.callbacks import CallbackQueue, inside_callback
from kernelbay._runtime.queues.driver import DriverQueue
from kernelbay._runtime.queues.fences import Fence
from kernelbay._runtime.queues.worker import WorkerQueue

_BUSY_BEFORE_POLLING = 32
_MEMORY_METHODS = ("allocate", "operand", "upload", "download", "copy", "zero")


class Session:
    def __init__(self, record: DeviceRecord, runtime: Runtime) -> None:
        self.record = record
        self.id = record.info.id
        self.runtime = runtime
        self.asynchronous = record.capabilities.asynchronous
        self.direct = (
            isinstance(runtime, HostRuntime) and record.capabilities.unified_memory and not self.asynchronous
        )
        """Whether kernels can run straight on the caller's NumPy arrays."""
        self.plain = self.direct and all(
            getattr(type(runtime), name) is getattr(HostRuntime, name) for name in _MEMORY_METHODS
        )
        """Whether it also leaves its memory to `HostRuntime`, so that the core may use NumPy on that."""
        self.named = False
        """Whether the program has named this device for an Array. It then holds for all of its Arrays."""
        self.driver = driver = Driver(self.id, runtime, asynchronous=self.asynchronous)
        self.check_open, self.translate, self.driving = driver.check_open, driver.translate, driver.driving
        self.queues: weakref.WeakSet[Queue] = weakref.WeakSet()
        self._lock = fork_safe_lock()
        self.pool = Pool(driver, record.info.total_memory, record.capabilities)
        self.default: Queue = self.new_queue("normal") if self.asynchronous else InlineQueue(driver)
        # Downloads have a queue of their own, so that they wait for their data and for nothing else.
        self.downloads: Queue = self.new_queue("normal") if self.asynchronous else self.default
        timeline.download_queues[id(driver)] = self.downloads
        runtime._observe_compiles(self._observed)

    def _observed(self, name: str, build: Action) -> Action:
        return timeline.timed(self.default, name, "compile", 0, compiles.notice_if_slow(self.id)(build))

    @property
    def closed(self) -> str | None:
        """Why the device can't be used any more."""
        return self.driver.closed

    def note_named(self) -> None:
        if not self.named:
            self.named = True
            announce_stale()

    def new_queue(self, priority: Priority) -> Queue:
        self.check_open()
        if len(self.driver.busy) > _BUSY_BEFORE_POLLING:
            for queue in list(self.driver.busy):
                queue.poll(Fence(queue, queue.submitted))
        queue = DriverQueue(self.driver, priority) if self.asynchronous else WorkerQueue(self.driver)
        with self._lock:
            self.queues.add(queue)
        return queue

    def new_callback_queue(self) -> CallbackQueue:
        queue = CallbackQueue(self.driver)
        with self._lock:
            self.queues.add(queue)
        return queue

    def current_queue(self) -> Queue:
        """Return the queue of the innermost `with stream` on this device, or the default one."""
        entered = stream_scope.get()
        while entered is not None:
            queue: Queue = entered.queue
            if queue.driver is self.driver:
                return queue
            entered = entered.outer
        return self.default

    def all_queues(self) -> list[Queue]:
        with self._lock:
            return [self.default, *self.queues]

    def has_work(self) -> bool:
        return any(queue.completed < queue.submitted for queue in self.all_queues())

    def drain(self) -> None:
        """Wait for the callbacks so far, and for the work so far, theirs included."""
        if not inside_callback():
            for queue in self.all_queues():
                if isinstance(queue, CallbackQueue):
                    queue.wait(Fence(queue, queue.submitted), None)
        for queue in self.all_queues():
            if not isinstance(queue, CallbackQueue):
                queue.wait(Fence(queue, queue.submitted), None)

    def close(self) -> None:
        self.drain()  # first, so that Ctrl-C during a long wait leaves the device open
        background.cancel(self.record.plugin)
        with self._lock:
            if self.closed is not None:
                return
            self.driver.closed = f"{self.id} was closed, and its arrays and streams with it. Make them anew."
            queues = list(self.queues)
        announce_stale()
        for queue in queues:
            with queue.lock:  # waits for a thread that found the device open and is still queueing work
                pass
        self.drain()
        timeline.resolve_spans(self.driver)
        self.pool.close()
        if self.driver.loss is None:
            with self.driving(LaunchError, "closing"):
                self.runtime.close()
        self.driver.raise_unseen()

    def after_fork(self) -> None:
        self.driver.after_fork()
        self.pool.after_fork()
        for queue in list(self.queues):
            queue.after_fork()
