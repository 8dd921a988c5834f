"""What the CPU kernels of several families share."""

from abc import abstractmethod
from typing import Any

from kernelbay.plugin import Call, Kernel, Launch, Op, Runtime
from kernelbay_cpu import kit


class NumPyIfSmall(Kernel):
    """A kernel for an op with one exact result, which leaves some calls to the op's host version."""

    def __init__(self, op: Op) -> None:
        assert op.host is not None
        self.on_host = op.host

    @abstractmethod
    def suits_numpy(self, call: Call) -> bool: ...

    @abstractmethod
    def compiled(self, runtime: Runtime, call: Call) -> Launch: ...

    def refuses(self, call: Call) -> str | None:
        return None if self.suits_numpy(call) else kit.jit_refusal()

    def matches_stand_in(self, call: Call) -> bool:
        return True

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        if not self.suits_numpy(call):
            return self.compiled(runtime, call)
        on_host = self.on_host

        def launch(stream: Any, *operands: Any) -> None:
            operands[-1][...] = on_host(call, *operands[:-1])

        return launch
