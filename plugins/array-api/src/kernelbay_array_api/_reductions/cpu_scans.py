"""The CPU's running sums and products."""

from collections.abc import Callable
from typing import Any

from kernelbay.plugin import Call, Launch, Runtime
from kernelbay_array_api._arguments import Shape
from kernelbay_array_api._reductions import layout
from kernelbay_array_api._reductions.cpu_launch import ReductionKernel, runner
from kernelbay_array_api._reductions.host import HostArray
from kernelbay_array_api._reductions.layout import pieces_of
from kernelbay_array_api._reductions.loops import scans
from kernelbay_array_api._reductions.loops.scans import Steps


class Scan(ReductionKernel):
    # The totals of a strip stay in the L1 cache. A few strips give the threads work, but each row of a narrow
    # one is too short a read for the processor to fetch ahead.
    _WIDEST_STRIP, _NARROWEST_STRIP, _STRIPS = 1024, 256, 8

    def __init__(self, multiplies: bool) -> None:
        self._multiplies = multiplies

    def fits(self, call: Call) -> bool:
        """The core's blocked copy turns a transposed array in less time than a scan that crosses its rows."""
        (outer, _, inner), (slab, row, column) = call.inputs[0].shape, layout.source_strides(call)
        return column == 1 if inner > 1 else outer == 1 or row <= slab

    def matches_stand_in(self, call: Call) -> bool:
        """NumPy may fuse the steps of a complex product."""
        return not (self._multiplies and call.outputs[0].dtype.kind == "c")

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        (outer, length, inner), initial = call.inputs[0].shape, call.options["include_initial"]
        run, identity = self._scanner(runtime, call, (outer, length + initial, inner)), int(self._multiplies)

        def launch(stream: Any, x: HostArray, out: HostArray) -> None:
            if initial:
                out.reshape(outer, -1, inner)[:, 0] = identity
            run(layout.memory_of(x), out.reshape(-1)[initial * inner :])

        return launch

    def _scanner(self, runtime: Runtime, call: Call, target: Shape) -> Callable[..., object]:
        (outer, length, inner), (source, result) = call.inputs[0].shape, call.dtypes
        reading, writing = Steps(*layout.source_strides(call)[:2]), Steps(*layout.c_strides(target)[:2])
        nbytes = 2 * call.nbytes
        if inner == 1:
            run = runner(runtime, scans.rows(self._multiplies, source, result), outer, nbytes=nbytes)
            return lambda x, out: run(x, out, length, reading, writing)
        share = inner * min(outer, self._STRIPS) // self._STRIPS
        strip = min(pieces_of(share or 1, self._NARROWEST_STRIP) * self._NARROWEST_STRIP, self._WIDEST_STRIP)
        kernel, totals = (
            scans.columns(self._multiplies, source, result),
            (strip, scans.work_dtype(result)),
        )
        run = runner(runtime, kernel, outer * pieces_of(inner, strip), nbytes=nbytes, scratch=totals)
        return lambda x, out: run(x, out, length, inner, reading, writing)
