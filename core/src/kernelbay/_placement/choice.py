"""Decides which device runs a call, and by which route."""

import weakref
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from kernelbay._base.errors import (
    BackendUnavailableError,
    DeviceClosedError,
    NotSupportedError,
    OutOfMemoryError,
    translating,
)
from kernelbay._base.settings import learns
from kernelbay._contract.kernels import Call
from kernelbay._contract.ops import Op
from kernelbay._placement.capacity import can_tile, fits
from kernelbay._placement.cost import Prediction, predict, timings_of, wake_seconds
from kernelbay._registry import specs
from kernelbay._registry.inventory import inventory
from kernelbay._registry.ranking import native_twin
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import (
    Function,
    GraphKernel,
    Route,
    find_route,
    is_host,
    last_resort,
    lists_kernel,
    name_of,
    unless_approximate,
    whole_graph,
)
from kernelbay._runtime import sessions

NO_MEMORY = "it has no room"
_TINY_SECONDS = 2e-5
"""A call that the host is predicted to finish this soon would be over before a GPU had started it."""

_forgone: "weakref.WeakKeyDictionary[DeviceRecord, float]" = weakref.WeakKeyDictionary()
"""The time that each closed device would have saved so far."""
_would_not_open: dict[tuple[str, str], str] = {}
"""By id and uid, as a failed opening may have the devices discovered anew."""
inventory.on_forget.append(_would_not_open.clear)


@dataclass(frozen=True)
class Choice:
    device: DeviceRecord
    route: Route
    automatic: bool = False
    sleeper: DeviceRecord | None = None
    """A faster device that is not yet worth opening."""
    saving: float = 0.0
    seconds: float = 0.0
    """An automatic call's predicted time. In a trial, it is that of the device which is passed over."""
    contested: bool = False
    """Whether another device might be better, so that the call's time is worth learning."""
    trial: bool = False
    """Whether this is a runner-up that gets one call, to test its prediction."""


def choose(op: Op, call: Call, spec: str, avoid: Collection[str] = (), *, trials: bool = False) -> Choice:
    """Return the first device of `spec` that can run a call on host data."""
    matching = inventory.find(spec)
    refusals: dict[str, str] = {}
    inherited = None
    for term in specs.terms(spec):
        if term == "auto":
            return _automatic(op, call, avoid, matching, trials)
        for device in matching:
            if not specs.matches(term, device):
                continue
            if reason := sessions.unusable(device):
                inherited = inherited or reason
            elif not isinstance(found := find_route(op, call, device), str):
                return Choice(device, found)
            else:
                refusals[device.info.id] = found
    if inherited and not refusals:
        raise DeviceClosedError(inherited)
    raise not_supported(op, call, refusals)


def not_supported(op: Op, call: Call, refusals: dict[str, str]) -> NotSupportedError:
    able = [
        device.info.id
        for device in inventory.devices()
        if not sessions.unusable(device) and not isinstance(find_route(op, call, device), str)
    ]
    reasons = "; ".join(f"on {device}: {reason}" for device, reason in refusals.items())
    if not able and any(last_resort(op, call, device) for device in inventory.devices()):
        return NotSupportedError(
            f"{call.op} can't run {reasons}. Its host version can: name no device, or allow it with "
            "kb.configure(fallback='allow')."
        )
    if not able:
        return NotSupportedError(
            f"{call.op} can't run {reasons}. No device can; try another dtype or backend."
        )
    return NotSupportedError(
        f"{call.op} can't run {reasons}. It can on {', '.join(able)}: "
        "choose one of those, or allow it with kb.configure(fallback='allow')."
    )


def _automatic(
    op: Op, call: Call, avoid: Collection[str], allowed: Collection[DeviceRecord], trials: bool
) -> Choice:
    costs, contenders = predictions(op, call)
    choice = _fastest(op, call, avoid, allowed, costs)
    rivals = [d for d in contenders if d is not choice.device and d in allowed and d.info.id not in avoid]
    if not rivals:
        return choice
    trial = _trial(op, call, choice, {device: costs[device] for device in rivals}) if trials else None
    return trial or replace(choice, contested=True)


