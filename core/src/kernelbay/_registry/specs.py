"""Device specs: `"cuda"`, `"opencl:1"`, `"gpu"`, `"auto"`, and comma lists of those. `!` excludes a term."""

import functools
from collections.abc import Sequence

from kernelbay._base.errors import DeviceNotFoundError
from kernelbay._base.settings import default_spec
from kernelbay._base.spelling import did_you_mean
from kernelbay._registry.records import DeviceRecord, PluginRecord

NO_BACKEND = (
    "No backend is installed. Install kernelbay-cpu (`pip install .` in a checkout of Kernelbay brings it)."
)


def terms(spec: str) -> list[str]:
    found = [term for term in "".join(spec.lower().split()).split(",") if term]
    if not found:
        raise ValueError(
            f"the device spec {_quoted(spec)} is empty. Use 'auto', 'gpu', a backend or an id like 'cpu:0'."
        )
    return found


@functools.lru_cache(64)
def is_automatic(spec: str) -> bool:
    """Say whether `spec` leaves the choice to Kernelbay, rather than naming a device to try first."""
    return next((term for term in terms(spec) if not term.startswith("!")), None) == "auto"


def _quoted(spec: str) -> str:
    return f"{spec!r} (from KERNELBAY_DEVICE)" if spec == default_spec() != "auto" else repr(spec)


def names(devices: Sequence[DeviceRecord], plugins: Sequence[PluginRecord]) -> set[str]:
    """Return the words that a spec can hold, apart from ids."""
    return {"auto", "gpu", *(plugin.name for plugin in plugins), *(d.info.backend for d in devices)}


def matches(term: str, device: DeviceRecord) -> bool:
    info = device.info
    return term in ("auto", info.backend, info.id) or (term == "gpu" and info.kind == "gpu")


def select(spec: str, devices: Sequence[DeviceRecord]) -> list[DeviceRecord]:
    """Return the matches in the spec's order of preference, and within a term in the order given."""
    words = terms(spec)
    for excluded in (term[1:] for term in words if term.startswith("!")):
        devices = [device for device in devices if not matches(excluded, device)]
    return list(dict.fromkeys(device for term in words for device in devices if matches(term, device)))


def lacks_backends(plugins: Sequence[PluginRecord]) -> bool:
    return not any("kernelbay_devices" in plugin.hooks or not plugin.available for plugin in plugins)


def not_found(
    spec: str, devices: Sequence[DeviceRecord], plugins: Sequence[PluginRecord]
) -> DeviceNotFoundError:
    listed = ", ".join(f"{device.info.id} ({device.info.name})" for device in devices)
    lines = [
        f"No device matches {_quoted(spec)}. " + (f"The devices are {listed}." if listed else "None works.")
    ]
    wanted, known = {term.lstrip("!").partition(":")[0] for term in terms(spec)}, names(devices, plugins)
    unknown = wanted - known
    # A plugin's devices need not bear its name, so any absent plugin may be the one that is meant.
    everyone = bool(unknown or wanted & {"auto", "gpu"})
    for plugin in plugins:
        if plugin.reason and (everyone or plugin.name in wanted):
            lines.append(f"{plugin.name}: {plugin.reason}. Fix: {plugin.fix}")
    if lacks_backends(plugins):
        lines.append(NO_BACKEND)
    lines += [
        f"No installed backend is called {name!r}.{did_you_mean(name, known)}" for name in sorted(unknown)
    ]
    return DeviceNotFoundError("\n".join(lines))


def fallback(spec: str) -> str:
    """Return the spec for a call that no device of `spec` can run: any that it doesn't exclude."""
    return ",".join(["auto", *(term for term in terms(spec) if term.startswith("!"))])
