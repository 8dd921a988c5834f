"""Replays a schedule on a device that works on NumPy arrays, as one launch.

The launch puts its arguments, the constants and the views of its arena into one tuple, from which each task
picks its own.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from kernelbay._base.dtypes import HostArray
from kernelbay._base.errors import FunctionError
from kernelbay._base.settings import settings
from kernelbay._contract.kernels import ArraySpec, Launch
from kernelbay._contract.runtime import Region
from kernelbay._execution.functions import function_launch
from kernelbay._execution.plans import Request
from kernelbay._execution.staged import StagedPlan
from kernelbay._fusion.tasks import Schedule, Task
from kernelbay._registry.routes import Function, Route
from kernelbay._replay.memory import Arena, Slots, assign_slots, pack
from kernelbay._replay.tasks import Part, parts_of, prepare_tasks, scratch_sizes
from kernelbay._runtime import timeline
from kernelbay._runtime.layouts import Layout, layout_of
from kernelbay._runtime.queues.base import Queue
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import BYTE

_CACHE_LINE = 64
_LARGEST_KEPT = 64 << 10
"""A launch keeps an arena of up to this size, with its views, which saves a trip through the pool. Every
cached plan may hold one, so larger ones go back to the pool. It is not tuned."""

_Values: TypeAlias = tuple[Any, ...]
_Step: TypeAlias = tuple[Launch, Callable[[_Values], _Values]]
"""A launch, and what picks its arguments."""


class _InArena(NamedTuple):
    block: int
    start: int
    layout: Layout


class _Operands:
    """Numbers the tasks' operands: the launch's arguments, constants, views of the arena, and other views."""

    def __init__(self, schedule: Schedule, inputs: int, slots: Slots, arena: Arena) -> None:
        given = {buffer: at for at, buffer in enumerate((*range(inputs), *schedule.results), 1)}
        constants: dict[Part, HostArray] = {}
        in_arguments: dict[Part, tuple[int, Callable[[HostArray], HostArray]]] = {}
        in_arena: dict[_InArena, None] = {}

        def key_of(part: Part) -> Hashable:
            buffer, start, layout = part
            if not layout.nbytes:
                constants[part] = np.empty(layout.spec.shape, layout.spec.dtype)
            elif buffer in schedule.constants:
                constants[part] = _viewer(part, schedule)(schedule.constants[buffer])
            elif buffer not in given:
                block, offset = arena.places[slots.of_buffer[buffer]]
                return key_in_arena(block, offset + start, layout)
            elif layout.contiguous and layout.spec == schedule.buffers[buffer]:
                return given[buffer]
            else:
                in_arguments[part] = given[buffer], _viewer(part, schedule)
            return part

        def key_in_arena(block: int, start: int, layout: Layout) -> Hashable:
            in_arena[view := _InArena(block, start, layout)] = None
            return "arena", view  # as a bare tuple, it could equal a `Part`

        keys = [[key_of(part) for part in parts_of(task)] for task in schedule.tasks]
        for at, (slot, nbytes) in slots.of_scratch.items():
            keys[at].append(key_in_arena(*arena.places[slot], layout_of((nbytes,), None, BYTE)))
        order = [*range(1 + len(given)), *constants, *(("arena", view) for view in in_arena), *in_arguments]
        positions: dict[Hashable, int] = {key: at for at, key in enumerate(order)}
        self.pickers = [itemgetter(0, *map(positions.__getitem__, each)) for each in keys]
        self.viewers = list(in_arguments.values())
        """For each view of an argument, that argument's position and what makes the view."""
        self._constants = tuple(constants.values())
        self._views = [
            (block, layout.spec.shape, layout.spec.dtype, start + layout.lead, _strides(layout))
            for block, start, layout in in_arena
        ]

    def frame(self, blocks: Sequence[HostArray]) -> _Values:
        """Return the operands that don't depend on the launch's arguments."""
        views = [
            ndarray(shape, dtype, blocks[at], start, steps) for at, shape, dtype, start, steps in self._views
        ]
        return (*self._constants, *views)


def _strides(layout: Layout) -> tuple[int, ...] | None:
    return None if layout.contiguous else layout.byte_strides


def _viewer(part: Part, schedule: Schedule) -> Callable[[HostArray], HostArray]:
    spec, offset, strides = part.layout.spec, part.start + part.layout.lead, _strides(part.layout)
    if strides is None and spec.nbytes == schedule.buffers[part.buffer].nbytes:
        return methodcaller("reshape", spec.shape)
    return lambda whole: ndarray(spec.shape, spec.dtype, whole, offset, strides)


