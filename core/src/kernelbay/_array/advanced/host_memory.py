"""Lets NumPy index an Array that lies in the host's memory, where it is.

Planning an op for a new shape takes longer than NumPy's whole answer to a small key, and every mask has
a new shape. NumPy also assigns in place, whereas `scatter` writes all of its result.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._base.context import stream_scope
from kernelbay._base.dtypes import HostArray
from kernelbay._contract.array_spec import ArraySpec
from kernelbay._execution.operands import ArrayBase
from kernelbay._runtime import timeline
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import BYTE, Storage
from kernelbay._runtime.views import pinned

SMALL = 1 << 16
"""NumPy moves this many elements in about the time that it takes to plan an op."""


def is_reachable(session: Session) -> bool:
    """Say whether the calling thread may work on a device's memory, as it does outside any stream."""
    return session.direct and (stream_scope.get() is None or session.current_queue() is session.default)


def read(x: Any, parts: Sequence[Any]) -> Any:
    """Return `x[parts]` as a new Array."""
    key, held = tuple([_values(part) if isinstance(part, ArrayBase) else part for part in parts]), x._storage
    session, pick = held.allocation.session, _pick
    if timeline.recorders:
        pick = timeline.timed(session.default, "gather", "kernel", 0, pick, route="host")  # type: ignore[assignment]
    picked = pick(x, key, [held]) if held.layout is None else pinned([x], lambda now: pick(x, key, now))
    return x._from_host(session, picked)


def _pick(x: ArrayBase, key: tuple[Any, ...], storages: Sequence[Storage]) -> HostArray:
    return np.asarray(_elements(x, storages[0])[key], order="C")


def write(x: ArrayBase, held: Storage, key: tuple[Any, ...], values: HostArray) -> None:
    """Assign host data to `x`, whose storage is `held`. The caller has called `before_write`."""
    session, block, elements = held.allocation.session, held.allocation.block, _elements(x, held)
    block.wait_until_idle()
    block.writer = None
    try:
        timeline.timed(session.default, "scatter", "kernel", 0, elements.__setitem__, route="host")(
            key, values
        )
    finally:
        block.known = None


def operand(data: Any, target: Storage) -> Any:
    """Return a part of a key, or values, for NumPy, in memory that a write to `target` leaves alone.

    Arrays are in C order, since NumPy's order of writing, and so which duplicate wins, follows theirs.
    """
    if isinstance(data, ArrayBase):
        return data._to_host() if data._storage.may_overlap(target) else _values(data)
    if isinstance(data, np.ndarray):
        return np.array(data, order="C", copy=target.allocation.block.shared or None)
    return data


def _values(x: ArrayBase) -> HostArray:
    held = x._storage
    return _elements(x, held) if held.layout is None else x._to_host()


def _elements(x: ArrayBase, held: Storage) -> HostArray:
    """Wait for the work that writes `x`, and return an ndarray over its memory."""
    allocation = held.allocation
    if (writer := allocation.block.writer) is not None:
        writer.synchronize()
    if held.layout is not None:
        return held.layout.over(
            allocation.session.runtime.operand(held.region(), ArraySpec((held.nbytes,), BYTE))
        )
    elements: HostArray = allocation.session.runtime.operand(held.region(), x._spec)
    return elements
