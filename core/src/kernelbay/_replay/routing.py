"""Finds how each device runs a graph: its schedule there, and the route of each task."""

import weakref
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from kernelbay._base.cached import cached_property
from kernelbay._base.errors import BackendUnavailableError, translating
from kernelbay._base.lifecycle import when_stale
from kernelbay._contract.kernels import Call, Kernel
from kernelbay._contract.ops import Op
from kernelbay._execution.plans import Replay, Request, Withdrawn
from kernelbay._execution.staged import StagedPlan
from kernelbay._fusion.scheduler import schedule
from kernelbay._fusion.tasks import HasKernel, Schedule
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import ancestors
from kernelbay._registry import routes
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import Parts, Route, WholeGraph, find_route, lists_kernel, name_of
from kernelbay._replay.direct import direct_replay
from kernelbay._replay.memory import assign_slots
from kernelbay._replay.queued import queued_replay
from kernelbay._runtime.session import Session

_SCHEDULES_KEPT = 8

_graphs: "weakref.WeakKeyDictionary[Graph, _Routing]" = weakref.WeakKeyDictionary()
_found: "weakref.WeakKeyDictionary[_Routing, dict[Hashable, Kernel | str]]" = weakref.WeakKeyDictionary()


def _forget_routes() -> None:
    # A new dict rather than clear(), so that a route being found right now goes into the old one.
    global _found
    _found = weakref.WeakKeyDictionary()


when_stale(_forget_routes)


def routing_of(graph: Graph) -> WholeGraph:
    return _graphs.get(graph) or _graphs.setdefault(graph, _Routing(graph))


class _Routing(WholeGraph):
    """It lives as long as its graph, and so must not hold that."""

    def __init__(self, graph: Graph) -> None:
        self._graph = weakref.ref(graph)
        self._schedules: list[tuple[list[tuple[Op, Call, bool]], Schedule]] = []
        self._estimates: weakref.WeakKeyDictionary[DeviceRecord, Parts] = weakref.WeakKeyDictionary()

    @property
    def graph(self) -> Graph:
        graph = self._graph()
        assert graph is not None  # the call that led here holds it
        return graph

    @cached_property
    def calls(self) -> Parts:
        nodes = ancestors(self.graph.results)
        return list({id(node.call): (node.op, node.call) for node in nodes if node.op is not None}.values())

    def wiring(self) -> object:
        nodes = ancestors(self.graph.results)
        numbers = {node: at for at, node in enumerate(nodes)}
        return [([numbers[x] for x in node.operands], node.window and node.window.axes) for node in nodes]

    def likely_tasks(self, device: DeviceRecord) -> Parts:
        if (known := self._estimates.get(device)) is None:
            tasks = self._schedule(lambda op, call: lists_kernel(op, None, device)).tasks
            known = self._estimates[device] = [(task.op, task.call) for task in tasks]
        return known

    def route(self, device: DeviceRecord, *, last_resort: bool = False) -> Kernel | str:
        found = _found.setdefault(self, {})
        if (known := found.get((device, last_resort))) is None:
            known = found[device, last_resort] = self._find(device, last_resort=last_resort)
        return known

    def _find(self, device: DeviceRecord, *, last_resort: bool) -> Kernel | str:
        planned, taken = self._schedule(partial(_has_kernel, device=device, exact=last_resort)), []
        for op, call, _, _ in planned.tasks:
            found = find_route(op, replace(call, strides=None), device)
            if last_resort and isinstance(found := routes.unless_approximate(found, call), str):
                found = routes.host_route(op, call) or found
            if isinstance(found, str):
                return found if op.name in found else f"{found}, for {op.name}"
            if isinstance(found, Kernel):
                with _checking(call, device):
                    found = found.for_fused_call(call)
            taken.append(found)
        return _GraphKernel(planned, taken)

    def _schedule(self, has_kernel: HasKernel) -> Schedule:
        """Scheduling takes longer than asking, so devices that give the same answers share a schedule."""
        for asked, known in self._schedules:
            if all(has_kernel(op, call) == answer for op, call, answer in asked):
                return known
        answers: list[tuple[Op, Call, bool]] = []

        def noting(op: Op, call: Call) -> bool:
            answers.append((op, call, answer := has_kernel(op, call)))
            return answer

        planned = schedule(self.graph, noting)
        self._schedules = [(answers, planned), *self._schedules][:_SCHEDULES_KEPT]
        return planned


def _has_kernel(op: Op, call: Call, device: DeviceRecord, exact: bool) -> bool:
    """With `exact`, a host version will replace an approximate kernel, and so must get no strided call."""
    plain = call if call.strides is None else replace(call, strides=None)
    found = find_route(op, plain, device, within=(op,))  # which leaves out its composition
    if exact:
        found = routes.unless_approximate(found, plain)
    if isinstance(found, str) or name_of(found) != "kernel":
        return False
    if call.strides is None:
        return True
    with _checking(call, device):
        return isinstance(found, Kernel) and found.takes_strides(call) and found.refuses(call) is None


def _checking(call: Call, device: DeviceRecord) -> AbstractContextManager[None]:
    return translating(BackendUnavailableError, f"checking a call of {call.op}", device.info.id)


class _GraphKernel(Replay):
    def __init__(self, planned: Schedule, taken: Sequence[Route]) -> None:
        self._schedule, self._routes = planned, taken
        self.tasks = [(task.op, task.call, route) for task, route in zip(planned.tasks, taken, strict=True)]

    @cached_property
    def slots(self) -> list[int]:  # type: ignore[override]
        scratch = [route.scratch(call) if isinstance(route, Kernel) else 0 for _, call, route in self.tasks]
        return assign_slots(self._schedule, scratch).sizes

    def scratch(self, call: Call) -> int:
        return sum(self.slots)

    def is_approximate(self, call: Call) -> bool:
        return any(isinstance(route, Kernel) and route.is_approximate(part) for _, part, route in self.tasks)

    def stage(self, request: Request, session: Session) -> StagedPlan:
        replay = direct_replay if session.direct else queued_replay
        try:
            return replay(request, session, self._schedule, self._routes)
        except Withdrawn:  # dispatch will ask again, and that task must then get another route
            _forget_routes()
            raise
