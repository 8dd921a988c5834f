"""The program's side: hands a kernel to the child, and starts one if there is none."""

import json
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections import Counter
from pathlib import Path
from typing import Literal, TypeAlias

from kernelbay.plugin import write_atomically
from kernelbay_cpu.background import folder
from kernelbay_cpu.compiler.source import Variant

Status: TypeAlias = Literal["queued", "declined", "broken", "crashed"]

# A job that loses its child twice takes one writing and three starts. More means that no child gets anywhere.
_MOST_TRIES = 5
# The child lowers its priority before it imports anything, and never imports the program's __main__. Linux
# may share the cores equally between sessions, whatever the priorities inside them. The child has a session
# of its own, so it lowers that one's priority too. Linux takes one such request in a tenth of a second from
# the whole machine, and tells the others to try again.
_BOOTSTRAP = """
import os, time
niceness = os.nice(10)
for _ in range(20):
    try:
        with open("/proc/self/autogroup", "w") as session:
            session.write(str(niceness))
        break
    except BlockingIOError:
        time.sleep(0.1)
    except OSError:
        break
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from kernelbay_cpu.background.child import serve
serve(*sys.argv[2:])
"""

_tries: Counter[Variant] = Counter()
_given_up: dict[Variant, Status] = {}
_lock = threading.RLock()


def _free_lock() -> None:
    global _lock
    _lock = threading.RLock()


# A process that was forked while the lock file is open would hold that lock, and so pass for the child.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_free_lock
    )


def submit(variant: Variant) -> Status:
    """See that a child compiles this kernel, or say why none will. Repeat it until the kernel is stored."""
    with _lock:
        if variant in _given_up:
            return _given_up[variant]
        try:
            status = _submit(variant)
        except (OSError, pickle.PicklingError):
            status = "declined"
        if status != "queued":
            _given_up[variant] = status
        return status


def _submit(variant: Variant) -> Status:
    # A frozen application's executable is the application, and importing a script would run it again.
    if os.name != "posix" or not sys.executable or getattr(sys, "frozen", False):
        return "declined"
    if variant.define.__module__ in ("__main__", "__mp_main__") or _tries[variant] >= _MOST_TRIES:
        return "declined"
    if (place := folder.find()) is None or (kernel := variant.path) is None:
        return "declined"
    job = place.job(kernel)
    # In the order in which a job moves, so that none is missed as the child renames it.
    pending = any(job.with_suffix(ending).exists() for ending in folder.PENDING)
    if folder.has_verdict(job, folder.CRASH):
        _warn_of_crash(variant, job.with_suffix(folder.CRASH))
        return "crashed"
    if not pending:
        if folder.has_verdict(job, folder.BROKEN):
            return "broken"
        if folder.has_verdict(job, folder.FAILED):
            return "declined"
        _tries[variant] += 1
        # The child needs the path before it can read the arguments, whose classes may be a library's own.
        target = f"{variant.define.__module__}:{variant.define.__qualname__}"
        parts = (_search_path(), target, str(kernel)), (variant.args, variant.keywords)
        write_atomically(job, b"".join(map(_pickled, parts)))
    _tries[variant] += _start_child(place)
    return "queued"


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value)
    except (AttributeError, TypeError) as error:  # as for a class that was defined inside a function
        raise pickle.PicklingError from error


def _search_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]


def _start_child(place: folder.Folder) -> bool:
    """Start a child unless one is running. It inherits the lock, so that no other program starts a second."""
    with open(place.lock, "ab") as lock:
        if not folder.take_lock(lock.fileno()):
            return False
        lock.truncate(0)
        python = [sys.executable, "-P", *["-B"] * sys.dont_write_bytecode, "-c", _BOOTSTRAP]
        # The shell leaves at once, so the program has no child to wait for, and is left with no zombie.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *python, json.dumps(_search_path()), place.path, place.prefix],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=lock,
            cwd="/",
            env=os.environ | {"KERNELBAY_CACHE_DIR": str(place.path.parents[1]), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            check=False,
        )
    return True


def _warn_of_crash(variant: Variant, report: Path) -> None:
    cause = report.read_text(errors="replace").strip().partition("\n")[0]
    warnings.warn(
        f"The compiler crashed or hung on {variant.name} for the CPU ({cause}), so a slower stand-in keeps "
        f"answering. {report} has the report. Run `kernelbay cache --clear` to try again.",
        RuntimeWarning,
        stacklevel=1,
    )
