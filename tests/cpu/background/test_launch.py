"""When a stand-in answers, and how the kernel takes over. The test itself plays the child."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._runtime import sessions
from kernelbay.plugin import allow_stand_ins
from kernelbay.testing import check
from kernelbay_cpu.background import launch
from kernelbay_cpu.compiler import jit
from support.processes import json_from

KERNEL, HOST, COMPOSITION = 1, 2, 3


@pytest.fixture
def nothing_named(monkeypatch):
    kb.add(1.0, 1.0, device="cpu")
    monkeypatch.setattr(sessions.existing("cpu:0"), "named", False)
    monkeypatch.setenv("KERNELBAY_DEVICE", "auto,!opencl,!cuda")


@pytest.mark.parametrize("asks", ["prepare", "launch", "worker"])
def test_the_host_version_answers_until_the_kernel_arrives(bench, queued, asks):
    assert [bench.added(asks=asks) for _ in range(3)] == [HOST] * 3
    (variant,) = set(queued)
    variant.compile()
    variant.compiled = None  # it is in the cache alone, as a child leaves it
    assert [bench.added(asks=asks) for _ in range(2)] == [KERNEL] * 2


def test_calls_that_wait_for_one_kernel_check_its_job_once_and_still_see_it_arrive(
    bench, queued, monkeypatch
):
    now = 1.0
    monkeypatch.setattr(launch, "time", SimpleNamespace(monotonic=lambda: now, perf_counter=lambda: now))
    monkeypatch.setattr(launch, "_POLL_SECONDS", 1)
    for now, checks in (1.0, 1), (3.0, 1), (2.0 + launch._POLLS_A_CHECK, 2):  # noqa: B007 (the clock reads it)
        assert (bench.added(), len(queued)) == (HOST, checks)
    queued[0].compile()
    queued[0].compiled = None
    now += 2
    assert bench.added() == KERNEL


def test_once_the_kernel_has_taken_over_a_call_runs_none_of_the_switch(bench, queued, monkeypatch):
    assert bench.added() == HOST
    queued[0].compile()
    assert bench.added() == KERNEL
    monkeypatch.setattr(launch, "supplier", None)
    assert bench.added() == KERNEL


def test_a_composition_stands_in_where_there_is_no_host_version(bench, queued):
    assert bench.added(op="composed") == COMPOSITION
    with kb.device("cpu").stream():
        x = kb.zeros(8, dtype=float)
        assert bench.added(x, op="composed", same_bits=True) == COMPOSITION


@pytest.mark.parametrize("asks", ["prepare", "launch"])
def test_an_op_without_any_stand_in_waits(bench, queued, asks):
    assert bench.added(op="bare", asks=asks) == KERNEL
    assert not queued


def test_the_stand_in_gets_the_input_that_a_launch_in_place_had_begun_to_overwrite(bench, queued):
    x = np.zeros(8)
    assert bench.added(x, out=x, asks="spoiling") == HOST


def test_a_call_waits_if_it_names_a_device_in_any_way(bench, queued, nothing_named, monkeypatch, configure):
    def waits(call):
        """The kernel is a broken one, so that a wait shows as an error, and leaves nothing compiled."""
        configure(compile="auto")
        try:
            return call(broken=True) != HOST
        except kb.CompileError:
            return True

    def refuse(self):
        raise kb.CompileError("it waited")

    monkeypatch.setattr("kernelbay_cpu.compiler.source.Variant.compile", refuse)
    unnamed = kb.zeros(8, dtype=float)
    assert not waits(bench.added)
    assert not waits(lambda **options: bench.added(unnamed, **options))
    assert waits(lambda **options: bench.added(device="cpu", **options))
    assert waits(lambda **options: bench.added(device="cpu,auto", **options))
    assert waits(lambda **options: bench.added(unnamed, device="cpu", **options))
    with kb.use("cpu"):
        assert waits(bench.added)
        assert waits(lambda **options: bench.added(unnamed, **options))
    with monkeypatch.context() as patch:
        patch.setenv("KERNELBAY_DEVICE", "cpu")
        assert waits(bench.added)
    assert not waits(lambda **options: bench.added(unnamed, **options))
    named = kb.zeros(8, dtype=float, device="cpu")
    with pytest.raises(kb.CompileError, match="it waited"):  # although a plan with a stand-in was cached
        bench.added(named, broken=True)
    assert not waits(bench.added)


def test_a_named_device_takes_a_stand_in_with_the_same_bits_or_if_asked_to(bench, queued, configure):
    assert bench.added(device="cpu", same_bits=True) == HOST
    configure(compile="background")
    assert bench.added(device="cpu") == HOST
    configure(compile="wait")
    assert bench.added(same_bits=True) == KERNEL


def test_the_parts_of_a_call_that_named_no_device_name_none_either(bench, queued, nothing_named):
    @kb.custom_op
    def outer(x):
        return np.full(8, bench.added())

    assert outer(np.zeros(8))[0] == HOST


def test_a_small_call_is_queued_only_once_stand_ins_have_cost_enough(bench, queued, monkeypatch):
    assert [bench.added(flops=1) for _ in range(3)] == [HOST] * 3
    assert not queued
    monkeypatch.setattr(launch, "_total_cost", 0.0)
    monkeypatch.setattr(launch, "_LOAD_SECONDS", 1e-12)
    assert bench.added(flops=1) == HOST
    assert len(queued) == 1


def test_a_tiny_script_imports_no_compiler_and_starts_no_child_but_a_large_call_loads_at_once():
    code = """
        from kernelbay_cpu.background import launch
        launch._LOAD_SECONDS = 1e9
        kb.devices()
        before, size = set(sys.modules), int(sys.argv[1])
        with kb.profile() as profile:
            kb.correlate(np.ones((size, size), "f"), np.ones((5, 5), "f"))
        heavy = {"llvmlite", "kernelbay_cpu.background.jobs"} & set(sys.modules) - before
        report([profile.events[0].route, sorted(heavy)])
    """
    variables = {"KERNELBAY_DISABLE": "cuda,opencl"}
    json_from(code, 1500, **variables)
    assert json_from(code, 100, KERNELBAY_COMPILE="auto", **variables) == ["stand-in", []]
    assert json_from(code, 1500, KERNELBAY_COMPILE="auto", **variables) == ["kernel", ["llvmlite"]]


def test_the_program_stops_counting_on_a_child_that_takes_far_too_long(bench, queued):
    assert bench.added() == HOST
    launch._PATIENCE["queued"] = 1e-12
    assert bench.added() == KERNEL


def test_the_stand_in_stays_if_numba_turns_out_to_be_broken(bench, queued, monkeypatch):
    assert bench.added() == HOST
    launch._PATIENCE["queued"] = 0
    monkeypatch.setattr(jit, "_found", None)
    monkeypatch.setattr(jit, "_numba_problem", lambda: jit.Problem("it is broken", None))
    assert [bench.added(), bench.added()] == [HOST, HOST]


def test_a_call_that_waits_takes_the_next_route_if_numba_turns_out_to_be_broken(bench, monkeypatch):
    monkeypatch.setattr(jit, "_found", None)
    monkeypatch.setattr(jit, "_numba_problem", lambda: jit.Problem("it is broken", None))
    assert bench.added(op="composed", device="cpu") == COMPOSITION


def test_threads_get_right_answers_while_the_kernel_arrives(bench, queued):
    assert bench.added() == HOST
    seen = []

    def call():
        while (value := bench.added()) != KERNEL:
            assert value == HOST
        seen.append(value)

    threads = [threading.Thread(target=call, daemon=True) for _ in range(2)]
    queued[0].compile()
    queued[0].compiled = None
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [KERNEL] * 2


def test_the_profiler_and_explain_show_that_a_stand_in_answered(bench, queued):
    function = bench.library.shifted
    with kb.profile() as profile:
        bench.added()
        explanation = kb.explain(function, np.zeros(8))
        queued[0].compile()
        bench.added()
    assert [event.route for event in profile.events] == ["stand-in", "kernel"]
    assert "a stand-in has answered 1 call" in str(explanation)
    assert "stand-in" not in str(kb.explain(function, np.zeros(8)))


def test_the_conformance_suite_and_calibration_never_use_a_stand_in(bench, queued, configure, monkeypatch):
    configure(compile="background")
    monkeypatch.setattr("kernelbay_cpu.runtime.CpuRuntime.prepare_with_stand_in", None)
    assert check("cpu", ops=["matmul"], dtypes=["float32"], quick=True).ok
    monkeypatch.setattr("kernelbay._tools.calibration.store.add", lambda *arguments: None)
    monkeypatch.setattr("kernelbay._tools.measuring._SIZES", (256,))
    assert "fault" not in str(kb.calibrate("cpu", ops=["negative"], progress=False))
    with pytest.raises(kb.CompileError, match="not callable"):
        kb.negative(np.ones(3), device="cpu")


def test_a_function_may_allow_stand_ins_on_a_named_device_and_other_calls_still_wait(bench, queued):
    x = kb.zeros(8, dtype=float, device="cpu")
    allowing = allow_stand_ins(bench.added)
    assert [allowing(x), allowing(x)] == [HOST, HOST]
    with pytest.raises(ZeroDivisionError):
        allow_stand_ins(lambda: 1 / 0)()
    assert bench.added(x) == KERNEL


def test_a_function_that_allows_stand_ins_waits_if_the_program_asks_to(bench, queued, configure):
    configure(compile="wait")
    assert allow_stand_ins(bench.added)(kb.zeros(8, dtype=float, device="cpu")) == KERNEL
