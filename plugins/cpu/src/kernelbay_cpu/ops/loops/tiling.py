"""Chooses the axes of a loop nest's tiles and their sizes. Neither depends on the number of threads."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelbay.plugin import Access, LoopNest
from kernelbay_cpu.kernels.loops.stages import MOST_LANES, Direction
from kernelbay_cpu.tiles import Shape

Axes = tuple[int, int, int]
"""Those of a tile's depth, height and width. Axis 0, whose length is 1, stands for none."""
Sized = Sequence[tuple[Access, int]]
"""Accesses, each with the bytes of its elements."""

# Starting a stage takes about 0.2 µs. With half this many elements, a softmax took 4% longer.
_TILE, _LEAST_TILE = 16384, 512
# Buffers that are filled for each tile stay in the L1 cache, and so do the totals of this many rows.
_BUFFERED_BYTES, _MOST_ROWS = 24 << 10, 1024
# A shorter line takes as long as one of this many elements.
_SHORT_LINE = 16
# A buffer that serves this many lines costs little to fill.
_REUSES = 32
# These limit how many terms a lane adds in a row, and with that the error of a sum.
_LONGEST_ALONG, _MOST_TERMS = 2048, 128
# The processor's prefetcher follows this many rows of a wide matrix at once.
_STREAMS = 16
# Each column of a transposed tile is on other cache lines, which must stay until the next lines use them.
_TRANSPOSED_WIDTH = 128
# If the last two axes have fewer elements, the lines of a tile are taken from the longest other axis.
_SMALL_PLANE = 256
# Rows are cut into parts if there are too few tasks for the threads, and a part repays merging its totals.
_FEW_TASKS, _PARTS, _LEAST_PART_BYTES = 8, 32, 1 << 20
# A longer row repays the folding of its lanes.
_SHORT_ROW = 128


@dataclass(frozen=True)
class Tiling:
    axes: Axes
    tile: Shape
    span: Shape
    """What one task covers of each axis."""
    split: int = 0
    """The axis of the rows that is shared among tasks, if any."""


def normalised(nest: LoopNest) -> LoopNest:
    """Return the same nest with one axis of length 1, which comes first and has no strides."""
    axes = [axis for axis, length in enumerate(nest.shape) if length > 1]
    row_axes = sum(axis >= len(nest.shape) - nest.row_axes for axis in axes)
    filler = (1,) * (nest.row_axes > 0 == row_axes)  # a row of one element needs an axis too

    def moved(access: Access) -> Access:
        return dataclasses.replace(
            access, strides=(0, *(access.strides[a] for a in axes), *(0,) * len(filler))
        )

    return LoopNest(
        (1, *(nest.shape[axis] for axis in axes), *filler),
        row_axes + len(filler),
        tuple(map(moved, nest.reads)),
        nest.steps,
        tuple((value, moved(access)) for value, access in nest.writes),
    )


def directions(nest: LoopNest, accesses: Sized) -> tuple[Direction, ...]:
    """Return the directions that suit these strides. The first is the best for these lengths."""
    last, other = len(nest.shape) - 1, len(nest.shape) - nest.row_axes - 1
    if not nest.row_axes or not other:
        return (Direction.ALONG,)

    def copied(axis: int) -> int:
        """Return the bytes for each point that would be copied to a buffer and used only once."""
        return sum(size for each, size in accesses if all(each.strides[1:]) and each.strides[axis] != 1)

    if copied(other) != copied(last):
        return (Direction.ACROSS if copied(other) < copied(last) else Direction.ALONG,)
    if copied(other) or other < 2 or any(each.strides[last] not in (0, 1) for each, _ in accesses):
        return (Direction.ALONG,)
    # As in the distances between two sets of points, an operand can be transposed once for many rows.
    across = nest.shape[last] <= _SHORT_ROW and 4 * nest.shape[other] >= min(nest.shape[last], 32)
    return (Direction.ACROSS, Direction.ALONG) if across else (Direction.ALONG, Direction.ACROSS)


