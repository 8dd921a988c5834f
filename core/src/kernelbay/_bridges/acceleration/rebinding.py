"""Points the global names that refer to some functions at others, in every module that is loaded."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from types import ModuleType
from typing import Any, TypeAlias

from kernelbay._bridges.acceleration.frames import unseen

Pairs: TypeAlias = Sequence[tuple[Any, Any]]

_SCRIPT = "__mp_main__"


def rebind(pairs: Pairs, library: str) -> None:
    """Put each pair's second function in the place of its first.

    The submodules of `library` are left alone, so that an original runs exactly as it always did.
    """
    new = {id(before): after for before, after in pairs}
    for name, names in chain(_namespaces(), _script_in_worker(pairs)):
        if not name.startswith(f"{library}."):
            for key, value in list(names.items()):
                if id(value) in new:
                    names[key] = new[id(value)]


def forward_aliases(pairs: Pairs, library: str) -> Callable[[], None]:
    """Cover the submodules that give out functions on request, and return a function that undoes this.

    Deprecated ones such as `scipy.ndimage.filters` work so, and much old code imports from them.
    """
    new = {id(before): after for before, after in pairs}
    changed = [
        (names, names["__getattr__"])
        for name, names in _namespaces()
        if name.startswith(f"{library}.") and "__getattr__" in names
    ]
    for names, find in changed:
        names["__getattr__"] = _forwarding(find, new)

    def undo() -> None:
        for names, find in changed:
            names["__getattr__"] = find

    return undo


def _forwarding(find: Callable[[str], Any], new: dict[int, Any]) -> Callable[[str], Any]:
    @unseen
    def forward(name: str) -> Any:
        found = find(name)
        return new.get(id(found), found)

    return forward


def _script_in_worker(pairs: Pairs) -> Iterator[tuple[str, dict[str, Any]]]:
    """A spawned worker runs the script again, in globals that its functions keep but no module has."""
    if getattr(sys.modules.get("__main__"), "__name__", None) == _SCRIPT:
        for holder in gc.get_referrers(*(before for before, _ in pairs)):
            if type(holder) is dict and holder.get("__name__") == _SCRIPT:
                yield _SCRIPT, holder


def _namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType):
            yield name, object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
