"""Replays a schedule on a device with memory of its own, as one piece of work on a stream.

Each slot is a block of the pool, because a kernel that takes no strides may rely on operands that start with
their memory. A task that is a Python function runs on Arrays, between the launches before and after it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from kernelbay._base.cached import cached_property
from kernelbay._base.dtypes import HostArray
from kernelbay._contract.host import as_bytes
from kernelbay._contract.kernels import ArraySpec, Launch
from kernelbay._contract.runtime import Region
from kernelbay._execution.direct import fit
from kernelbay._execution.functions import function_plan
from kernelbay._execution.operands import SHOWN_ON_HOST, ArrayBase, Plan, operand_maker
from kernelbay._execution.plans import Request
from kernelbay._execution.staged import StagedPlan
from kernelbay._fusion.tasks import Schedule, Task
from kernelbay._registry.routes import Function, Route
from kernelbay._replay.memory import assign_slots
from kernelbay._replay.tasks import parts_of, prepare_tasks, scratch_sizes
from kernelbay._runtime import storage, timeline
from kernelbay._runtime.memory.blocks import Block
from kernelbay._runtime.queues.base import Queue
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import BYTE, Storage


class _Operand(NamedTuple):
    """A range within one of a call's places: its inputs, its results, the constants, and then the slots."""

    place: int
    start: int
    nbytes: int
    make: Callable[[Region], Any]
    whole: ArraySpec | None
    """Set if it is all of that place, in order, so that the same values on the host can be shown with it."""


class _Launched(NamedTuple):
    task: Task
    launch: Launch
    arguments: list[int]
    """Positions among a call's numbers, and then its operands."""


class _Called(NamedTuple):
    task: Task
    plan: Plan
    operands: list[_Operand]


@dataclass(frozen=True, kw_only=True)
class _QueuedReplay(StagedPlan):
    numbers: list[int | HostArray]
    """What some kernel takes by value: the position of an input, or a constant."""
    constants: list[HostArray]
    uploaded: list[Storage]
    slots: list[int]
    operands: list[_Operand]
    stages: list[list[_Launched] | _Called]

    @cached_property
    def _makers(self) -> list[Callable[[Region], Any]]:
        return [lambda region: region] * (len(self.call.inputs) + len(self.call.outputs))

    def on_arrays(self, operands: Sequence[Any], out: None) -> Any:
        return self(operands, out)

    def _enqueue(
        self,
        queue: Queue,
        operands: Sequence[Any],
        arguments: list[Any],
        held: list[Storage],
        reads: list[Block],
        results: list[Storage],
    ) -> None:
        session, inputs = self.session, self.call.inputs
        # After a failure, nothing says whether the first upload was among the work that it ended.
        constants = _upload(self.constants, session) if session.driver.has_failed else self.uploaded
        slots = [storage.allocate(session, nbytes, queue) for nbytes in self.slots]
        regions = arguments + [
            place.region()._replace(host=x if x.nbytes <= SHOWN_ON_HOST else None)
            for place, x in zip(constants, self.constants, strict=True)
        ]
        regions += [place.region() for place in slots]
        values = [
            fit(operands[x], inputs[x]).flat[0] if isinstance(x, int) else x.flat[0] for x in self.numbers
        ]
        for at, start, nbytes, make, whole in self.operands:
            memory, offset, _, host = regions[at]
            shown = None if host is None or whole is None else host.reshape(whole.shape)
            values.append(make(Region(memory, offset + start, nbytes, shown)))
        reads = reads + [place.allocation.block for place in constants]
        writes = [place.allocation.block for place in (*results, *slots)]

        def run_stages() -> None:
            for at, stage in enumerate(self.stages):
                if isinstance(stage, _Called):
                    sources = iter(held)
                    given = [None if k in self.by_value else next(sources) for k in range(len(inputs))]
                    _call(stage, [*given, *results, *constants, *slots])
                else:
                    launches = _profiled(stage, queue) if timeline.recorders else stage
                    queue.run(
                        self.op.name, _launch, (launches, values), reads + writes if at else reads, writes
                    )

        timeline.timed(queue, self.op.name, "kernel", self.call.nbytes, run_stages, route="kernel")()


def _launch(stream: Any, launches: list[_Launched], values: list[Any]) -> None:
    for _, launch, arguments in launches:
        launch(stream, *[values[at] for at in arguments])


def _profiled(launches: list[_Launched], queue: Queue) -> list[_Launched]:
    return [
        _Launched(task, timeline.timed(queue, task.op.name, "kernel", task.call.nbytes, launch), arguments)
        for task, launch, arguments in launches
    ]


