"""A complete runtime for synchronous kernels over host memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelbay._base.dtypes import HostArray, canonical
from kernelbay._contract.kernels import ArraySpec, Call, Kernel, Launch
from kernelbay._contract.runtime import Region, Runtime

_CACHE_LINE = 64


def as_bytes(array: HostArray) -> HostArray:
    """View a contiguous array as flat uint8."""
    return array.reshape(-1).view(np.uint8)


def _bytes_of(region: Region) -> HostArray:
    memory: HostArray = region.memory
    return memory[region.offset : region.offset + region.nbytes]


class StandIn(NamedTuple):
    """What the core offers a `HostRuntime` for a call that need not wait for its kernel."""

    flops: Callable[[], float]
    """Returns the call's work, as its op declares it."""
    prepare: Callable[[], Launch | None]
    """Returns a launch of the op's host version or composition, or `None` if it has neither.

    Under `kb.accelerate` the launch may raise a `BaseException` instead, so that the original answers.
    """
    report: Callable[[bool], None]
    """Call it with `True` whenever any stand-in has answered, and with `False` when the kernel takes over."""


class HostRuntime(Runtime):
    """Memory is NumPy's, and kernels are handed NumPy arrays and finish before they return.

    With `capabilities.unified_memory`, kernels run straight on the caller's arrays.
    """

    survives_fork = True

    def prepare_with_stand_in(self, kernel: Kernel, call: Call, stand_in: StandIn) -> Launch:
        """Return a launch that a stand-in may answer until `kernel` is compiled. By default this waits."""
        return kernel.prepare(self, call)

    def allocate(self, nbytes: int) -> Any:
        alignment = self.capabilities.alignment or _CACHE_LINE
        padded = np.empty(nbytes + alignment, np.uint8)
        start = -padded.ctypes.data % alignment
        return padded[start : start + nbytes]

    def release(self, memory: Any) -> None:
        """NumPy frees the memory with its last reference."""

    def address(self, memory: Any) -> int | None:
        return int(memory.ctypes.data)

    def operand(self, region: Region, spec: ArraySpec) -> Any:
        return np.ndarray(spec.shape, spec.dtype, region.memory, region.offset)

    def upload(self, stream: Any, target: Region, data: HostArray) -> None:
        _bytes_of(target)[:] = data

    def download(self, stream: Any, source: Region, out: HostArray) -> None:
        out[:] = _bytes_of(source)

    def copy(self, stream: Any, target: Region, source: Region) -> None:
        _bytes_of(target)[:] = _bytes_of(source)

    def zero(self, stream: Any, target: Region) -> None:
        _bytes_of(target)[:] = 0

    def export(self, stream: Any, region: Region, spec: ArraySpec) -> Any:
        return self.operand(region, spec)

    def adopt(self, stream: Any, source: Any) -> tuple[Region, ArraySpec]:
        array = np.require(np.from_dlpack(source), requirements=["C", "A"])
        return Region(as_bytes(array), 0, array.nbytes), ArraySpec(array.shape, canonical(array.dtype))
