"""Prepares calls for the portable dialect."""

from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch, Runtime
from kernelbay_array_api._arguments import DType
from kernelbay_array_api._compaction import ops
from kernelbay_array_api._portable import ExactKernel, Kernels, source
from kernelbay_portable import kit


def _function(runtime: Runtime, name: str, word: DType) -> kit.DeviceFunction:
    return kit.compile_function(runtime, source("_compaction/compaction.c", WORD=word), name)


class CountBlocks(ExactKernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        function = _function(runtime, "count_blocks", np.dtype(np.uint64))
        return function.per_thread(call.outputs[0].size, call.inputs[0].size, call.options["block"])


class Compact(ExactKernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        (mask, _, *x), (result,), block = call.inputs, call.outputs, call.options["block"]
        # On a GPU, adjacent threads should write adjacent elements.
        span = block if kit.vector_length(self.capabilities, np.int32) > 1 else 1
        function = _function(runtime, "compact", np.dtype(f"u{result.dtype.itemsize}"))
        run = function.per_thread(-(-mask.size // span), mask.size, block, span, result.size, np.int32(not x))
        return run if x else lambda stream, mask, ends, out: run(stream, mask, ends, ends, out)


class Repeat(ExactKernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        word, own, length, inner = ops.repetition(call)
        size, each = call.outputs[0].nbytes // word.itemsize, 0 if call.inputs[1:] else length // own
        run = _function(runtime, "repeat", word).per_thread(size, size, own, length, inner, each)

        def launch(stream: Any, *operands: Any) -> None:
            run(stream, operands[0], *operands[-2:])

        return launch


KERNELS: Kernels = {
    "array_api.count_blocks": CountBlocks,
    "array_api.compact": Compact,
    "array_api.repeat": Repeat,
}
