"""Runs elementwise steps as one compiled loop: those of a fused function, a single op, or a copy."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from kernelbay.plugin import ArraySpec, Call, Launch, Step, strided_layout
from kernelbay_cpu.ops import maths
from kernelbay_cpu.ops.exact import DIVISIONS
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.tiles import Shape

COMPILED_FROM_BYTES = 256 << 10
"""NumPy's plain loops keep up with the compiled one until about here, where they have left the L1 cache."""
WITH_SERIES = ("exp", "log", "sin", "cos", "tanh", "sigmoid", *maths.LOOPS)
# With this many rows of three, a call took NumPy 1.5 times as long as the compiled loop.
_MANY_ROWS = 600
# A step takes about as long as moving one byte does, and a series as long as this many.
_SERIES_EFFORT = 12
# Compiling grows faster than the length: 150 steps took 2 s, 600 took 11 s, and 2,400 over a minute.
_MOST_STEPS = 1000


def has_many_rows(call: Call) -> bool:
    """Say whether NumPy, which starts its loop anew for each row that doesn't join the next, is slow."""
    size = call.outputs[0].size
    return size >= 2 * _MANY_ROWS and size >= _MANY_ROWS * strided_layout(call)[0][-1]


def is_long(step: Step) -> bool:
    """These take many instructions, which a processor from before FMA would have to emulate."""
    return step.op in WITH_SERIES or step.op in DIVISIONS


def effort_of(steps: Sequence[Step]) -> int:
    """Return how many bytes could be moved in the time that the steps take for one element."""
    return sum(_SERIES_EFFORT if is_long(step) else 1 for step in steps)


def is_compiled(dtype: np.dtype[Any]) -> bool:
    return dtype.char not in "eFD"


def obstacle(inputs: Sequence[np.dtype[Any]], steps: Sequence[Step], features: Collection[str]) -> str | None:
    """Return why steps on these inputs can't be compiled for a processor with these features, if so."""
    dtypes = [*inputs, *(step.dtype for step in steps)]
    if unknown := [dtype for dtype in dtypes if not is_compiled(dtype)]:
        return f"it compiles nothing for {unknown[0]}"
    if any(dtypes[step.operands[-2]] != dtypes[step.operands[-1]] for step in steps if step.operands[1:]):
        return "it can't compare int64 with uint64"
    if "fma" not in features and any(map(is_long, steps)):
        return "its maths functions need a processor with FMA"
    return f"it compiles at most {_MOST_STEPS} steps" if len(steps) > _MOST_STEPS else None


def prepare(runtime: CpuRuntime, call: Call, steps: tuple[Step, ...]) -> Launch | None:
    """Return `None` if the steps can't be compiled."""
    if obstacle(call.dtypes[:-1], steps, runtime.capabilities.features) or not runtime.can_jit():
        return None
    from kernelbay_cpu.kernels.fused import can_emit, loop
    from kernelbay_cpu.ops.strides import launch_of, tiling

    itemsizes = [dtype.itemsize for dtype in call.dtypes]
    if not all(map(can_emit, steps)) or not (tiles := tiling(*strided_layout(call), itemsizes)):
        return None
    single = tuple(operand.single for operand in tiles.operands[:-1])
    effort = sum(itemsizes) + effort_of(steps)
    return launch_of(runtime.pool, loop(steps, call.dtypes[:-1], single), tiles, effort)


def prepare_copy(runtime: CpuRuntime, shape: Shape, itemsize: int, *strides: Shape) -> Launch | None:
    """Return the compiled copy from a source to a target with these strides, which count elements.

    It only moves bits, so one loop serves every dtype of a size. The launch takes any two arrays that start
    at the first elements.
    """
    parts = max(1, itemsize // 8)
    bits = ArraySpec((*shape, parts), np.dtype(f"u{itemsize // parts}"))
    in_parts = tuple((*(step * parts for step in steps), 1) for steps in strides)
    return prepare(
        runtime, Call("astype", (bits,), (bits,), strides=in_parts), (Step("astype", (0,), bits.dtype),)
    )
