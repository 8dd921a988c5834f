"""Takes in other libraries' arrays without a copy. `_array/export.py` has the other direction."""

from typing import Any

import numpy as np

from kernelbay._array.array import Array
from kernelbay._array.creation import SHARED_READ_ONLY
from kernelbay._base.context import ambient_spec
from kernelbay._base.errors import LaunchError
from kernelbay._execution.operands import host_array
from kernelbay._registry.inventory import inventory
from kernelbay._runtime import sessions, storage

_DLPACK_HOST = (1, 0)
_DLPACK_PINNED = (3, 11)


def from_dlpack(x: Any) -> Array:
    """Return an Array over the memory of another library's array, on the device where that lives.

    An array that is not C-contiguous is copied.

    >>> kb.from_dlpack(np.arange(3)).numpy()
    array([0, 1, 2])
    """
    if isinstance(x, Array):
        x.__dlpack_device__()
        return x.reshape(x.shape)
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"{type(x).__name__} does not support DLPack. Use kb.asarray for host data.")
    if isinstance(x, np.ndarray):
        host_array(x)
    kind, number = map(int, x.__dlpack_device__())
    place = _DLPACK_HOST if kind in _DLPACK_PINNED else (kind, number)
    record = inventory.host_named_before_discovery(ambient_spec())
    if record is None or record.info.dlpack != place:
        record = next((device for device in inventory.devices() if device.info.dlpack == place), None)
    if record is None:
        raise BufferError(
            f"no device here holds DLPack memory of type {kind}, number {number}. See kb.devices()."
        )
    session = sessions.open_device(record)
    queue = session.current_queue()
    try:
        with queue.lock:
            region, spec = session.runtime.adopt(queue.handle, x)
    except (BufferError, TypeError):
        raise
    except Exception as error:
        raise session.translate(error, LaunchError, "importing an array")  # noqa: B904 (it sets the cause)
    frozen = isinstance(region.memory, np.ndarray) and not region.memory.flags.writeable
    held = storage.wrap(session, region, None, SHARED_READ_ONLY if frozen else None)
    if session.asynchronous:  # the data is ready only on this stream, so others must wait for it
        queue.run("importing an array", lambda stream: None, (), (), [held.allocation.block])
    return Array._over(held, spec)
