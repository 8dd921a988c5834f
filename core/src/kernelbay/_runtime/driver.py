"""All that queues and the memory pool know of a device: its runtime, and whether that still works."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kernelbay._base.errors import DeviceClosedError, FunctionError, KernelbayError, translate
from kernelbay._base.lifecycle import announce_stale, fork_safe_lock
from kernelbay._contract.runtime import Runtime


class Failure:
    """An error in queued work, shared by everything that depended on that work."""

    __slots__ = ("error", "seen")

    def __init__(self, error: KernelbayError) -> None:
        self.error = error
        self.seen = False

    def report(self) -> KernelbayError:
        """Return a copy to raise. A traceback on the stored error would keep the waiter's arrays alive."""
        self.seen = True
        error = type(self.error).__new__(type(self.error))
        error.args = self.error.args
        vars(error).update(vars(self.error))
        error.__cause__ = self.error.__cause__
        return error


class Driver:
    def __init__(self, device_id: str, runtime: Runtime, *, asynchronous: bool) -> None:
        self.id = device_id
        self.runtime = runtime
        self.asynchronous = asynchronous
        self.closed: str | None = None
        """Why the device can't be used any more."""
        self.loss: Failure | None = None
        """Set once the runtime must not be called again."""
        self.has_failed = False
        self.busy: set[Any] = set()
        """The queues that may have work. This keeps them alive after the user has dropped their streams."""
        self.constants: dict[tuple[object, bytes], Any] = {}
        """Small uploaded operands, by queue and content, so that no queue waits for another's upload."""
        self._unseen: list[tuple[object, int, Failure]] = []
        self._lock = fork_safe_lock()

    def check_open(self) -> None:
        if self.closed is not None:
            raise DeviceClosedError(self.closed)

    def abandon(self, reason: str) -> None:
        """Close without calling the runtime, whose device is lost or belongs to the parent process."""
        loss = Failure(DeviceClosedError(reason))
        loss.seen = True
        self.loss, self.closed = loss, reason
        announce_stale()

    def translate(self, error: Exception, kind: type[KernelbayError], doing: str) -> KernelbayError:
        """Return what the user sees of a plugin's error. That of a function is raised as it was."""
        if isinstance(error, FunctionError):
            raise error.original from error.original.__cause__
        translated = translate(error, kind, doing, self.id)
        if isinstance(translated, DeviceClosedError) and self.closed is None:
            self.abandon(str(translated))
        return translated

    @contextmanager
    def driving(self, kind: type[KernelbayError], doing: str) -> Iterator[None]:
        """Translate what the runtime raises within the block."""
        try:
            yield
        except Exception as error:
            raise self.translate(error, kind, doing)  # noqa: B904 (it sets the cause)

    def note_failure(self, queue: object, number: int, failure: Failure) -> None:
        with self._lock:
            self.has_failed = True
            self._unseen = [entry for entry in self._unseen if not entry[2].seen]
            if not failure.seen and not any(q is queue and f is failure for q, _, f in self._unseen):
                self._unseen.append((queue, number, failure))

    def unseen_failures(self, queue: object = None, up_to: int = 0) -> list[Failure]:
        """Return the failures that nobody was told of: all, or those of one queue up to a fence's number."""
        return [
            failure
            for failed_queue, number, failure in self._unseen
            if not failure.seen and (queue is None or (failed_queue is queue and number <= up_to))
        ]

    def raise_unseen(self, queue: object = None, up_to: int = 0) -> None:
        if failures := list(dict.fromkeys(self.unseen_failures(queue, up_to))):
            first, *others = [failure.report() for failure in failures]
            for other in others:
                first.add_note(f"Later work failed too: {other}")
            raise first

    def after_fork(self) -> None:
        self._unseen = []  # the parent reports its own failures