def predictions(op: Op, call: Call) -> tuple[dict[DeviceRecord, Prediction], list[DeviceRecord]]:
    """Return each device's time for a call on host data, and the devices between which learning decides.

    With fewer than two of those, as on most machines without a GPU, nothing of learning is even imported.
    """
    costs = {device: predict(op, call, device) for device in inventory.devices()}
    contenders = [device for device in costs if yields_to(device, costs) is None]
    if len(contenders) < 2 or _is_tiny(op, costs, contenders):
        return costs, []
    contenders = [device for device in contenders if _might_run(op, call, device)]
    if len(contenders) < 2 or not learns():
        return costs, []
    from kernelbay._placement.learning import corrected, key_of

    return {d: corrected(key_of(op, call, d, cost), cost) for d, cost in costs.items()}, contenders


def _is_tiny(op: Op, costs: Mapping[DeviceRecord, Prediction], devices: Collection[DeviceRecord]) -> bool:
    """Only a kernel's estimate can be trusted this far. A user's function may take any time."""
    best = min(devices, key=lambda device: costs[device].seconds)
    return costs[best].seconds < _TINY_SECONDS and is_host(best) and lists_kernel(op, None, best)


def _might_run(op: Op, call: Call, device: DeviceRecord) -> bool:
    """Rule a device out as far as that is possible without importing a plugin."""
    if _unusable(device) or not all(dtype in device.capabilities.dtypes for dtype in call.dtypes):
        return False
    version_for = op._traits.version_for
    return (
        not version_for or is_host(device) or version_for(device.info, device.capabilities, call) is not None
    )


def _trial(op: Op, call: Call, best: Choice, rivals: Mapping[DeviceRecord, Prediction]) -> Choice | None:
    from kernelbay._placement.trials import budget_of

    budget = budget_of(op, call)
    for device, cost in sorted(rivals.items(), key=lambda pair: pair[1].seconds):
        waking = wake_seconds(device) if is_asleep(device) else 0
        # One that is predicted to be faster, and was not chosen, can't run the call or is not worth waking.
        if cost.seconds >= best.seconds and budget.covers(device, cost, best.seconds, waking):
            found = automatic_route(op, call, device)
            if not isinstance(found, str):
                return Choice(device, found, True, seconds=best.seconds, contested=True, trial=True)
    return None


def _fastest(
    op: Op,
    call: Call,
    avoid: Collection[str],
    allowed: Collection[DeviceRecord],
    costs: Mapping[DeviceRecord, Prediction],
) -> Choice:
    refusals: dict[str, str] = {}
    sleepers: list[tuple[float, Choice]] = []
    # Fastest first, and no further than the first that is awake, so slower ones' plugins stay unimported.
    for device, seconds in _by_predicted_time(costs):
        if device not in allowed:
            continue
        found = NO_MEMORY if device.info.id in avoid else automatic_route(op, call, device)
        if isinstance(found, str):
            refusals[device.info.id] = found
        elif is_asleep(device):
            sleepers.append((seconds, Choice(device, found, automatic=True, seconds=seconds)))
        elif not sleepers:
            return Choice(device, found, automatic=True, seconds=seconds)
        else:
            # The sleeper to count on is the one that would repay its waking in the fewest calls.
            faster, best = max(sleepers, key=lambda pair: (seconds - pair[0]) / wake_seconds(pair[1].device))
            if forgone(best.device) + seconds - faster >= wake_seconds(best.device):
                return best
            return Choice(device, found, True, best.device, seconds - faster, seconds)
    if sleepers:
        return min(sleepers, key=lambda pair: pair[0] + wake_seconds(pair[1].device))[1]
    reasons = "; ".join(f"on {device}: {reason}" for device, reason in refusals.items())
    if NO_MEMORY in refusals.values():
        needs = (
            f"{call.nbytes:,} bytes{' and room for its intermediate values' * bool(whole_graph(op, call))}"
        )
        raise OutOfMemoryError(f"{call.op} needs {needs}; {reasons}. Work in smaller pieces.")
    # The host version is the last resort even where no backend lists the host as a device.
    usable = [device for device in allowed if not _unusable(device)]
    if usable and (route := last_resort(op, call, usable[0])) is not None:
        return Choice(usable[0], route, automatic=True)
    raise NotSupportedError(f"No device can run this call of {call.op}; {reasons}")


