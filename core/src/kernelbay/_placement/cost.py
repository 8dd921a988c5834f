"""Predicts a call's time: from calibration where it has run, and else from capabilities."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Op
from kernelbay._placement.capacity import can_tile, fits, works_in_place
from kernelbay._placement.profile import Link, Sample, Timings, store
from kernelbay._registry import routes
from kernelbay._registry.ranking import throughput
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import is_host, lists_kernel, whole_graph

# Orders of magnitude for what no driver reports. They are assumptions, and only ever order devices.
_CALL_SECONDS = 3e-6
_QUEUED_CALL_SECONDS = 5e-5
_LAUNCH_SHARE = 0.25  # of a call's overhead, which also has its dispatch and the wait for its result
_ASSUMED_LINK = Link(latency=1.5e-5, bandwidth=8e9)
_HOST_BANDWIDTH = 2e10
_HOST_VERSION_FLOPS = 2e9  # NumPy and SciPy mostly use one core, and few vectors
_CARD_BANDWIDTH = 1e11
_DOUBLE_SLOWDOWN = {"cpu": 2, "gpu": 32, "accelerator": 32}
_SAME_WORK = 1.2
_SAME_SIZE = 1.05
"""Samples closer than this give no slope that could be followed."""
_MOST_GROWTH = 100
"""A natural logarithm. It keeps a steep line that is followed far from overflowing, or from reaching 0."""

Moved = tuple[Sequence[ArraySpec], Sequence[ArraySpec]]
"""What is uploaded, and what is downloaded."""


class Prediction(NamedTuple):
    compute: float
    """With the overhead of the call."""
    transfer: float
    measured: bool
    learnt: bool = False

    @property
    def seconds(self) -> float:
        return self.compute + self.transfer


def timings_of(op: Op, call: Call, device: DeviceRecord) -> Timings | None:
    """Calibration times two precisions, and a call without doubles counts as float32."""
    if op._traits.version_for or op._traits.whole_graph:  # never timed, but may have a built-in op's name
        return None
    profile = store.get(device)
    return profile.ops.get(call.op, {}).get("float64" if _is_double(call) else "float32") if profile else None


def predict(op: Op, call: Call, device: DeviceRecord, moved: Moved | None = None) -> Prediction:
    """Return a call's cost. `moved` is what crosses the link: by default every input and result."""
    on_host = moved is None or (len(moved[0]) == len(call.inputs) and bool(moved[1]))
    if not on_host or not can_tile(call) or fits(op, call, device):
        return _whole(op, call, device, moved)
    from kernelbay._placement.tiles import cut

    if (tiling := cut(op, call, device)) is None:
        return _whole(op, call, device, moved)
    compute, transfer, measured, _ = _whole(op, tiling.call, device, None)
    if device.capabilities.unified_memory and not works_in_place(device):  # tiles are copied, not lent
        transfer = tiling.call.nbytes / _HOST_BANDWIDTH
    # One tile's transfers are hidden behind another's kernel, as far as that lasts.
    exposed = transfer + (tiling.count - 1) * max(transfer - compute, 0)
    return Prediction(tiling.count * compute, exposed, measured)