def _call(stage: _Called, places: Sequence[Any]) -> None:
    call, over = stage.task.call, ArrayBase._public._over
    arrays = [
        over(places[x.place].part(x.start, x.nbytes), spec)
        for x, spec in zip(stage.operands, (*call.inputs, *call.outputs), strict=True)
    ]
    inputs, outputs = arrays[: len(call.inputs)], arrays[len(call.inputs) :]
    if len(outputs) == 1:
        stage.plan(inputs, outputs[0])
    else:
        for out, values in zip(outputs, stage.plan(inputs, None), strict=True):
            out._fill(values)


def _upload(constants: Sequence[HostArray], session: Session) -> list[Storage]:
    places = [storage.uploaded(session, as_bytes(values)) for values in constants]
    for place in places:
        session.pool.count_as_cached(place.allocation.block)
    return places


def queued_replay(
    request: Request, session: Session, schedule: Schedule, routes: Sequence[Route]
) -> StagedPlan:
    call, runtime, count = request.call, session.runtime, len(request.call.inputs)
    on_host = [at for at, x in enumerate(request.operands) if not isinstance(x, ArrayBase)]
    single = {at for at in (*on_host, *schedule.constants) if schedule.buffers[at].size == 1}
    ready = prepare_tasks(request, session, schedule, routes, single)
    slots = assign_slots(schedule, scratch_sizes(ready))

    by_value: dict[int, int] = {}
    in_memory: set[int] = set()
    for task, each in zip(schedule.tasks, ready, strict=True):
        for at, place in enumerate(task.inputs):
            if isinstance(each, StagedPlan) and at in each.by_value:
                by_value.setdefault(place.buffer, len(by_value))
            else:
                in_memory.add(place.buffer)
    constants = {at: x for at, x in schedule.constants.items() if at in in_memory}
    places = {buffer: at for at, buffer in enumerate((*range(count), *schedule.results, *constants))}
    first_slot = len(places)
    places |= {buffer: first_slot + slot for buffer, slot in slots.of_buffer.items()}

    operands: list[_Operand] = []
    positions: dict[object, int] = {}

    def position(key: object, operand: _Operand) -> int:
        if key not in positions:
            positions[key] = len(by_value) + len(operands)
            operands.append(operand)
        return positions[key]

    steps: list[_Launched | _Called] = []
    for at, (task, each) in enumerate(zip(schedule.tasks, ready, strict=True)):
        own: list[_Operand] = []
        arguments: list[int] = []
        for k, (buffer, start, layout) in enumerate(parts_of(task)):
            if isinstance(each, StagedPlan) and k in each.by_value:
                arguments.append(by_value[buffer])
                continue
            # An empty buffer has no memory, so it borrows the place of one that this task writes.
            where = places[
                buffer if layout.nbytes else max(task.outputs, key=lambda b: schedule.buffers[b].size)
            ]
            is_whole = layout.contiguous and layout.nbytes == schedule.buffers[buffer].nbytes > 0
            make = operand_maker(runtime, task.call, k)
            own.append(_Operand(where, start, layout.nbytes, make, layout.spec if is_whole else None))
            if isinstance(each, StagedPlan):
                arguments.append(position((where, start, layout), own[-1]))
        if isinstance(each, Function):
            plan = function_plan(task.op, task.call, session, each, ArrayBase._public, named=request.named)
            steps.append(_Called(task, plan, own))
            continue
        if each.scratch:
            arguments.append(
                position(at, _scratch(first_slot + slots.of_scratch[at][0], each.scratch, session))
            )
        steps.append(_Launched(task, each.launch, arguments))

    stages: list[Any] = []
    for launched, group in groupby(steps, lambda step: isinstance(step, _Launched)):
        run = list(group)
        stages += [run] if launched else run
    return _QueuedReplay(
        request.op,
        call,
        session,
        _launch,
        0,
        request.array_type,
        tuple(at for at in on_host if at not in in_memory),
        numbers=[schedule.constants[at] if at >= count else at for at in by_value],
        constants=list(constants.values()),
        uploaded=_upload(list(constants.values()), session),
        slots=slots.sizes,
        operands=operands,
        stages=stages,
    )


def _scratch(place: int, nbytes: int, session: Session) -> _Operand:
    operand, spec = session.runtime.operand, ArraySpec((nbytes,), BYTE)
    return _Operand(place, 0, nbytes, lambda region: operand(region, spec), None)
