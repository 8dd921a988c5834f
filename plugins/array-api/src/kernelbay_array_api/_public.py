"""What all functions of the namespace have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

from kernelbay.plugin import allow_stand_ins

_Function = TypeVar("_Function", bound=Callable[..., Any])


def public(function: _Function) -> _Function:
    """Let stand-ins answer a function's ops on any device, so that a first call waits for no compiler."""
    # Pickles and help() name the public module, so that private ones can move.
    package, _, module = function.__module__.partition(".")
    function.__module__ = f"{package}.{module}" if module in ("fft", "linalg") else package
    return allow_stand_ins(function)
