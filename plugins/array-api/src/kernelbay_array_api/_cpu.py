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


class CompiledIfLarge(Kernel):
    """A kernel that leaves some calls to NumPy, which needs no compiler and is quicker to start."""

    @abstractmethod
    def suits_numpy(self, call: Call) -> bool: ...

    @abstractmethod
    def in_numpy(self, runtime: Runtime, call: Call) -> Launch: ...

    @abstractmethod
    def compiled(self, runtime: Runtime, call: Call) -> Launch: ...

    def refuses(self, call: Call) -> str | None:
        return None if self.suits_numpy(call) else kit.jit_refusal()

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        return self.in_numpy(runtime, call) if self.suits_numpy(call) else self.compiled(runtime, call)


class NumPyIfSmall(CompiledIfLarge):
    """A kernel that leaves some calls to the op's host version, and by default gives that one's bits."""

    def __init__(self, op: Op) -> None:
        self._host_version = InNumPy(op)

    def in_numpy(self, runtime: Runtime, call: Call) -> Launch:
        return self._host_version.prepare(runtime, call)

    def matches_stand_in(self, call: Call) -> bool:
        return True
