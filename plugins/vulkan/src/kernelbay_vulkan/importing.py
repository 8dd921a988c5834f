"""Imports slangpy without two of its habits, which would harm the program around it."""

import atexit
import ctypes
import functools
import importlib
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

# In a forked child, destroying even a closed device would wait for ever for the driver's threads.
kept_in_children: "weakref.WeakSet[object]" = weakref.WeakSet()
os.register_at_fork(after_in_child=lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object([*kept_in_children])))


class _WithoutTorch:
    """Hides PyTorch from one thread. slangpy imports it wherever it is installed, which takes seconds."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "torch" and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name)


class _Postponed:
    """Runs slangpy's exit handler after all the others, which is when `atexit` lets go of its arguments.

    That handler closes every device. In its own turn, it would crash the earlier handlers that still use one,
    such as Kernelbay's. In a forked child, it would wait for ever.
    """

    def __init__(self, handler: Callable[[], object]) -> None:
        self._handler, self._process = handler, os.getpid()

    def __del__(self) -> None:
        if os.getpid() == self._process:
            self._handler()
        else:  # so would unloading the extension, and its C++ destructors would crash without that
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(sys.modules["slangpy.slangpy_ext"]))
            libc = ctypes.CDLL(None)
            libc.on_exit(libc._exit, None)


@functools.cache
def import_slangpy() -> None:
    register, finder = atexit.register, _WithoutTorch()

    def postponing(handler: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(handler).__module__ == "nanobind":
            return register(id, _Postponed(handler))
        return register(handler, *args, **kwargs)

    try:
        # The list is replaced rather than changed, because another thread may be going through it.
        sys.meta_path, atexit.register = [finder, *sys.meta_path], postponing
        importlib.import_module("slangpy")
    finally:
        sys.meta_path, atexit.register = [other for other in sys.meta_path if other is not finder], register