def of_elements(shape: Shape, lanes: int, accesses: Sized) -> Tiling:
    """For a nest without reductions."""
    others = [axis for axis in range(len(shape)) if axis != lanes] or [0]
    strided = [each.strides for each, _ in accesses if abs(each.strides[lanes]) > 4]
    turned = [axis for axis in others if any(abs(strides[axis]) == 1 for strides in strided)]
    down = others[-1]
    if turned:
        down = turned[-1]
    elif shape[down] * shape[lanes] < _SMALL_PLANE:
        down = max(others, key=shape.__getitem__)
    deep = max((axis for axis in others if axis != down), default=0)
    room, reused = _room((deep, down, lanes), accesses)
    if turned and shape[down] >= _SHORT_LINE:
        room, widest = max(room, _TILE // 4), _TRANSPOSED_WIDTH
    else:
        widest = min(room, _LONGEST_ALONG) if reused else room
    width = _even(shape[lanes], widest, MOST_LANES)
    lines = max(room // max(width, _SHORT_LINE), _REUSES if reused else 1)
    height = _even(shape[down], lines)
    tile = _tile(shape, {deep: _even(shape[deep], lines // height), down: height, lanes: width})
    return Tiling((deep, down, lanes), tile, tile)


def of_rows(nest: LoopNest, direction: Direction, accesses: Sized, work: int) -> Tiling:
    """For a nest with reductions, which takes as long as moving `work` bytes does."""
    shape, last, other = nest.shape, len(nest.shape) - 1, len(nest.shape) - nest.row_axes - 1
    deep, row = last - 1 if nest.row_axes > 1 else max(other - 1, 0), math.prod(shape[other + 1 :])
    axes = (deep, other, last) if direction is Direction.ALONG else (deep, last, other)
    room, reused = _room(axes, accesses)
    if direction is Direction.ALONG:
        width = _even(shape[last], min(room, _LONGEST_ALONG), MOST_LANES)
        rows = max(room // max(row, _SHORT_LINE), _REUSES if reused else 1)
        height = _even(shape[other], rows)
        # Planes of one row share their indices, which have 32 bits, and their lanes' sums.
        joined = min(room // width, _MOST_TERMS) if width == shape[last] else 1
        planes = joined if deep > other else rows // height
    else:
        width = _even(shape[other], _MOST_ROWS // (4 if reused or room < _TILE else 1), MOST_LANES)
        height = _even(shape[last], _MOST_TERMS if reused or width <= 2 * MOST_LANES else _STREAMS)
        planes = _REUSES * _TILE // (width * height) if reused else room // (width * height)
        planes = planes if deep > other else min(planes, 2 * _MOST_ROWS // width)
    tile = _tile(shape, dict(zip(axes, (_even(shape[deep], planes), height, width), strict=True)))
    span = [*tile[: other + 1], *shape[other + 1 :]]

    counts = [math.ceil(length / side) for length, side in zip(shape, tile, strict=True)]
    tasks, split = math.prod(counts[: other + 1]), max(range(other + 1, last + 1), key=counts.__getitem__)
    parts = min(counts[split], _PARTS // tasks, work // (tasks * _LEAST_PART_BYTES))
    if tasks >= _FEW_TASKS or parts < 2:
        return Tiling(axes, tile, tuple(span))
    span[split] = tile[split] * math.ceil(counts[split] / (parts - parts % 2))
    return Tiling(axes, tile, tuple(span), split)


def _room(axes: Axes, accesses: Sized) -> tuple[int, bool]:
    """Return the elements for a tile, and whether it has buffers that all serve many of its lines."""
    buffered = [(each.strides, size) for each, size in accesses if each.strides[axes[2]] not in (0, 1)]
    once = sum(size for strides, size in buffered if all(strides[axis] for axis in axes if axis))
    return (min(max(_BUFFERED_BYTES // once, _LEAST_TILE), _TILE), False) if once else (_TILE, bool(buffered))


def _even(length: int, most: int, multiple: int = 1) -> int:
    """Return the side of about `most` elements that cuts `length` most evenly."""
    side = math.ceil(length / math.ceil(length / max(most, 1)))
    return min(length, multiple * math.ceil(side / multiple))


def _tile(shape: Shape, sides: dict[int, int]) -> Shape:
    return tuple(sides.get(axis, 1) for axis in range(len(shape)))
