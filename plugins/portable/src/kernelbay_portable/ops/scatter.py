"""`scatter`, with no atomics: each place in the result belongs to one thread, which keeps the order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbay.plugin import ArraySpec, Call, Capabilities, Launch, Region, Runtime
from kernelbay_portable.expressions import expression_of, functions, term
from kernelbay_portable.kit import compile_function, make_source, subregion
from kernelbay_portable.launching import pieces, sizes
from kernelbay_portable.ops.elementwise import Elementwise
from kernelbay_portable.ops.movement import words_of
from kernelbay_portable.runs import RunKernel, run_kernel
from kernelbay_portable.sorting import KEY_BYTES, sort_keys
from kernelbay_portable.source import is_wide, read, real_of
from kernelbay_portable.strides import AtAnyOffset

# For GPUs, and not yet timed on one: the indices that are quicker to go through than to sort, and the
# threads that fill a card with no sort.
_FEW_INDICES = 64
_MANY_THREADS = 1 << 16
# Two cache lines of float32, so that the threads of a CPU seldom write to the same one.
_FEWEST_COLUMNS = 32


@dataclass(frozen=True)
class Scatter(AtAnyOffset):
    capabilities: Capabilities

    def scratch(self, call: Call) -> int:
        return 2 * KEY_BYTES * call.inputs[1].size if self._sorts(call) else 0

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        apply = _sorted(runtime, call) if self._sorts(call) else _in_order(runtime, call)
        copy = _copier(runtime, call.inputs[0])

        def launch(
            stream: Any, x: Region, indices: Region, updates: Region, y: Region, *keys: Region
        ) -> None:
            copy(stream, x, y)
            if updates.nbytes:
                apply(stream, indices, updates, y, *keys)

        return launch

    def _sorts(self, call: Call) -> bool:
        (outer, length, inner), count = call.inputs[0].shape, call.inputs[1].size
        return (
            not is_wide(self.capabilities)
            and count > _FEW_INDICES
            and outer * inner < _MANY_THREADS
            and length.bit_length() + count.bit_length() <= 8 * KEY_BYTES
        )


def _copier(runtime: Runtime, x: ArraySpec) -> Launch:
    """Bools are converted and not just copied, so that every true byte of the result is 1."""
    if x.dtype.kind != "b":
        return lambda stream, source, target: runtime.copy(stream, target, source)
    expression = expression_of("astype", (x.dtype, x.dtype))
    assert expression
    return Elementwise(expression, is_wide(runtime.capabilities)).prepare(runtime, Call("astype", (x,), (x,)))


def _compile(runtime: Runtime, call: Call, name: str) -> tuple[RunKernel, int]:
    """Return a kernel, and the values in a slice. The parts of a complex number count as two."""
    word, parts = words_of(call.dtypes[0])
    inner = call.inputs[0].shape[2] * parts
    if call.options["reduce"] is None:
        return run_kernel(runtime, name, read("scatter.c"), WORD=word), inner
    dtype = real_of(call.dtypes[0])
    if dtype.kind == "i":  # wraps to the same bits
        dtype = np.dtype(f"u{dtype.itemsize}")
    operands = ["(a) != 0", "(b) != 0"] if dtype.kind == "b" else ["a", "b"]
    add = f"#define ADD(a, b) {term('add', (dtype,) * 3, operands)}\n"
    return run_kernel(runtime, name, functions([dtype]) + add + read("scatter.c"), WORD=dtype), inner


def _in_order(runtime: Runtime, call: Call) -> Launch:
    (outer, length, _), count = call.inputs[0].shape, call.inputs[1].size
    kernel, inner = _compile(runtime, call, "kb_scatter_in_order")
    share = 1
    if kernel.wide:  # every run reads all the indices, so runs are as long as the cores allow
        even = pieces(outer * inner, runtime.capabilities.compute_units or 1)
        share = min(max(even, min(inner, _FEWEST_COLUMNS)), _MANY_THREADS)
    return kernel.shared_out(outer, inner, share, *sizes(length, count))


def _sorted(runtime: Runtime, call: Call) -> Launch:
    (outer, length, _), count = call.inputs[0].shape, call.inputs[1].size
    bits, half = np.int32(count.bit_length()), KEY_BYTES * count
    function = compile_function(runtime, make_source(read("scatter_keys.c")), "kb_scatter_keys")
    make_keys, sort = function.per_thread(count, length, count, bits), sort_keys(runtime, 1, count)
    kernel, inner = _compile(runtime, call, "kb_scatter_sorted")
    apply = kernel.over(outer * count, inner, *sizes(length, count), bits)

    def launch(stream: Any, indices: Region, updates: Region, y: Region, scratch: Region) -> None:
        keys, spare = subregion(scratch, 0, half), subregion(scratch, half, half)
        make_keys(stream, indices, keys)
        sort(stream, keys, spare)
        apply(stream, keys, updates, y)

    return launch
