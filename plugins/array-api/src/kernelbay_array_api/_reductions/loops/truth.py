"""`count_nonzero`, `any` and `all`."""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._reductions.loops.sweeps import MOST_LANES, WIDE_BYTES, Fold, down_columns
from kernelbay_array_api._reductions.loops.tasks import UINT8, UINT32, Function, Job, Source, Task, in_tasks
from kernelbay_cpu import kit


def _row_counter(source: DType, of_zeros: bool, stops: bool) -> Function:
    """Return `count(values, length)` of zeros or of all else. With `stops`, it may stop at the first."""
    zero, wide = source.type(0), min(WIDE_BYTES // source.itemsize, MOST_LANES)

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
    work, zero = UINT8 if stops else UINT32, source.type(0)
    if_zero, otherwise = work.type(of_zeros), work.type(not of_zeros)

    def term(lanes: int) -> Function:
        load, fill = kit.loader(source, lanes), kit.broadcaster(lanes)

        @kit.inlined
        def read(values: Any, index: int, centre: Any) -> Any:
            return kit.select(kit.equal(load(values, index), fill(zero)), fill(if_zero), fill(otherwise))

        return read

    return down_columns(Fold(work, 0, kit.maximum if stops else kit.add, term))


@kit.kernel
def truth(source: DType, of_zeros: bool, stops: bool, along_rows: bool) -> Source:
    """Count what is not zero. With `stops`, it is `any`, or `all` if it looks for zeros, as bytes.

    A task that settles all its lines then sets a flag in `states`, and the other tasks of those lines read
    nothing. The result does not depend on which of them see the flag.
    """
    count = (_row_counter if along_rows else _column_counter)(source, of_zeros, stops)
    view = kit.viewer(UINT8 if stops else UINT32)

    @kit.inlined
    def row(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        flagged = stops and job.pieces > 1
        found = 1 if flagged and states[task.line] else count(values, task.height)
        if flagged and found:
            states[task.line] = 1
        out[task.slot] = (found != 0) != of_zeros if stops else found

    @kit.inlined
    def columns(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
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

    return in_tasks(row if along_rows else columns, source, UINT8 if stops else np.dtype(np.int64), UINT8)
