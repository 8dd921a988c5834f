"""What discovery finds out, and its JSON form for the probe's pipe and the cache."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from kernelbay._contract.devices import Capabilities, DeviceInfo

Json: TypeAlias = dict[str, Any]
SupportTable: TypeAlias = dict[str, list[str]]
"""By op, the names of the dtypes for which a plugin has a kernel on one device."""
OpDtypes: TypeAlias = dict[str, dict[str, list[str]]]
"""By op and by the name of its main dtype, the character codes of the dtypes of a typical call."""


@dataclass(eq=False)
class DeviceRecord:
    info: DeviceInfo
    capabilities: Capabilities
    plugin: str
    support: dict[str, SupportTable] = field(default_factory=dict)
    """By the name of the plugin that supplies the kernels."""
    wake_seconds: float = 0.0
    """How long the probe took to open the device and run its first op."""
    survives_fork: bool = True

    def to_json(self) -> Json:
        capabilities = {f.name: getattr(self.capabilities, f.name) for f in fields(Capabilities)}
        capabilities |= {
            "dtypes": [dtype.name for dtype in self.capabilities.dtypes],
            "features": sorted(self.capabilities.features),
            "limits": {op: dict(limits) for op, limits in self.capabilities.limits.items()},
            "withheld": dict(self.capabilities.withheld),
        }
        return vars(self) | {"info": dict(vars(self.info)), "capabilities": capabilities}

    @classmethod
    def from_json(cls, data: Json) -> "DeviceRecord":
        parts: Json = {
            "info": DeviceInfo(**data["info"]),
            "capabilities": Capabilities(**data["capabilities"]),
        }
        return cls(**(data | parts))


@dataclass(eq=False)
class PluginRecord:
    name: str
    version: str | None
    target: str
    """The entry point's value; empty for a registered object."""
    distribution: str = ""
    available: bool = True
    reason: str | None = None
    """Why it is unavailable, or why some of its devices are left out."""
    fix: str | None = None
    transient: bool = False
    """Whether asking again soon may give another answer."""
    hooks: list[str] = field(default_factory=list)
    last_resort: bool = False
    ops: list[str] = field(default_factory=list)
    """The names of the ops that it adds."""
    replaces: list[str] = field(default_factory=list)
    """The modules in which it replaces functions."""
    variables: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    devices: list[DeviceRecord] = field(default_factory=list)

    @property
    def supplies_kernels(self) -> bool:
        return self.available and "kernelbay_kernel" in self.hooks

    def refuse(self, reason: str, fix: str | None, *, transient: bool = False) -> None:
        self.available, self.devices = False, []
        self.reason, self.fix, self.transient = reason, fix, transient

    def to_json(self) -> Json:
        return vars(self) | {"devices": [device.to_json() for device in self.devices]}

    @classmethod
    def from_json(cls, data: Json) -> "PluginRecord":
        parts: Json = {"devices": [DeviceRecord.from_json(device) for device in data["devices"]]}
        return cls(**(data | parts))
