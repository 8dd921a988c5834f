"""Prepares ranges for the portable dialect."""

import numpy as np

from kernelbay.plugin import Call, Launch, Runtime
from kernelbay_array_api._portable import ExactKernel, Kernels, source
from kernelbay_portable import kit


class Range(ExactKernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        result, term = call.outputs[0], call.inputs[0].dtype
        written = term
        if result.dtype.kind in "fc":
            term, written = np.dtype(np.float64), np.finfo(result.dtype).dtype
        parts = result.dtype.itemsize // written.itemsize
        code = source("_creation/range.c", T=written, TERM=term, PARTS=parts)
        return kit.compile_function(runtime, code, "fill_range").per_thread(result.size, result.size)


KERNELS: Kernels = {"array_api.range": Range}
