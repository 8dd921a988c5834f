"""What the scheduler hands over: calls, in order, over numbered buffers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from kernelbay._base.dtypes import HostArray
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Op

HasKernel: TypeAlias = Callable[[Op, Call], bool]
"""Says whether the device has a kernel for a call, and for one with `strides`, whether that takes them."""


class Place(NamedTuple):
    """Where a task's input lies."""

    buffer: int
    offset: int = 0
    """The position of its first element in the buffer, in elements. It is 0 unless the call has `strides`."""


class Task(NamedTuple):
    """One call. Unless it has `strides`, each operand is a whole buffer, perhaps in another shape.

    Results always fill their buffers, though `strides` may transpose them.
    Only an op that `updates_out` writes one that an earlier task wrote.
    """

    op: Op
    call: Call
    inputs: tuple[Place, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Schedule:
    """Tasks that compute a graph's results when they are run in order. None has only empty results."""

    buffers: tuple[ArraySpec, ...]
    """Each is contiguous. The first are the graph's inputs, in order, which no task writes."""
    constants: Mapping[int, HostArray]
    """The contents of the buffers that are known beforehand."""
    tasks: tuple[Task, ...]
    results: tuple[int, ...]
    """A buffer for each of the graph's results, with its spec. All differ, and none is given beforehand."""
