"""Turns one loop nest into its compiled stages, the places of its values, and the phases that run them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kernelbay.plugin import Access, Call, LoopNest
from kernelbay_cpu.compiler.code import Compiled
from kernelbay_cpu.kernels.loops import stages
from kernelbay_cpu.kernels.loops.accumulators import Reduction
from kernelbay_cpu.kernels.loops.stages import Stage
from kernelbay_cpu.kernels.loops.walk import ARENA, NOWHERE
from kernelbay_cpu.ops.formulas import effort_of
from kernelbay_cpu.ops.loops import tiling
from kernelbay_cpu.ops.loops.passes import Passes
from kernelbay_cpu.ops.loops.records import Cursor, Memory, Record, StageCall
from kernelbay_cpu.ops.loops.staging import fetched_by, stages_of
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
    """`nest` is normalised. If it is a thin border of another, it runs the machine code of that `main`."""

    def __init__(self, call: Call, nest: LoopNest, main: "Plan | None" = None) -> None:
        self._call, self._nest = call, nest
        self._dtypes = [*(call.inputs[a.operand].dtype for a in nest.reads), *(s.dtype for s in nest.steps)]
        pairs = (*enumerate(nest.reads), *nest.writes)
        accesses = [(access, self._dtypes[value].itemsize) for value, access in pairs]
        moved = sum({(each.operand, size): size for each, size in accesses if all(each.strides[1:])}.values())
        self._work = math.prod(nest.shape) * (moved + len(accesses) + effort_of(nest.steps))
        self._other = len(nest.shape) - nest.row_axes - 1

        # Every direction is asked for, so that no other lengths have to compile.
        direction, *others = tiling.directions(nest, accesses)
        for other in others:
            stages.nest(stages_of(Passes(nest, self._dtypes, other)))
        self._passes = Passes(nest, self._dtypes, direction)
        self._stages: tuple[Stage, ...] = main._stages if main else stages_of(self._passes)
        self._function: Compiled = main._function if main else stages.nest(self._stages)
        if nest.row_axes:
            self._tiling = tiling.of_rows(nest, direction, accesses, self._work)
        else:
            # A border whose lines don't suit that code, or would need buffers, takes one element for a line.
            kinds = [bool(each.strides[-1]) for each in main._nest.reads] if main else []
            fits = not main or [each.strides[-1] for each, _ in accesses] == kinds + [1] * len(nest.writes)
            self._tiling = tiling.of_elements(nest.shape, self._passes.lanes if fits else 0, accesses)

        cursors = 2 + 2 * len(accesses) + 3 * len(nest.steps)
        self._arena = Memory(8 * (8 * len(accesses) + 3 * (cursors + 1)))
        self.shared = Memory()
        """Where values wait from one phase to the next."""
        self._places = {value: self._operand(read.operand, read) for value, read in enumerate(nest.reads)}
        self._merges: dict[int, list[Callable[[Array], None]]] = {}

    def phases(self) -> list[Phase]:
        shape, span, function = self._nest.shape, self._tiling.span, self._function
        calls = [self._stage_call(number) for number in range(len(self._stages))]
        if not self._tiling.split:
            return [Phase([Record(function, shape, span, calls, self._arena)], self._work, self._arena.size)]
        phases, sweeps = [], sum(each.is_sweep for each in self._passes.all)
        for call, each in zip(calls, self._passes.all, strict=True):
            record = Record(function, shape, span if each.is_sweep else call.tile, [call], self._arena)
            work = self._work // sweeps if each.is_sweep else 1
            phases.append(Phase([record], work, self._arena.size, self._merges.get(call.number, ())))
        return phases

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
        fetched = [self._fetched(value, access) for value, access in fetched_by(self._passes, each)]
        return StageCall(number, tiles.axes, tiles.tile, reads, writes, fetched + totals)

    def _fetched(self, value: int, access: Access) -> Cursor:
        """A result is fetched for this task, and an input for the next."""
        if (value, access) in self._nest.writes:
            return self._operand(len(self._call.inputs) + access.operand, access)
        cursor = self._places[value]
        return dataclasses.replace(cursor, offset=cursor.offset + cursor.between[self._other])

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
