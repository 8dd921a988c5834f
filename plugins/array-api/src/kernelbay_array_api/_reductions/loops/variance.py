"""The variance and the standard deviation."""

import math
from typing import Any

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._reductions.loops.sweeps import Fold, along_row, down_columns
from kernelbay_array_api._reductions.loops.tasks import FLOAT64, Function, Job, Source, Task, in_tasks
from kernelbay_cpu import kit


@kit.kernel
def variance(source: DType, result: DType, along_rows: bool) -> Source:
    """A task reads its values twice, the second time from the cache: for their mean, and for the deviations.

    A partial result is the first value, the mean's distance from that, and the sum of squared deviations.
    """

    def deviations(squared: bool) -> Function:
        def term(lanes: int) -> Function:
            load = kit.loader(FLOAT64, lanes)

            @kit.inlined
            def read(values: Any, index: int, centre: Any) -> Any:
                deviation = kit.subtract(load(values, index), centre)
                return kit.multiply(deviation, deviation) if squared else deviation

            return read

        return (along_row if along_rows else down_columns)(Fold(FLOAT64, 0, kit.add, term))

    sum_offsets, sum_squares = deviations(False), deviations(True)
    load, view = kit.loader(FLOAT64, 1), kit.viewer(FLOAT64)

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
    def row(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        origin = load(values, 0)
        mean = sum_offsets(values, task.height, origin, scratch) * (1 / task.height)
        squares = sum_squares(values, task.height, origin + mean, scratch)
        record(origin, mean, squares, task.height, out, states, task.slot, job)

    @kit.inlined
    def columns(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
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
            origin, slot = load(values, column), task.slot + column
            record(origin, means[column], squares[column], task.height, out, states, slot, job)

    return in_tasks(row if along_rows else columns, source, result, FLOAT64)
