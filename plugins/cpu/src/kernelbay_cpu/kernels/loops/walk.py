"""Runs the stages of loop nests tile by tile, as a table says. One compiled walk serves all nests.

A task covers a span of each axis. It runs the stages in order, each on every one of its tiles in that box.
An operand that is neither contiguous nor repeated along a tile's lines goes through a buffer.
"""

from typing import Any

import numpy as np

from kernelbay_cpu.compiler.source import Source, kernel
from kernelbay_cpu.kernels.strides import BUFFER_BYTES, address_of, call_at, pointer_to, stack_words
from kernelbay_cpu.kit import array, at, inlined
from kernelbay_cpu.tiles import Array

# The table is flat, and has a record for each nest. It has WORDS words, and its tasks stop at END. Three
# lists follow, with a word for each axis: the lengths, the spans, and the numbers of spans. The stages'
# records come next. A thread's arena starts with two words for each of BUFFERS, and then has the frame.
WORDS, END, AXES, STAGES, BUFFERS, FUNCTION, NEST_WORDS = range(7)
# A stage has the numbers of its tile's three axes. The tile's length on each axis follows, and the cursors.
NUMBER, DEPTH, HEIGHT, WIDTH, CURSORS, STAGE_WORDS = range(6)
# A cursor is OFFSET bytes from the operand BASE. Its bytes from span to span follow, and then those from
# element to element. If BUFFER is not 0, the stage works at that place in the arena. A COPIER fills buffer
# number FILLS, or empties the buffer if that is negative.
BASE, OFFSET, BUFFER, BUFFER_ALONG, BUFFER_DOWN, BUFFER_DEEP, COPIER, FILLS, CURSOR_WORDS = range(9)
ARENA, NOWHERE = -1, -2
"""The bases that are not operands. A cursor that only counts starts from nowhere."""

MOST_AXES = 72
"""NumPy's limit, and room for the axes of length 1 that fill a tile."""


@inlined
def _copy(cursor: Any, start: int, buffer: int, sides: Any, strides: Any) -> None:
    (depth, height, width), (deep, down, along) = sides, strides
    inner = cursor[BUFFER_DOWN], cursor[BUFFER_ALONG]
    lines = height if cursor[BUFFER_DOWN] else 1
    for plane in range(depth if cursor[BUFFER_DEEP] else 1):
        there, here = start + plane * deep, buffer + plane * cursor[BUFFER_DEEP]
        if cursor[FILLS] < 0:
            call_at(cursor[COPIER], (here, there, lines, width, *inner, down, along))
        else:
            call_at(cursor[COPIER], (there, here, lines, width, down, along, *inner))


@kernel
def walk(most: int) -> Source:
    """Make the walk over `most` operands. Its arena is `scratch`, or the stack if that is empty."""
    new_arena, new_bases = stack_words(BUFFER_BYTES // 8), stack_words(most - NOWHERE)
    new_axes, words_at = stack_words(MOST_AXES), pointer_to(np.dtype(np.int64))

    def run_tasks(operands: Any, table: Array, scratch: Array, first: int, last: int) -> None:
        arena = address_of(at(scratch, 0)) if len(scratch) else address_of(new_arena())
        bases, held = at(new_bases(), -NOWHERE), words_at(arena)
        bases[ARENA], bases[NOWHERE] = arena, 0
        for k in range(most):
            bases[k] = address_of(at(operands[k], 0))
        spot, extent, corner = new_axes(), new_axes(), new_axes()
        nest, begin, task = at(table, 0), 0, first
        while task < last:
            while task >= nest[END]:
                nest, begin = at(nest, nest[WORDS]), nest[END]
            axes, frame = nest[AXES], at(held, 2 * nest[BUFFERS])
            lengths = at(nest, NEST_WORDS)
            spans, counts, size = at(lengths, axes), at(lengths, 2 * axes), CURSOR_WORDS + 2 * axes
            for k in range(nest[BUFFERS]):  # `held` has the address and the sides of what each buffer holds
                held[2 * k] = 0
            rest = task - begin
            for axis in range(axes):
                spot[axis], corner[axis] = rest % counts[axis], 0
                rest //= counts[axis]

            while task < last and task < nest[END]:
                for axis in range(axes):
                    extent[axis] = _least(spans[axis], lengths[axis] - spot[axis] * spans[axis])
                stage = at(counts, axes)
                for _ in range(nest[STAGES]):
                    tile, axis = at(stage, STAGE_WORDS), 0
                    cursors, three = at(tile, axes), at(stage, DEPTH)
                    while axis < axes:
                        for k in range(3):
                            frame[k] = _least(tile[three[k]], extent[three[k]] - corner[three[k]])
                        sides = frame[0], frame[1], frame[2]
                        shape = frame[0] << 42 | frame[1] << 21 | frame[2]
                        # The first round points the cursors and fills buffers, and the second empties them.
                        for emptying in range(2):
                            for k in range(stage[CURSORS]):
                                cursor = at(cursors, k * size)
                                if emptying and not (cursor[COPIER] and cursor[FILLS] < 0):
                                    continue
                                start, within = bases[cursor[BASE]] + cursor[OFFSET], at(cursor, size - axes)
                                for a in range(axes):
                                    start += spot[a] * cursor[CURSOR_WORDS + a] + corner[a] * within[a]
                                strides = within[three[0]], within[three[1]], within[three[2]]
                                words, buffer, fills = (
                                    at(frame, 3 * k + 3),
                                    arena + cursor[BUFFER],
                                    cursor[FILLS],
                                )
                                if not cursor[BUFFER]:
                                    words[0], words[1], words[2] = start, strides[1], strides[0]
                                    continue
                                words[0], words[1], words[2] = (
                                    buffer,
                                    cursor[BUFFER_DOWN],
                                    cursor[BUFFER_DEEP],
                                )
                                stale = fills >= 0 and (
                                    held[2 * fills] != start or held[2 * fills + 1] != shape
                                )
                                if stale:
                                    held[2 * fills], held[2 * fills + 1] = start, shape
                                if stale or emptying:
                                    _copy(cursor, start, buffer, sides, strides)
                            if not emptying:
                                call_at(nest[FUNCTION], (stage[NUMBER], address_of(frame)))
                        axis = _advance(corner, tile, extent, axes)
                    stage = at(cursors, stage[CURSORS] * size)
                task += 1
                for axis in range(axes):
                    spot[axis] += 1
                    if spot[axis] < counts[axis]:
                        break
                    spot[axis] = 0

    return run_tasks, ((array(np.uint8),) * most, array(np.int64), array(np.uint8), int, int)


@inlined
def _least(a: int, b: int) -> int:
    return a if a < b else b


@inlined
def _advance(corner: Any, tile: Any, extent: Any, axes: int) -> int:
    """Move to the next tile, and return the axis that moved. After the last tile, return `axes`."""
    for axis in range(axes):
        corner[axis] += tile[axis]
        if corner[axis] < extent[axis]:
            return axis
        corner[axis] = 0
    return axes
