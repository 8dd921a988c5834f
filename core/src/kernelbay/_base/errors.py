"""The errors that are Kernelbay's own. Bad arguments raise Python's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class KernelbayError(Exception):
    """The base of every error that comes from a device or a backend."""


class BackendUnavailableError(KernelbayError):
    """A backend can't work on this machine. `reason` says why, and `fix` how to mend it."""

    def __init__(self, reason: str, fix: str | None = None) -> None:
        super().__init__(reason, fix)
        self.reason = reason
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.reason} (fix: {self.fix})" if self.fix else self.reason


class DeviceNotFoundError(KernelbayError):
    """No device matches a spec."""


class NotSupportedError(KernelbayError):
    """The device can't run this op, dtype or option."""


class OutOfMemoryError(KernelbayError, MemoryError):
    """The device has no room for an allocation."""

    def __new__(cls, *args: object) -> Self:
        # A queued failure is copied through `__new__`, and CPython refuses `MemoryError`'s for this class.
        return KernelbayError.__new__(cls, *args)


class CompileError(KernelbayError):
    """A kernel did not compile. `log` is the compiler's output, with the source's own line numbers."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message, log)
        self.log = log

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.log}".rstrip()


class LaunchError(KernelbayError):
    """A kernel or a transfer could not be started, or failed."""


class SyncError(KernelbayError):
    """The driver reported a failure while queued work was being waited for."""


class DeviceClosedError(KernelbayError):
    """The device was closed, was lost, or was opened before this process forked."""


class FunctionError(Exception):
    """Carries the error of a host version or a custom op out of a launch. The device is not at fault."""

    def __init__(self, original: Exception) -> None:
        super().__init__(original)
        self.original = original


def translate(error: Exception, kind: type[KernelbayError], doing: str, device: object) -> KernelbayError:
    """Return what the user sees of an exception that a plugin raised."""
    if isinstance(error, KernelbayError):
        return error
    translated: KernelbayError
    if isinstance(error, MemoryError):
        translated = OutOfMemoryError(
            f"{doing} ran out of memory on {device}. Free some arrays, or work in smaller pieces."
        )
    else:
        translated = kind(f"{doing} failed on {device}: {type(error).__name__}: {error}")
    translated.__cause__ = error
    return translated


@contextmanager
def translating(kind: type[KernelbayError], doing: str, device: object) -> Iterator[None]:
    """Apply `translate` to a block. Too slow for a warm call, which uses `try` instead."""
    try:
        yield
    except KernelbayError:
        raise
    except Exception as error:
        raise translate(error, kind, doing, device) from error
