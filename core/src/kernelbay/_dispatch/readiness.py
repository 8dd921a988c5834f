"""Plans a call on a device only if that takes no waiting, and else readies the device in the background."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kernelbay._base import compiles
from kernelbay._base.errors import NotSupportedError, OutOfMemoryError
from kernelbay._base.settings import compile_mode
from kernelbay._contract.kernels import Call
from kernelbay._contract.ops import Op
from kernelbay._contract.runtime import ProgramKey, Runtime, before_build
from kernelbay._execution.operands import Plan
from kernelbay._placement import choice as placement
from kernelbay._placement.cost import wake_seconds
from kernelbay._registry.inventory import inventory
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import Function, Route, find_route, is_host
from kernelbay._runtime import background, sessions
from kernelbay._runtime.session import Session

_BUILD_SECONDS = 2.0
"""What a kernel is assumed to take to build. PoCL took 2.1 s for its first, on a busy machine."""

_failed: "weakref.WeakKeyDictionary[Session, set[ProgramKey]]" = weakref.WeakKeyDictionary()
"""Programs that did not build. The next call builds them itself, and so raises the error where it belongs."""


class Building(BaseException):
    """Leaves a kernel's `prepare`. It is no `Exception`, so that a plugin won't take it for a failure."""


def meanwhile(op: Op, call: Call, device: DeviceRecord, spec: str) -> placement.Choice | None:
    """Return how the host runs a call until `device` is ready, or `None` if the call had better wait."""
    others = [other.info.id for other in inventory.devices() if not is_host(other)]
    try:
        host = placement.choose(op, call, spec, others)
    except (NotSupportedError, OutOfMemoryError):
        return None
    if not is_host(host.device):
        return None
    if compile_mode() == "background":
        return host
    waiting = _BUILD_SECONDS + (wake_seconds(device) if placement.is_asleep(device) else 0)
    costs, _ = placement.predictions(op, call)
    return host if device not in costs or host.seconds < waiting + costs[device].seconds else None


def as_stand_in(plan: Plan) -> Plan:
    """The call may be a part of a timed one, whose time then says nothing of the device."""

    def run(operands: Sequence[Any], out: Any) -> Any:
        compiles.disturbed += 1
        return plan(operands, out)

    return run


def is_opening(device: DeviceRecord) -> bool:
    """Start to open a closed device, and say whether that is under way."""

    def work() -> None:
        try:
            sessions.open_device(device)
            placement.woke(device)
        except Exception as error:
            placement.pass_over(device, str(error))

    return sessions.existing(device.info.id) is None and background.start(device.plugin, device.info.id, work)


def plan_if_built(session: Session, route: Route, make_plan: Callable[[], Plan]) -> Plan | None:
    """Return what `make_plan` does, or `None` if it needs a program that is now being built."""
    token = before_build.set(partial(_build_in_background, session))
    try:
        return make_plan() if _parts_are_built(session, route) else None
    except Building:
        return None
    finally:
        before_build.reset(token)


def _parts_are_built(session: Session, route: Route) -> bool:
    """A composition prepares its parts only as it runs, when it is too late to go elsewhere."""
    built = True
    for op, call in route.parts if isinstance(route, Function) else ():
        part = find_route(op, call, session.record)
        if isinstance(part, Function):
            built &= _parts_are_built(session, part)
        elif not isinstance(part, str) and any(spec.size for spec in call.outputs):
            try:
                with suppress(Exception):  # the call itself will meet this, and report it properly
                    part.prepare(session.runtime, call)
            except Building:
                built = False
    return built


def _build_in_background(session: Session, runtime: Runtime, key: ProgramKey) -> None:
    failed = _failed.setdefault(session, set())

    def work() -> None:
        try:
            session.check_open()
            runtime.program(*key)
        except Exception:
            failed.add(key)

    if key not in failed and background.start(session.record.plugin, (session.id, key), work):
        raise Building
