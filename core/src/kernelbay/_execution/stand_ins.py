"""Decides whether a call in host memory waits for its kernel, and supplies the op's own stand-in."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from kernelbay._base import compiles
from kernelbay._base.bounded import remember
from kernelbay._base.settings import allows_stand_in, compile_mode
from kernelbay._contract.host import HostRuntime, StandIn
from kernelbay._contract.kernels import Call, Kernel, Launch
from kernelbay._contract.ops import Op
from kernelbay._execution.functions import function_launch
from kernelbay._registry.routes import composition_route, host_route
from kernelbay._runtime.session import Session

_CALLS_KEPT = 2048


def prepare(
    op: Op, call: Call, session: Session, kernel: Kernel, *, named: bool, flops: float | None = None
) -> Launch:
    """Return the kernel's launch, or one that a stand-in answers until the kernel has been compiled."""
    runtime = session.runtime
    if not session.direct:
        with compiles.notice_if_slow(session.id):
            return kernel.prepare(runtime, call)
    assert isinstance(runtime, HostRuntime)
    if not (allows_stand_in(named=named) or (compile_mode() == "auto" and kernel.matches_stand_in(call))):
        return kernel.prepare(runtime, call)
    stand_in = StandIn(
        flops=lambda: op.cost(call).flops if flops is None else flops,
        prepare=partial(_from_declaration, op, call, session, named),
        report=partial(_report, _key(call, session.id)),
    )
    return runtime.prepare_with_stand_in(kernel, call, stand_in)


def answered(call: Call, device_id: str) -> int:
    """Return how many such calls a stand-in has answered, unless the kernel has taken over since."""
    return compiles.stand_ins.get(_key(call, device_id), 0)


def _key(call: Call, device_id: str) -> Hashable:
    return call.op, call.inputs, call.outputs, device_id


def _report(key: Hashable, stood_in: bool) -> None:
    compiles.disturbed += 1  # the call on which the kernel takes over has loaded it
    if stood_in:
        compiles.this_thread.stand_ins += 1
        remember(compiles.stand_ins, key, compiles.stand_ins.get(key, 0) + 1, _CALLS_KEPT)
    else:
        compiles.stand_ins.pop(key, None)


def _from_declaration(op: Op, call: Call, session: Session, named: bool) -> Launch | None:
    """The host version comes first, as a composition's parts may have to be compiled in their turn."""
    call = call if call.strides is None else replace(call, strides=None)
    route = host_route(op, call) or composition_route(op, call, session.record)
    if route is None or op._traits.updates_out:
        return None
    run = function_launch(op, call, session, route, named=named)

    def launch(stream: Any, *operands: Any) -> None:
        if (replaced := compiles.replacing.get()) is not None and replaced.has_original:
            raise compiles.StandInRefused
        run(stream, *operands)

    return launch
