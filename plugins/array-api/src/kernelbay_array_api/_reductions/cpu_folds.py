"""The CPU's reductions.

Lines are cut into pieces by their shape alone, so any number of threads gives the same bits.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbay.plugin import Call, Launch, Runtime
from kernelbay_array_api._arguments import DType, Shape
from kernelbay_array_api._reductions import host, layout
from kernelbay_array_api._reductions.cpu_launch import COMPILED_FROM, ReductionKernel, runner
from kernelbay_array_api._reductions.host import HostArray
from kernelbay_array_api._reductions.layout import Layout, pieces_of
from kernelbay_array_api._reductions.loops.argmin import argmin
from kernelbay_array_api._reductions.loops.arithmetic import arithmetic
from kernelbay_array_api._reductions.loops.tasks import SCRATCH, UINT8, WIDEST_STRIP, Job
from kernelbay_array_api._reductions.loops.truth import truth
from kernelbay_array_api._reductions.loops.variance import variance


class _Tile(NamedTuple):
    """What a task takes. A line is cut only if it is twice as long, as joining the pieces takes time too."""

    strip: int
    elements: int
    fewest_rows: int


@dataclass(frozen=True)
class _Pass:
    """The compiled part of a reduction."""

    source: DType
    result: DType
    state: DType
    kernel: Any


class _Fold(ReductionKernel):
    """One compiled pass reads the input. NumPy then joins its partial results, of which there are few."""

    tile = _Tile(WIDEST_STRIP, 1 << 17, 256)
    effort = 1
    """The time for an element, in that of reading it."""

    @abstractmethod
    def first_pass(self, call: Call, along_rows: bool) -> _Pass: ...

    @abstractmethod
    def join(self, call: Call, partials: HostArray, states: HostArray, axes: Shape, counts: HostArray) -> Any:
        """Reduce the partial results along `axes`. `counts` has the rows of each piece."""

    def states(self, job: Job, dtype: DType) -> HostArray:
        return np.empty(job.partials, dtype)

    def tile_for(self, call: Call) -> _Tile:
        return self.tile

    def fits(self, call: Call) -> bool:
        found = layout.layout_of(call)
        return found is not None and (found.shape[2] == 1 or found.strides[2] == 1)

    def matches_stand_in(self, call: Call) -> bool:
        return call.outputs[0].dtype.kind in "biu"

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        found = layout.layout_of(call)
        assert found is not None
        (outer, _, inner), job = found.shape, self._job(call, found)
        first = self.first_pass(call, inner == 1 and job.row_stride == 1)
        tasks, nbytes = outer * job.pieces * pieces_of(inner, job.strip), self.effort * call.nbytes
        run = runner(runtime, first.kernel, tasks, nbytes=nbytes, scratch=SCRATCH)
        shape = [job.pieces if at == found.main else run.length for at, run in enumerate(found.runs)]
        axes = tuple(at for at, run in enumerate(found.runs) if run.reduced)
        counts = np.full((job.pieces, *[1] * (len(shape) - found.main - 1)), float(job.span))
        counts[-1] = job.length - job.span * (job.pieces - 1)
        deliver, is_direct = _delivery(call, found), found.keeps_order and not job.partials

        def launch(stream: Any, x: HostArray, out: HostArray) -> None:
            results, states = out if is_direct else np.empty(shape, out.dtype), self.states(job, first.state)
            run(layout.memory_of(x).view(first.source), results.reshape(-1).view(first.result), states, job)
            if job.partials:
                with np.errstate(all="ignore"):
                    results = self.join(call, results, states, axes, counts)
            if not is_direct:
                deliver(results, out)

        return launch

    def _job(self, call: Call, found: Layout) -> Job:
        (outer, length, inner), tile = found.shape, self.tile_for(call)
        strip = min(inner, tile.strip)
        span = pieces_of(length, max(length // max(tile.elements // strip, tile.fewest_rows), 1))
        pieces = pieces_of(length, span)
        partials = outer * pieces * inner
        return Job(
            length, inner, found.strides[0], found.strides[1], span, pieces, strip,
            partials=0 if partials == call.outputs[0].size else partials,
            divisor=host.divisor(call) if "correction" in call.options else 1.0,
            root=call.options.get("root", False),
        )  # fmt: skip


def _delivery(call: Call, found: Layout) -> Callable[[HostArray, HostArray], None]:
    """Return what copies results from the input's order in memory to the result's."""
    lengths, rising = call.inputs[0].shape, sorted(found.kept)
    shape, order = [lengths[axis] for axis in found.kept], [found.kept.index(axis) for axis in rising]
    target = [lengths[axis] for axis in rising]
    return lambda results, out: np.copyto(out.reshape(target), np.reshape(results, shape).transpose(order))


class Sum(_Fold):
    def first_pass(self, call: Call, along_rows: bool) -> _Pass:
        source, result = call.dtypes
        return _Pass(source, result, UINT8, arithmetic(False, source, result, along_rows))

    def join(self, call: Call, partials: HostArray, states: HostArray, axes: Shape, counts: HostArray) -> Any:
        return np.add.reduce(partials, axes, partials.dtype)


class Product(_Fold):
    """Each line of floats is multiplied in order, as one piece. Where that can't be, NumPy does no worse."""

    effort = 2

    def suits_numpy(self, call: Call) -> bool:
        if super().suits_numpy(call) or (kind := call.outputs[0].dtype.kind) == "c":
            return True
        found = layout.layout_of(call) if kind == "f" else None
        return found is not None and sum(run.reduced for run in found.runs) > 1

    def tile_for(self, call: Call) -> _Tile:
        """Narrow strips give the threads work where the lines can't be cut."""
        return _Tile(256, 0, call.inputs[0].size) if call.outputs[0].dtype.kind == "f" else self.tile

    def first_pass(self, call: Call, along_rows: bool) -> _Pass:
        source, result = call.dtypes
        return _Pass(source, result, UINT8, arithmetic(True, source, result, along_rows))

    def join(self, call: Call, partials: HostArray, states: HostArray, axes: Shape, counts: HostArray) -> Any:
        return np.multiply.reduce(partials, axes, partials.dtype)


