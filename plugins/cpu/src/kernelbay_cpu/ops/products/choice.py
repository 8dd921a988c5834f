"""Chooses the compiled kernel, if any, for a product that need not have the bits of BLAS.

A plain call on a named device would have to wait for the compiler, which takes far longer than a kernel
saves, so it stays with BLAS.
"""

from collections.abc import Callable
from typing import TypeAlias

from kernelbay.plugin import Call, Launch
from kernelbay_cpu.ops import matmul
from kernelbay_cpu.ops.products import packed, thin
from kernelbay_cpu.ops.products.layout import products_of
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads.pool import Pool

SAVING = 0.2
"""The share of OpenBLAS's time that the kernel for large matrices saved on a Xeon."""

_Route: TypeAlias = Callable[[Pool], Launch]


def suits(call: Call) -> bool:
    return _route(call) is not None


def prepare(runtime: CpuRuntime, call: Call) -> Launch:
    if has_registers(runtime) and (route := _route(call)) and runtime.can_jit():
        return route(runtime.pool)
    return matmul.prepare(runtime, call)


def has_registers(runtime: CpuRuntime) -> bool:
    """A tile's sums don't fit AVX2's registers, and on ARM the kernels have not been timed beside BLAS."""
    return "avx512f" in runtime.capabilities.features


def _route(call: Call) -> _Route | None:
    dtype = call.outputs[0].dtype
    if dtype.char not in "fd":
        return None
    size = products_of(call)

    def few_rows(pool: Pool) -> Launch:
        run = thin.plan(pool, size, dtype)
        return lambda stream, a, b, out: run(a, b, out)

    def few_columns(pool: Pool) -> Launch:
        run = thin.plan(pool, size.transposed(), dtype)
        return lambda stream, a, b, out: run(b, a, out)

    def many_of_both(pool: Pool) -> Launch:
        run = packed.plan(pool, size)
        return lambda stream, a, b, out: run(a, b, packed.NO_BIASES, out)

    if size.m <= size.n and thin.suits(size, dtype):
        return few_rows
    if packed.suits(size, dtype):
        return many_of_both
    return few_columns if thin.suits(size.transposed(), dtype) else None
