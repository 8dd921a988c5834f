"""Prepares `take_along_axis` for the CPU."""

from kernelbay.plugin import Call, Launch, Runtime
from kernelbay_array_api._cpu import NumPyIfSmall
from kernelbay_array_api._indexing import loops, ops
from kernelbay_cpu import kit

COMPILED_FROM = 1 << 12
"""NumPy picks fewer elements than this in some 20 µs, which would never repay a compiler."""
_INDEX_EFFORT = 16
"""Following an index takes as long as moving this many bytes, as in the backend's own gather."""
_STRIP_BYTES = 512
"""A strip of columns stays in the cache while all its rows are picked. In 2000 by 2000 doubles, strips of 128
to 2048 bytes were about 1.6 times as fast as whole rows."""


class TakeAlongAxis(NumPyIfSmall):
    def suits_numpy(self, call: Call) -> bool:
        return call.outputs[0].size < COMPILED_FROM

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        (source, wanted), result = call.inputs, call.outputs[0]
        (word, parts), (outer, count, inner) = ops.word_of(result.dtype), ops.extents(call)
        effort = call.nbytes + _INDEX_EFFORT * result.size
        width = min(inner, _STRIP_BYTES // result.dtype.itemsize)
        tasks = outer * -(-inner // width) * count
        run = kit.parallel(runtime, loops.take_lines(word, parts), tasks, nbytes=effort)
        layout = (source.shape[1], count, inner, width), ops.steps(source), ops.steps(wanted)
        return lambda stream, x, indices, out: run(
            x.ravel().view(word), indices.ravel(), out.ravel().view(word), *layout
        )


KERNELS = {"array_api.take_along_axis": TakeAlongAxis(ops.TAKE_ALONG_AXIS)}
