"""What all functions of the namespace have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def public(function: _Function) -> _Function:
    """Make pickles and help() name the public module, so that private ones can move."""
    package, _, module = function.__module__.partition(".")
    function.__module__ = f"{package}.{module}" if module in ("fft", "linalg") else package
    return function