def _by_predicted_time(costs: Mapping[DeviceRecord, Prediction]) -> list[tuple[DeviceRecord, float]]:
    seconds = {device: cost.seconds for device, cost in costs.items()}
    for device in costs:
        if (twin := yields_to(device, costs)) is not None:
            seconds[device] = max(seconds[device], seconds[twin])
    return sorted(seconds.items(), key=lambda pair: (pair[1], not pair[0].info.native))


def yields_to(device: DeviceRecord, costs: Mapping[DeviceRecord, Prediction]) -> DeviceRecord | None:
    """Estimates can't tell two routes to one piece of hardware apart, so the native one goes first."""
    twin = native_twin(device, costs)
    return None if twin is None or (costs[device].measured and costs[twin].measured) else twin


def _unusable(device: DeviceRecord) -> str | None:
    return sessions.unusable(device) or _would_not_open.get((device.info.id, device.info.uid))


def automatic_route(op: Op, call: Call, device: DeviceRecord) -> Route | str:
    """As `find_route`, when nobody has chosen the device. A host version then counts as the host's own."""
    if reason := _unusable(device):
        return reason
    if (timings := timings_of(op, call, device)) is not None and timings.wrong:
        return f"its answer was wrong in calibration: {timings.wrong}"
    found = unless_approximate(find_route(op, call, device), call)
    if isinstance(found, str):
        found = (is_host(device) and last_resort(op, call, device)) or found
    elif name_of(found) == "host" and not is_host(device):
        return f"it has no kernel for {op.name}"
    for part_op, part, _ in found.tasks if isinstance(found, GraphKernel) else ():
        if (timings := timings_of(part_op, part, device)) is not None and timings.wrong:
            return f"its {part_op.name} was wrong in calibration: {timings.wrong}"
    return found if isinstance(found, str) or _has_memory(op, call, device, found) else NO_MEMORY


def _has_memory(op: Op, call: Call, device: DeviceRecord, route: Route) -> bool:
    scratch = scratch_of(route, call, device)
    if fits(op, call, device, *(route.slots if isinstance(route, GraphKernel) else [scratch])):
        return True
    if not can_tile(call):
        return False
    from kernelbay._placement.tiles import cut

    return cut(op, call, device, lambda tile: scratch_of(route, tile, device, call)) is not None


def scratch_of(route: Route, call: Call, device: DeviceRecord, whole: Call | None = None) -> int:
    """Return the device memory that a call takes beside its operands. It may be a tile of `whole`."""
    if all(spec.size == 0 for spec in call.outputs):  # such a call never reaches a kernel
        return 0
    if isinstance(route, Function):  # at worst, a composition holds the results of all its parts at once
        nbytes = sum(spec.nbytes for _, part in route.parts for spec in part.outputs)
        return nbytes * call.outputs[0].size // whole.outputs[0].size if whole else nbytes
    with translating(BackendUnavailableError, f"checking a call of {call.op}", device.info.id):
        return route.scratch(call)


def is_asleep(device: DeviceRecord) -> bool:
    return sessions.existing(device.info.id) is None and wake_seconds(device) > 0


def forgone(device: DeviceRecord) -> float:
    return _forgone.get(device, 0)


def forgo(choice: Choice) -> bool:
    """Count one call that the sleeper would have run faster. Returns whether the next should wake it."""
    assert choice.sleeper is not None
    total = _forgone[choice.sleeper] = _forgone.get(choice.sleeper, 0) + choice.saving
    return total + choice.saving >= wake_seconds(choice.sleeper)


def woke(device: DeviceRecord) -> None:
    """Start the count afresh for the next time that the device is closed."""
    _forgone.pop(device, None)


def pass_over(device: DeviceRecord, reason: str) -> None:
    """Keep a device that failed to open out of automatic placement."""
    _would_not_open[device.info.id, device.info.uid] = reason
