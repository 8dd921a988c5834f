"""Collects the replacements that Kernelbay and its plugins offer, importing no plugin before it is needed."""

from kernelbay._bridges.acceleration import tallies
from kernelbay._contract.replacements import Replacement
from kernelbay._registry.inventory import inventory
from kernelbay._registry.records import PluginRecord

_FFT = "scipy.fft"


def plugins() -> list[PluginRecord]:
    """Return the plugins that can be known without discovery, which would hold up a short script."""
    try:
        known = inventory.plugins_so_far()
    except Exception as error:
        tallies.note(f"No plugin was asked for replacements: {tallies.described(error)}")
        return []
    for plugin in known:
        if not plugin.available and plugin.transient:
            tallies.note(f"The plugin {plugin.name} is left out: {plugin.reason}")
    return [plugin for plugin in known if plugin.available]


def modules(known: list[PluginRecord]) -> set[str]:
    return {_FFT, *(module for plugin in known for module in plugin.replaces)}


def packages(known: list[PluginRecord]) -> set[str]:
    """Return the top-level packages whose own calls must reach the originals, as their stand-ins do."""
    return {"kernelbay", *(plugin.target.partition(":")[0].partition(".")[0] for plugin in known)} - {""}


def replacements(module: str, known: list[PluginRecord]) -> list[Replacement]:
    """Where two replace one function, a plugin wins over the core, and a later plugin over an earlier."""
    offered: list[Replacement] = []
    if module == _FFT:
        from kernelbay._bridges.acceleration.fourier import REPLACEMENTS

        offered += REPLACEMENTS
    for plugin in known:
        if module in plugin.replaces:
            try:
                offered += inventory.loaded(plugin.name).replacements()
            except (Exception, SystemExit) as error:
                tallies.note(f"The plugin {plugin.name} is left out: {tallies.described(error)}")
    return list({each.name: each for each in offered if each.module == module}.values())
