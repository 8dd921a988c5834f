"""`kb.explain`: where a call would run, and why not elsewhere."""

import inspect
import reprlib
from dataclasses import dataclass
from typing import Any

from kernelbay._array import namespace
from kernelbay._base.context import ambient_spec, fallback_policy
from kernelbay._base.errors import DeviceClosedError, NotSupportedError, OutOfMemoryError
from kernelbay._base.settings import allows_stand_in
from kernelbay._base.tables import Table, Tabular, duration
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.loops import LoopNest
from kernelbay._contract.ops import Op
from kernelbay._devices.device import Device
from kernelbay._dispatch.dry_run import Signature, bind, first_call, is_op
from kernelbay._dispatch.readiness import meanwhile
from kernelbay._execution import stand_ins
from kernelbay._execution.tiling import needs_tiles, would_copy_whole
from kernelbay._ops.user.custom import op as find_op
from kernelbay._placement import choice as placement
from kernelbay._placement.capacity import can_tile
from kernelbay._placement.cost import Prediction, predict, wake_seconds
from kernelbay._registry import specs
from kernelbay._registry.lookup import OpName
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import GraphKernel, find_route, is_host, name_of
from kernelbay._runtime import sessions


@dataclass(frozen=True)
class Candidate:
    """One device's prospects. The times are `None` if it can't run the call."""

    device: Device
    seconds: float | None
    compute_seconds: float | None
    transfer_seconds: float | None
    measured: bool
    """Whether the times come from calibration, rather than from capabilities."""
    rejected: str | None
    """Why it is out, if not merely for being slower."""
    route: str | None = None
    """How it would run the call: by `"kernel"`, by `"composition"` of other ops, or on the `"host"`."""
    learnt: bool = False
    """Whether the times have been corrected by those of earlier automatic calls."""


@dataclass(frozen=True, repr=False)
class Explanation(Tabular):
    device: Device | None
    """Where the call would run; `None` if it would raise."""
    candidates: list[Candidate]
    """The chosen device, then the rest by their time."""
    _title: str
    _kernels: Table | None = None
    """What a fused graph runs on the chosen device."""

    def _tables(self) -> list[Table]:
        rows = [
            [
                candidate.device.id,
                candidate.route or "-",
                *map(duration, (candidate.seconds, candidate.compute_seconds, candidate.transfer_seconds)),
                _basis(candidate),
                "chosen" if candidate.device == self.device else candidate.rejected or "slower",
            ]
            for candidate in self.candidates
        ]
        headers = ["device", "route", "time", "compute", "transfer", "basis", "verdict"]
        return [Table(headers, rows, self._title), *([self._kernels] if self._kernels else [])]


def _basis(candidate: Candidate) -> str:
    if candidate.seconds is None:
        return "-"
    return "learnt" if candidate.learnt else "measured" if candidate.measured else "estimate"


def _hands_device_on(function: object) -> bool:
    return "device" in (getattr(function, "__kwdefaults__", None) or ())


def _is_in_namespace(function: object) -> bool:
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return inspect.isfunction(function) and package == getattr(namespace.find(), "__name__", None)


def explain(op: OpName, /, *args: Any, **kwargs: Any) -> Explanation:
    """Say where `op(*args, **kwargs)` would run, with every other device's time or reason. Runs nothing.

    `op` may also be a function of the array API namespace, or one that hands its keyword-only `device` on to
    ops, as a library's functions do. It is then run as far as its first op, which is the one explained.

    >>> kb.explain(kb.add, np.ones(3), 1, device="cpu").candidates[0].route
    'kernel'
    """
    function = find_op(op) if isinstance(op, str) else op.function if isinstance(op, Op) else op
    if function is not None and not is_op(function) and _is_in_namespace(function):
        signature, inputs = first_call(function, args, kwargs)
    elif function is not None and (is_op(function) or _hands_device_on(function)):
        signature, inputs = bind(function, args, kwargs)
    else:
        raise TypeError(f"{op!r} is not an op. kb.custom_op makes one of a function.")
    spec = signature.resident.id if signature.resident else signature.spec or ambient_spec()
    choice = _choose(signature, spec)
    declared, call = signature.op, signature.call
    costs, _ = placement.predictions(declared, call)
    if signature.resident:
        home = next((device for device in costs if device.info.id == spec), signature.resident.record)
        costs[home] = predict(declared, call, home, signature.moved)
    candidates = [_candidate(signature, spec, choice, device, costs) for device in costs]
    chosen = None if choice is None else Device(choice.device)
    candidates.sort(key=lambda c: (c.device != chosen, c.seconds is None, c.seconds or 0))
    operands = ", ".join([*map(_shown, args), *(f"{name}={_shown(x)}" for name, x in kwargs.items())])
    verdict = f"runs on {chosen}" if chosen else "can't run"
    if choice is not None and name_of(choice.route) == "host" and not is_host(choice.device):
        verdict += ", through the host"
    if choice is not None and not signature.resident and can_tile(call):
        too_large = needs_tiles(declared, call, choice.device, choice.route)
        verdict += ", in tiles" if too_large or would_copy_whole(call, inputs, kwargs.get("out")) else ""
    if choice is not None and (host := _until_open(signature, spec, choice)) is not None:
        verdict += f" once that is open, and until then on {host.device.info.id}"
    if chosen and (count := stand_ins.answered(call, chosen.id)):
        verdict += f". Its kernel was not ready, so a stand-in has answered {count} call{'s' * (count > 1)}."
    kernels = None
    if choice is not None and isinstance(choice.route, GraphKernel):
        kernels = _kernels_of(choice.route, choice.device)
    return Explanation(chosen, candidates, f"{declared.name}({operands}) {verdict}", kernels)