def _whole(op: Op, call: Call, device: DeviceRecord, moved: Moved | None) -> Prediction:
    capabilities, profile, timings = device.capabilities, store.get(device), timings_of(op, call, device)
    transfer = 0.0
    if not capabilities.unified_memory:
        up, down = (profile.upload, profile.download) if profile else (_ASSUMED_LINK, _ASSUMED_LINK)
        uploads, downloads = moved or (call.inputs, call.outputs)
        transfer = sum(up.seconds(s.nbytes) for s in uploads) + sum(down.seconds(s.nbytes) for s in downloads)
    elif capabilities.zero_copy_alignment and not (timings and timings.series):
        # NumPy's arrays are seldom so aligned. Calibration's times already include these copies.
        uploads, downloads = moved or (call.inputs, call.outputs)
        transfer = sum(s.nbytes for s in (*uploads, *downloads)) / _HOST_BANDWIDTH
    if (graph := whole_graph(op, call)) is not None:
        return _replayed(graph.likely_tasks(device), device, transfer)
    flops = op.cost(call).flops
    if timings is not None and timings.series:
        return Prediction(_interpolate(timings.series, max(call.nbytes, 1), max(flops, 1)), transfer, True)

    if (
        op.composition is not None
        and not is_host(device)
        and not lists_kernel(op, None, device)
        and (parts := routes.record_parts(op, call))
    ):
        return Prediction(sum(_whole(*part, device, ((), ())).compute for part in parts), transfer, False)
    if op.runs_on_host and not (is_host(device) or op.composition or lists_kernel(op, None, device)):
        # The host does the work. What is on the device comes down first, and what is to stay there goes up.
        link = _HOST_BANDWIDTH if capabilities.unified_memory else _ASSUMED_LINK.bandwidth
        uploads, downloads = moved or (call.inputs, call.outputs)
        resident = call.nbytes - sum(spec.nbytes for spec in (*uploads, *downloads))
        compute = max(flops / _HOST_VERSION_FLOPS, call.nbytes / _HOST_BANDWIDTH)
        return Prediction(overhead_of(device) + compute, resident / link, False)
    speed = throughput(device) / (_DOUBLE_SLOWDOWN[device.info.kind] if _is_double(call) else 1)
    if (
        op.host is not None
        and is_host(device)
        and not (op.composition or op._traits.version_for or lists_kernel(op, None, device))
    ):
        speed = min(speed, _HOST_VERSION_FLOPS)
    bandwidth = capabilities.estimated_bandwidth or (
        _HOST_BANDWIDTH if capabilities.unified_memory else _CARD_BANDWIDTH
    )
    return Prediction(overhead_of(device) + max(flops / speed, call.nbytes / bandwidth), transfer, False)


def _replayed(tasks: routes.Parts, device: DeviceRecord, transfer: float) -> Prediction:
    """A graph pays the overhead of a call once, and for each task only that of a launch."""
    overhead, costs = overhead_of(device), [_whole(*task, device, ((), ())) for task in tasks]
    work = sum(max(cost.compute - overhead, 0) + overhead * _LAUNCH_SHARE for cost in costs)
    transfer += sum(cost.transfer for cost in costs)  # of the tasks that go through the host
    return Prediction(overhead + work, transfer, bool(costs) and all(cost.measured for cost in costs))


def overhead_of(device: DeviceRecord) -> float:
    if (profile := store.get(device)) is not None:
        return profile.overhead
    return _QUEUED_CALL_SECONDS if device.capabilities.asynchronous else _CALL_SECONDS


def _is_double(call: Call) -> bool:
    return any(dtype.char in "dD" for dtype in call.dtypes)


def _interpolate(workloads: Sequence[Sequence[Sample]], nbytes: float, flops: float) -> float:
    """Read each workload at this size, and then go between them by the arithmetic that they do."""
    points: dict[float, list[float]] = {}
    for series in workloads:
        work = _along([(s.nbytes, s.flops) for s in series], nbytes, extend=True)
        if nbytes <= series[-1].nbytes:
            seconds = _along([(s.nbytes, s.seconds) for s in series], nbytes, extend=False)
        else:  # the rest of the job goes at the largest sample's rate
            fixed = min(series[0].seconds, series[-1].seconds / 2) if len(series) > 1 else 0
            seconds = fixed + (series[-1].seconds - fixed) * work / series[-1].flops
        points.setdefault(round(math.log(work), 1), []).append(seconds)
    curve = sorted((math.exp(work), sum(times) / len(times)) for work, times in points.items())
    fixed = min(series[0].seconds for series in workloads)
    most_work, its_seconds = curve[-1]
    if flops > most_work * _SAME_WORK:
        return fixed + max(its_seconds - fixed, fixed / 16) * flops / most_work
    return _along(curve, flops, extend=False)


def _along(curve: Sequence[tuple[float, float]], x: float, *, extend: bool) -> float:
    """Follow straight lines on log axes. Beyond the ends, go on with `extend`, and else stay level."""
    if not extend:
        x = min(max(x, curve[0][0]), curve[-1][0])
    right = min(max(bisect.bisect(curve, (x, 0)), 1), len(curve) - 1)
    (x0, y0), (x1, y1) = curve[right - 1], curve[right]
    if x1 <= x0 * _SAME_SIZE:
        return y0 * x / x0
    growth = math.log(y1 / y0) * math.log(x / x0) / math.log(x1 / x0)
    return y0 * math.exp(min(max(growth, -_MOST_GROWTH), _MOST_GROWTH))


def wake_seconds(device: DeviceRecord) -> float:
    """Return the cost of opening a device. The host's own processors are always awake."""
    return 0 if is_host(device) else device.wake_seconds
