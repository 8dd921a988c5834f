"""Prepares `take_along_axis` for the portable dialect."""

from kernelbay.plugin import Call, Launch, Runtime
from kernelbay_array_api._indexing import ops
from kernelbay_array_api._portable import ExactKernel, Kernels, source
from kernelbay_portable import kit


class TakeAlongAxis(ExactKernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        (x, wanted), result = call.inputs, call.outputs[0]
        (word, parts), (_, count, inner) = ops.word_of(result.dtype), ops.extents(call)
        function = kit.compile_function(
            runtime, source("_indexing/take.c", WORD=word, PARTS=parts), "take_lines"
        )
        lengths = result.size, x.shape[1], count, inner
        return function.per_thread(result.size, *lengths, *ops.steps(x), *ops.steps(wanted))


KERNELS: Kernels = {"array_api.take_along_axis": TakeAlongAxis}
