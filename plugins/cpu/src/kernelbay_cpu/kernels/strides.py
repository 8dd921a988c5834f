"""Runs an inner loop for contiguous elements over operands with any strides, a tile at a time.

Where an operand's rows are contiguous, the inner loop works on them in place. Other operands go through a
buffer that stays in the cache. All of that is in a table that `ops/strides.py` makes, and the inner loop is
called by its address, so one compiled walk serves every formula, dtype and layout.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from kernelbay_cpu.compiler.lazy import internals, numba, types
from kernelbay_cpu.compiler.source import Source, intrinsic, kernel
from kernelbay_cpu.kit import array, at, broadcaster, inlined, store
from kernelbay_cpu.tiles import CACHE_LINE, Array
from kernelbay_cpu.vectors.arrays import SQUARE, transpose
from kernelbay_cpu.vectors.vector import memcpy

# The table's first row describes the whole call. A plane of HEIGHT by WIDTH elements is cut into BANDS by
# STRIPS tiles. If JOINED is not 0, the loop takes a tile's rows as one run, of at least that many elements.
LOOP, HEIGHT, WIDTH, BANDS, STRIPS, JOINED = range(6)
# Each operand has a row too. DOWN and ALONG are its strides in a plane, and AHEAD is how far to prefetch.
# If it has a COPIER, BUFFER is where its buffer starts. All count bytes.
COPIER, DOWN, ALONG, AHEAD, BUFFER, ITEMSIZE = range(6)
OUTER = 6
"""From this column on are the lengths, or the strides, of the other axes, with the fastest first."""

BUFFER_BYTES = 96 << 10
"""The room for all buffers. It is on the stack, of which macOS gives a thread 512 KiB."""

# Below this many elements, a loop is done before `memcpy` has chosen its method.
_SHORT_COPY = 8


def stack_words(words: int) -> Any:
    @intrinsic
    def allocate(typing: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            with builder.goto_entry_block():
                space = builder.alloca(ir.IntType(64), words)
            space.align = CACHE_LINE
            return space

        return types.CPointer(types.int64)(), emit

    return allocate


def pointer_to(dtype: np.dtype[Any]) -> Any:
    @intrinsic
    def pointer(typing: Any, address: Any) -> Any:
        kind = types.CPointer(numba.from_dtype(dtype))
        return kind(types.int64), lambda context, builder, _, args: builder.inttoptr(
            args[0], context.get_value_type(kind)
        )

    return pointer


@intrinsic
def address_of(typing: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda context, builder, _, args: builder.ptrtoint(args[0], ir.IntType(64))


@intrinsic
def call_at(typing: Any, address: Any, integers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = internals.unpack_tuple(builder, args[1])
        internals.emit_call_at(context, builder, args[0], [types.int64] * len(values), values)

    return types.void(types.int64, integers), emit


@kernel
def walk(most: int) -> Source:
    """Make the walk over up to `most` operands, the last of which is the result. A task is a tile."""
    new_buffers, new_words = stack_words(BUFFER_BYTES // 8), stack_words(2 * most)

    def run_tasks(operands: Any, table: Array, first: int, last: int) -> None:
        count, call = len(table) - 1, at(table, 0)
        buffers, cursors, places = address_of(new_buffers()), new_words(), new_words()
        tall, taller = call[HEIGHT] // call[BANDS], call[HEIGHT] % call[BANDS]
        wide, wider = call[WIDTH] // call[STRIPS], call[WIDTH] % call[STRIPS]
        for k in range(count):  # `places` has the address and the sides of each operand's latest tile
            places[2 * k] = 0
        for tile in range(first, last):
            strip, rest = tile % call[STRIPS], tile // call[STRIPS]
            band, plane = rest % call[BANDS], rest // call[BANDS]
            height, top = tall + (band < taller), band * tall + (band if band < taller else taller)
            width, left = wide + (strip < wider), strip * wide + (strip if strip < wider else wider)
            sides = height << 32 | width
            for k in range(count):
                row, rest = at(call, (k + 1) * table.shape[1]), plane
                start = address_of(at(operands[k], top * row[DOWN] + left * row[ALONG]))
                for axis in range(OUTER, table.shape[1]):
                    start += rest % call[axis] * row[axis]
                    rest //= call[axis]
                cursor = cursors[2 * k] = buffers + row[BUFFER] if row[COPIER] else start
                cursors[2 * k + 1], size = row[AHEAD], row[ITEMSIZE]
                # A broadcast input is often in its buffer already.
                if row[COPIER] and k < count - 1 and (start != places[2 * k] or sides != places[2 * k + 1]):
                    strides = row[DOWN], row[ALONG], width * size, size
                    call_at(row[COPIER], (start, cursor, height, width, *strides))
                places[2 * k], places[2 * k + 1] = start, sides

            run = height * width if call[JOINED] else width
            for _ in range(1 if call[JOINED] else height):
                call_at(call[LOOP], (address_of(cursors), run if run > call[JOINED] else call[JOINED]))
                for k in range(count):
                    row = at(call, (k + 1) * table.shape[1])
                    cursors[2 * k] += width * row[ITEMSIZE] if row[COPIER] else row[DOWN]

            row = at(call, count * table.shape[1])
            if row[COPIER]:
                strides = width * row[ITEMSIZE], row[ITEMSIZE], row[DOWN], row[ALONG]
                call_at(row[COPIER], (buffers + row[BUFFER], places[2 * count - 2], height, width, *strides))

    return run_tasks, ((array(np.uint8),) * most, array(np.int64, 2), int, int)


@inlined
def _take_every(step: int, values: Any, results: Any, count: int) -> None:
    for index in range(count):
        results[index] = values[index * step]


@kernel
def copier(size: int) -> Source:
    """Make the copy of a tile of elements of `size` bytes, into a buffer or out of one.

    It may write up to a cache line past the end of a buffer.
    """
    pointer, lanes = pointer_to(np.dtype(f"u{size}")), CACHE_LINE // size
    fill = broadcaster(lanes)

    def copy(
        source: int, target: int, height: int, width: int, down: int, along: int, to_down: int, to_along: int
    ) -> None:
        if along == size and to_along == size and width >= _SHORT_COPY:
            for row in range(height):
                memcpy(pointer(target + row * to_down), pointer(source + row * down), width)
        elif along == 0:
            for row in range(height):
                repeated, column = fill(pointer(source + row * down)[0]), 0
                while column < width:
                    store(pointer(target + row * to_down), column, repeated)
                    column += lanes
        elif down == size and to_along == size and height >= SQUARE and width >= SQUARE:
            transpose(pointer(source), along // size, pointer(target), to_down // size, width, height)
        elif to_along == size and width >= lanes and (along == -size or size < along <= 4 * size):
            for row in range(height):
                values, results = pointer(source + row * down), pointer(target + row * to_down)
                # Given a constant step, LLVM loads whole vectors and shuffles them.
                if along == -size:
                    _take_every(-1, values, results, width)
                elif along == 2 * size:
                    _take_every(2, values, results, width)
                elif along == 3 * size:
                    _take_every(3, values, results, width)
                else:
                    _take_every(4, values, results, width)
        else:
            if width < _SHORT_COPY:
                height, width, down, along, to_down, to_along = width, height, along, down, to_along, to_down
            for row in range(height):
                origin, goal = source + row * down, target + row * to_down
                for column in range(width):
                    pointer(goal + column * to_along)[0] = pointer(origin + column * along)[0]

    return copy, (int,) * 8
