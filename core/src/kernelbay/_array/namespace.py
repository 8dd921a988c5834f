"""Finds the array API namespace, which a plugin supplies."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from kernelbay._base.errors import BackendUnavailableError, translating
from kernelbay._base.lifecycle import when_stale
from kernelbay._registry.inventory import inventory
from kernelbay._registry.records import PluginRecord

_HOOK = "kernelbay_array_namespace"

_found: dict[str | None, Any] = {}
"""By version, the namespace, or `None` if no plugin has one."""
when_stale(_found.clear)


def find(api_version: str | None = None) -> Any:
    """Return the namespace for a version of the standard, or `None`."""
    try:
        return _found[api_version]
    except KeyError:
        found = _found[api_version] = _ask(api_version)
        return found


def _ask(api_version: str | None) -> Any:
    found = _ask_among(inventory.plugins_so_far(), api_version)
    return _ask_among(inventory.plugins(), api_version) if found is None else found


def _ask_among(plugins: list[PluginRecord], api_version: str | None) -> Any:
    for plugin in reversed(plugins):  # so that one registered by hand comes first
        if plugin.available and _HOOK in plugin.hooks:
            with translating(BackendUnavailableError, "asking for its namespace", plugin.name):
                found = inventory.loaded(plugin.name).call(_HOOK, api_version=api_version)
            if found is not None:
                return found
    return None


def needed_by(what: str, error: type[Exception]) -> Any:
    """Return the latest namespace, or raise `error` to say how to get one."""
    if (found := find()) is None:
        raise error(
            f"{what} needs a plugin with the array API namespace, and none is available. Install "
            "kernelbay-array-api; if it is installed, `kernelbay doctor` says what is wrong with it."
        )
    return found


def array_namespace(*, api_version: str | None = None) -> Any:
    """Return the functions of the Python array API standard, by default of its latest version."""
    if (found := _found.get(api_version) or find(api_version)) is None:
        latest = getattr(find(), "__array_api_version__", None)
        raise ValueError(
            f"no plugin has version {api_version!r} of the array API standard. The latest is {latest!r}."
        )
    return found


def method(array: object) -> Callable[..., Any]:
    """Return an Array's `__array_namespace__`."""
    if _found.get(None) is None:
        needed_by("__array_namespace__", AttributeError)
    if "xarray.core.dataarray" in sys.modules:
        _support_xarray()
    return array_namespace


@functools.cache
def _support_xarray() -> None:
    """xarray keeps whatever has a namespace, and looks for that before it works on an array."""
    from kernelbay._array import xarray_support

    xarray_support.install()
