"""Turns acceleration on and off."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Self

from kernelbay._base.lifecycle import after_fork, fork_safe_lock
from kernelbay._bridges.acceleration import imports, rebinding, sources, tallies, workers
from kernelbay._bridges.acceleration.calls import Replaced, State
from kernelbay._bridges.acceleration.report import Report
from kernelbay._bridges.acceleration.tallies import Tally
from kernelbay._registry.records import PluginRecord

_PROCESSES = "multiprocessing.process"

_lock = fork_safe_lock()
_active: "list[Acceleration]" = []
_undo: list[Callable[[], None]] = []
_replaced: dict[tuple[str, str], Replaced] = {}
"""These are kept for good, so that a function that the program still holds works and pickles next time."""
_extension: "list[Acceleration]" = []


class Acceleration:
    """What `kb.accelerate` returns. Leaving it as a context manager undoes that call."""

    def __init__(self, *, verify: bool, journals: tuple[str, ...] = ()) -> None:
        self._verifies, self._journals = verify, journals
        self._tally: Tally = {}
        with _lock:
            self._since = _active[0] if _active else self
            _active.append(self)
            if self._since is self:
                tallies.running.append(self._tally)
                _turn_on()
            _settle()

    def __enter__(self) -> Self:
        with _lock:
            if self._since is not self:
                self._since = self
                tallies.running.append(self._tally)
        return self

    def __exit__(self, *error: object) -> None:
        with _lock:
            if self not in _active:
                return
            _active.remove(self)
            if not any(each._since is self._since for each in _active):
                tallies.running[:] = [tally for tally in tallies.running if tally is not self._since._tally]
            _settle()
            if not _active:
                _turn_off()

    def report(self) -> Report:
        """Return each function's calls, time and device, and why any were left to the original.

        It covers the `with` block, or else all calls since acceleration was turned on.
        """
        theirs = workers.read_journals(self._journals[-1]) if self._journals else []
        return Report([self._since._tally, *theirs], tallies.notes)

    def __repr__(self) -> str:
        return f"<kernelbay.accelerate, {'on' if self in _active else 'off'}>"


def accelerate(*, verify: bool = False) -> Acceleration:
    """Speed up `scipy.ndimage`, `scipy.fft` and whatever else plugins replace, for the whole process.

    It takes effect at once. As a context manager, it ends with the block. With `verify`, each call also runs
    the original, and `report()` gives the differences.

    >>> import scipy.fft
    >>> with kb.accelerate() as acceleration:
    ...     spectrum = scipy.fft.fft([3, 1])
    >>> acceleration.report().rows[0].reason
    'too small to gain'
    """
    return watch_workers(verify=True) if verify else Acceleration(verify=False)


def watch_workers(*, verify: bool) -> Acceleration:
    """Accelerate, and report on the calls of worker processes too."""
    folder, owner = tempfile.mkdtemp(prefix="kernelbay-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a child that the program forked
            shutil.rmtree(folder, ignore_errors=True)

    return Acceleration(verify=verify, journals=(folder,))


def load_ipython_extension(shell: object) -> None:
    """`%load_ext kernelbay` calls this."""
    _extension.append(accelerate())


def unload_ipython_extension(shell: object) -> None:
    """This also undoes the calls of `kb.accelerate` since, which is how a notebook gets its report."""
    while _extension:
        if (loaded := _extension.pop()) in _active:
            for acceleration in _active[_active.index(loaded) :]:
                acceleration.__exit__()


def _turn_on() -> None:
    tallies.notes.clear()
    known = sources.plugins()
    State.own_packages = frozenset(sources.packages(known))
    for name in sorted(sources.modules(known)):
        imports.when_imported(name, partial(_replace_in, name, known))


def _turn_off() -> None:
    tallies.running.clear()
    tallies.listeners.clear()
    imports.stop_watching()
    while _undo:
        _undo.pop()()
    if _PROCESSES in sys.modules:
        workers.start_with(sys.modules[_PROCESSES], None)


def _replace_in(name: str, known: list[PluginRecord], module: ModuleType) -> None:
    try:
        pairs = []
        for replacement in sources.replacements(name, known):
            original, key = vars(module).get(replacement.name), (name, replacement.name)
            kept = _replaced.get(key)
            if callable(original) and not (kept and original is kept.function):
                if not kept or kept.original is not original or kept.replacement is not replacement:
                    kept = _replaced[key] = Replaced(replacement, original)
                pairs.append((original, kept.function))
        _undo.append(partial(rebinding.rebind, [pair[::-1] for pair in pairs], name))
        rebinding.rebind(pairs, name)
        _undo.append(rebinding.forward_aliases(pairs, name))
    except Exception as error:  # this runs inside the program's own import, which must not fail
        tallies.note(f"{name} is not accelerated: {tallies.described(error)}")


def _settle() -> None:
    State.verifies = any(each._verifies for each in _active)
    if _active:
        start = (_start_worker, State.verifies, _journals())
        imports.when_imported(_PROCESSES, lambda process: workers.start_with(process, *start))


def _journals() -> tuple[str, ...]:
    """A worker reports to every block that it was started in."""
    return tuple(folder for each in _active for folder in each._journals)


def _start_worker(verify: bool, journals: tuple[str, ...]) -> None:
    Acceleration(verify=verify, journals=journals)
    _keep_journal()


def _keep_journal() -> None:
    if folders := _journals():
        tally: Tally = {}
        tallies.running[:] = [tally]
        tallies.listeners[:] = [workers.Journal(folder, tally).write for folder in folders]


after_fork(_keep_journal)
