"""Checks a call and decides where it runs, once for each signature."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kernelbay._base.context import ambient_spec, fallback_policy, scope
from kernelbay._base.dtypes import canonical
from kernelbay._base.errors import NotSupportedError
from kernelbay._base.settings import allows_stand_in
from kernelbay._contract.kernels import ArraySpec, Call, Kernel
from kernelbay._contract.layout import spreads
from kernelbay._contract.ops import Op, Operand
from kernelbay._devices.device import Spec, spec_text
from kernelbay._dispatch import readiness
from kernelbay._dispatch.automatic import automatic_plan
from kernelbay._dispatch.before_discovery import early_plan, resident_route
from kernelbay._dispatch.dry_run import DryRun, Signature, stops_at
from kernelbay._dispatch.host_data import host_data_plan
from kernelbay._dispatch.log import log_choice
from kernelbay._execution.direct import hand_back
from kernelbay._execution.operands import ArrayBase, Plan, allocate_on_host
from kernelbay._execution.plans import Apply, Request, Withdrawn, copied_to_out, route_plan
from kernelbay._execution.strided import has_views, views_plan
from kernelbay._placement import choice as placement
from kernelbay._placement.capacity import LARGE
from kernelbay._registry import specs
from kernelbay._registry.inventory import inventory
from kernelbay._registry.routes import Route, host_route, is_host, unless_approximate
from kernelbay._runtime import sessions, storage
from kernelbay._runtime.session import Session

_warned: set[str] = set()


def make_plan(
    op: Op,
    operands: Sequence[Any],
    options: Mapping[str, Any],
    out: Any,
    device: Spec | DryRun | None,
    apply: Apply,
    forget: Callable[[], None],
) -> Plan:
    call = op._describe(list(map(_described, operands)), options)
    if out is not None and call.outputs:
        _check_out(op, call, out)
    arrays = [x for x in (*operands, out) if isinstance(x, ArrayBase)]
    result_type = type(arrays[0]) if arrays and not isinstance(out, np.ndarray) else None
    wish = device.spec if isinstance(device, DryRun) else device
    spec = None if wish is None else spec_text(wish)
    session = _common_session(op, arrays, spec) if arrays else None
    named = isinstance(device, DryRun) or _is_named(spec, session)
    request = Request(op, call, operands, dict(options), out, apply, result_type, named, forget)
    if isinstance(device, DryRun) or stops_at(op):
        return Signature.of(request, session, spec).stop
    for result in call.outputs if out is None and result_type is None else ():
        if result.nbytes > LARGE:  # refuses what can never fit before anything is compiled for it
            allocate_on_host(op, result)
    try:
        return _routed_plan(request, session, spec)
    except Withdrawn:
        return _routed_plan(request, session, spec)


def _routed_plan(request: Request, session: Session | None, spec: str | None) -> Plan:
    if session is not None:
        log_choice(request.call, session.id, "its arrays are there")
        return _resident_plan(request, session)
    spec = ambient_spec() if spec is None else spec
    if spec == "auto" and allows_stand_in(named=False) and (plan := early_plan(request)) is not None:
        return plan
    return _placed_plan(request, spec)


def _is_named(spec: str | None, session: Session | None) -> bool:
    """Say whether the program named a device: for this call, in a scope, or when it made an Array there."""
    if spec is None and (current := scope.get()) is not None and not current.named:
        return False
    return (session is not None and session.named) or not specs.is_automatic(spec or ambient_spec())


def _described(x: Any) -> Operand:
    if isinstance(x, ArrayBase):
        return x._spec
    return ArraySpec(x.shape, canonical(x.dtype)) if isinstance(x, np.ndarray) else type(x)


def _check_out(op: Op, call: Call, out: Any) -> None:
    if len(call.outputs) > 1:
        raise TypeError(f"out= needs an op with one result, and {op.name} has {len(call.outputs)}")
    given, result = _described(out), call.outputs[0]
    assert isinstance(given, ArraySpec)
    fits = spreads(result.shape, given.shape) if op._elementwise else given.shape == result.shape
    if not fits and not op._traits.updates_out:
        raise ValueError(f"{op.name} gives the shape {result.shape}, but out has {given.shape}")
    if not np.can_cast(result.dtype, given.dtype, "same_kind"):
        raise TypeError(f"{op.name} gives {result.dtype}, which can't be cast to out's {given.dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")


def _common_session(op: Op, arrays: Sequence[ArrayBase], spec: str | None) -> Session:
    places = [array._storage.session for array in arrays]
    for place in places:
        place.check_open()
        if place is not places[0]:
            raise ValueError(
                f"{op.name} got arrays on {places[0].id} and {place.id}. Move one with to_device()."
            )
    if spec is not None and not specs.select(spec, [places[0].record]):
        inventory.find(spec)
        raise ValueError(
            f"{op.name} got arrays on {places[0].id}, but device={spec!r}. Move them with to_device()."
        )
    return places[0]


def _resident_plan(request: Request, session: Session) -> Plan:
    op, call = request.op, request.call
    found = resident_route(request, session.record)
    if not request.named:
        found = unless_approximate(found, call)
    if not isinstance(found, str):
        for spec in call.outputs if request.out is None and request.array_type else ():
            if spec.nbytes > session.record.info.total_memory:
                storage.allocate(session, spec.nbytes)  # raises the pool's error before anything is compiled
        if isinstance(found, Kernel) and has_views(request):
            make = partial(views_plan, request, session, found)
        else:
            make = partial(route_plan, request, session, found)
        if is_host(session.record):
            return make()
        return _plan_or_stand_in(request, session, found, ambient_spec(), make)
    storable = request.array_type is None or all(
        spec.dtype in session.record.capabilities.dtypes for spec in call.outputs
    )
    refusal = placement.not_supported(op, call, {session.id: found})
    if not storable:
        raise NotSupportedError(
            f"{op.name} can't run on {session.id}, which can't hold its {call.outputs[0].dtype} result. "
            "Convert the inputs with astype(), or move them with to_device()."
        )
    _permit_fallback(op, refusal)
    return _through_host(request, session, lambda moved: _placed_plan(moved, specs.fallback(ambient_spec())))


def _through_host(request: Request, session: Session, plan_for: Callable[[Request], Plan]) -> Plan:
    """Download the operands, run the call elsewhere, and bring its results back to `session`."""
    on_host = [x._to_host() if isinstance(x, ArrayBase) else x for x in request.operands]
    elsewhere = plan_for(replace(request, operands=on_host, out=None, array_type=None))
    array_type = request.array_type

    def run(operands: Sequence[Any], out: None) -> Any:
        results = elsewhere([x._to_host() if isinstance(x, ArrayBase) else x for x in operands], None)
        if array_type is None:
            return results
        results = results if isinstance(results, tuple) else (results,)
        return hand_back([array_type._from_host(session, np.asarray(x)) for x in results])

    return run if request.out is None else copied_to_out(run, request.apply)


def _placed_plan(request: Request, spec: str) -> Plan:
    try:
        choice = placement.choose(request.op, request.call, spec, trials=True)
    except NotSupportedError as refusal:
        if "auto" in specs.terms(spec):
            raise
        _permit_fallback(request.op, refusal)
        return _placed_plan(request, specs.fallback(spec))
    if request.named and choice.automatic:  # as when no device that was named can run the call
        request = replace(request, named=False)
    if choice.automatic:
        return automatic_plan(request, choice, spec)
    session = sessions.open_device(choice.device)
    placement.woke(choice.device)
    log_choice(request.call, session.id, f"it is the first of {spec!r} that can")
    make = partial(host_data_plan, request, session, choice, spec)
    return _plan_or_stand_in(request, session, choice.route, spec, make)


def _plan_or_stand_in(
    request: Request, session: Session, route: Route, spec: str, make: Callable[[], Plan]
) -> Plan:
    """Go through the host while a device builds its kernel, if the settings allow that."""
    op, call = request.op, request.call
    if is_host(session.record) or not allows_stand_in(named=request.named):
        return make()
    if (plan := readiness.plan_if_built(session, route, make)) is not None:
        return plan
    if op.runs_on_host and (version := host_route(op, call)) is not None:
        return readiness.as_stand_in(route_plan(request, session, version))
    spec = specs.fallback(spec)
    if (host := readiness.meanwhile(op, call, session.record, spec)) is None:
        return make()
    log_choice(call, host.device.info.id, f"{session.id} is still building its kernel")
    plan_on_host = partial(host_data_plan, session=sessions.open_device(host.device), choice=host, spec=spec)
    return readiness.as_stand_in(_through_host(request, session, plan_on_host))


def _permit_fallback(op: Op, refusal: NotSupportedError) -> None:
    policy = fallback_policy()
    if policy == "error":
        raise refusal
    if policy == "warn" and op.name not in _warned:
        reason = str(refusal).rpartition(". ")[0]
        warnings.warn(f"{reason}. It falls back to another device.", RuntimeWarning, stacklevel=_user_frame())
        _warned.add(op.name)


def _user_frame() -> int:
    import inspect

    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("kernelbay."):
        frame, level = frame.f_back, level + 1
    return level
