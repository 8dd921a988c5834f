"""Sums and products."""

from typing import Any

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._reductions.loops.sweeps import Fold, along_row, down_columns, elements
from kernelbay_array_api._reductions.loops.tasks import FLOAT64, UINT8, UINT64, Job, Source, Task, in_tasks
from kernelbay_cpu import kit


@kit.kernel
def arithmetic(multiplies: bool, source: DType, result: DType, along_rows: bool) -> Source:
    """Floats are multiplied in order, since a part of a line may overflow where no running product does."""
    work = FLOAT64 if result.kind == "f" else UINT64
    combine = kit.multiply if multiplies else kit.add
    fold = Fold(work, int(multiplies), combine, elements(work), multiplies and result.kind == "f")
    reduce, view, zero = (along_row if along_rows else down_columns)(fold), kit.viewer(work), work.type(0)

    @kit.inlined
    def row(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        out[task.slot] = reduce(values, task.height, zero, scratch)

    @kit.inlined
    def columns(values: Any, task: Task, job: Job, out: Any, states: Any, scratch: Any) -> None:
        totals = view(scratch)
        reduce(values, job.row_stride, task.height, task.width, totals, totals)
        for column in range(task.width):
            out[task.slot + column] = totals[column]

    return in_tasks(row if along_rows else columns, source, result, UINT8)
