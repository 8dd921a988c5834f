"""Which device runs a fused graph, and by which route each of its tasks."""

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay._dispatch.dry_run import bind
from kernelbay._placement import learning
from kernelbay._placement.cost import predict
from kernelbay._registry.inventory import inventory
from support.building import Building, finish_background_work
from support.interpreting import KINDS, Interpreting

A = np.random.default_rng(0).random((12, 12), np.float32)
FAST = {"estimated_flops": 1e18, "estimated_bandwidth": 1e17, "unified_memory": True}


def step(a):
    return kb.exp(a[1:] - a[:-1]) @ a


def routes_of(call):
    with kb.profile() as profile:
        result = call()
    return np.asarray(result), {(e.name, e.route, e.device) for e in profile.events if e.kind == "kernel"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_factorisation_goes_through_the_host_between_two_kernels(toy, kind):
    def function(a):
        q, r = xp.linalg.qr(a @ a.T)
        return q @ r

    toy("toy", Interpreting, **KINDS[kind])
    result, ran = routes_of(lambda: kb.fuse(function)(A, device="toy"))
    np.testing.assert_allclose(result, A @ A.T, rtol=1e-4)
    assert {route for name, route, _ in ran if "qr" in name} == {"host"}
    assert ("matmul", "kernel", "toy:0") in ran


@pytest.mark.parametrize("kind", KINDS)
def test_a_custom_op_runs_its_version_for_the_device_or_takes_the_graph_elsewhere(toy, kind, configure):
    @kb.custom_op(halo=0, concurrent=False)
    def tripled(x):
        return 3 * x

    configure(cpu={"jit": False})
    plugin, fused = toy("toy", Interpreting, **KINDS[kind]), kb.fuse(lambda a: tripled(a @ a) @ a)
    a, expected = kb.asarray(A, device="toy"), 3 * A @ A @ A
    with pytest.raises(kb.NotSupportedError, match=r"on toy:0: tripled has no version .* It can on cpu:0"):
        fused(a)
    with kb.use("toy", fallback="allow"):
        result = fused(a)
    assert (result.device, plugin.counts["matmul"]) == (plugin.device, 0)
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5)

    tripled.register("toy")(lambda x: x + x + x)
    with plugin.device.stream():
        result = fused(a)
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5)
    assert (plugin.counts["matmul"], plugin.counts["add"]) == (2, 2)
    assert bind(fused, [a], {}).signature.exclusive


def test_host_versions_are_the_last_resort_and_count_as_a_fallback(toy):
    plugin, fused = toy("toy", Interpreting, lacks=["matmul"]), kb.fuse(step)
    with pytest.raises(kb.NotSupportedError, match="step can't run on toy:0: it has no matmul"):
        fused(A, device="toy")
    result, ran = routes_of(lambda: fused(A, device="auto,!cpu,!opencl"))
    np.testing.assert_allclose(result, np.exp(A[1:] - A[:-1]) @ A, rtol=1e-5)
    assert ("matmul", "host", "toy:0") in ran
    assert plugin.counts["fused_loops"] == 1


def test_a_device_that_withholds_a_step_s_maths_does_not_run_the_graph(toy):
    toy("toy", Interpreting, withheld={"float32": ("exp",)})
    with pytest.raises(kb.NotSupportedError, match="withholds exp for float32"):
        kb.fuse(step)(A, device="toy")


def test_an_approximate_kernel_runs_in_a_graph_only_on_a_named_device(toy):
    plugin, fused = toy("toy", Interpreting, approximate=["matmul"], **FAST), kb.fuse(step)
    (candidate,) = [each for each in kb.explain(fused, A).candidates if each.device == plugin.device]
    assert "approximate" in candidate.rejected
    fused(A, device="toy")
    assert plugin.counts["matmul"] == 1


