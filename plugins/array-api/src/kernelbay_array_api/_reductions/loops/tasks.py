"""How a compiled reduction is cut into tasks.

A task reduces up to `span` rows by `strip` columns, and writes to (outer, pieces, inner). Each reduction has
two forms. That for rows reads one contiguous line with vectors. That for columns gives each lane a line.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_cpu import kit

Function: TypeAlias = Callable[..., Any]
Source: TypeAlias = tuple[Function, list[Any]]

WIDEST_STRIP = 2048
SCRATCH = 2 * WIDEST_STRIP, np.dtype(np.uint64)
"""Two values for each column of a strip."""


FLOAT64, UINT8, UINT32, UINT64 = map(np.dtype, ("float64", "uint8", "uint32", "uint64"))


class Job(NamedTuple):
    length: int
    inner: int
    slab_stride: int
    row_stride: int
    span: int
    pieces: int
    strip: int
    partials: int
    """How many partial results the tasks leave, or 0 if theirs are final."""
    divisor: float
    root: bool


class Task(NamedTuple):
    top: int
    height: int
    width: int
    slot: int
    """Where its first result goes."""
    line: int
    """The number of its first line, among outer * inner."""


def in_tasks(reduce: Function, source: DType, result: DType, state: DType) -> Source:
    """`reduce(values, task, job, out, states, scratch)` does one task."""

    def run(x: Any, out: Any, states: Any, job: Job, scratch: Any, first: int, last: int) -> None:
        strips = (job.inner + job.strip - 1) // job.strip
        slab, piece = first // strips // job.pieces, first // strips % job.pieces
        left = first % strips * job.strip
        results, kept, spare = kit.at(out, 0), kit.at(states, 0), kit.at(scratch, 0)
        for _ in range(first, last):
            top = piece * job.span
            values = kit.at(x, slab * job.slab_stride + top * job.row_stride + left)
            height = job.span if top + job.span < job.length else job.length - top
            width = job.strip if left + job.strip < job.inner else job.inner - left
            slot = (slab * job.pieces + piece) * job.inner + left
            reduce(values, Task(top, height, width, slot, slab * job.inner + left), job, results, kept, spare)
            left += job.strip
            if left >= job.inner:
                left, piece = 0, piece + 1
                if piece == job.pieces:
                    slab, piece = slab + 1, 0

    arrays = [kit.array(dtype) for dtype in (source, result, state)]
    return run, [*arrays, Job, kit.array(SCRATCH[1]), int, int]
