"""An open Vulkan device: memory, transfers and events."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import slangpy as spy
from numpy.typing import NDArray

from kernelbay.plugin import Capabilities, DeviceInfo, Priority, Program, Region, Runtime
from kernelbay_vulkan import cache
from kernelbay_vulkan.commands import CommandQueue
from kernelbay_vulkan.compiler import Compiler, silence
from kernelbay_vulkan.devices import free_memory
from kernelbay_vulkan.importing import kept_in_children
from kernelbay_vulkan.loader import Adapter
from kernelbay_vulkan.program import VulkanProgram

# Transfers go in pieces, which bounds the staging memory and the time for which slangpy holds the GIL.
_PIECE = 4 << 20
_Event = tuple[int, Any]
"""The number of a submission, and the query pool that gets the time of its end."""


@dataclass(slots=True)
class Memory:
    buffer: Any
    address: int


class VulkanRuntime(Runtime):
    def __init__(self, device: DeviceInfo, capabilities: Capabilities, adapter: Adapter) -> None:
        super().__init__(device, capabilities)
        self._adapter, facts = adapter, adapter.facts
        luid = facts["deviceLUID"] + (0,) * 8 if facts["deviceLUIDValid"] else facts["deviceUUID"]
        with silence():
            self._gpu = spy.Device(
                type=spy.DeviceType.vulkan,
                adapter_luid=luid,
                enable_rhi_validation=False,
                enable_hot_reload=False,
                additional_vulkan_device_extensions=["VK_KHR_shader_float_controls2"],
                shader_cache_path=cache.folder(),
            )
        spy.pop_current_device()  # a program that uses slangpy itself keeps its own current device
        self._queue = CommandQueue(self._gpu, device.id)
        kept_in_children.add(self._queue)  # which lives as long as the runtime or any of its kernels
        self._compiler = Compiler(self._gpu, device.id, capabilities, facts)
        self._zeros = self._buffer(_PIECE, spy.MemoryType.device_local, spy.BufferUsage.unordered_access)
        self._queue.add(lambda encoder: encoder.clear_buffer(self._zeros))
        self._allocated = 0
        # Re-entrant, because the garbage collector may call `release` in the middle of `allocate`.
        self._allocated_lock = threading.RLock()

    def allocate(self, nbytes: int) -> Memory:
        # Drivers accept allocations beyond their memory, and then swap or lose the device.
        if nbytes > min(self.capabilities.max_buffer_size or 0, self.device.total_memory - self._allocated):
            raise MemoryError(f"{self.device.id} has no room for {nbytes} bytes")
        buffer = self._buffer(nbytes, spy.MemoryType.device_local, spy.BufferUsage.unordered_access)
        with self._allocated_lock:
            self._allocated += nbytes
        return Memory(buffer, buffer.device_address)

    def _buffer(self, nbytes: int, place: spy.MemoryType, usage: spy.BufferUsage) -> spy.Buffer:
        try:
            return self._gpu.create_buffer(size=nbytes, memory_type=place, usage=usage)
        except RuntimeError as error:
            self._queue.is_done(0)  # slangpy hides the cause, and this raises if the device is lost
            raise MemoryError(f"{self.device.id} has no room for {nbytes} bytes") from error

    def release(self, memory: Memory) -> None:
        with self._allocated_lock:
            self._allocated -= memory.buffer.size
        memory.buffer = None

    def memory(self) -> int | None:
        return free_memory(self._adapter)

    def address(self, memory: Memory) -> int:
        return memory.address

    def upload(self, stream: None, target: Region, data: NDArray[Any]) -> None:
        for start in range(0, target.nbytes, _PIECE):
            piece = np.require(data[start : start + _PIECE], requirements="W")  # slangpy insists on that
            staged = self._buffer(piece.size, spy.MemoryType.upload, spy.BufferUsage.copy_source)
            staged.copy_from_numpy(piece)
            self._copy(target.memory.buffer, target.offset + start, staged, 0, piece.size)

    def download(self, stream: None, source: Region, out: NDArray[Any]) -> None:
        size = min(out.size, _PIECE)
        staged = self._buffer(size, spy.MemoryType.read_back, spy.BufferUsage.copy_destination)
        for start in range(0, source.nbytes, _PIECE):
            piece = out[start : start + _PIECE]
            self._queue.wait(self._copy(staged, 0, source.memory.buffer, source.offset + start, piece.size))
            piece[:] = staged.to_numpy()[: piece.size]

    def copy(self, stream: None, target: Region, source: Region) -> None:
        self._copy(target.memory.buffer, target.offset, source.memory.buffer, source.offset, source.nbytes)

    def _copy(self, *operands: Any) -> int:
        return self._queue.add(lambda encoder: encoder.copy_buffer(*operands), submit=True)

    def zero(self, stream: None, target: Region) -> None:
        """slangpy clears only whole buffers, so this copies from one that was cleared."""
        for start in range(0, target.nbytes, _PIECE):
            count = min(target.nbytes - start, _PIECE)
            self._copy(target.memory.buffer, target.offset + start, self._zeros, 0, count)

    def create_stream(self, priority: Priority) -> None:
        """slangpy has one queue, so all streams are that one."""

    def record(self, stream: None) -> _Event:
        clock = self._gpu.create_query_pool(spy.QueryType.timestamp, 1)
        return self._queue.add(lambda encoder: encoder.write_timestamp(clock, 0), submit=True), clock

    def wait(self, stream: None, event: _Event) -> None:
        """The event is earlier in the same queue."""

    def done(self, event: _Event) -> bool:
        return self._queue.is_done(event[0])

    def elapsed(self, start: _Event, end: _Event) -> float:
        return float((end[1].get_result(0) - start[1].get_result(0)) / self._gpu.info.timestamp_frequency)

    def compile(self, source: Any, name: str | None, language: str, options: tuple[str, ...]) -> Program:
        if not isinstance(source, str):
            raise TypeError(f"{self.device.id} compiles source text, not {type(source).__name__}")
        limits = self._adapter.facts["maxComputeWorkGroupCount"]
        function = self._compiler.kernel(source, name, options)
        return VulkanProgram(function, self._compiler, self._queue, limits)

    def close(self) -> None:
        self._gpu.close()
