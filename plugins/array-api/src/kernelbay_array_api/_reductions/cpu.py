"""The CPU's kernels."""

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_array_api._reductions.ops import HOST_VERSIONS


class InNumpy(Kernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        version = HOST_VERSIONS[call.op]
        return lambda stream, x, out: version(call, x, out)


KERNELS = dict.fromkeys(HOST_VERSIONS, InNumpy())
