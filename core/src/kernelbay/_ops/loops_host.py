"""`fused_loops` in NumPy. It goes through each nest in blocks, so that a huge broadcast is never stored."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelbay._base.dtypes import HostArray
from kernelbay._contract.kernels import ArraySpec, Call, Step
from kernelbay._contract.layout import Axes
from kernelbay._contract.loops import REDUCTIONS, Access, LoopNest, has_row_stride
from kernelbay._contract.ops import CATALOG

# The values of a block stay in the cache, and yet NumPy's loops take far longer than calling them does.
_BLOCK_POINTS = 1 << 16
# Rows may lie side by side in memory, as columns do, and this many of them use whole cache lines.
_FEWEST_ROWS = 64
_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}

_Block = tuple[slice, ...]


class _Partial(NamedTuple):
    """The reduction of a part of some rows. The last axis has length 1."""

    value: HostArray
    position: Any = None


def fused_loops(call: Call, *inputs: HostArray) -> tuple[HostArray, ...] | HostArray:
    results = tuple(np.empty(spec.shape, spec.dtype) for spec in call.outputs)
    with np.errstate(all="ignore"):
        for nest in call.options["nests"]:
            _run(nest, inputs, results)
    return results[0] if len(results) == 1 else results


def _run(nest: LoopNest, inputs: Sequence[HostArray], results: Sequence[HostArray]) -> None:
    split = len(nest.shape) - nest.row_axes
    outer, row = nest.shape[:split], nest.shape[split:]
    most_rows = min(max(_BLOCK_POINTS // math.prod(row), _FEWEST_ROWS), math.prod(outer))
    parts = list(_blocks(row, _BLOCK_POINTS // most_rows))
    reads = [_view(nest, read, np.ascontiguousarray(inputs[read.operand])) for read in nest.reads]
    writes = [(value, _view(nest, write, results[write.operand])) for value, write in nest.writes]
    along_rows = any(has_row_stride(nest, write) for _, write in nest.writes)
    sweeps = _sweeps(nest)
    for rows in _blocks(outer, most_rows):
        reduced: dict[int, HostArray] = {}
        for steps in sweeps:
            reduced |= _sweep(nest, steps, reads, reduced, [rows + part for part in parts])
        for part in parts if along_rows else parts[:1]:
            values = _evaluate(nest, {value for value, _ in writes}, reads, reduced, rows + part)
            for value, target in writes:
                _within(target, rows + part)[...] = values[value]


def _view(nest: LoopNest, access: Access, operand: HostArray) -> HostArray:
    """An axis along which the access stands still gets the length 1, so that work is not repeated for it."""
    shape = [n if stride else 1 for n, stride in zip(nest.shape, access.strides, strict=True)]
    strides = [stride * operand.itemsize for stride in access.strides]
    return np.ndarray(shape, operand.dtype, operand, access.offset * operand.itemsize, strides)


def _within(view: HostArray, block: _Block) -> HostArray:
    return view[tuple(part if n > 1 else slice(None) for n, part in zip(view.shape, block, strict=True))]


def _blocks(shape: Axes, most: int) -> Iterator[_Block]:
    """Cut `shape` into blocks of at most `most` points, each of which goes on where the last one ended."""
    axes: list[list[slice]] = []
    for n in reversed(shape):
        axes.insert(0, [slice(start, min(start + most, n)) for start in range(0, n, most)])
        most = max(most // n, 1)
    return itertools.product(*axes)


def _sweeps(nest: LoopNest) -> list[dict[int, Step]]:
    """Group the reductions by their values' numbers, so that each group needs only the groups before it."""
    sweeps: dict[int, dict[int, Step]] = {}
    depths = [0] * len(nest.reads)
    for step in nest.steps:
        depth = max((depths[operand] for operand in step.operands), default=0)
        if step.op in REDUCTIONS:
            sweeps.setdefault(depth, {})[len(depths)] = step
        depths.append(depth + (step.op in REDUCTIONS))
    return list(sweeps.values())


def _evaluate(
    nest: LoopNest,
    wanted: Collection[int],
    reads: Sequence[HostArray],
    reduced: dict[int, HostArray],
    block: _Block,
) -> dict[int, HostArray]:
    last_use: dict[int, int | None] = dict.fromkeys(wanted)
    steps = list(enumerate(nest.steps, len(reads)))
    for value, step in reversed(steps):
        if value in last_use and value not in reduced:
            for operand in step.operands:
                last_use.setdefault(operand, value)
    values = dict(reduced)
    for value, read in enumerate(reads):
        if value in last_use:
            x = _within(read, block)
            values[value] = x.view(np.uint8) != 0 if x.dtype.kind == "b" else x  # any byte but 0 is true
    for value, step in steps:
        if value in last_use and value not in reduced:
            values[value] = _elementwise(step, [values[operand] for operand in step.operands], len(block))
            for operand in {operand for operand in step.operands if last_use[operand] == value}:
                del values[operand]
    return values


def _elementwise(step: Step, operands: Sequence[HostArray], ndim: int) -> HostArray:
    if step.op == "constant":
        return np.full((1,) * ndim, step.value)
    host = CATALOG[step.op].host
    assert host is not None
    result = ArraySpec(np.broadcast(*operands).shape, step.dtype)
    call = Call(step.op, tuple(ArraySpec(x.shape, x.dtype) for x in operands), (result,))
    return np.asarray(host(call, *operands), step.dtype)


def _sweep(
    nest: LoopNest,
    steps: dict[int, Step],
    reads: Sequence[HostArray],
    reduced: dict[int, HostArray],
    blocks: Sequence[_Block],
) -> dict[int, HostArray]:
    """Reduce the rows that `blocks` make up. The blocks' results are joined pairwise, so sums don't drift."""
    split, start = len(nest.shape) - nest.row_axes, 0
    stacks: dict[int, list[_Partial]] = {value: [] for value in steps}
    for count, block in enumerate(blocks, 1):
        values = _evaluate(nest, {step.operands[0] for step in steps.values()}, reads, reduced, block)
        row = tuple(part.stop - part.start for part in block[split:])
        for value, step in steps.items():
            x, stack = values[step.operands[0]], stacks[value]
            # NumPy adds pairwise only along a contiguous last axis.
            x = np.ascontiguousarray(np.broadcast_to(x, x.shape[:split] + row)).reshape(*x.shape[:split], -1)
            stack.append(_reduce(step.op, x, start))
            while len(stack) > (1 if count == len(blocks) else count.bit_count()):
                stack[-2:] = [_join(step.op, *stack[-2:])]
        start += math.prod(row)
    results = {}
    for value, (partial,) in stacks.items():
        x = np.asarray(partial.value if partial.position is None else partial.position, steps[value].dtype)
        results[value] = x.reshape(x.shape[:split] + (1,) * nest.row_axes)
    return results


def _reduce(op: str, x: HostArray, start: int) -> _Partial:
    if op in _UFUNCS:
        dtype = np.dtype(np.float32) if x.dtype == np.float16 else x.dtype
        return _Partial(_UFUNCS[op].reduce(x, axis=-1, dtype=dtype, keepdims=True))
    position = (np.argmax if op == "argmax" else np.argmin)(x, axis=-1, keepdims=True)
    return _Partial(np.take_along_axis(x, position, -1), position + start)


def _join(op: str, first: _Partial, second: _Partial) -> _Partial:
    if op in _UFUNCS:
        return _Partial(_UFUNCS[op](first.value, second.value))
    value, which = _reduce(op, np.concatenate([first.value, second.value], axis=-1), 0)
    return _Partial(value, np.where(which, second.position, first.position))
