"""Corrects a prediction by the times that calls like it have really taken."""

import itertools
import math
import weakref
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from kernelbay._base.lifecycle import when_stale
from kernelbay._base.settings import settings
from kernelbay._contract.kernels import Call
from kernelbay._contract.ops import Op
from kernelbay._placement.cost import Prediction, overhead_of
from kernelbay._placement.history import Key, history
from kernelbay._placement.profile import identity, store
from kernelbay._registry.inventory import inventory
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import WholeGraph, whole_graph

ENOUGH = 3
"""The fewest times whose median a single wild one can't move."""
_MOST_FIXED_ERROR = 4
"""Overheads and links are taken to be within this factor of what was assumed. Peak speeds may be anything."""
_LEAST_WORK = 1e-3
"""As a share of the overhead. A smaller part could not be told from noise."""
_DEEPEST_OPTION, _MOST_ITEMS = 6, 32
_HUGE = 1e30
"""A user's function may give any number of flops, and the history holds none beyond this."""

_device_names: dict[DeviceRecord, str] = {}
when_stale(_device_names.clear)
_graph_digests: "weakref.WeakKeyDictionary[WholeGraph, tuple[str, str]]" = weakref.WeakKeyDictionary()


def key_of(op: Op, call: Call, device: DeviceRecord, cost: Prediction) -> Key:
    """`cost` is the prediction that has not been corrected."""
    overhead = min(overhead_of(device), cost.compute)
    work = min(max(overhead * _LEAST_WORK, cost.compute - overhead), _HUGE)
    topic = f"{_device_name(device)} {op_name(op, call)}"
    graph = whole_graph(op, call)
    details = _details(call) if graph is None else _digest(_details(call), _digests_of(graph)[1])
    return Key(topic, details, size_of(op, call), overhead + cost.transfer, work)


def _details(call: Call) -> str:
    return _digest([spec.shape for spec in (*call.inputs, *call.outputs)], _plain(call.options))


def _digests_of(graph: WholeGraph) -> tuple[str, str]:
    """Return what a graph shares with its traces for other shapes, and what sets it apart from those."""
    if (known := _graph_digests.get(graph)) is None:
        outline = _digest(graph.wiring(), [op_name(*each) for each in graph.calls])
        known = _graph_digests[graph] = outline, _digest([_details(call) for _, call in graph.calls])
    return known


def size_of(op: Op, call: Call) -> float:
    return min(max(1.0, float(call.nbytes + op.cost(call).flops)), _HUGE)


def op_name(op: Op, call: Call) -> str:
    """Users' functions often share a name, such as `<lambda>`, and get edited, so their code counts too."""
    code = getattr(getattr(op.function, "__wrapped__", None), "__code__", None)
    text: object = code and (code.co_code, code.co_names, _plain(code.co_consts))
    if (graph := whole_graph(op, call)) is not None:  # switches, shapes and globals change what it computes
        text = text, _digests_of(graph)[0]
    return f"{op.name} {_digest(text, [dtype.char for dtype in call.dtypes])}"


def _device_name(device: DeviceRecord) -> str:
    """Return a name that changes with anything that changes the device's times, or their prediction."""
    if (name := _device_names.get(device)) is None:
        profile, capabilities = store.get(device), device.capabilities
        name = _device_names[device] = _digest(
            identity(device),
            device.info.uid,
            capabilities.estimated_flops,
            capabilities.estimated_bandwidth,
            profile and (profile.overhead, profile.upload, profile.download, sorted(profile.ops)),
            settings.prefer,
            sorted(
                (plugin.name, plugin.version) for plugin in inventory.plugins() if plugin.supplies_kernels
            ),
        )
    return name


def _digest(*parts: object) -> str:
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


def _plain(value: Any, depth: int = _DEEPEST_OPTION) -> object:
    """Keep what reads the same in every process and may choose a method: words and whole numbers."""
    if not depth:  # a user's arguments may contain themselves
        return None
    if is_dataclass(value) and not isinstance(value, type):
        return [_plain(getattr(value, field.name, None), depth - 1) for field in fields(value)]
    if isinstance(value, Mapping):
        return [_plain(item, depth - 1) for item in itertools.islice(value.items(), _MOST_ITEMS)]
    if isinstance(value, tuple):
        return [_plain(item, depth - 1) for item in value[:_MOST_ITEMS]]
    return value if type(value) in (str, bool) or (type(value) is int and abs(value) < 1 << 64) else None


def corrected(key: Key, cost: Prediction) -> Prediction:
    """Return the median of what the times of this call, or else those of the nearest calls, imply."""
    implied: list[tuple[float, float]] = []
    latest_first = history.of(key.topic)[::-1]
    for other, times, _ in sorted(latest_first, key=lambda series: _distance(key, series.key)):
        wanted = len(times) if other.call == key.call else ENOUGH - len(implied)
        if wanted <= 0:
            break
        # Of another call's times, the middle ones are the least likely to be wild.
        start = max(len(times) - wanted, 0) // 2
        implied += [_scaled(other, seconds, key) for seconds in sorted(times)[start : start + wanted]]
    if len(implied) < ENOUGH:
        return cost
    seconds, fixed_error = sorted(implied)[(len(implied) - 1) // 2]
    transfer = cost.transfer * fixed_error
    return Prediction(seconds - transfer, transfer, cost.measured, learnt=True)


def _distance(key: Key, other: Key) -> float:
    return -1 if other.call == key.call else abs(math.log(other.size / key.size))


def _scaled(timed: Key, seconds: float, wanted: Key) -> tuple[float, float]:
    """Return the time that one call implies for another, and the factor by which the fixed part is off.

    One time can't say which part of the prediction was wrong. The fixed part takes its share of a small
    error, and the work takes the rest, so that a false peak speed shows at every size.
    """
    error = seconds / (timed.fixed + timed.work)
    if error > 1:
        fixed_error = min(error ** (timed.fixed / (timed.fixed + timed.work)), _MOST_FIXED_ERROR)
    else:
        fixed_error = min(max(error, seconds / timed.fixed / 2), 1)
    work_error = max(seconds - fixed_error * timed.fixed, 0) / timed.work
    return fixed_error * wanted.fixed + work_error * wanted.work, fixed_error


def times_known(key: Key, within: float | None = math.inf) -> int:
    """Count the times of this very call, and those of others whose size is `within` a factor of its own."""
    furthest = -1 if within is None else math.log(within)
    return sum(len(s.seconds) for s in history.of(key.topic) if _distance(key, s.key) <= furthest)
