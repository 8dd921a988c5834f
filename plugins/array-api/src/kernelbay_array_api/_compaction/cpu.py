"""Prepares calls for the CPU."""

import math
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_array_api._compaction import loops, ops
from kernelbay_array_api._cpu import NumPyIfSmall
from kernelbay_cpu import kit

_FEW = 1 << 12
"""Up to this many elements, NumPy is done before a compiled loop has been given its arguments."""
_NO_ENDS = np.zeros(0, np.int64)


class CountBlocks(NumPyIfSmall):
    def suits_numpy(self, call: Call) -> bool:
        return call.inputs[0].size <= _FEW

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        block = call.options["block"]
        run = kit.parallel(runtime, loops.count_blocks(), call.outputs[0].size, nbytes=call.nbytes)
        return lambda stream, mask, counts: run(mask.view(np.uint8), counts, block)


class Compact(NumPyIfSmall):
    def suits_numpy(self, call: Call) -> bool:
        return call.inputs[0].size <= _FEW

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        (mask, ends, *x), (result,), block = call.inputs, call.outputs, call.options["block"]
        word = np.dtype(f"u{result.dtype.itemsize}")
        nbytes = 2 * mask.size + 16 * result.size
        run = kit.parallel(runtime, loops.compact(word, not x), ends.size, nbytes=nbytes)

        def launch(stream: Any, mask: Any, ends: Any, *rest: Any) -> None:
            run(mask.view(np.uint8), ends, rest[0].view(word), rest[-1].view(word), block)

        return launch


class Repeat(NumPyIfSmall):
    def suits_numpy(self, call: Call) -> bool:
        return call.outputs[0].size <= _FEW

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        (result,), (word, own, length, inner) = call.outputs, ops.repetition(call)
        slices = math.prod(result.shape[: call.options["axis"] + 1])
        run = kit.parallel(runtime, loops.repeat(word), slices, nbytes=call.nbytes + 16 * slices)

        def launch(stream: Any, x: Any, *rest: Any) -> None:
            ends = rest[0] if len(rest) > 1 else _NO_ENDS
            run(x.ravel().view(word), ends, rest[-1].ravel().view(word), own, length, inner)

        return launch


KERNELS: dict[str, Kernel] = {
    "array_api.count_blocks": CountBlocks(ops.COUNT_BLOCKS),
    "array_api.compact": Compact(ops.COMPACT),
    "array_api.repeat": Repeat(ops.REPEAT),
}
