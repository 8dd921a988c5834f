"""Times whole processes, with the default settings and a cache of their own."""

import fcntl
import os
import subprocess
import sys
import time


def timed_python(arguments, cache):
    variables = os.environ | {"KERNELBAY_CACHE_DIR": str(cache), "POCL_CACHE_DIR": str(cache / "pocl")}
    for name in ("KERNELBAY_COMPILE", "PYTHONDONTWRITEBYTECODE"):
        variables.pop(name, None)
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=variables, check=True)
    return time.perf_counter() - start


def wait_for_child(cache, *, finish):
    """The child holds a lock for as long as it lives. It ends early if its jobs are taken away."""
    for path in cache.glob("kernels/cpu-jobs/*.lock"):
        with open(path) as lock:
            for job in () if finish else path.parent.glob("*.job"):
                job.unlink(missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
