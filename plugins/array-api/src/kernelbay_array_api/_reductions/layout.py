"""How a reduction's input lies in memory, which both kinds of kernel follow."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbay.plugin import Call
from kernelbay_array_api._arguments import Shape


class Run(NamedTuple):
    """Axes that are all reduced or all kept, and that can be stepped through as one."""

    length: int
    stride: int
    reduced: bool


@dataclass(frozen=True)
class Layout:
    """A first pass reduces the middle axis of (outer, length, inner), which is the longest reduced run."""

    runs: tuple[Run, ...]
    """From the longest stride to the shortest."""
    main: int
    """The position of the first pass's run."""
    shape: Shape
    strides: Shape
    kept: Shape
    """The kept axes that are longer than 1, in the order of `runs`."""
    is_flat: bool
    """Whether the first pass covers all the reduced axes, and counts along them as a flat index does."""

    @property
    def keeps_order(self) -> bool:
        """Whether the results come out in the order of a contiguous array."""
        return list(self.kept) == sorted(self.kept)


def pieces_of(total: int, size: int) -> int:
    return -(-total // size)


def c_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def source_strides(call: Call) -> Shape:
    """Return the input's strides, with 0 for an axis that is never stepped along."""
    shape = call.inputs[0].shape
    strides = call.strides[0] if call.strides else c_strides(shape)
    return tuple(stride if n > 1 else 0 for n, stride in zip(shape, strides, strict=True))


def is_contiguous(call: Call, position: int) -> bool:
    shape = (*call.inputs, *call.outputs)[position].shape
    triples = zip(shape, call.strides[position], c_strides(shape), strict=True) if call.strides else ()
    return all(n == 1 or own == usual for n, own, usual in triples)


def runs_forwards(call: Call) -> bool:
    """Say whether the input starts at its lowest address, and the result is contiguous."""
    return min(source_strides(call), default=0) >= 0 and is_contiguous(call, 1)


def layout_of(call: Call) -> Layout | None:
    """Return the layout of an input that is not empty, or `None` for a view with too many gaps."""
    shape, strides, axes = call.inputs[0].shape, source_strides(call), call.options["axes"]
    order = sorted((axis for axis, n in enumerate(shape) if n > 1), key=lambda axis: -strides[axis])
    reduced = [axis for axis in order if axis in axes]
    runs = _joined([Run(shape[axis], strides[axis], axis in axes) for axis in order])
    if not reduced:
        runs.insert(0, Run(1, 0, True))
    main = max(range(len(runs)), key=lambda at: runs[at].length * runs[at].reduced)
    before, after = (
        _joined([run._replace(reduced=False) for run in side]) or [Run(1, 0, False)]
        for side in (runs[:main], runs[main + 1 :])
    )
    if len(before) > 1 or len(after) > 1:
        return None
    lengths, steps, _ = zip(before[0], runs[main], after[0], strict=True)
    is_flat = sum(run.reduced for run in runs) == 1 and reduced == sorted(reduced)
    return Layout(tuple(runs), main, lengths, steps, tuple(a for a in order if a not in axes), is_flat)


def _joined(runs: list[Run]) -> list[Run]:
    joined: list[Run] = []
    for run in runs:
        if joined and (joined[-1].stride, joined[-1].reduced) == (run.length * run.stride, run.reduced):
            run = run._replace(length=joined.pop().length * run.length)
        joined.append(run)
    return joined


def memory_of(x: Any) -> Any:
    """Return all that a NumPy array without negative strides spans, as a flat array."""
    if x.flags.forc:
        return x.ravel("K")
    low, high = np.lib.array_utils.byte_bounds(x)
    return np.lib.stride_tricks.as_strided(x, ((high - low) // x.itemsize,), (x.itemsize,))
