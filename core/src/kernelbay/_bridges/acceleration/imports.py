"""Runs a function once a module has been imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_watched: dict[str, Callable[[ModuleType], None]] = {}


def when_imported(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Call `callback` now if the module is there, and after each later import of it."""
    _watched[name] = callback
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    if (module := sys.modules.get(name)) is not None:
        callback(module)


def stop_watching() -> None:
    _watched.clear()
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)


class _Loader:
    """Stands in for a module's own loader until the module runs, which then sees only its own."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._own = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self._own is not None
        if self._spec.loader is self:  # type: ignore[comparison-overlap]
            self._spec.loader = module.__loader__ = self._own
        self._own.exec_module(module)
        if (callback := _watched.get(self._spec.name)) is not None:
            callback(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _watched:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


_FINDER = _Finder()
