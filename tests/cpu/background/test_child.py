"""The child that compiles into the cache. Files hold it at a gate, so that no test depends on a clock."""

import fcntl
import os
import pickle
import shutil
import signal
import subprocess
import sys
import warnings
from contextlib import suppress

import pytest

import kernelbay as kb
from kernelbay_cpu.background import folder, jobs, launch
from support.processes import environment

KERNEL, HOST = 1, 2
# Hands the kernel over as a call would, and saves finding the devices for each new cache.
PROGRAM = """
import os, sys, {name} as library
from kernelbay_cpu.background import jobs
from kernelbay_cpu.compiler.source import variant_of
print(jobs.submit(variant_of(library.shift, False)))
"""


def start_program(bench, more="", **options):
    command = [sys.executable, "-c", PROGRAM.format(name=bench.name) + more]
    variables = environment(PYTHONPATH=bench.site)
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def gives_up_for_its_own_compile(bench):
    """Once the stand-in has cost as much, the program turns to the compiler, which here is a mock."""
    launch._PATIENCE["declined"] = 1e-12
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kernelbay_cpu.compiler.source.Variant.compile", lambda self: sys.exit("compiling"))
        with pytest.raises(SystemExit, match="compiling"):
            bench.added()
    return True


def test_many_programs_share_one_child_which_outlives_them_and_holds_nothing_of_theirs(bench):
    bench.in_child("wait_for_gate()")
    reading, writing = os.pipe()
    programs = [start_program(bench, cwd=bench.site, pass_fds=[writing]) for _ in range(3)]
    os.close(writing)
    # These reads end only when no process holds the other ends.
    assert [program.communicate() for program in programs] == [(b"queued\n", b"")] * 3
    with open(reading) as pipe:
        assert pipe.read() == ""
    (child,) = bench.children(at_least=1)
    assert os.getsid(child) != os.getsid(0)
    assert os.getpriority(os.PRIO_PROCESS, child) == min(os.nice(0) + 10, 19)
    with suppress(FileNotFoundError), open(f"/proc/{child}/autogroup") as session:  # if Linux has them
        assert session.read().split()[-1] == str(min(os.nice(0) + 10, 19))
    assert os.readlink(f"/proc/{child}/cwd") == "/"
    assert bench.added() == HOST

    bench.open_gate()
    bench.wait_for_child()
    assert (bench.children(), bench.job_endings(), len(bench.kernels())) == ([child], [], 1)
    assert bench.added() == KERNEL


def test_a_program_has_no_child_to_reap_and_its_forks_share_the_same_one(bench):
    bench.in_child("wait_for_gate(); raise ImportError")
    more = """
sys.stdout.flush()
if not os.fork():
    print(jobs.submit(variant_of(library.shift, True)), flush=True)
    os._exit(0)
os.wait()
try:
    os.wait()
except ChildProcessError:
    print("no children")
"""
    assert start_program(bench, more).communicate()[0].split(b"\n") == [b"queued"] * 2 + [b"no children", b""]
    assert len(bench.children(at_least=1)) == 1
    bench.open_gate()
    bench.wait_for_child()
    assert (len(set(bench.children())), bench.job_endings()) == (1, [".failed"] * 2)


def test_a_killed_child_is_replaced_once_and_then_the_program_is_on_its_own(bench):
    bench.in_child("wait_for_gate()")
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # which the child must not inherit
    try:
        for count, number in enumerate([signal.SIGKILL, signal.SIGTERM], 1):
            assert bench.added() == HOST
            os.kill(bench.children(at_least=count)[-1], number)
            bench.wait_for_child()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    for _ in range(3):
        assert bench.added() == HOST
        bench.wait_for_child()
    assert (len(bench.children()), bench.job_endings()) == (2, [".failed"])
    assert gives_up_for_its_own_compile(bench)


def test_a_crash_is_reported_once_and_not_repeated(bench):
    bench.in_child("os.abort()")
    assert bench.added() == HOST
    bench.wait_for_child()
    with pytest.warns(RuntimeWarning, match=rf"crashed or hung on {bench.name}.shift .*Aborted"):
        assert bench.added() == HOST
    with warnings.catch_warnings(action="error"):
        assert bench.added() == HOST
    bench.wait_for_child()
    assert len(bench.children()) == 1


def test_a_mistake_in_a_kernel_is_raised_by_the_next_call(bench):
    assert bench.added(broken=True) == HOST
    bench.wait_for_child()
    with pytest.raises(kb.CompileError, match="no_such_attribute"):
        bench.added(broken=True)
    assert len(bench.children()) == 1


def test_a_disk_that_fills_up_under_the_child_leaves_no_partial_file(bench):
    bench.in_child(
        "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    )
    for _ in range(2):
        assert bench.added() == HOST
        bench.wait_for_child()
    assert (len(bench.children()), bench.job_endings()) == (1, [".failed"])
    assert not list(bench.cache.glob("kernels/cpu/*"))
    assert gives_up_for_its_own_compile(bench)


def test_a_child_that_dies_as_it_starts_is_not_started_for_ever(bench, monkeypatch):
    fake = bench.site / "python"
    fake.write_text(f"#!/bin/sh\necho 1 >> '{bench.site}/children'\n")
    fake.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(fake))
    for _ in range(10):
        assert bench.added() == HOST
        bench.wait_for_child()
    assert len(bench.children()) == jobs._MOST_TRIES - 1
    assert gives_up_for_its_own_compile(bench)


def _full(path, data):
    raise OSError(28, "No space left on device")


OBSTACLES = {
    "frozen": lambda bench, patch: patch.setattr(sys, "frozen", True, raising=False),
    "no executable": lambda bench, patch: patch.setattr(sys, "executable", ""),
    "full disk": lambda bench, patch: patch.setattr(jobs, "write_atomically", _full),
    "no cache": lambda bench, patch: patch.setenv("KERNELBAY_CACHE_DIR", os.devnull),
    "shared folder": lambda bench, patch: (bench.jobs.mkdir(parents=True), bench.jobs.chmod(0o777)),
    "a script's kernel": lambda bench, patch: patch.setattr(
        bench.library.shift.__wrapped__, "__module__", "__main__"
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_without_a_child_the_program_compiles_once_the_stand_in_has_cost_as_much(
    bench, monkeypatch, obstacle
):
    OBSTACLES[obstacle](bench, monkeypatch)
    assert [bench.added(), bench.added()] == [HOST, HOST]
    assert not list(bench.jobs.glob("*"))
    assert gives_up_for_its_own_compile(bench)


def test_a_job_that_another_user_wrote_is_never_read(bench, monkeypatch):
    from kernelbay_cpu.background import child

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(bench.site / "ran"),)

    job = folder.find().job(bench.site / "planted.kernel")
    job.write_bytes(pickle.dumps(Trap()))
    user = os.geteuid()
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: user + 1)
        assert not child._compile(job)
        assert folder.find() is None
    assert not (bench.site / "ran").exists()


def test_the_child_stops_when_the_cache_is_removed(bench):
    bench.in_child("wait_for_gate(); raise ImportError")
    assert [bench.added(), bench.added(broken=True)] == [HOST, HOST]
    bench.children(at_least=1)
    (path,) = bench.jobs.glob("*.lock")
    with open(path) as lock:
        shutil.rmtree(bench.cache)
        bench.open_gate()
        fcntl.flock(lock, fcntl.LOCK_EX)
    assert len(bench.children()) == 1
    assert not bench.cache.exists()
