"""Keeps Kernelbay's frames out of the warnings and tracebacks of a program that never asked for them."""

from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

# `warnings` skips the frames of the import system when it counts a `stacklevel`, and knows them by these two
# words in the file's name. Python offers no other way for a wrapper to stay out of that count.
_FILE = "<kernelbay.accelerate, hidden as importlib._bootstrap is>"


def unseen(function: _Function) -> _Function:
    """Make a warning from what `function` calls point at the line that called `function`."""
    function.__code__ = function.__code__.replace(co_filename=_FILE)
    return function


def without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    while traceback is not None and traceback.tb_frame.f_code.co_filename == _FILE:
        traceback = traceback.tb_next
    return traceback
