"""`kernelbay run`, which runs a program as `python` would, but accelerated."""

import atexit
import builtins
import io
import os
import pkgutil
import runpy
import sys
import threading
from contextlib import suppress
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType
from typing import Any

from kernelbay._bridges.acceleration.switch import Acceleration, accelerate, watch_workers

_RESULTS_DIFFER = 3


def run(program: list[str], form: str | None, report: bool, verify: bool) -> int:
    """`form` is "-m", "-c" or `None`, and `program` has the words that follow it."""
    name = program[0]
    is_package = form is None and name != "-" and pkgutil.get_importer(name) is not None
    if form is None and name != "-" and not is_package and not os.access(name, os.R_OK):
        print(f"kernelbay: can't open the file {os.path.abspath(name)!r}", file=sys.stderr)
        return 2
    # This comes before the program's folder is on the path. There, its modules could hide the standard ones,
    # and each change to the folder would make Kernelbay forget which devices it has found.
    ending = _Ending(watch_workers(verify=verify)) if report or verify else None
    if ending is None:
        accelerate()
    sys.argv[:] = [form or name, *program[1:]]
    _set_path(name, form, is_package=is_package)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={}, __loader__=BuiltinImporter)
    try:
        if form == "-m" or is_package:  # this is the function that `python` itself calls
            runpy._run_module_as_main(name if form else "__main__", bool(form))  # type: ignore[attr-defined]
        else:
            exec(_code(name, form, vars(main)), vars(main))
    except SystemExit as stop:
        if not verify or stop.code not in (None, 0):
            raise
    except BaseException:
        _hide_launcher()
        raise  # so that Python prints it, and ends as it does after an error or Ctrl-C
    return _RESULTS_DIFFER if ending and verify and not ending.agrees() else 0


def _set_path(name: str, form: str | None, *, is_package: bool) -> None:
    if not sys.flags.safe_path:
        del sys.path[0]  # the launcher's own folder
    if is_package:
        sys.path.insert(0, os.path.join(os.getcwd(), name))
    elif not sys.flags.safe_path:
        is_file = form is None and name != "-"
        sys.path.insert(
            0, os.path.dirname(os.path.realpath(name)) if is_file else os.getcwd() * (form == "-m")
        )


def _code(name: str, form: str | None, names: dict[str, Any]) -> Any:
    if form == "-c":
        return compile(name, "<string>", "exec", dont_inherit=True)
    if name == "-":
        names.update(__file__="<stdin>", __cached__=None)
        return compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True)
    path = os.path.join(os.getcwd(), name)
    loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
    names.update(__file__=path, __cached__=None, __loader__=loader)
    if isinstance(loader, SourcelessFileLoader):
        return loader.get_code("__main__")
    with io.open_code(path) as file:
        return compile(file.read(), path, "exec", dont_inherit=True)


def _hide_launcher() -> None:
    """Have the traceback of the error that is on its way out begin in the program."""
    hook = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        step = traceback
        while step is not None:
            if step.tb_frame.f_globals is globals():
                traceback = step.tb_next
            step = step.tb_next
        sys.excepthook = hook
        hook(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = show


class _Ending:
    """Prints the report once the program's threads and exit functions have finished."""

    def __init__(self, acceleration: Acceleration) -> None:
        self._acceleration, self._owner, self._agrees = acceleration, os.getpid(), True
        atexit.register(self._report)

    def _report(self) -> None:
        if os.getpid() == self._owner:  # and not a child that the program forked
            report = self._acceleration.report()
            self._agrees = report.agrees
            with suppress(AttributeError, OSError, ValueError):
                sys.stdout.flush()  # so that the report comes last where both go to one file
            print(report, file=sys.__stderr__)

    def agrees(self) -> bool:
        """Take Python's first steps of exiting now, because after them the status could not be changed."""
        threading._shutdown()  # type: ignore[attr-defined]  # as `multiprocessing` does
        atexit._run_exitfuncs()
        return self._agrees
