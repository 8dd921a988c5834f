"""Runs calls on the host while the other devices are unknown, until finding them would pay."""

import time
from collections.abc import Sequence
from typing import Any

from kernelbay._base import compiles
from kernelbay._base.errors import KernelbayError
from kernelbay._base.settings import allows_stand_in
from kernelbay._contract.kernels import Kernel
from kernelbay._dispatch.host_data import host_data_plan
from kernelbay._dispatch.log import log_choice
from kernelbay._execution.operands import Plan
from kernelbay._execution.plans import Request
from kernelbay._placement.capacity import fits
from kernelbay._placement.choice import Choice, scratch_of
from kernelbay._registry.inventory import inventory
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import Route, find_route, whole_graph
from kernelbay._runtime import sessions

# With an OpenCL driver, discovery took two to three seconds on two cores, and a GPU has to open after that. A
# program that computes for less than this can't win it back.
_DISCOVERY_SECONDS = 2.0
_ASSUMED_FLOPS = 1e11

_spent = 0.0


def resident_route(request: Request, device: DeviceRecord) -> Route | str:
    """Return the route of a call on Arrays. Discovery runs first if a plugin that it finds could matter."""
    op, call = request.op, request.call
    found = find_route(op, call, device)
    if not inventory.is_early(device):
        return found
    # No plugin replaces the host's own kernel unasked. One may replace a library's, and round differently.
    is_built_in = call.op in inventory.built_in and whole_graph(op, call) is None  # a graph may have any name
    is_settled = is_built_in or allows_stand_in(named=request.named)
    if is_settled and (isinstance(found, Kernel) or op.runs_on_host):
        return found
    inventory.plugins()
    return find_route(op, call, device)


def early_plan(request: Request) -> Plan | None:
    """Return a plan for a call with the spec "auto", or `None` if the devices are known or have to be."""
    op, call = request.op, request.call
    if _spent >= _DISCOVERY_SECONDS or (host := inventory.host_before_discovery()) is None:
        return None
    try:
        route = find_route(op, call, host)
        if not isinstance(route, Kernel) or not fits(op, call, host, scratch_of(route, call, host)):
            return None
        if op.cost(call).flops >= _DISCOVERY_SECONDS * (host.capabilities.estimated_flops or _ASSUMED_FLOPS):
            return None
        session = sessions.open_device(host)
    except KernelbayError:  # discovery says what is wrong with the plugin, and may find another device
        return None
    log_choice(call, session.id, "the other devices have not been looked for yet")
    plan = host_data_plan(request, session, Choice(host, route, automatic=True), "auto")

    def run(operands: Sequence[Any], out: Any) -> Any:
        global _spent
        if _spent >= _DISCOVERY_SECONDS:
            inventory.plugins()  # which drops this plan
        start, stand_ins = time.perf_counter(), compiles.this_thread.stand_ins
        results = plan(operands, out)
        # An accelerated script must not be slower than before, and a stand-in has won it no time to spend.
        if compiles.this_thread.stand_ins == stand_ins or compiles.replacing.get() is None:
            _spent += time.perf_counter() - start
        return results

    return run
