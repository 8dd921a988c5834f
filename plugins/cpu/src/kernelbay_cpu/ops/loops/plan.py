"""Turns one loop nest into its compiled stages, the places of its values, and the phases that run them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kernelbay.plugin import Access, Call, LoopNest
from kernelbay_cpu.kernels.loops import stages
from kernelbay_cpu.kernels.loops.accumulators import Reduction
from kernelbay_cpu.kernels.loops.stages import Direction, Stage
from kernelbay_cpu.kernels.loops.walk import ARENA, NOWHERE
from kernelbay_cpu.ops.formulas import effort_of
from kernelbay_cpu.ops.loops import tiling
from kernelbay_cpu.ops.loops.passes import Pass, Passes
from kernelbay_cpu.ops.loops.records import Cursor, Memory, Record, StageCall
from kernelbay_cpu.tiles import Array, Shape, contiguous_strides


@dataclass(frozen=True)
class Phase:
    """Tasks that threads may share. The next phase waits for all of them, and then for the merges."""

    records: Sequence[Record]
    work: int
    """The bytes that could be moved in the same time."""
    arena_bytes: int
    merges: Sequence[Callable[[Array], None]] = ()
    """Each takes the memory that the phases share."""


class Plan:
    """`nest` is normalised. If it is a thin border of the nest `main`, it runs that one's machine code."""

    def __init__(self, call: Call, nest: LoopNest, main: LoopNest | None = None) -> None:
        self._call, self._nest, self._main = call, nest, main or nest
        self._dtypes = [*(call.inputs[a.operand].dtype for a in nest.reads), *(s.dtype for s in nest.steps)]
        pairs = (*enumerate(nest.reads), *nest.writes)
        accesses = [(access, self._dtypes[value].itemsize) for value, access in pairs]
        moved = sum({(each.operand, size): size for each, size in accesses if all(each.strides[1:])}.values())
        self._work = math.prod(nest.shape) * (moved + len(accesses) + effort_of(nest.steps))
        self._other = len(nest.shape) - nest.row_axes - 1

        # Every direction is asked for, so that no other lengths have to compile.
        direction, *others = tiling.directions(nest, accesses)
        for other in others:
            stages.nest(self._split(other)[1])
        self._passes, self._stages = self._split(direction)
        if nest.row_axes:
            self._tiling = tiling.of_rows(nest, direction, accesses, self._work)
        else:
            lanes = tiling.lane_axis(nest, direction)
            wanted = [each.strides[-1] != 0 for each in (*self._main.reads, *(a for _, a in nest.writes))]
            fits = not main or [each.strides[lanes] for each, _ in accesses] == wanted
            self._tiling = tiling.of_elements(nest.shape, lanes if fits else 0, accesses)

        cursors = 2 + len(accesses) + 3 * len(nest.steps)
        self._arena = Memory(8 * (8 * len(accesses) + 3 * (cursors + 1)))
        self.shared = Memory()
        """Where values wait from one phase to the next."""
        self._places = {value: self._operand(read.operand, read) for value, read in enumerate(nest.reads)}
        self._merges: dict[int, list[Callable[[Array], None]]] = {}

    def phases(self) -> list[Phase]:
        shape, span, function = self._nest.shape, self._tiling.span, stages.nest(self._stages)
        calls = [self._stage_call(number) for number in range(len(self._stages))]
        if not self._tiling.split:
            return [Phase([Record(function, shape, span, calls, self._arena)], self._work, self._arena.size)]
        phases, sweeps = [], sum(each.is_sweep for each in self._passes.all)
        for call, each in zip(calls, self._passes.all, strict=True):
            record = Record(function, shape, span if each.is_sweep else call.tile, [call], self._arena)
            work = self._work // sweeps if each.is_sweep else 1
            phases.append(Phase([record], work, self._arena.size, self._merges.get(call.number, ())))
        return phases

    def _split(self, direction: Direction) -> tuple[Passes, tuple[Stage, ...]]:
        # A buffer for any other kind of row might be as large as the whole nest.
        may_buffer = direction is Direction.ALONG and self._nest.row_axes == 1
        passes = Passes(
            self._nest, self._dtypes, tiling.lane_axis(self._nest, direction), may_buffer=may_buffer
        )
        return passes, tuple(self._stage(each, passes, direction) for each in passes.all)

    def _stage(self, each: Pass, passes: Passes, direction: Direction) -> Stage:
        main, first_step = self._main, len(self._nest.reads)
        local = {value: number for number, value in enumerate((*each.inputs, *each.computed))}
        lanes = tiling.lane_axis(main, direction) if each.is_sweep else self._other

        def is_repeated(value: int) -> bool:
            if value < first_step:
                return main.reads[value].strides[lanes] == 0
            return each.is_sweep and direction is Direction.ALONG and value not in passes.varying

        steps, reductions = (
            [main.steps[value - first_step] for value in values]
            for values in (each.computed, each.reductions)
        )
        reduced = [self._dtypes[step.operands[0]] for step in reductions]
        return Stage(
            tuple(self._dtypes[value] for value in each.inputs),
            tuple(map(is_repeated, each.inputs)),
            tuple(dataclasses.replace(s, operands=tuple(local[k] for k in s.operands)) for s in steps),
            tuple(local[value] for value, _ in each.writes),
            tuple(
                Reduction.of(s.op, local[s.operands[0]], d) for s, d in zip(reductions, reduced, strict=True)
            ),
            direction if reductions else Direction.ALONG,
        )

    def _stage_call(self, number: int) -> StageCall:
        """Stages must be taken in order, as each notes where it leaves its values."""
        each, stage, tiles = self._passes.all[number], self._stages[number], self._tiling
        reads = [
            (self._places[value], alone) for value, alone in zip(each.inputs, stage.repeated, strict=True)
        ]
        writes = []
        for value, access in each.writes:
            if access:
                writes.append(self._operand(len(self._call.inputs) + access.operand, access))
            else:
                axes = len(tiles.tile) if each.is_sweep else self._other + 1
                writes.append(self._temporary(self._dtypes[value].itemsize, axes)[0])
            if access is None or self._passes.kept.get(value) == access:
                self._places[value] = writes[-1]
        if not each.is_sweep:
            deep = tiles.axes[0] if tiles.axes[0] < self._other else 0
            tile = (*tiles.tile[: self._other + 1], *self._nest.shape[self._other + 1 :])
            return StageCall(number, (0, deep, self._other), tile, reads, writes, ())
        totals = []
        for value, reduction in zip(each.reductions, stage.reductions, strict=True):
            totals += self._totals(number, value, reduction)
        if totals:
            zeros = (0,) * len(tiles.tile)
            position = (*zeros[: self._other + 1], *contiguous_strides(self._nest.shape)[self._other + 1 :])
            totals += [Cursor(NOWHERE, 0, 1, steps, self._spans_of(position)) for steps in (position, zeros)]
        return StageCall(number, tiles.axes, tiles.tile, reads, writes, totals)

    def _totals(self, number: int, value: int, reduction: Reduction) -> list[Cursor]:
        """Each part of a split row has totals of its own, which are then merged into those of the first."""
        split = self._tiling.split
        parts = math.ceil(self._nest.shape[split] / self._tiling.span[split])
        places = [self._temporary(dtype.itemsize, self._other + 1, parts) for dtype in reduction.totals]
        self._places[value] = places[reduction.finds_index][0]
        if split:
            starts = [cursor.offset for cursor, _ in places]
            shape = parts, math.prod(self._nest.shape[: self._other + 1])
            self._merges.setdefault(number, []).append(functools.partial(_merge, reduction, starts, shape))
        return [
            dataclasses.replace(each, between=(*each.between[:split], size, *each.between[split + 1 :]))
            for each, size in places
        ]

    def _temporary(self, itemsize: int, axes: int, copies: int = 1) -> tuple[Cursor, int]:
        """Return a place for a value that varies on the first `axes`, and the bytes of each of its copies."""
        split, rank = self._tiling.split, len(self._nest.shape)
        sides = (self._nest.shape if split else self._tiling.span)[:axes]
        within = (*(itemsize * stride for stride in contiguous_strides(sides)), *(0,) * (rank - axes))
        size = itemsize * math.prod(sides)
        if split:
            start = self.shared.take(copies * size)
            return Cursor(len(self._call.dtypes), start, itemsize, within, self._spans_of(within)), size
        return Cursor(ARENA, self._arena.take(size), itemsize, within, (0,) * rank), 0

    def _operand(self, base: int, access: Access) -> Cursor:
        size = self._call.dtypes[base].itemsize
        within = tuple(size * stride for stride in access.strides)
        return Cursor(base, size * access.offset, size, within, self._spans_of(within))

    def _spans_of(self, strides: Shape) -> Shape:
        return tuple(stride * side for stride, side in zip(strides, self._tiling.span, strict=True))


_MERGERS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@np.errstate(all="ignore")
def _merge(reduction: Reduction, starts: Sequence[int], shape: Shape, shared: Array) -> None:
    values: Array = np.ndarray(shape, reduction.dtype, shared.data, starts[0])
    if not reduction.finds_index:
        precise = np.float64 if reduction.dtype.kind == "f" else reduction.dtype
        values[0] = _MERGERS[reduction.op].reduce(values, 0, precise)
        return
    indices: Array = np.ndarray(shape, np.int64, shared.data, starts[1])
    wins = (values == _MERGERS[reduction.op.removeprefix("arg")].reduce(values)) | (values != values)
    indices[0] = np.minimum.reduce(indices, where=wins, initial=np.iinfo(np.int64).max)
