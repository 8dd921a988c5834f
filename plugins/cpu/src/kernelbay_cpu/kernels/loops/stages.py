"""The stages of a loop nest, each a pass over one tile, emitted straight as LLVM's vector instructions.

A tile has planes, a plane has lines, and the lanes of a vector lie along a line. There an operand is either
contiguous or one repeated value. All lengths and other strides are read as the code runs.
"""

import enum
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from kernelbay.plugin import Step
from kernelbay_cpu.compiler.lazy import internals, types
from kernelbay_cpu.compiler.source import Source, intrinsic, kernel
from kernelbay_cpu.kernels.fused import emit_step, is_series
from kernelbay_cpu.kernels.loops.accumulators import LOCAL_INDEX, Reduction, State
from kernelbay_cpu.tiles import CACHE_LINE, PREFETCH_BYTES
from kernelbay_cpu.vectors.blocks import REGISTER_BYTES
from kernelbay_cpu.vectors.emit import (
    emit_prefetch,
    load,
    masked_load,
    masked_store,
    rolled_loop,
    splat,
    store,
)
from kernelbay_cpu.vectors.values import DType, Value, llvm_type

MOST_LANES = 64

_WORD, _BYTE, _INT64 = ir.IntType(64), np.dtype(np.uint8), np.dtype(np.int64)
# This many lines are folded together, which fills the lanes and hides the latency of each fold.
_FOLDED_LINES = 32
# A longer formula fills the core without several registers for each value, and they would only be spilled.
_MANY_STEPS = 100


class Direction(enum.Enum):
    """How the rows that are reduced lie in a tile."""

    ALONG = enum.auto()
    """Each line is part of one row."""
    ACROSS = enum.auto()
    """Each lane belongs to a row of its own."""


@dataclass(frozen=True)
class Stage:
    """Values are numbered: the reads, and then the steps, which are all elementwise."""

    dtypes: tuple[DType, ...]
    """Those of the reads."""
    repeated: tuple[bool, ...]
    steps: tuple[Step, ...]
    writes: tuple[int, ...]
    reductions: tuple[Reduction, ...] = ()
    direction: Direction = Direction.ALONG
    streamed: tuple[int, ...] = ()
    """The reads and writes, numbered together, whose memory is prefetched some way ahead."""
    fetched: tuple[DType, ...] = ()
    """The dtypes of further cursors, whose memory is only prefetched, for a later stage."""
    joins_planes: bool = False
    """Whether all planes continue the same rows, whose lanes are then folded only once."""


