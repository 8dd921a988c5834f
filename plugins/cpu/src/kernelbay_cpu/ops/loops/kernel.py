"""The kernel of `fused_loops`. It has no route through NumPy: what it refuses runs as single ops."""

from dataclasses import dataclass

from kernelbay.plugin import Call, Kernel, Launch, Runtime, plugin_options
from kernelbay_cpu import devices
from kernelbay_cpu.compiler import jit
from kernelbay_cpu.ops.formulas import obstacle
from kernelbay_cpu.options import read_options
from kernelbay_cpu.runtime import CpuRuntime

# The walk takes a tuple of up to 256 arrays, of which one is the memory that phases share.
_MOST_OPERANDS = 255
# Each takes up to 4 KiB of the stack, of which macOS gives a thread 512 KiB.
_MOST_REDUCTIONS = 48


@dataclass(frozen=True)
class LoopsKernel(Kernel):
    def refuses(self, call: Call) -> str | None:
        if problem := jit.known_problem(read_options(plugin_options(devices.BACKEND)).jit):
            return problem.reason
        from kernelbay_cpu.kernels.fused import can_emit
        from kernelbay_cpu.kernels.loops.accumulators import REDUCTIONS

        if len(call.dtypes) > _MOST_OPERANDS:
            return f"it takes at most {_MOST_OPERANDS} operands"
        for nest in call.options["nests"]:
            dtypes = [call.inputs[read.operand].dtype for read in nest.reads]
            if reason := obstacle(dtypes, nest.steps, devices.features()):
                return reason
            elementwise = [step for step in nest.steps if step.op not in REDUCTIONS]
            if unknown := [step.op for step in elementwise if not can_emit(step)]:
                return f"it can't fuse {unknown[0]}"
            if len(nest.steps) - len(elementwise) > _MOST_REDUCTIONS:
                return f"it fuses at most {_MOST_REDUCTIONS} reductions"
        return None

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        from kernelbay_cpu.ops.loops.launch import prepare

        assert isinstance(runtime, CpuRuntime)
        return prepare(runtime.pool, call)
