"""Fused formulas: one compiled loop, or NumPy over tiles that keep every step's result in the cache."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch, Step, strided_layout
from kernelbay_cpu.ops import formulas, same_bits
from kernelbay_cpu.ops.elementwise import Loop, loop_of
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.tiles import Array, Shape, Tile, contiguous_tile, strided_view, tiles

# Elements that NumPy takes at a time.
_TILE = 1 << 15
# Even on a few elements, a step takes NumPy 1.5 µs. Under this many, that would seldom repay waiting for the
# compiler.
_COMPILED_FROM = 1 << 10


def prepare(runtime: CpuRuntime, call: Call) -> Launch:
    steps: tuple[Step, ...] = call.options["steps"]
    size = call.outputs[0].size
    compiled = functools.partial(formulas.prepare, runtime, call, steps)
    if size >= _COMPILED_FROM:
        launch = compiled()
    else:
        launch = runtime.without_waiting(compiled, same_bits=same_bits.formula(call))
    if launch:
        return launch
    if size <= _TILE:
        evaluate = _with_numpy(steps, call.strides is not None, tuple(spec.shape for spec in call.inputs))
        return lambda stream, *operands: evaluate(operands)
    return _in_tiles(runtime, call)


def _with_numpy(
    steps: Sequence[Step], strided: bool, shapes: tuple[Shape, ...]
) -> Callable[[Sequence[Array]], None]:
    """Return a function of inputs of these shapes, and then the result."""
    count, known = len(shapes), list(shapes)
    last_use = {operand: place for place, step in enumerate(steps, count) for operand in step.operands}
    constants = [np.asarray(step.value) if step.op == "constant" else None for step in steps]
    program = []
    for place, step in enumerate(steps, count):
        known.append(np.broadcast_shapes(*(known[operand] for operand in step.operands)))
        if step.op != "constant":
            spent = [operand for operand in step.operands if last_use[operand] == place]
            loop: Loop = _convert if step.op == "astype" else loop_of(step.op, step.dtype, strided=strided)
            program.append((place, loop, step.operands, known[place], step.dtype, spent))
    last = len(known) - 1

    def evaluate(operands: Sequence[Array]) -> None:
        values: list[Any] = [*operands[:count], *constants]
        for place, loop, sources, shape, dtype, spent in program:
            result = values[place] = operands[count] if place == last else np.empty(shape, dtype)
            loop(*[values[source] for source in sources], result)
            for source in spent:
                values[source] = None

    return evaluate


def _convert(x: Array, out: Array) -> None:
    np.copyto(out, x if out.dtype.kind in "bc" else x.real, casting="unsafe")


def _in_tiles(runtime: CpuRuntime, call: Call) -> Launch:
    shape, strides = strided_layout(call)
    shapes = [tuple(n if step else 1 for n, step in zip(shape, steps, strict=True)) for steps in strides]
    pool, tile_shape = runtime.pool, contiguous_tile(shape, _TILE)
    evaluator = functools.cache(
        functools.partial(_with_numpy, call.options["steps"], call.strides is not None)
    )

    def launch(stream: Any, *operands: Array) -> None:
        arrays = list(map(strided_view, operands, shapes, strides))

        def fill(tile: Tile) -> None:
            parts = [
                array[tuple(cut if n > 1 else slice(None) for cut, n in zip(tile, array.shape, strict=True))]
                for array in arrays
            ]
            with np.errstate(all="ignore"):
                evaluator(tuple(part.shape for part in parts[:-1]))(parts)

        pool.run(fill, tiles(shape, tile_shape))

    return launch
