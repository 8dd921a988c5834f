"""Prepares ranges for the portable dialect."""

from importlib import resources

import numpy as np

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_portable import kit

_CODE = resources.files(__package__).joinpath("range.c").read_text("utf-8")


class Range(Kernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        result, term = call.outputs[0], call.inputs[0].dtype
        written = term
        if result.dtype.kind in "fc":
            term, written = np.dtype(np.float64), np.finfo(result.dtype).dtype
        source = kit.make_source(_CODE, T=written, TERM=term, PARTS=result.dtype.itemsize // written.itemsize)
        return kit.compile_function(runtime, source, "fill_range").per_thread(result.size, result.size)


KERNELS = {"array_api.range": lambda capabilities: Range()}
