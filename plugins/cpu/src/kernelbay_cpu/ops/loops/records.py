"""Writes a loop nest's record for the table that `kernels/loops/walk.py` follows, and lays out its arena."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelbay_cpu.compiler.code import Compiled
from kernelbay_cpu.kernels.loops.channels import channel_copier
from kernelbay_cpu.kernels.loops.walk import NEST_WORDS
from kernelbay_cpu.kernels.strides import copier
from kernelbay_cpu.ops.loops.tiling import Axes
from kernelbay_cpu.tiles import CACHE_LINE, Shape

Word = int | Compiled
"""A kernel stands for its address, which is read only when every kernel has been asked for."""

_MOST_CHANNELS = 4


@dataclass(frozen=True)
class Cursor:
    """The place of a value at each point of a nest. Its offset and strides count bytes."""

    base: int
    offset: int
    itemsize: int
    within: Shape
    """From element to element, in one task."""
    between: Shape
    """From span to span."""


@dataclass(frozen=True)
class StageCall:
    number: int
    axes: Axes
    tile: Shape
    reads: Sequence[tuple[Cursor, bool]]
    """Each with whether the stage takes it as repeated."""
    writes: Sequence[Cursor]
    others: Sequence[Cursor]
    """These never need a buffer."""


class Memory:
    """Hands out places in a block of bytes, each on a cache line of its own."""

    def __init__(self, size: int = 0) -> None:
        self.size = _padded(size)

    def take(self, size: int) -> int:
        start = self.size
        self.size += _padded(size)
        return start


def _padded(size: int) -> int:
    return CACHE_LINE * math.ceil(size / CACHE_LINE)


class Record:
    """Buffers take their places from `arena`. Its start must have room for `buffers` and the frame."""

    def __init__(
        self, function: Compiled, shape: Shape, span: Shape, calls: Sequence[StageCall], arena: Memory
    ) -> None:
        self._arena = arena
        self._buffers: dict[tuple[Cursor, Axes, int, bool], tuple[int, int]] = {}
        counts = [math.ceil(length / side) for length, side in zip(shape, span, strict=True)]
        self.tasks = math.prod(counts)
        self._body: list[Word] = [*shape[::-1], *span[::-1], *counts[::-1]]
        for call in calls:
            self._add(call)
        self._head: list[Word] = [len(shape), len(calls), len(self._buffers), function]

    def words(self, earlier_tasks: int) -> list[int]:
        words = [NEST_WORDS + len(self._body), earlier_tasks + self.tasks, *self._head, *self._body]
        return [word if isinstance(word, int) else word.address for word in words]

    def _add(self, call: StageCall) -> None:
        lanes, last = call.axes[2], len(call.tile) - 1

        def buffers(cursors: Sequence[Cursor], *, written: bool) -> dict[Cursor, list[Word]]:
            strided = [each for each in cursors if each.within[lanes] != each.itemsize]
            return self._buffer(strided, call, written=written) if call.tile[lanes] > 1 else {}

        filled = buffers([cursor for cursor, repeated in call.reads if not repeated], written=False)
        emptied = buffers(call.writes, written=True)
        cursors = [
            *((cursor, None if repeated else filled.get(cursor)) for cursor, repeated in call.reads),
            *((cursor, emptied.get(cursor)) for cursor in call.writes),
            *((cursor, None) for cursor in call.others),
        ]
        self._body += [call.number, *(last - axis for axis in call.axes), len(cursors), *call.tile[::-1]]
        for cursor, buffer in cursors:
            self._body += [cursor.base, cursor.offset, *(buffer or [0] * 6)]
            self._body += [*cursor.between[::-1], *cursor.within[::-1]]

    def _buffer(
        self, cursors: Sequence[Cursor], call: StageCall, *, written: bool
    ) -> dict[Cursor, list[Word]]:
        """Return each cursor's words from BUFFER to FILLS. The channels of pixels are copied together."""
        words: dict[Cursor, list[Word]] = {}
        depth, height, width = (call.tile[axis] for axis in call.axes)
        for first in sorted(cursors, key=lambda cursor: cursor.offset):
            if first in words:
                continue
            size, (deep, down, along) = first.itemsize, (first.within[axis] for axis in call.axes)
            channels = along // size if 2 * size <= along <= _MOST_CHANNELS * size else 1
            group = [replace(first, offset=first.offset + size * k) for k in range(channels)]
            if not all(each in cursors and each not in words for each in group):
                group = [first]
            line = _padded(width * size)
            plane = line * (height if down else 1)
            gap = plane * (depth if deep else 1) + CACHE_LINE  # a copier may overrun by a cache line
            key = first, call.axes, len(group), written
            if key not in self._buffers:
                self._buffers[key] = self._arena.take(gap * len(group)), len(self._buffers)
            start, number = self._buffers[key]
            strides = [gap if group[1:] else size, line if down else 0, plane if deep else 0]
            copy = channel_copier(size, len(group), written) if group[1:] else copier(size)
            words[first] = [start, *strides, copy, -1 if written else number]
            words |= {each: [start + gap * k, *strides, 0, -1] for k, each in enumerate(group) if k}
        return words
