"""Shares an Array's memory with other libraries."""

from typing import Any

import numpy as np

from kernelbay._base.errors import LaunchError
from kernelbay._execution.operands import ArrayBase
from kernelbay._runtime import views

_DLPACK_HOST = (1, 0)
_DLPACK_GPUS = (2, 10)
"""DLPack's device types for CUDA and ROCm, which `__cuda_array_interface__` serves too."""


def dlpack_device(array: ArrayBase) -> tuple[int, int]:
    info = array._storage.session.record.info
    if info.dlpack is None:
        raise BufferError(f"{info.id} can't share memory through DLPack. Use numpy() for a copy.")
    return info.dlpack


def capsule(array: ArrayBase, **options: Any) -> Any:
    """Return a DLPack capsule. A device that can't share memory may be asked for a copy on the host."""
    given = {name: value for name, value in options.items() if value is not None}
    copy_on_host = tuple(given.get("dl_device", ())) == _DLPACK_HOST and given.get("copy", True)
    if copy_on_host and array._storage.session.record.info.dlpack is None:
        return array._to_host().__dlpack__(**given)
    return export(array).__dlpack__(**given)


def export(array: ArrayBase) -> Any:
    """Return the runtime's own object over the array's memory, ordered after all work on it.

    The other library's writes can't be seen, so all views of that memory get their own copies first.
    """
    dlpack_device(array)
    views.detach(array, views.EXPORTED)
    held = array._storage
    session, block = held.session, held.allocation.block
    views.end_views(held.allocation, views.SHARED)
    queue = session.current_queue() if session.asynchronous else session.default
    for fence in block.pending():  # reads too, as the consumer may write
        queue.order_after(fence)
    if block.writer is not None and block.writer.passed:
        block.writer.synchronize()
    session.pool.share(block)
    with queue.lock, session.driving(LaunchError, "exporting an array"):
        exported = session.runtime.export(queue.handle, held.region(), array._spec)
    if held.read_only and isinstance(exported, np.ndarray):
        exported.flags.writeable = False
    return exported


def cuda_array_interface(array: ArrayBase) -> Any:
    session = array._storage.session
    if (session.record.info.dlpack or (None,))[0] not in _DLPACK_GPUS:
        raise AttributeError(f"an array on {session.id} has no __cuda_array_interface__")
    interface = dict(export(array).__cuda_array_interface__)
    interface["data"] = (interface["data"][0], bool(array._storage.read_only))
    return interface
