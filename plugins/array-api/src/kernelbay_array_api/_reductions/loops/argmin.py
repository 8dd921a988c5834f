"""The place of the first smallest value or NaN."""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._reductions.loops.sweeps import WIDE_BYTES, Fold, along_row, elements, in_bands
from kernelbay_array_api._reductions.loops.tasks import UINT8, UINT32, Function, Job, Source, Task, in_tasks
from kernelbay_cpu import kit

# The search for a minimum's place reads this many elements a second time.
_BLOCK = 2048


def _row_argmin(work: DType) -> Function:
    """Finding the block with the minimum, and then the place in it, keeps indices out of the main loop."""
    fold = Fold(work, np.inf if work.kind == "f" else np.iinfo(work).max, kit.minimum, elements(work))
    minimum, lanes = along_row(fold), fold.wide // 2
    load, load_many, fill = kit.loader(work, 1), kit.loader(work, lanes), kit.broadcaster(lanes)
    every_lane = np.uint64((1 << lanes) - 1)

    @kit.inlined
    def row(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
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
        load, load_places, fill = kit.loader(work, lanes), kit.loader(UINT32, lanes), kit.broadcaster(lanes)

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

    sweep, load = in_bands(down, WIDE_BYTES // work.itemsize), kit.loader(work, 1)
    view_values, view_places = kit.viewer(work), kit.viewer(UINT32)

    @kit.inlined
    def columns(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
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
    work = UINT8 if source.kind == "b" else source
    return in_tasks((_row_argmin if along_rows else _column_argmin)(work), source, np.dtype(np.int64), work)
