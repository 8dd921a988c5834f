"""Carries acceleration into the processes that `multiprocessing` starts, and their counts back."""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelbay._base.lifecycle import fork_safe_lock
from kernelbay._bridges.acceleration.tallies import Key, Tally, Total

_RECORD_BYTES = 4096
"""It holds the longest message of an error, with every character escaped."""
_SETTING = "kernelbay_accelerate"


class _Start:
    """Unpickling this calls a function."""

    def __init__(self, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., "_Start"], tuple[Any, ...]]:
        return _started, self._call


def _started(function: Callable[..., None], arguments: tuple[Any, ...]) -> _Start:
    """The result becomes the worker's own setting, which the workers that it starts copy in their turn."""
    function(*arguments)
    return _Start(function, arguments)


def start_with(process: ModuleType, function: Callable[..., None] | None, *arguments: Any) -> None:
    """Have each new process call `function` before its target, or stop that.

    Every `Process` copies this dict from its parent, and is pickled with it unless it is forked. That reaches
    the workers of `concurrent.futures`, joblib and Dask too, and no other program, as a variable would.
    """
    inherited = process.current_process()._config
    inherited.pop(_SETTING, None)
    if function is not None:
        inherited[_SETTING] = _Start(function, arguments)


class Journal:
    """Keeps a worker's counts up to date in a file, because pools kill their workers without warning."""

    def __init__(self, folder: str, tally: Tally) -> None:
        self._folder, self._tally, self._lock = folder, tally, fork_safe_lock()
        self._places: dict[Key, int] = {}
        self._file: int | None = None

    def write(self, key: Key) -> None:
        with self._lock, suppress(OSError, KeyError):  # the parent may have ended, and removed the folder
            record = json.dumps([*key, *astuple(self._tally[key])]).encode()
            if self._file is None:
                self._file, _ = tempfile.mkstemp(dir=self._folder)
            os.lseek(self._file, self._places.setdefault(key, len(self._places)) * _RECORD_BYTES, os.SEEK_SET)
            os.write(self._file, record.ljust(_RECORD_BYTES))


def read_journals(folder: str) -> list[Tally]:
    found = []
    for path in Path(folder).glob("*"):  # the folder is gone if the program asks as it exits
        data = path.read_bytes()
        records = [json.loads(data[at : at + _RECORD_BYTES]) for at in range(0, len(data), _RECORD_BYTES)]
        found.append({(name, device, reason): Total(*rest) for name, device, reason, *rest in records})
    return found