@dataclass(frozen=True)
class _DirectReplay(StagedPlan):
    launch_on: Callable[[Queue], Launch] = field(kw_only=True)

    def _profiled(self, queue: Queue) -> Launch:
        return timeline.timed(queue, self.op.name, "kernel", self.call.nbytes, self.launch_on(queue))


def direct_replay(
    request: Request, session: Session, schedule: Schedule, routes: Sequence[Route]
) -> StagedPlan:
    op, call, capabilities = request.op, request.call, session.record.capabilities
    ready = prepare_tasks(request, session, schedule, routes, ())
    slots = assign_slots(schedule, scratch_sizes(ready))
    arena = pack(slots.sizes, max(capabilities.alignment or 0, _CACHE_LINE), capabilities.max_buffer_size)
    operands = _Operands(schedule, len(call.inputs), slots, arena)
    launches = [
        _function_launch(task, session, each, named=request.named)
        if isinstance(each, Function)
        else each.launch
        for task, each in zip(schedule.tasks, ready, strict=True)
    ]
    # Like the results and scratch memory of any call on NumPy arrays, its arena is not held to `pool_limit`.
    pooled = sum(arena.blocks) > _LARGEST_KEPT and (request.array_type or settings.pool_limit is None)
    replay = _in_pool if pooled else _in_own_memory

    def launch_on(queue: Queue) -> Launch:
        """While a profile runs, the tasks are timed as work of `queue`."""
        timed = [
            timeline.timed(
                queue, task.op.name, "kernel", task.call.nbytes, launch, shown_as=_function_name(each)
            )
            for task, launch, each in zip(schedule.tasks, launches, ready, strict=True)
        ]
        return replay(list(zip(timed, operands.pickers, strict=True)), operands, arena.blocks, session)

    return _DirectReplay(
        op, call, session, launch_on(session.default), 0, request.array_type, launch_on=launch_on
    )


def _function_name(route: StagedPlan | Function) -> str | None:
    return route.name if isinstance(route, Function) else None


def _in_own_memory(steps: list[_Step], operands: _Operands, sizes: list[int], session: Session) -> Launch:
    viewers, keeps = operands.viewers, sum(sizes) <= _LARGEST_KEPT
    spare_frames: list[_Values] = []  # one for each thread that has been in the launch at once

    def launch(*values: Any) -> None:
        try:
            frame = spare_frames.pop()
        except IndexError:
            frame = operands.frame([_aligned(nbytes, session) for nbytes in sizes])
        values += frame
        if viewers:
            values += tuple([view(values[at]) for at, view in viewers])
        for task, pick in steps:
            task(*pick(values))
        if keeps:
            spare_frames.append(frame)

    return launch


def _aligned(nbytes: int, session: Session) -> HostArray:
    alignment = max(session.record.capabilities.alignment or 0, _CACHE_LINE)
    padded = np.empty(nbytes + alignment, BYTE)
    return padded[-padded.ctypes.data % alignment :]


def _in_pool(steps: list[_Step], operands: _Operands, sizes: list[int], session: Session) -> Launch:
    viewers, specs = operands.viewers, [ArraySpec((nbytes,), BYTE) for nbytes in sizes]
    take, queue, operand = session.pool.take, session.default, session.runtime.operand

    def launch(*values: Any) -> None:
        # The default queue waits for nothing, so the pool gives it only memory that no work still uses.
        blocks = [take(nbytes, queue) for nbytes in sizes]
        values += operands.frame(
            [operand(Region(x.memory, 0, spec.nbytes), spec) for x, spec in zip(blocks, specs, strict=True)]
        )
        values += tuple([view(values[at]) for at, view in viewers])
        for task, pick in steps:
            task(*pick(values))

    return launch


def _function_launch(task: Task, session: Session, route: Function, *, named: bool) -> Launch:
    """Return a launch of a host version, or of a custom op's version."""
    run = function_launch(task.op, task.call, session, route, named=named)

    def launch(*arguments: Any) -> None:
        try:
            run(*arguments)
        except MemoryError:
            raise
        except Exception as error:  # such as NumPy's `LinAlgError`, which the caller may be expecting
            raise FunctionError(error) from None

    return launch
