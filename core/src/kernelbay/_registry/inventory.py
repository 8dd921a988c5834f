"""This process's plugins and devices: those installed, and those registered by hand."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from kernelbay._base.dtypes import DType
from kernelbay._base.errors import BackendUnavailableError, translate, translating
from kernelbay._base.lifecycle import announce_stale, fork_safe_lock
from kernelbay._base.settings import compile_mode, probe_inline, settings
from kernelbay._contract.devices import HOST_UID
from kernelbay._contract.kernels import Kernel
from kernelbay._contract.ops import Op
from kernelbay._registry import cache, specs, variables
from kernelbay._registry.ranking import rank, supplier_order
from kernelbay._registry.records import DeviceRecord, PluginRecord

if TYPE_CHECKING:
    from kernelbay._registry.loading import LoadedPlugin

# pluggy, subprocess and importlib_metadata are imported where they are needed: a warm start needs none.


class Inventory:
    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._installed: list[PluginRecord] | None = None
        self._driverless: list[PluginRecord] | None = None
        """What is known of the installed plugins before discovery, once a call has asked."""
        self._variables: dict[str, str | None] = {}
        self._registered: dict[str, PluginRecord] = {}
        self._loaded: dict[str, LoadedPlugin] = {}
        self._ranked: list[DeviceRecord] | None = None
        self._suppliers: dict[tuple[object, ...], list[str]] = {}
        """The plugins to ask for a kernel, by device, op and the option `prefer`."""
        self.built_in: Mapping[str, Op] = {}
        """The ops to ask plugins about. Whoever declares them hands them over before the first discovery."""
        self.drivers: set[str] = set()
        """The plugins that have loaded, in this process, a driver that does not survive a fork."""
        self.measured_flops: Callable[[DeviceRecord], float | None] = lambda device: None
        """Placement, which keeps the calibration, replaces this."""
        self.on_forget: list[Callable[[], None]] = []

    def plugins(self) -> list[PluginRecord]:
        with self._lock:
            if self._installed is None:
                self.discover(use_cache=True)
            return [*(self._installed or ()), *self._registered.values()]

    def host_before_discovery(self) -> DeviceRecord | None:
        """Return the host's device if discovery has yet to run, and a plugin without a driver has it."""
        if self._installed is not None or probe_inline():
            return None
        with self._lock:
            self.plugins_so_far()
            devices = (device for plugin in self._driverless or () for device in plugin.devices)
            return next((d for d in devices if d.info.native and d.info.uid == HOST_UID), None)

    def host_named_before_discovery(self, spec: str) -> DeviceRecord | None:
        """Return the host's device if `spec` puts it first, as discovery can then find no better match."""
        if self._installed is not None or specs.is_automatic(spec) or compile_mode() == "wait":
            return None
        host = self.host_before_discovery()
        is_first = host and specs.terms(spec)[0] in (host.info.id, host.info.backend)
        return host if host and is_first and specs.select(spec, [host]) else None

    def plugins_so_far(self) -> list[PluginRecord]:
        """Return the plugins without running discovery. Until it has run, only driverless ones have hooks."""
        with self._lock:
            if self._installed is None and self._driverless is None and not probe_inline():
                key = cache.fingerprint(self.built_in)
                if (found := cache.load(key)) is not None:
                    self._install(found)
                elif (early := cache.load([*key, "driverless"])) is not None:
                    self._driverless = early
                else:
                    from kernelbay._registry import driverless

                    self._driverless = driverless.survey()
                    cache.store([*key, "driverless"], self._driverless)
                if variables.mistakes(self._driverless or ()):  # only discovery can tell, and warn
                    self.plugins()
            return self.plugins() if self._driverless is None else self._driverless

    def is_listed(self, device: DeviceRecord) -> bool:
        return self.is_early(device) or any(other.info.id == device.info.id for other in self.devices())

    def is_early(self, device: DeviceRecord) -> bool:
        """Say whether a device is in use before discovery, and so knows only the driverless plugins."""
        return any(device in plugin.devices for plugin in self._driverless or ())

    def discover(self, *, use_cache: bool) -> None:
        with self._lock:
            key = cache.fingerprint(self.built_in)
            found = cache.load(key) if use_cache and not probe_inline() else None
            if found is None:
                from kernelbay._registry import survey

                found = survey.survey(self.built_in)
                if survey.runs_inline():
                    self.drivers |= {p.name for p in found if any(not d.survives_fork for d in p.devices)}
                else:
                    cache.store(key, found)
            self._install(found)

    def _install(self, found: list[PluginRecord]) -> None:
        # A device that is already open keeps its record, which now learns of the other plugins' kernels.
        early = {(d.plugin, d.info.id): d for plugin in self._driverless or () for d in plugin.devices}
        for plugin in found:
            for place, device in enumerate(plugin.devices):
                if (known := early.get((device.plugin, device.info.id))) is not None:
                    vars(known).update(vars(device))
                    plugin.devices[place] = known
        self._installed, self._driverless, self._variables = found, None, cache.variables(found)
        self._changed()
        for mistake in variables.mistakes(found):
            warnings.warn(mistake, RuntimeWarning, stacklevel=1)

    def notice_variables(self) -> None:
        """Discover again if a variable that a plugin watches has been set since."""
        with self._lock:
            if self._installed is not None and cache.variables(self._installed) != self._variables:
                self.discover(use_cache=True)

    def forget(self) -> None:
        with self._lock:
            self._installed = self._driverless = None
            for callback in self.on_forget:
                callback()
            self._changed()

    def rank_again(self) -> None:
        with self._lock:
            self._changed()

    def _changed(self) -> None:
        self._ranked, self._suppliers = None, {}
        announce_stale()

    def devices(self) -> list[DeviceRecord]:
        """Return the devices, best first."""
        with self._lock:
            if self._ranked is None:
                plugins = self.plugins()
                devices = [device for plugin in plugins for device in plugin.devices]
                for supplier in plugins:
                    self._complete_support(supplier, devices)
                self._suppliers = {}
                self._ranked = rank(devices, self.measured_flops)
            return self._ranked

    def _complete_support(self, supplier: PluginRecord, devices: list[DeviceRecord]) -> None:
        """Fill in what the probe could not know, as it saw no registered plugin."""
        for device in devices:
            if supplier.supplies_kernels and supplier.name not in device.support:
                from kernelbay._registry.questions import support_table, typical_dtypes

                try:
                    asked = typical_dtypes(self.built_in.values())
                    device.support[supplier.name] = support_table(self.loaded(supplier.name), device, asked)
                except Exception as error:
                    device.support[supplier.name] = {}
                    supplier.reason = f"asked for {device.info.id}'s kernels, it raised {error!r}"
                    supplier.fix = "repair the plugin's kernelbay_kernel"

    def find(self, spec: str) -> list[DeviceRecord]:
        """Return the devices that match, or raise `DeviceNotFoundError`."""
        if found := specs.select(spec, self.devices()):
            return found
        raise specs.not_found(spec, self.devices(), self.plugins())

    def find_best(self, spec: str) -> list[DeviceRecord]:
        """Like `find`, but return the host's device alone if that spares discovery."""
        host = self.host_named_before_discovery(spec)
        return self.find(spec) if host is None else [host]

    def loaded(self, name: str) -> "LoadedPlugin":
        """Import a plugin that passed its probe."""
        with self._lock:
            if name not in self._loaded:
                from kernelbay._registry.loading import load

                plugins = self._driverless or self.plugins()
                target = next(plugin.target for plugin in plugins if plugin.name == name)
                with translating(BackendUnavailableError, "importing its plugin", name):
                    self._loaded[name] = load(target, name)
            return self._loaded[name]

    def kernels(self, device: DeviceRecord, op: str, dtypes: tuple[DType, ...]) -> Iterator[Kernel]:
        """Yield the kernels on offer, in order. A plugin with none for `op` is not even imported."""
        suppliers, key = self._suppliers, (device, op, settings.prefer)
        if (names := suppliers.get(key)) is None:
            order = supplier_order(self._offering(device, op), device, settings.prefer)
            names = suppliers[key] = [plugin.name for plugin in order]
        for name in names:
            try:
                kernel = self.loaded(name).call(
                    "kernelbay_kernel",
                    device=device.info,
                    capabilities=device.capabilities,
                    op=op,
                    dtypes=dtypes,
                )
            except Exception as error:
                doing = f"asking {name} for {op}"
                raise translate(error, BackendUnavailableError, doing, device.info.id)  # noqa: B904 (it sets the cause)
            if kernel is not None:
                yield kernel

    def _offering(self, device: DeviceRecord, op: str) -> list[PluginRecord]:
        if (early := self._driverless) and self.is_early(device):
            return [p for p in early if p.supplies_kernels and (p.name == device.plugin or op in p.ops)]
        plugins = [plugin for plugin in self.plugins() if plugin.supplies_kernels]
        return [
            p for p in plugins if op in device.support.get(p.name, ()) or not self._was_asked(p, device, op)
        ]

    def _was_asked(self, supplier: PluginRecord, device: DeviceRecord, op: str) -> bool:
        """Every plugin is asked about built-in ops, and installed ones about each other's ops and devices."""
        return op in self.built_in or (
            bool(supplier.target)
            and device.plugin not in self._registered
            and any(op in p.ops for p in self._installed or ())
        )

    def register(self, plugin: object, name: str) -> None:
        from kernelbay._registry.loading import LoadedPlugin
        from kernelbay._registry.survey import describe

        with self._lock:
            if any(other.name == name for other in self.plugins()):
                raise ValueError(
                    f"a plugin is already called {name!r}. Choose another name, or unregister it."
                )
            loaded = LoadedPlugin(plugin, name)
            record = PluginRecord(name, getattr(plugin, "__version__", None), "")
            describe(record, loaded)
            taken = {device.info.backend for device in self.devices()}
            if clashes := taken.intersection(device.info.backend for device in record.devices):
                raise ValueError(f"another plugin's devices are already called {min(clashes)}:N")
            self._registered[name], self._loaded[name] = record, loaded
            self._changed()

    def is_registered(self, name: str) -> bool:
        return name in self._registered

    def unregister(self, name: str) -> None:
        with self._lock:
            del self._registered[name], self._loaded[name]
            for plugin in self.plugins():
                for device in plugin.devices:
                    device.support.pop(name, None)
            self.drivers.discard(name)
            for callback in self.on_forget:
                callback()
            self._changed()


inventory = Inventory()