def test_a_slower_device_s_plugin_is_not_asked_about_a_graph(toy):
    toy("fast", Interpreting, **FAST)
    slow = toy("slow", Interpreting)
    kb.devices()
    slow.counts.clear()
    kb.fuse(step)(A, device="auto,!cpu,!opencl")
    assert not slow.counts


def test_explain_lists_the_kernels_and_keeps_a_function_s_name_as_text(toy):
    def function(a):
        return step(a)

    function.__name__ = "<b>"
    plugin = toy("toy", Interpreting)
    explanation = kb.explain(kb.fuse(function), A, device="toy")
    lines = [line.split(None, 2) for line in str(explanation).splitlines()]
    assert "<b>(float32[12, 12], device='toy') runs on toy:0" in str(explanation)
    assert "It takes 2 calls" in str(explanation)
    assert [line[:2] for line in lines[-2:]] == [["fused_loops", "kernel"], ["matmul", "kernel"]]
    assert lines[-2][2].endswith("subtract, exp")
    assert "<b>" not in explanation._repr_html_()
    assert not plugin.counts["prepare"]


def test_the_times_of_different_graphs_of_one_function_are_kept_apart():
    @kb.fuse
    def function(a, method):
        return kb.exp(a) @ a if method == "exp" else kb.sin(a) @ (a.T if method == "transposed" else a)

    def key(*args):
        signature, (cpu,) = bind(function, args, {}).signature, inventory.find("cpu:0")
        op, call = signature.op, signature.call
        return learning.key_of(op, call, cpu, predict(op, call, cpu))

    assert len({key(A, method).topic for method in ("exp", "sin", "transposed")}) == 3
    small, large = key(A, "exp"), key(np.ones((20, 20), np.float32), "exp")
    assert (small.topic, small.call == large.call) == (large.topic, False)


def test_the_cpu_answers_while_a_device_builds_all_the_kernels_of_a_graph_at_once(toy, configure):
    configure(compile="auto", cpu={"jit": False})
    card, x = toy("card", Building), np.linspace(0, 1, 1 << 18, dtype=np.float32)
    fused = kb.fuse(lambda x: (x * x - x, x + x))
    card.may_open.set()
    card.device.memory()
    try:
        np.testing.assert_allclose(fused(x)[0], x * x - x)
        assert not card.counts["launch"]
    finally:
        card.may_build.set()
    finish_background_work()
    assert sorted(card.built) == ["add", "multiply", "subtract"]
    np.testing.assert_allclose(fused(x)[0], x * x - x)
    assert card.counts["launch"] == 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_host_version_s_own_error_reaches_the_caller_as_it_is(toy, kind):
    toy("toy", Interpreting, **KINDS[kind])
    fused = kb.fuse(lambda a: xp.linalg.cholesky(-(a @ a.T)) @ a)
    for a in A, kb.asarray(A, device="toy"), kb.asarray(A, device="toy").T:
        with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
            fused(a, device="toy")


def test_a_custom_op_s_error_on_a_stream_is_a_failure_of_that_work_and_not_of_the_device(toy):
    def version(x):
        raise kb.DeviceClosedError("another device was closed")

    plugin, failing = toy("toy", Interpreting, unified_memory=True), kb.custom_op(halo=0)(lambda x: x)
    failing.register("toy")(version)
    fused, a = kb.fuse(lambda a: failing(a @ a)), kb.asarray(A, device="toy")
    with plugin.device.stream():
        result = fused(a)
    for call in result.numpy, lambda: fused(a):
        with pytest.raises(kb.DeviceClosedError, match="another device"):
            call()
    np.testing.assert_array_equal(a.numpy(), A)


def test_a_host_version_that_replaces_an_approximate_kernel_gets_its_views_in_order(toy):
    plugin = toy("toy", Interpreting, approximate=["matmul"])
    result = kb.fuse(lambda a: a.T @ a[::-1])(A, device="auto,!cpu,!opencl")
    np.testing.assert_allclose(result, A.T @ A[::-1], rtol=1e-5)
    assert not plugin.counts["matmul"]