@kernel
def nest(stages: tuple[Stage, ...]) -> Source:
    """Make `run(number, frame)`, which runs the stage with that number on one tile.

    At the address `frame` are the tile's depth, height and width, and then three words for each cursor: its
    address, and the bytes to the next line and to the next plane. The cursors are the reads, the writes, the
    fetched, and each reduction's totals. With reductions two more follow, which count elements of a row:
    where the tile starts, and where its totals do.
    """

    @intrinsic
    def run_stage(typing: Any, number: Any, frame: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            for place, stage in enumerate(stages):
                with builder.if_then(builder.icmp_signed("==", args[0], _WORD(place))):
                    _Emitter(builder, stage, args[1]).emit()

        return types.void(types.int64, types.int64), emit

    def run(number: int, frame: int) -> None:
        run_stage(number, frame)

    return run, (int, int)


@dataclass(frozen=True)
class _Lanes:
    """The elements of a line that one turn of a loop handles."""

    column: Value
    count: int
    mask: Value | None = None


@dataclass(frozen=True)
class _Cursor:
    dtype: DType
    address: Value
    down: Value
    deep: Value

    @property
    def stored(self) -> DType:
        return _BYTE if self.dtype.kind == "b" else self.dtype

    def moved(self, distance: Value) -> "_Cursor":
        return _Cursor(self.dtype, self.address + distance, self.down, self.deep)

    def read_repeated(self, lanes: int) -> Value:
        builder = self.address.builder
        return self._value(splat(builder, llvm_type(self.stored, lanes), builder.load(self._data())))

    def read(self, lanes: _Lanes) -> Value:
        builder, vector, data = self.address.builder, llvm_type(self.stored, lanes.count), self._data(lanes)
        if lanes.mask:
            return self._value(masked_load(builder, vector, data, lanes.mask.raw))
        return self._value(load(builder, vector, data, _WORD(0)))

    def write(self, lanes: _Lanes, value: Value) -> None:
        builder, raw, data = self.address.builder, value.astype(self.stored).raw, self._data(lanes)
        if lanes.mask:
            masked_store(builder, raw, data, lanes.mask.raw)
        else:
            store(builder, raw, data, _WORD(0))

    def prefetch(self, lanes: _Lanes, ahead: int, *, into_l1: bool) -> None:
        builder, size = self.address.builder, self.dtype.itemsize
        for line in range(0, lanes.count * size, CACHE_LINE):
            coming = builder.gep(self._data(lanes), [_WORD((ahead + line) // size)])
            emit_prefetch(builder, coming, into_l1=into_l1)

    def _data(self, lanes: _Lanes | None = None) -> Any:
        builder = self.address.builder
        first = builder.inttoptr(self.address.raw, llvm_type(self.stored).as_pointer())
        return builder.gep(first, [lanes.column.raw]) if lanes else first

    def _value(self, raw: Any) -> Value:
        return self.address.holding(raw, self.stored).astype(self.dtype)  # any byte but 0 is true


class _States:
    """Room on the stack for states of one reduction. LLVM moves a single one into registers."""

    def __init__(self, model: State, count: int = 1) -> None:
        self._model, self._builder = model, model[0].builder
        self._rooms = [
            internals.alloca_once(self._builder, ir.ArrayType(part.raw.type, count)) for part in model
        ]

    def get(self, index: Value | None = None) -> State:
        places = zip(self._model, self._places(index), strict=True)
        return tuple(part.holding(self._builder.load(place)) for part, place in places)

    def set(self, state: Iterable[Value], index: Value | None = None) -> None:
        for part, place in zip(state, self._places(index), strict=True):
            self._builder.store(part.raw, place)

    def _places(self, index: Value | None) -> list[Any]:
        return [self._builder.gep(room, [_WORD(0), index.raw if index else _WORD(0)]) for room in self._rooms]


_Running = Sequence[tuple[Reduction, _States]]


class _Emitter:
    """A line is done in wide turns of several registers, and its rest in masked turns of one register."""

    def __init__(self, builder: Any, stage: Stage, frame: Any) -> None:
        self.builder, self.stage = builder, stage
        self.zero = Value(builder, _WORD(0), _INT64)
        self._frame, self._next_word = builder.inttoptr(frame, _WORD.as_pointer()), 0
        dtypes = [*stage.dtypes, *(step.dtype for step in stage.steps)]
        self.depth, self.height, self.width = self._words()
        accessed = (*stage.dtypes, *(dtypes[value] for value in stage.writes), *stage.fetched)
        self.cursors = [_Cursor(dtype, *self._words()) for dtype in accessed]
        self.totals = [[_Cursor(dtype, *self._words()) for dtype in each.totals] for each in stage.reductions]

        indices = [LOCAL_INDEX for each in stage.reductions if each.finds_index]
        self.narrow = REGISTER_BYTES // max(dtype.itemsize for dtype in (*dtypes, *indices))
        # A series and a lone reduction are each one chain of operations, which leaves the core idle.
        chained = any(map(is_series, stage.steps)) or len(stage.reductions) == 1
        registers = 1 if len(stage.steps) > _MANY_STEPS else 4 if chained else 2
        self.wide = min(registers * self.narrow, MOST_LANES)
        self.whole = self.width & -self.wide

    def emit(self) -> None:
        if not self.stage.reductions:
            with self._loop(self.depth) as plane, self._loop(self.height) as line:
                self._line(_below(_behind(self.cursors, plane), line), (), self.zero)
            return
        (position, _, deeper), (start, _, _) = self._words(), self._words()
        joined = self.depth if self.stage.joins_planes else self.zero.like(1)
        with self._loop(self.depth - joined + 1) as plane:
            here, cursors = position + plane * deeper, _behind(self.cursors, plane)
            totals = _Totals(
                [_behind(parts, plane) for parts in self.totals], here, here.compare("==", start)
            )
            if self.stage.direction is Direction.ALONG:
                self._reduce_along(cursors, totals, joined, deeper)
            else:
                self._reduce_across(cursors, totals)

    def _reduce_across(self, cursors: Sequence[_Cursor], totals: "_Totals") -> None:
        for turns in (self._wide_turns(), self._masked_turns(self.whole, self.width)):
            with turns as lanes:
                running = self._started(lanes.count)
                with self._loop(self.height) as line:
                    below, index = _below(cursors, line), _splat(line.astype(LOCAL_INDEX), lanes.count)
                    self._turn(below, lanes, self._fixed(below), running, index)
                totals.add(lanes, [(each, states.get()) for each, states in running])

    def _reduce_along(self, cursors: Sequence[_Cursor], totals: "_Totals", planes: Value, gap: Value) -> None:
        model = self._model(self.narrow)
        lines = [(each, _States(each.start(model), _FOLDED_LINES)) for each in self.stage.reductions]
        with self._loop(self.height, step=_FOLDED_LINES) as first:
            count = _least(self.height - first, _FOLDED_LINES)
            with self._loop(count) as line:
                running = self._started(self.narrow)
                with self._loop(planes) as plane:
                    self._line(_behind(_below(cursors, first + line), plane), running, plane * gap)
                for (_, kept), (_, states) in zip(lines, running, strict=True):
                    kept.set(states.get(), line)
            self._fold(lines, count)
            levels = self.narrow.bit_length() - 1
            with self._masked_turns(first, first + count) as lanes:
                totals.add(lanes, [(each, kept.get(lanes.column - first >> levels)) for each, kept in lines])

    def _fold(self, lines: _Running, count: Value) -> None:
        """Turn each line's vector into one lane, by combining the neighbouring lanes of two vectors."""
        with self._loop(self.zero + (self.narrow.bit_length() - 1)) as level:
            last = count - 1 >> level
            with self._loop((last >> 1) + 1) as pair:
                for each, kept in lines:
                    both = list(zip(kept.get(pair * 2), kept.get(_least(pair * 2 + 1, last)), strict=True))
                    even, odd = (
                        tuple(a.shuffle(range(side, 2 * self.narrow, 2), b) for a, b in both)
                        for side in (0, 1)
                    )
                    kept.set(each.combine(even, odd), pair)

    def _line(self, cursors: Sequence[_Cursor], running: _Running, position: Value) -> None:
        fixed = self._fixed(cursors)
        with self.builder.if_then((self.whole > 0).raw):
            wide = self._started(self.wide)
            with self._wide_turns() as lanes:
                self._turn(cursors, lanes, fixed, wide, _indices(position + lanes.column, lanes.count))
            for (each, states), (_, narrow) in zip(wide, running, strict=True):
                state = states.get()
                while (half := state[0].lanes // 2) >= self.narrow:
                    low, high = (tuple(x.shuffle(range(at, at + half)) for x in state) for at in (0, half))
                    state = each.combine(low, high)
                narrow.set(each.combine(state, narrow.get()) if self.stage.joins_planes else state)
        with self._masked_turns(self.whole, self.width) as lanes:
            self._turn(cursors, lanes, fixed, running, _indices(position + lanes.column, lanes.count))

    def _fixed(self, cursors: Sequence[_Cursor]) -> dict[int, Value]:
        """Return the values that are the same all along a line."""
        stage, model = self.stage, self._model(self.narrow)
        values = {k: cursors[k].read_repeated(self.narrow) for k, alone in enumerate(stage.repeated) if alone}
        for number, step in enumerate(stage.steps, len(stage.dtypes)):
            if all(operand in values for operand in step.operands):
                values[number] = emit_step(step, [values[operand] for operand in step.operands], model)
        return values

    def _turn(
        self,
        cursors: Sequence[_Cursor],
        lanes: _Lanes,
        fixed: dict[int, Value],
        running: _Running,
        index: Value,
    ) -> None:
        """All reads come before the first write, as a value may be kept where a result is about to go."""
        stage, reads = self.stage, len(self.stage.dtypes)
        values = {number: value.shuffle([0] * lanes.count) for number, value in fixed.items()}
        for number in stage.streamed:
            cursors[number].prefetch(lanes, PREFETCH_BYTES, into_l1=True)
        for cursor in cursors[reads + len(stage.writes) :]:
            cursor.prefetch(lanes, 0, into_l1=False)
        values |= {number: cursors[number].read(lanes) for number in range(reads) if number not in fixed}
        for number, step in enumerate(stage.steps, reads):
            if number not in fixed:
                values[number] = emit_step(step, [values[operand] for operand in step.operands], index)
        for number, cursor in zip(stage.writes, cursors[reads:], strict=False):
            cursor.write(lanes, values[number])
        for each, states in running:
            before = states.get()
            after = each.take(before, values[each.operand].astype(each.dtype), index)
            masked = lanes.mask and stage.direction is Direction.ALONG
            states.set(map(lanes.mask.select, after, before) if lanes.mask and masked else after)

    def _started(self, lanes: int) -> _Running:
        running = []
        for each in self.stage.reductions:
            states = _States(start := each.start(self._model(lanes)))
            states.set(start)
            running.append((each, states))
        return running

    def _model(self, lanes: int) -> Value:
        return self.zero.holding(llvm_type(_INT64, lanes)(None))

    def _words(self) -> tuple[Value, Value, Value]:
        builder, first = self.builder, self._next_word
        self._next_word += 3
        a, b, c = (
            self.zero.holding(builder.load(builder.gep(self._frame, [_WORD(first + k)]))) for k in range(3)
        )
        return a, b, c

    @contextmanager
    def _loop(self, last: Value, first: Value | None = None, step: int = 1) -> Iterator[Value]:
        with rolled_loop(self.builder, (first or self.zero).raw, last.raw, step) as index:
            yield last.holding(index)

    @contextmanager
    def _wide_turns(self) -> Iterator[_Lanes]:
        with self._loop(self.whole, step=self.wide) as column:
            yield _Lanes(column, self.wide)

    @contextmanager
    def _masked_turns(self, first: Value, last: Value) -> Iterator[_Lanes]:
        with self._loop(last, first, self.narrow) as column:
            # Fewer than 128 elements are left, so any integer as wide as a lane can count them.
            left = _splat((last - column).astype(np.dtype(f"i{REGISTER_BYTES // self.narrow}")), self.narrow)
            yield _Lanes(column, self.narrow, _counting(left) < left)


@dataclass(frozen=True)
class _Totals:
    """Where the reductions of one plane go."""

    cursors: Sequence[Sequence[_Cursor]]
    position: Value
    are_empty: Value

    def add(self, lanes: _Lanes, states: Sequence[tuple[Reduction, State]]) -> None:
        position = _splat(self.position, lanes.count)
        with position.builder.if_else(self.are_empty.raw) as (empty, begun):
            for branch in (empty, begun):
                with branch:
                    for (each, state), cursors in zip(states, self.cursors, strict=True):
                        totals = each.as_totals(state, position)
                        if branch is begun:
                            totals = each.merge(tuple(cursor.read(lanes) for cursor in cursors), totals)
                        for cursor, part in zip(cursors, totals, strict=True):
                            cursor.write(lanes, part)


def _below(cursors: Sequence[_Cursor], lines: Value) -> list[_Cursor]:
    return [cursor.moved(lines * cursor.down) for cursor in cursors]


def _behind(cursors: Sequence[_Cursor], planes: Value) -> list[_Cursor]:
    return [cursor.moved(planes * cursor.deep) for cursor in cursors]


def _least(a: Value, b: Value | int) -> Value:
    return (a < b).select(a, b)


def _splat(scalar: Value, lanes: int) -> Value:
    return scalar.holding(splat(scalar.builder, llvm_type(scalar.dtype, lanes), scalar.raw))


def _counting(model: Value) -> Value:
    return model.holding(model.raw.type(list(range(model.lanes))))


def _indices(start: Value, lanes: int) -> Value:
    first = _splat(start.astype(LOCAL_INDEX), lanes)
    return first + _counting(first)