def _kernels_of(graph: GraphKernel, device: DeviceRecord) -> Table:
    rows = [
        [
            op.name,
            "stand-in" if stand_ins.answered(call, device.info.id) else name_of(route),
            ", ".join(map(_shown_spec, call.outputs)),
            _steps_of(call),
        ]
        for op, call, route in graph.tasks
    ]
    title = (
        f"It takes {len(rows)} call{'s' * (len(rows) != 1)} and {sum(graph.slots):,} bytes of scratch memory"
    )
    return Table(["op", "route", "results", "steps"], rows, title)


def _shown_spec(spec: ArraySpec) -> str:
    return f"{spec.dtype}{list(spec.shape)}"


def _steps_of(call: Call) -> str:
    """Name each op whose work a fused kernel does, once."""
    options = [value for value in call.options.values() if isinstance(value, tuple)]
    nests = [item for value in options for item in value if isinstance(item, LoopNest)]
    return ", ".join(dict.fromkeys(step.op for nest in nests for step in nest.steps if step.operands))


def _until_open(signature: Signature, spec: str, choice: placement.Choice) -> placement.Choice | None:
    device = choice.device
    if choice.automatic and not is_host(device) and not sessions.existing(device.info.id):
        return meanwhile(signature.op, signature.call, device, spec) if allows_stand_in(named=False) else None
    return None


def _shown(argument: Any) -> str:
    """Describe an argument as the user gave it. The kernel may get other shapes, and more operands."""
    if getattr(argument, "ndim", 0) and isinstance(getattr(argument, "shape", None), tuple):
        return f"{getattr(argument, 'dtype', '')}{list(argument.shape)}"
    if isinstance(argument, list | tuple) and any(hasattr(x, "shape") for x in argument):
        return f"[{', '.join(map(_shown, argument))}]"
    return reprlib.repr(argument)


def _choose(signature: Signature, spec: str) -> placement.Choice | None:
    try:
        return placement.choose(signature.op, signature.call, spec, trials=True)
    except (NotSupportedError, OutOfMemoryError, DeviceClosedError) as error:
        falls_back = isinstance(error, NotSupportedError) and fallback_policy() != "error"
        return (
            _choose(signature, specs.fallback(spec))
            if falls_back and "auto" not in specs.terms(spec)
            else None
        )


def _candidate(
    signature: Signature,
    spec: str,
    choice: placement.Choice | None,
    device: DeviceRecord,
    costs: dict[DeviceRecord, Prediction],
) -> Candidate:
    op, call, cost = signature.op, signature.call, costs[device]
    automatic = choice.automatic if choice else "auto" in specs.terms(spec)
    if automatic:
        found = placement.automatic_route(op, call, device)
    else:
        found = sessions.unusable(device) or find_route(op, call, device)
    if isinstance(found, str):
        return Candidate(Device(device), None, None, None, False, found)

    rejected = None
    if choice is not None and choice.device is device:
        pass
    elif not automatic or not specs.select(spec, [device]):
        rejected = f"the arrays are on {spec}" if signature.resident else f"{spec!r} was asked for"
    elif choice is not None and choice.trial and cost.seconds == choice.seconds:
        rejected = f"{choice.device.info.id} gets one call, to test its prediction"
    elif choice is not None and cost.seconds < costs[choice.device].seconds:
        if placement.yields_to(device, costs) is choice.device:
            rejected = (
                f"{choice.device.info.id} is the same hardware, and goes first until both are calibrated"
            )
        elif placement.is_asleep(device):
            saved = duration(placement.forgone(device))
            rejected = (
                f"waking it takes {duration(wake_seconds(device))}, and it would have saved {saved} so far"
            )
    return Candidate(
        Device(device),
        cost.seconds,
        cost.compute,
        cost.transfer,
        cost.measured,
        rejected,
        name_of(found),
        cost.learnt,
    )
