"""Picks the method for a `conv2d`."""

from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch
from kernelbay_cpu.ops.conv2d import columns
from kernelbay_cpu.ops.conv2d.layer import layer_of
from kernelbay_cpu.ops.copies import convert
from kernelbay_cpu.ops.products.choice import has_registers
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.tiles import Array

# Copying one element of a window takes NumPy as long as this many multiply-adds.
_COPY_WORK = 64
# From this many multiply-adds, NumPy takes as long as a call of the compiled kernel does, which is about 25
# µs.
_COMPILED_FROM = 1 << 18
# Longer sums would drift in the compiled kernels, and a unit's inputs would take too much memory.
_MOST_TERMS = 1 << 15


def prepare(runtime: CpuRuntime, call: Call) -> Launch:
    if call.outputs[0].nbytes > runtime.device.total_memory:
        # Listing the tiles could take hours, so it waits until the result has been allocated.
        return lambda *arguments: _choose(runtime, call)(*arguments)
    return _choose(runtime, call)


def _choose(runtime: CpuRuntime, call: Call) -> Launch:
    layer, result, pool = layer_of(call), call.outputs[0], runtime.pool
    terms = layer.depth * layer.y_taps * layer.x_taps
    if not terms:
        return _only_bias
    if not (
        result.size // layer.filters * terms * (layer.filters + _COPY_WORK) >= _COMPILED_FROM
        and terms <= _MOST_TERMS
        and result.dtype.kind == "f"
        and "fma" in runtime.capabilities.features
        and runtime.can_jit()
    ):
        return columns.prepare(pool, layer)

    from kernelbay_cpu.ops.conv2d import direct, pointwise, winograd

    dtype = np.promote_types(result.dtype, np.float32)
    if has_registers(runtime) and pointwise.suits(layer, dtype):
        launch = pointwise.prepare(pool, layer, dtype)
    else:
        launch = (winograd if winograd.suits(layer, dtype) else direct).prepare(pool, layer, dtype)
    return launch if dtype == result.dtype else _in_float32(pool, launch)


def _only_bias(stream: Any, x: Array, weight: Array, *rest: Array) -> None:
    rest[-1][...] = rest[0][:, None, None] if len(rest) > 1 else 0


def _in_float32(pool: Pool, launch: Launch) -> Launch:
    def widened(stream: Any, *operands: Array) -> None:
        wide = [np.empty(operand.shape, np.float32) for operand in operands]
        for source, target in zip(operands[:-1], wide, strict=False):
            convert(pool, source, target)
        launch(stream, *wide)
        convert(pool, wide[-1], operands[-1])

    return widened
