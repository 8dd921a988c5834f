"""The kernel of each op. A family is imported when it first runs, so a program pays only for what it uses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_cpu.compiler import jit
from kernelbay_cpu.ops import copies, elementwise, same_bits
from kernelbay_cpu.ops.loops.kernel import LoopsKernel
from kernelbay_cpu.runtime import BuiltInKernel, CpuRuntime
from kernelbay_cpu.tiles import is_contiguous

Prepare: TypeAlias = Callable[[CpuRuntime, Call], Launch]

_REDUCTIONS = ("sum", "mean", "max", "min", "argmax")


@dataclass(frozen=True)
class _CpuKernel(BuiltInKernel):
    load: Callable[[], Prepare]
    same_bits: Callable[[Call], bool]
    saving: float = 1.0

    def refuses(self, call: Call) -> str | None:
        steps = {step.op for step in call.options.get("steps", ())} - {"astype", "constant"}
        return f"it can't fuse {min(unknown)}" if (unknown := steps - elementwise.LOOPS.keys()) else None

    def takes_strides(self, call: Call) -> bool:
        if call.op == "matmul":
            from kernelbay_cpu.ops import matmul

            return matmul.takes_strides(call)
        if call.op in _REDUCTIONS:
            return call.strides is None or is_contiguous(call.outputs[0].shape, call.strides[-1])
        return call.op in ("astype", "fused", *elementwise.LOOPS)

    def matches_stand_in(self, call: Call) -> bool:
        return self.same_bits(call)

    def for_automatic_call(self, call: Call) -> Kernel:
        if call.op != "matmul":
            return self
        from kernelbay_cpu.ops.products import choice

        if not choice.suits(call):
            return self
        return _CpuKernel(lambda: choice.prepare, same_bits.never, choice.SAVING)

    def for_fused_call(self, call: Call) -> Kernel:
        return self.for_automatic_call(call)  # which differs from BLAS, but not from one run to the next

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        assert isinstance(runtime, CpuRuntime)
        try:
            return self.load()(runtime, call)
        except jit.UnavailableError:  # `can_jit` trusted a Numba that had worked before, and now says no
            return self.load()(runtime, call)


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys(elementwise.LOOPS, _CpuKernel(lambda: elementwise.prepare, same_bits.formula)),
    "astype": _CpuKernel(lambda: copies.prepare_astype, same_bits.formula),
    "strided_copy": _CpuKernel(lambda: copies.prepare_strided_copy, same_bits.always),
    "fused_loops": LoopsKernel(),
}


def _family(
    *ops: str, same_bits: Callable[[Call], bool] = same_bits.never
) -> Callable[[Callable[[], Prepare]], None]:
    return lambda load: KERNELS.update(dict.fromkeys(ops, _CpuKernel(load, same_bits)))


@_family("convolve", "correlate", same_bits=same_bits.small_filter)
def _filters() -> Prepare:
    from kernelbay_cpu.ops.filters.choice import prepare

    return prepare


@_family(*_REDUCTIONS, same_bits=same_bits.reduction)
def _reductions() -> Prepare:
    from kernelbay_cpu.ops.reductions import prepare

    return prepare


@_family("fused", same_bits=same_bits.formula)
def _fused() -> Prepare:
    from kernelbay_cpu.ops.fused import prepare

    return prepare


@_family("softmax")
def _softmax() -> Prepare:
    from kernelbay_cpu.ops.layers.softmax import prepare

    return prepare


@_family("batch_norm")
def _batch_norm() -> Prepare:
    from kernelbay_cpu.ops.layers.batch_norm import prepare

    return prepare


@_family("dropout", same_bits=same_bits.always)
def _dropout() -> Prepare:
    from kernelbay_cpu.ops.layers.dropout import prepare

    return prepare


@_family("max_pool2d", same_bits=same_bits.integers)
def _pooling() -> Prepare:
    from kernelbay_cpu.ops.layers.pooling import prepare

    return prepare


@_family("quantize", "dequantize", same_bits=same_bits.always)
def _quantization() -> Prepare:
    from kernelbay_cpu.ops.layers.quantization import prepare

    return prepare


@_family("gather", "scatter", same_bits=same_bits.always)
def _indexing() -> Prepare:
    from kernelbay_cpu.ops.indexing import prepare

    return prepare


@_family("roll", "concatenate", same_bits=same_bits.always)
def _joins() -> Prepare:
    from kernelbay_cpu.ops.joins import prepare

    return prepare


@_family("matmul")
def _matmul() -> Prepare:
    from kernelbay_cpu.ops.matmul import prepare

    return prepare


@_family("sparse_matmul")
def _sparse() -> Prepare:
    from kernelbay_cpu.ops.sparse import prepare

    return prepare


@_family("conv2d")
def _conv2d() -> Prepare:
    from kernelbay_cpu.ops.conv2d.choice import prepare

    return prepare


@_family("fft", "ifft", "rfft", "irfft", "fftn", "ifftn", "rfftn", "irfftn")
def _fourier() -> Prepare:
    from kernelbay_cpu.ops.fourier.choice import prepare

    return prepare


@_family("rnn", "gru", "lstm")
def _recurrent() -> Prepare:
    from kernelbay_cpu.ops.recurrent.choice import prepare

    return prepare
