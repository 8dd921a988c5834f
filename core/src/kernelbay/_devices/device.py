"""A device as users hold it, and the functions that find one."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, get_args

import numpy.typing as npt

from kernelbay._base.checks import one_of
from kernelbay._base.context import ambient_spec, recording
from kernelbay._base.dtypes import canonical
from kernelbay._base.errors import DeviceNotFoundError
from kernelbay._base.lifecycle import when_stale
from kernelbay._contract.devices import Capabilities
from kernelbay._contract.runtime import Priority
from kernelbay._devices import listing
from kernelbay._devices.buffer import Buffer, allocate_buffer
from kernelbay._devices.compiled import CompiledKernel, compile_kernel
from kernelbay._devices.listing import BackendStatus as BackendStatus
from kernelbay._devices.stream import Stream
from kernelbay._registry import routes, specs
from kernelbay._registry.inventory import inventory
from kernelbay._registry.lookup import OpName, declaration
from kernelbay._registry.records import DeviceRecord
from kernelbay._runtime import background, sessions
from kernelbay._runtime.memory.pool import MemoryStats
from kernelbay._runtime.session import Session


class Device:
    """One device of one backend. Reading its properties loads no driver; it opens on first use.

    >>> kb.device("cpu").supports("matmul", "float32")
    True
    """

    __slots__ = ("_id", "_of_array", "_record")

    def __init__(self, record: DeviceRecord, _of_array: bool = False) -> None:
        self._record = record
        self._id = record.info.id
        self._of_array = _of_array

    @property
    def id(self) -> str:
        """`backend:index`, which is also a spec for this device."""
        return self._id

    @property
    def backend(self) -> str:
        return self._record.info.backend

    @property
    def index(self) -> int:
        return self._record.info.index

    @property
    def name(self) -> str:
        return self._record.info.name

    @property
    def vendor(self) -> str:
        return self._record.info.vendor

    @property
    def kind(self) -> str:
        """`"cpu"`, `"gpu"` or `"accelerator"`."""
        return self._record.info.kind

    @property
    def uid(self) -> str:
        """Equal for two devices that are one piece of hardware."""
        return self._record.info.uid

    @property
    def total_memory(self) -> int:
        return self._record.info.total_memory

    @property
    def capabilities(self) -> Capabilities:
        return self._record.capabilities

    def supports(self, op: OpName, dtype: npt.DTypeLike | None = None) -> bool:
        """Say whether the device runs an op, given as its function or its name, without a fallback."""
        declared, wanted = declaration(op), None if dtype is None else canonical(dtype)
        record = next((other for other in inventory.devices() if other.info.id == self._id), self._record)
        return routes.supports(declared, wanted, record)

    def memory(self) -> MemoryStats:
        """Return `total`, `free`, `in_use`, `cached`, `peak`, `allocations` and `active`."""
        return self._open().pool.stats()

    def alloc(self, nbytes: int, *, zero: bool = False, alignment: int | None = None) -> Buffer:
        """Return raw memory, or raise `OutOfMemoryError`."""
        return allocate_buffer(self._open(), nbytes, zero=zero, alignment=alignment)

    def stream(self, priority: Priority = "normal") -> Stream:
        """Return a new stream of priority `"low"`, `"normal"` or `"high"`."""
        one_of("priority", priority, get_args(Priority))
        return Stream(self, self._open().new_queue(priority), priority)

    def compile(
        self,
        source: str | Callable[..., Any],
        name: str | None = None,
        *,
        language: str | None = None,
        options: Sequence[str] = (),
    ) -> CompiledKernel:
        """Compile the kernel `name`, or the only one in `source`. Raises `CompileError`.

        `language` is one of `capabilities.languages`, by default the first.
        """
        return compile_kernel(self._open(), source, name, language, options)

    def synchronize(self) -> None:
        """Wait for the work on all streams, and raise a failure in it that was not raised yet."""
        if sessions.existing(self._id) is not None or sessions.unusable(self._record):
            session = self._open()
            session.drain()
            session.driver.raise_unseen()

    def close(self) -> None:
        """Wait for work and release the device. It reopens on use, but its arrays are gone."""
        background.cancel(self._record.plugin)  # it may be about to open
        if (session := sessions.existing(self._id)) is not None:
            session.close()

    def _open(self) -> Session:
        return sessions.open_device(self._record)

    def __eq__(self, other: object) -> bool:
        return self._id == other._id if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._id)

    def __reduce__(self) -> Any:
        return device, (self._id,)

    def __str__(self) -> str:
        return self._id

    def __repr__(self) -> str:
        return f"<Device {self._id} {self.name!r} ({self.kind}, {self.total_memory / 2**30:.1f} GiB)>"

    def _repr_html_(self) -> str:
        return listing.of_device(self._record).html()


Spec: TypeAlias = Device | str


class _Listing(list[Any]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str | None:
        if self and all(isinstance(item, Device) for item in self):
            return listing.of_devices(item._record for item in self).html()
        if self and all(isinstance(item, BackendStatus) for item in self):
            return listing.of_backends(self).html()
        return None

    def __reduce_ex__(self, protocol: object) -> Any:
        return list, (list(self),)


def spec_text(spec: Spec) -> str:
    if not isinstance(spec, Device | str):
        raise TypeError(f"a device spec is a Device or a string such as 'cpu', not {type(spec).__name__}")
    return str(spec)


def devices(spec: Spec | None = None) -> list[Device]:
    """Return the devices that match `spec`, best first. With no match, the list is empty.

    >>> kb.device("cpu") in kb.devices("gpu,cpu")
    True
    """
    text = "auto" if spec is None else spec_text(spec)
    inventory.notice_variables()
    return _Listing(map(Device, specs.select(text, inventory.devices())))


def device(spec: Spec) -> Device:
    """Return the best match, or raise `DeviceNotFoundError` saying what exists and what is missing.

    >>> kb.device("cpu").id
    'cpu:0'
    """
    text = spec_text(spec)
    inventory.notice_variables()
    return Device(inventory.find(text)[0])


def default_device(spec: Spec | None = None) -> Device:
    """Return the best usable match of `spec`, or of what the enclosing block or the environment says.

    A new Array goes there if the device holds its dtype. Asking opens nothing, and names no device.
    Inside a fused function, the default is the device of that call.
    """
    if spec is None and (traced := recording.get()) is not None and traced.makes_arrays():
        found: Device = traced.device()
        return found
    matching = _matching(ambient_spec() if spec is None else spec_text(spec))
    for record in matching:
        if not sessions.unusable(record):
            return Device(record)
    return Device(matching[0])


@functools.lru_cache(64)
def _matching(spec: str) -> list[DeviceRecord]:
    """A library asks for the default device with each array that it makes."""
    return inventory.find_best(spec)


when_stale(_matching.cache_clear)


def best_device(
    op: OpName | None = None, *, dtype: npt.DTypeLike | None = None, min_memory: int = 0
) -> Device:
    """Return the best device that supports `op` and `dtype` and has `min_memory` bytes in total.

    >>> kb.best_device("fft", dtype="complex64").supports("fft")
    True
    """
    name, wanted = None if op is None else declaration(op).name, None if dtype is None else canonical(dtype)
    least = min_memory if isinstance(min_memory, float) else operator.index(min_memory)
    inventory.notice_variables()
    refusals = []
    for record in inventory.find("auto"):
        candidate = Device(record)
        if reason := sessions.unusable(record):
            refusals.append(reason)
        elif wanted is not None and wanted not in record.capabilities.dtypes:
            refusals.append(f"{candidate} has no {wanted}")
        elif op is not None and not candidate.supports(op, wanted):
            refusals.append(f"{candidate} has no {name}" + ("" if wanted is None else f" for {wanted}"))
        elif candidate.total_memory < least:
            refusals.append(f"{candidate} has only {candidate.total_memory:,} bytes")
        else:
            return candidate
    raise DeviceNotFoundError(f"No device fits: {'; '.join(refusals)}.")


def backends() -> list[BackendStatus]:
    """Return each plugin's `name`, `version`, whether it is `available`, and the `reason` and `fix`.

    >>> "cpu" in [backend.name for backend in kb.backends() if backend.available]
    True
    """
    inventory.notice_variables()
    return _Listing(
        BackendStatus(p.name, p.version, p.available, p.reason, p.fix) for p in inventory.plugins()
    )
