"""What the CPU's reductions and scans share: NumPy answers small calls, and compiled loops the rest."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch, Runtime
from kernelbay_array_api._arguments import DType
from kernelbay_array_api._cpu import CompiledIfLarge
from kernelbay_array_api._reductions import layout, ops
from kernelbay_cpu import kit

COMPILED_FROM = 1 << 11
"""With fewer elements, NumPy is done in about the time that it takes to launch a kernel."""
# Work on fewer bytes than this is never shared between threads.
_ALONE_BELOW = 1 << 18


def runner(
    runtime: Runtime, kernel: Any, tasks: int, nbytes: int, scratch: tuple[int, DType] | None = None
) -> Callable[..., object]:
    """As `kit.parallel`, whose checks of the arguments would take a third of a small call's time."""
    if nbytes >= _ALONE_BELOW:
        return kit.parallel(runtime, kernel, tasks, nbytes=nbytes, scratch=scratch)
    if scratch is None:
        return lambda *arguments: kernel.unchecked(*arguments, 0, tasks)
    return lambda *arguments: kernel.unchecked(*arguments, np.empty(*scratch), 0, tasks)


class ReductionKernel(CompiledIfLarge):
    def suits_numpy(self, call: Call) -> bool:
        return call.inputs[0].size < COMPILED_FROM

    @abstractmethod
    def fits(self, call: Call) -> bool:
        """Say whether the compiled loops can follow the input's strides, none of which is negative."""

    def takes_strides(self, call: Call) -> bool:
        if self.suits_numpy(call):
            return layout.is_contiguous(call, 1)
        return layout.runs_forwards(call) and self.fits(call)

    def in_numpy(self, runtime: Runtime, call: Call) -> Launch:
        version = ops.HOST_VERSIONS[call.op]
        return lambda stream, x, out: version(call, x, out)
