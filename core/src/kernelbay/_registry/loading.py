"""Imports one plugin and checks it against the hook specifications."""

import pkgutil
from typing import Any

import pluggy

from kernelbay._base.errors import BackendUnavailableError
from kernelbay._contract import hookspecs
from kernelbay._contract.replacements import Replacement

API_VERSION = 1


class LoadedPlugin:
    """A plugin behind a manager of its own, so that the core alone decides who is asked, and when."""

    def __init__(self, plugin: object, name: str) -> None:
        _check_version(plugin)
        self.object = plugin
        manager = pluggy.PluginManager("kernelbay")
        manager.add_hookspecs(hookspecs)
        try:
            manager.register(plugin, name)
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise BackendUnavailableError(
                f"its hooks don't match the specification: {error}", "correct the hook's name and arguments"
            ) from error
        callers = manager.get_hookcallers(plugin) or []
        self._hooks = {caller.name: caller for caller in callers}
        if not self._hooks:
            raise BackendUnavailableError(
                "it implements no hook", "decorate its hooks with kernelbay.plugin.hookimpl"
            )

    @property
    def hooks(self) -> list[str]:
        return sorted(self._hooks)

    @property
    def last_resort(self) -> bool:
        caller = self._hooks.get("kernelbay_kernel")
        return caller is not None and caller.get_hookimpls()[0].trylast

    def call(self, hook: str, **arguments: Any) -> Any:
        caller = self._hooks.get(hook)
        return None if caller is None else caller(**arguments)

    def replacements(self) -> list[Replacement]:
        listed = list(self.call("kernelbay_replacements") or ())
        for item in listed:
            if not isinstance(item, Replacement):
                raise TypeError(f"kernelbay_replacements must list Replacements, not {type(item).__name__}")
        return listed


def load(target: str, name: str) -> LoadedPlugin:
    return LoadedPlugin(pkgutil.resolve_name(target), name)


def _check_version(plugin: object) -> None:
    wanted = getattr(plugin, "API_VERSION", None)
    if type(wanted) is not int or wanted < 1:
        raise BackendUnavailableError(
            f"its API_VERSION is {wanted!r}, and this Kernelbay has plugin API {API_VERSION}",
            f"set API_VERSION = {API_VERSION} in the plugin",
        )
    if wanted > API_VERSION:
        raise BackendUnavailableError(
            f"it needs plugin API {wanted}, and this Kernelbay has plugin API {API_VERSION}",
            "upgrade kernelbay-core, or install an older version of the plugin",
        )
