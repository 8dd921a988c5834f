"""The op into which `kb.fuse` gathers elementwise work, the views that it reads and reductions along rows.

The option `nests` is a tuple of `LoopNest`s. Operands are contiguous and may have any shape. The nests are
independent, read no result, and between them write every element of every result exactly once. Only a
call's sole nest may have reductions. These work in their operand's dtype, except that `argmax` and `argmin`
give the first winner's index in the flattened row, as int64. Any NaN wins, and float sums must not drift.
"""

import math
from collections.abc import Iterator
from importlib import import_module

from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import ArraySpec, Call, Step
from kernelbay._contract.loops import REDUCTIONS, Access, LoopNest, has_row_stride, varying_values
from kernelbay._contract.ops import CATALOG, Cost, Op, Traits
from kernelbay._ops import checks


def _signature(*inputs: ArraySpec, nests: tuple[LoopNest, ...], results: tuple[ArraySpec, ...]) -> Call:
    """Kernels trust the nests, so a fault in them would otherwise reach beyond the operands' memory."""
    written = [0] * len(results)
    for nest in nests:
        reduces = any(step.op in REDUCTIONS for step in nest.steps)
        if min(nest.shape, default=0) < 1 or not 0 <= nest.row_axes <= len(nest.shape):
            raise ValueError(f"fused_loops can't loop over {nest.shape} with {nest.row_axes} axes in a row")
        if reduces != bool(nest.row_axes) or (reduces and len(nests) > 1):
            raise ValueError("in fused_loops, reductions and rows go together, and only in a sole nest")
        for read in nest.reads:
            _check_bounds(nest, read, inputs[read.operand])
        dtypes, varying = _dtypes(inputs, nest), varying_values(nest)
        for value, write in nest.writes:
            _check_bounds(nest, write, result := results[write.operand])
            if dtypes[value] != result.dtype:
                raise TypeError(f"fused_loops can't write {dtypes[value]} to a result of {result.dtype}")
            if value in varying and not has_row_stride(nest, write):
                raise ValueError("fused_loops can't write once for a row a value that varies along it")
            written[write.operand] += _points(nest, has_row_stride(nest, write))
    if written != (sizes := [result.size for result in results]):
        raise ValueError(f"fused_loops would write {written} elements to results that have {sizes}")
    return Call("fused_loops", inputs, results, {"nests": nests})


def _check_bounds(nest: LoopNest, access: Access, operand: ArraySpec) -> None:
    spans = [(n - 1) * stride for n, stride in zip(nest.shape, access.strides, strict=True)]
    first = access.offset + sum(span for span in spans if span < 0)
    if first < 0 or first + sum(map(abs, spans)) >= operand.size:
        raise ValueError(f"over {nest.shape}, {access} leaves its operand of {operand.size} elements")


def _dtypes(inputs: tuple[ArraySpec, ...], nest: LoopNest) -> list[DType]:
    return [*(inputs[read.operand].dtype for read in nest.reads), *(step.dtype for step in nest.steps)]


def _points(nest: LoopNest, along_rows: bool) -> int:
    return math.prod(nest.shape if along_rows else nest.shape[: len(nest.shape) - nest.row_axes])


def _steps_as_calls(call: Call) -> Iterator[tuple[Op, Call]]:
    """Yield each step as a call of a built-in op that does about as much work."""
    for nest in call.options["nests"]:
        dtypes, varying = _dtypes(call.inputs, nest), varying_values(nest)
        for value, step in enumerate(nest.steps, len(nest.reads)):
            if step.op in REDUCTIONS:
                name = {"prod": "sum", "argmin": "argmax"}.get(step.op, step.op)
                rows = _points(nest, False)
                shape, result = (rows, _points(nest, True) // rows, 1), ArraySpec((rows,), step.dtype)
                yield CATALOG[name], Call(name, (ArraySpec(shape, dtypes[step.operands[0]]),), (result,))
            elif step.operands:
                result = ArraySpec((_points(nest, value in varying),), step.dtype)
                inputs = tuple(ArraySpec(result.shape, dtypes[k]) for k in step.operands)
                yield CATALOG[step.op], Call(step.op, inputs, (result,))


def _typical(dtype: DType) -> Call:
    spec, each = ArraySpec((8,), dtype), Access(0, 0, (1,))
    nest = LoopNest((8,), 0, (each, Access(0, 7, (-1,))), (Step("add", (0, 1), dtype),), ((2, each),))
    return _signature(spec, nests=(nest,), results=(spec,))


FUSED_LOOPS: Op = Op(
    name="fused_loops",
    signature=_signature,
    typical=_typical,
    cost=lambda call: Cost(sum(op.cost(part).flops for op, part in _steps_as_calls(call))),
    host=lambda call, *inputs: import_module("kernelbay._ops.loops_host").fused_loops(call, *inputs),
    checks=lambda: checks.loops.checks(FUSED_LOOPS),
    _traits=Traits(kernel="fused_loops", steps=_steps_as_calls),
)
