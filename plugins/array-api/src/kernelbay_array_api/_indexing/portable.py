"""Prepares `take_along_axis` for the portable dialect."""

from importlib import resources

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_array_api._indexing import ops
from kernelbay_portable import kit

_CODE = resources.files(__package__).joinpath("take.c").read_text("utf-8")


class TakeAlongAxis(Kernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        (source, wanted), result = call.inputs, call.outputs[0]
        (word, parts), (_, count, inner) = ops.word_of(result.dtype), ops.extents(call)
        function = kit.compile_function(runtime, kit.make_source(_CODE, WORD=word, PARTS=parts), "take_lines")
        lengths = result.size, source.shape[1], count, inner
        return function.per_thread(result.size, *lengths, *ops.steps(source), *ops.steps(wanted))


KERNELS = {"array_api.take_along_axis": lambda capabilities: TakeAlongAxis()}
