"""What the CPU kernels of several families share."""

from abc import abstractmethod
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Kernel, Launch, Op, Runtime
from kernelbay_cpu import kit


class InNumPy(Kernel):
    """An op's host version as a kernel, so that a CPU without its compiler needs no fallback."""

    def __init__(self, op: Op) -> None:
        assert op.host is not None
        self.on_host = op.host

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        on_host, shape = self.on_host, call.outputs[0].shape

        def launch(stream: Any, *operands: Any) -> None:
            operands[-1][...] = np.asarray(on_host(call, *operands[:-1])).reshape(shape)

        return launch


class NumPyIfSmall(InNumPy):
    """A kernel for an op with one exact result, which leaves some calls to the op's host version."""

    @abstractmethod
    def suits_numpy(self, call: Call) -> bool: ...

    @abstractmethod
    def compiled(self, runtime: Runtime, call: Call) -> Launch: ...

    def refuses(self, call: Call) -> str | None:
        return None if self.suits_numpy(call) else kit.jit_refusal()

    def matches_stand_in(self, call: Call) -> bool:
        return True

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        return super().prepare(runtime, call) if self.suits_numpy(call) else self.compiled(runtime, call)
