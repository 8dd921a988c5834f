"""Prepares ranges for the CPU. The public functions make short ones with NumPy."""

import numpy as np

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_array_api._creation import loops
from kernelbay_cpu import kit


class Range(Kernel):
    def refuses(self, call: Call) -> str | None:
        return "Numba has no float16" if call.outputs[0].dtype == np.float16 else kit.jit_refusal()

    def matches_stand_in(self, call: Call) -> bool:
        return True

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        result, given = call.outputs[0], call.inputs[0].dtype
        if result.dtype.kind in "iu":
            written, kernel = given, loops.integer_range(given)
        else:
            given, written = np.dtype(np.float64), np.finfo(result.dtype).dtype
            kernel = loops.float_range(written, result.dtype.itemsize // written.itemsize)
        run = kit.parallel(runtime, kernel, result.size, nbytes=result.nbytes)
        return lambda stream, terms, out: run(terms.view(given), out.view(written))


KERNELS = {"array_api.range": Range()}