class Variance(_Fold):
    tile = _Tile(512, 1 << 15, 128)  # which is read twice, and so should fit the L2 cache
    effort = 3

    def first_pass(self, call: Call, along_rows: bool) -> _Pass:
        source, result = call.dtypes
        return _Pass(source, result, np.dtype(np.float64), variance(source, result, along_rows))

    def states(self, job: Job, dtype: DType) -> HostArray:
        return np.empty(3 * job.partials, dtype)

    def join(self, call: Call, partials: HostArray, states: HostArray, axes: Shape, counts: HostArray) -> Any:
        origins, means, squares = states.reshape(3, *partials.shape)
        means += origins - origins[tuple(slice(1 if at in axes else None) for at in range(partials.ndim))]
        means -= np.add.reduce(means * counts, axes, keepdims=True) / (
            call.inputs[0].size // call.outputs[0].size
        )
        within, between = np.add.reduce(squares, axes), np.add.reduce(means * means * counts, axes)
        # Values whose differences overflow leave `between` as NaN, though each of them is finite.
        values = (within + np.where(np.isnan(between), np.inf, between)) / host.divisor(call)
        return np.sqrt(values) if call.options["root"] else values


class Argmin(_Fold):
    def fits(self, call: Call) -> bool:
        return super().fits(call) and (found := layout.layout_of(call)) is not None and found.is_flat

    def first_pass(self, call: Call, along_rows: bool) -> _Pass:
        source, result = call.dtypes
        return _Pass(source, result, UINT8 if source.kind == "b" else source, argmin(source, along_rows))

    def join(self, call: Call, partials: HostArray, states: HostArray, axes: Shape, counts: HostArray) -> Any:
        return np.take_along_axis(
            partials, states.reshape(partials.shape).argmin(axes[0], keepdims=True), axes[0]
        )


def _for_truth(dtype: DType) -> DType:
    """Integers and bools of one size share their kernels."""
    return dtype if dtype.kind == "f" else np.dtype(f"u{dtype.itemsize}")


class Count(Sum):
    def first_pass(self, call: Call, along_rows: bool) -> _Pass:
        source = _for_truth(call.inputs[0].dtype)
        return _Pass(source, call.outputs[0].dtype, UINT8, truth(source, False, False, along_rows))


class Search(_Fold):
    """`any`, or `all` as the search for a zero."""

    def __init__(self, for_zero: bool) -> None:
        self._for_zero = for_zero
        self._combine = np.logical_and if for_zero else np.logical_or

    def first_pass(self, call: Call, along_rows: bool) -> _Pass:
        source = _for_truth(call.inputs[0].dtype)
        return _Pass(source, UINT8, UINT8, truth(source, self._for_zero, True, along_rows))

    def states(self, job: Job, dtype: DType) -> HostArray:
        return np.zeros(job.partials // job.pieces, dtype)

    def join(self, call: Call, partials: HostArray, states: HostArray, axes: Shape, counts: HostArray) -> Any:
        return self._combine.reduce(partials, axes)

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        search = super().compiled(runtime, call)
        if call.outputs[0].size > 1:
            return search
        shape, for_zero = call.inputs[0].shape, self._for_zero
        start: Any = (*[0] * (len(shape) - 1), slice(COMPILED_FROM))

        def launch(stream: Any, x: HostArray, out: HostArray) -> None:
            """The first few values often settle the answer, and then no thread need be woken."""
            if np.count_nonzero(some := x[start]) == (some.size if for_zero else 0):
                search(stream, x, out)
            else:
                out.fill(not for_zero)

        return launch
