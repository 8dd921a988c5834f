"""Prepares the kernels of a schedule, and says where in its buffers each operand lies."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelbay._contract.kernels import Kernel
from kernelbay._dispatch.readiness import Building
from kernelbay._execution.operands import ArrayBase
from kernelbay._execution.plans import Request, prepared
from kernelbay._execution.staged import StagedPlan
from kernelbay._fusion.tasks import Place, Schedule, Task
from kernelbay._registry.routes import Function, Route
from kernelbay._runtime.layouts import Layout, layout_of
from kernelbay._runtime.session import Session

_ON_DEVICE = ArrayBase()
"""Stands for an operand that a kernel can't be given by value."""


class Part(NamedTuple):
    """The elements of a buffer that are one operand of a task."""

    buffer: int
    start: int
    """The bytes before the lowest of them."""
    layout: Layout


def parts_of(task: Task) -> Iterator[Part]:
    """Yield the task's inputs, and then its results."""
    call, places = task.call, (*task.inputs, *map(Place, task.outputs))
    for at, (place, spec) in enumerate(zip(places, (*call.inputs, *call.outputs), strict=True)):
        layout = layout_of(spec.shape, None if call.strides is None else call.strides[at], spec.dtype)
        yield Part(place.buffer, place.offset * spec.dtype.itemsize - layout.lead, layout)


def prepare_tasks(
    request: Request, session: Session, schedule: Schedule, routes: Sequence[Route], numbers: Collection[int]
) -> list[StagedPlan | Function]:
    """Prepare each task's kernel, which may take the buffers `numbers` by value. A function stays one."""
    # The whole graph's work decides whether its kernels are worth compiling, so all are asked for at once.
    flops = request.op.cost(request.call).flops
    ready: list[StagedPlan | Function] = []
    building = False
    for task, route in zip(schedule.tasks, routes, strict=True):
        if not isinstance(route, Kernel):
            ready.append(route)
            continue
        operands = [None if place.buffer in numbers else _ON_DEVICE for place in task.inputs]
        part = replace(request, op=task.op, call=task.call, operands=operands, out=None)
        try:
            ready.append(prepared(part, session, route, flops))
        except Building:  # go on, so that the later tasks' programs are built in the background too
            building = True
    if building:
        raise Building
    return ready


def scratch_sizes(ready: Sequence[StagedPlan | Function]) -> list[int]:
    return [0 if isinstance(each, Function) else each.scratch for each in ready]
