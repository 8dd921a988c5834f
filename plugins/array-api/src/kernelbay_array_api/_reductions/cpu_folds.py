"""The CPU's compiled reductions along the middle axis of (outer, length, inner).

A task reduces up to `span` rows by `strip` columns, and writes to (outer, pieces, inner). Each reduction has
two forms. That for rows reads one contiguous line with vectors. That for columns gives each lane a line.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_cpu import kit

Function: TypeAlias = Callable[..., Any]
Source: TypeAlias = tuple[Function, list[Any]]

WIDEST_STRIP = 2048
SCRATCH = 2 * WIDEST_STRIP, np.dtype(np.uint64)
"""Two values for each column of a strip."""

# A wide vector is four of AVX2's registers, which hides the latency of an addition.
_WIDE_BYTES, _MOST_LANES = 128, 64
# How many values a lane adds before they join its total. Rounding errors grow with it.
_CHAIN = 32
# The rows that are read side by side while a column's state stays in a register.
_BAND = 8
# The columns in a wide and in a narrow vector. Any that are left over are taken one by one.
_MOST_COLUMNS, _FEWEST_COLUMNS = 32, 4
# The search for a minimum's place reads this many elements a second time.
_BLOCK = 2048

_FLOAT64, _UINT8, _UINT32, _UINT64 = map(np.dtype, ("float64", "uint8", "uint32", "uint64"))


class Job(NamedTuple):
    length: int
    inner: int
    slab_stride: int
    row_stride: int
    span: int
    pieces: int
    strip: int
    partials: int
    """How many partial results the tasks leave, or 0 if theirs are final."""
    divisor: float
    root: bool


class _Task(NamedTuple):
    top: int
    height: int
    width: int
    slot: int
    """Where its first result goes."""
    line: int
    """The number of its first line, among outer * inner."""


def _tasks(reduce: Function, source: DType, result: DType, state: DType) -> Source:
    """`reduce(values, task, job, out, states, scratch)` does one task."""

    def run(x: Any, out: Any, states: Any, job: Job, scratch: Any, first: int, last: int) -> None:
        strips = (job.inner + job.strip - 1) // job.strip
        slab, piece = first // strips // job.pieces, first // strips % job.pieces
        left = first % strips * job.strip
        results, kept, spare = kit.at(out, 0), kit.at(states, 0), kit.at(scratch, 0)
        for _ in range(first, last):
            top = piece * job.span
            values = kit.at(x, slab * job.slab_stride + top * job.row_stride + left)
            height = job.span if top + job.span < job.length else job.length - top
            width = job.strip if left + job.strip < job.inner else job.inner - left
            slot = (slab * job.pieces + piece) * job.inner + left
            reduce(
                values, _Task(top, height, width, slot, slab * job.inner + left), job, results, kept, spare
            )
            left += job.strip
            if left >= job.inner:
                left, piece = 0, piece + 1
                if piece == job.pieces:
                    slab, piece = slab + 1, 0

    arrays = [kit.array(dtype) for dtype in (source, result, state)]
    return run, [*arrays, Job, kit.array(SCRATCH[1]), int, int]


class _Fold(NamedTuple):
    dtype: DType
    identity: Any
    combine: Function
    term: Callable[[int], Function]
    """`term(lanes)` makes `read(values, index, centre)`, which gives what those elements contribute."""
    in_order: bool = False
    """Whether the elements must be combined one after another."""

    @property
    def wide(self) -> int:
        return min(_WIDE_BYTES // self.dtype.itemsize, _MOST_LANES)


def _elements(dtype: DType) -> Callable[[int], Function]:
    def term(lanes: int) -> Function:
        load = kit.loader(dtype, lanes)
        return kit.inlined(lambda values, index, centre: load(values, index))

    return term


def _along_row(fold: _Fold) -> Function:
    """Return `reduce(values, count, centre, scratch)`."""
    identity, combine, wide, narrow = fold.dtype.type(fold.identity), fold.combine, fold.wide, fold.wide // 4
    read = fold.term(1)

    @kit.inlined
    def in_order(values: Any, count: int, centre: Any, scratch: Any) -> Any:
        result = identity
        for index in range(count):
            result = combine(result, read(values, index, centre))
        return result

    read_wide, read_narrow, load = fold.term(wide), fold.term(narrow), kit.loader(fold.dtype, narrow)
    fill_wide, fill_narrow, view = kit.broadcaster(wide), kit.broadcaster(narrow), kit.viewer(fold.dtype)

    @kit.inlined
    def reduce(values: Any, count: int, centre: Any, scratch: Any) -> Any:
        result, done, lanes = identity, 0, view(scratch)
        if count >= 2 * narrow:
            few = fill_narrow(identity)
            if count >= wide:
                many, centres = fill_wide(identity), fill_wide(centre)
                while done + wide <= count:
                    stop = done + _CHAIN * wide if done + _CHAIN * wide < count else count
                    chain = read_wide(values, done, centres)
                    done += wide
                    while done + wide <= stop:
                        chain = combine(chain, read_wide(values, done, centres))
                        done += wide
                    many = combine(many, chain)
                kit.store(lanes, 0, many)
                few = combine(load(lanes, 0), load(lanes, narrow))
                few = combine(few, combine(load(lanes, 2 * narrow), load(lanes, 3 * narrow)))
            while done + narrow <= count:
                few = combine(few, read_narrow(values, done, fill_narrow(centre)))
                done += narrow
            kit.store(lanes, 0, few)
            for lane in range(0, narrow, 2):
                result = combine(result, combine(lanes[lane], lanes[lane + 1]))
        for index in range((count - done) & (2 * narrow - 1)):  # the mask tells LLVM that this is short
            result = combine(result, read(values, done + index, centre))
        return result

    return in_order if fold.in_order else reduce


def _in_bands(down: Callable[[int], Function], wide: int) -> Function:
    """Return `sweep(values, step, height, width, states, others)`, which runs `down(lanes)` all over."""
    wide, narrow = min(wide, _MOST_COLUMNS), _FEWEST_COLUMNS
    down_wide, down_narrow, down_one = down(wide), down(narrow), down(1)

    @kit.inlined
    def sweep(values: Any, step: int, height: int, width: int, states: Any, others: Any) -> None:
        for top in range(0, height, _BAND):
            band, rows, column = (
                kit.at(values, top * step),
                _BAND if top + _BAND < height else height - top,
                0,
            )
            while column + wide <= width:
                down_wide(band, step, top, rows, column, states, others)
                column += wide
            while column + narrow <= width:
                down_narrow(band, step, top, rows, column, states, others)
                column += narrow
            for rest in range(width & (narrow - 1)):
                down_one(band, step, top, rows, column + rest, states, others)

    return sweep


def _down_columns(fold: _Fold) -> Function:
    """Return `reduce(values, step, height, width, states, centres)`, which fills `states`."""
    identity, combine, in_order = fold.dtype.type(fold.identity), fold.combine, fold.in_order

    def down(lanes: int) -> Function:
        read, load = fold.term(lanes), kit.loader(fold.dtype, lanes)

        @kit.inlined
        def some(band: Any, step: int, top: int, rows: int, column: int, states: Any, centres: Any) -> None:
            centre, state = load(centres, column), load(states, column)
            chain = read(band, column, centre)
            if in_order:
                chain = combine(state, chain)
            for row in range(1, rows):
                chain = combine(chain, read(band, row * step + column, centre))
            kit.store(states, column, chain if in_order else combine(state, chain))

        return some

    sweep = _in_bands(down, fold.wide)

    @kit.inlined
    def reduce(values: Any, step: int, height: int, width: int, states: Any, centres: Any) -> None:
        for column in range(width):
            states[column] = identity
        sweep(values, step, height, width, states, centres)

    return reduce


@kit.kernel
def arithmetic(multiplies: bool, source: DType, result: DType, along_rows: bool) -> Source:
    """Floats are multiplied in order, since a part of a line may overflow where no running product does."""
    work = _FLOAT64 if result.kind == "f" else _UINT64
    combine = kit.multiply if multiplies else kit.add
    fold = _Fold(work, int(multiplies), combine, _elements(work), multiplies and result.kind == "f")
    reduce, view, zero = (_along_row if along_rows else _down_columns)(fold), kit.viewer(work), work.type(0)

    @kit.inlined
    def row(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        out[task.slot] = reduce(values, task.height, zero, scratch)

    @kit.inlined
    def columns(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        totals = view(scratch)
        reduce(values, job.row_stride, task.height, task.width, totals, totals)
        for column in range(task.width):
            out[task.slot + column] = totals[column]

    return _tasks(row if along_rows else columns, source, result, _UINT8)


@kit.kernel
def variance(source: DType, result: DType, along_rows: bool) -> Source:
    """A task reads its values twice, the second time from the cache: for their mean, and for the deviations.

    A partial result is the first value, the mean's distance from that, and the sum of squared deviations.
    """

    def deviations(squared: bool) -> Function:
        def term(lanes: int) -> Function:
            load = kit.loader(_FLOAT64, lanes)

            @kit.inlined
            def read(values: Any, index: int, centre: Any) -> Any:
                deviation = kit.subtract(load(values, index), centre)
                return kit.multiply(deviation, deviation) if squared else deviation

            return read

        return (_along_row if along_rows else _down_columns)(_Fold(_FLOAT64, 0, kit.add, term))

    sum_offsets, sum_squares = deviations(False), deviations(True)
    load, view = kit.loader(_FLOAT64, 1), kit.viewer(_FLOAT64)

    @kit.inlined
    def record(
        origin: float, mean: float, squares: float, count: int, out: Any, states: Any, slot: int, job: Job
    ) -> None:
        missed = ((origin + mean) - origin) - mean  # the deviations were taken from a rounded mean
        if squares < math.inf:
            squares -= count * missed * missed
            squares = squares if squares > 0 else 0.0
        if job.partials:
            states[slot], states[job.partials + slot], states[2 * job.partials + slot] = origin, mean, squares
        else:
            out[slot] = math.sqrt(squares / job.divisor) if job.root else squares / job.divisor

    @kit.inlined
    def row(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        origin = load(values, 0)
        mean = sum_offsets(values, task.height, origin, scratch) * (1 / task.height)
        record(
            origin,
            mean,
            sum_squares(values, task.height, origin + mean, scratch),
            task.height,
            out,
            states,
            task.slot,
            job,
        )

    @kit.inlined
    def columns(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        centres = view(scratch)
        means, squares = kit.at(centres, task.width), kit.at(centres, 2 * task.width)
        for column in range(task.width):
            centres[column] = load(values, column)
        sum_offsets(values, job.row_stride, task.height, task.width, means, centres)
        for column in range(task.width):
            means[column] *= 1 / task.height
            centres[column] += means[column]
        sum_squares(values, job.row_stride, task.height, task.width, squares, centres)
        for column in range(task.width):
            record(
                load(values, column),
                means[column],
                squares[column],
                task.height,
                out,
                states,
                task.slot + column,
                job,
            )

    return _tasks(row if along_rows else columns, source, result, _FLOAT64)


def _row_counter(source: DType, of_zeros: bool, stops: bool) -> Function:
    """Return `count(values, length)` of zeros or of all else. With `stops`, it may stop at the first."""
    zero, wide = source.type(0), min(_WIDE_BYTES // source.itemsize, _MOST_LANES)

    def in_lanes(lanes: int) -> Function:
        load, fill = kit.loader(source, lanes), kit.broadcaster(lanes)
        no_hit = np.uint64(0 if of_zeros else (1 << lanes) - 1)

        @kit.inlined
        def count(values: Any, length: int) -> Any:
            found, done = 0, 0
            while done + lanes < length:
                mask = kit.bitmask(kit.equal(load(values, done), fill(zero)))
                if not stops:
                    found += kit.bit_count(mask ^ no_hit)
                elif mask != no_hit:
                    return 1
                done += lanes
            last = kit.bitmask(kit.equal(load(values, length - lanes), fill(zero)))
            overlap = np.uint64(done + lanes - length)
            return found + kit.bit_count((last ^ no_hit) >> overlap)

        return count

    many, few = in_lanes(wide), in_lanes(8)

    @kit.inlined
    def count(values: Any, length: int) -> Any:
        if length >= wide:
            return many(values, length)
        if length >= 8:
            return few(values, length)
        found = 0
        for index in range(7):  # with a fixed bound this is unrolled, and not vectorised
            if index < length:
                found += (values[index] == zero) == of_zeros
        return found

    return count


def _column_counter(source: DType, of_zeros: bool, stops: bool) -> Function:
    """As `_row_counter`. With `stops`, a count is a byte that is 0 or 1."""
    work, zero = _UINT8 if stops else _UINT32, source.type(0)
    if_zero, otherwise = work.type(of_zeros), work.type(not of_zeros)

    def term(lanes: int) -> Function:
        load, fill = kit.loader(source, lanes), kit.broadcaster(lanes)

        @kit.inlined
        def read(values: Any, index: int, centre: Any) -> Any:
            return kit.select(kit.equal(load(values, index), fill(zero)), fill(if_zero), fill(otherwise))

        return read

    return _down_columns(_Fold(work, 0, kit.maximum if stops else kit.add, term))


@kit.kernel
def truth(source: DType, of_zeros: bool, stops: bool, along_rows: bool) -> Source:
    """Count what is not zero. With `stops`, it is `any`, or `all` if it looks for zeros, as bytes.

    A task that settles all its lines then sets a flag in `states`, and the other tasks of those lines read
    nothing. The result does not depend on which of them see the flag.
    """
    count = (_row_counter if along_rows else _column_counter)(source, of_zeros, stops)
    view = kit.viewer(_UINT8 if stops else _UINT32)

    @kit.inlined
    def row(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        flagged = stops and job.pieces > 1
        found = 1 if flagged and states[task.line] else count(values, task.height)
        if flagged and found:
            states[task.line] = 1
        out[task.slot] = (found != 0) != of_zeros if stops else found

    @kit.inlined
    def columns(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        flagged, found, settled = stops and job.pieces > 1, view(scratch), True
        if flagged and states[task.line]:
            for column in range(task.width):
                out[task.slot + column] = not of_zeros
            return
        count(values, job.row_stride, task.height, task.width, found, found)
        for column in range(task.width):
            settled &= found[column] != 0
            out[task.slot + column] = found[column] == 0 if of_zeros else found[column]
        if flagged and settled:
            states[task.line] = 1

    return _tasks(row if along_rows else columns, source, _UINT8 if stops else np.dtype(np.int64), _UINT8)


def _row_argmin(work: DType) -> Function:
    """Finding the block with the minimum, and then the place in it, keeps indices out of the main loop."""
    fold = _Fold(work, np.inf if work.kind == "f" else np.iinfo(work).max, kit.minimum, _elements(work))
    minimum, lanes = _along_row(fold), fold.wide // 2
    load, load_many, fill = kit.loader(work, 1), kit.loader(work, lanes), kit.broadcaster(lanes)
    every_lane = np.uint64((1 << lanes) - 1)

    @kit.inlined
    def row(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        best, place = load(values, 0), 0
        if task.height < lanes:
            for index in range(1, task.height & (lanes - 1)):
                value = load(values, index)
                stays = (best <= value) | (best != best)
                best, place = kit.minimum(value, best), kit.select(stays, place, index)
        else:
            for start in range(0, task.height, _BLOCK):
                value = minimum(
                    kit.at(values, start),
                    _BLOCK if start + _BLOCK < task.height else task.height - start,
                    best,
                    scratch,
                )
                if not ((best <= value) | (best != best)):
                    best, place = value, start
            while True:
                place = place if place + lanes < task.height else task.height - lanes
                some = load_many(values, place)
                hits = kit.bitmask(kit.equal(some, fill(best))) | (
                    kit.bitmask(kit.equal(some, some)) ^ every_lane
                )
                # The end is reached without a hit only if another thread has changed the values.
                if hits or place + lanes == task.height:
                    place += kit.trailing_zeros(hits) & (lanes - 1)
                    break
                place += lanes
        out[task.slot] = task.top + place
        if job.partials:
            states[task.slot] = best

    return row


def _column_argmin(work: DType) -> Function:
    def down(lanes: int) -> Function:
        load, load_places, fill = kit.loader(work, lanes), kit.loader(_UINT32, lanes), kit.broadcaster(lanes)

        @kit.inlined
        def some(band: Any, step: int, top: int, rows: int, column: int, bests: Any, places: Any) -> None:
            best, place = load(bests, column), load_places(places, column)
            for row in range(rows):
                least = kit.minimum(load(band, row * step + column), best)
                unless_nan = kit.select(kit.equal(best, best), fill(np.uint32(top + row)), place)
                best, place = least, kit.select(kit.equal(least, best), place, unless_nan)
            kit.store(bests, column, best)
            kit.store(places, column, place)

        return some

    sweep, load = _in_bands(down, _WIDE_BYTES // work.itemsize), kit.loader(work, 1)
    view_values, view_places = kit.viewer(work), kit.viewer(_UINT32)

    @kit.inlined
    def columns(values: Any, task: _Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        bests, places = view_values(scratch), view_places(kit.at(scratch, task.width))
        for column in range(task.width):
            bests[column], places[column] = load(values, column), 0
        sweep(values, job.row_stride, task.height, task.width, bests, places)
        for column in range(task.width):
            out[task.slot + column] = task.top + places[column]
            if job.partials:
                states[task.slot + column] = bests[column]

    return columns


@kit.kernel
def argmin(source: DType, along_rows: bool) -> Source:
    """A partial result is a row, with the value there in `states`."""
    work = _UINT8 if source.kind == "b" else source
    return _tasks((_row_argmin if along_rows else _column_argmin)(work), source, np.dtype(np.int64), work)
