"""Lets NumPy index an Array that lies in the host's memory, where it is.

Planning an op for a new shape takes longer than NumPy's whole answer to a small key, and every mask gives
a new shape. NumPy also assigns in place, whereas `scatter` writes all of its result.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._base.dtypes import HostArray
from kernelbay._execution.operands import ArrayBase
from kernelbay._execution.small import elements
from kernelbay._runtime.storage import Storage
from kernelbay._runtime.views import pinned

SMALL = 1 << 16
"""NumPy picks this many elements in about the time that it takes to plan an op."""


def read(x: ArrayBase, parts: Sequence[Any]) -> Any:
    """Return `x[parts]` as a new Array, or `None` if the work has to go through a queue."""
    held, key = x._storage, tuple([_values(part) if isinstance(part, ArrayBase) else part for part in parts])
    picked = _pick([held], x, key) if held.layout is None else pinned([x], _pick, x, key)
    return None if picked is None else x._from_host(held.allocation.session, picked)


def _pick(storages: Sequence[Storage], x: ArrayBase, key: tuple[Any, ...]) -> HostArray | None:
    values = elements(storages[0], x._spec)
    return None if values is None else np.asarray(values[key], order="C")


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
    values = elements(held, x._spec) if held.layout is None else None
    return x._to_host() if values is None else values
