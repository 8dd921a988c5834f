"""A fused graph runs as one call, which replays its tasks' launches."""

import gc
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay._dispatch.apply import apply
from kernelbay._replay import routing
from support.gates import PATIENCE
from support.interpreting import KINDS, Interpreting
from support.random_graphs import random_program

WIDTH = 20 if os.environ.get("EXHAUSTIVE") else 1


@pytest.fixture(params=["direct", "lazy"])
def plugin(request, toy):
    plugin = toy("toy", Interpreting, **KINDS[request.param])
    plugin.device.memory()  # opening a device drops all plans
    return plugin


def layer(x, w, scale):
    y = (x * scale) @ w.T
    y = y - y.mean(axis=-1, keepdims=True)
    return y[::-1, 1:] @ w[1:] + 7.25, y.max()


def arguments(rows=8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((rows, 16), np.float32), rng.random((16, 16), np.float32), 0.3 + seed


def assert_is_layer(results, args):
    for result, expected in zip(results, layer(*args), strict=True):
        np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lacks", [(), ("fused_loops", "strided_copy", "astype")], ids=["loops", "op by op"])
def test_random_functions_give_numpy_s_results_with_or_without_fused_loops(toy, kind, lacks):
    plugin = toy("toy", Interpreting, lacks=lacks, dtypes=kb.device("cpu").capabilities.dtypes, **KINDS[kind])
    first = 100_000 * list(KINDS).index(kind) + 10_000 * len(lacks)
    for seed in range(first, first + 8 * WIDTH):
        program = random_program(seed)
        inputs = [kb.asarray(x, device="toy") if seed % 2 else x for x in program.inputs]
        with kb.use("toy,auto,!cpu,!opencl", fallback="allow"):
            program.check([np.asarray(x) for x in kb.fuse(partial(program, xp))(*inputs)])
    assert bool(plugin.counts["fused_loops"]) != bool(lacks)


@pytest.mark.parametrize("resident", [False, True])
def test_a_warm_call_is_dispatched_once_and_prepares_nothing(plugin, resident):
    fused, (x, w, _) = kb.fuse(layer), arguments()
    operands = [kb.asarray(each, device="toy") if resident else each for each in (x, w)]
    fused(*operands, 1.0, device="toy")
    before, calls = plugin.counts.copy(), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        results = fused(*operands, 0.5, device="toy")
    finally:
        sys.setprofile(None)
    assert calls.count(apply.__code__) == 1
    assert (plugin.counts - before)["matmul"] == 2
    assert not {"hook", "prepare"} & set(plugin.counts - before)
    assert_is_layer(results, (x, w, 0.5))


def test_only_arrays_and_results_are_transferred_and_each_once(toy):
    plugin, fused = toy("toy", Interpreting, lazy=True), kb.fuse(layer)
    plugin.device.memory()
    fused(*arguments(), device="toy")
    plugin.counts.clear()
    assert_is_layer(fused(*arguments(seed=1), device="toy"), arguments(seed=1))
    assert (plugin.counts["upload"], plugin.counts["download"]) == (2, 2)


@pytest.mark.parametrize("rows", [8, 2000])
def test_threads_run_one_launch_at_once_each_in_its_own_memory(toy, rows):
    plugin, fused = toy("toy", Interpreting, unified_memory=True), kb.fuse(layer)
    fused(*arguments(rows), device="toy")
    in_step = threading.Barrier(3)
    plugin.watch = lambda operands: in_step.wait(PATIENCE)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda seed: fused(*arguments(rows, seed), device="toy"), range(6)))
    for seed, result in enumerate(results):
        assert_is_layer(result, arguments(rows, seed))


def test_calls_on_two_streams_wait_for_their_inputs_and_share_no_memory(plugin):
    fused, (x, w, _) = kb.fuse(layer), arguments()
    on_device, streams = kb.asarray(x, device="toy"), [plugin.device.stream() for _ in range(2)]
    for at in range(4):
        with streams[at % 2]:
            on_device, largest = fused(on_device, w, 0.25)
        previous, x = x, layer(x, w, 0.25)[0]
    assert_is_layer((on_device, largest), (previous, w, 0.25))


def test_a_failed_task_raises_with_the_function_s_name_and_the_next_call_works(toy):
    plugin, fused = toy("toy", Interpreting, unified_memory=True), kb.fuse(layer)
    plugin.watch = lambda operands: 1 / 0
    with pytest.raises(kb.LaunchError, match="layer failed on toy:0: ZeroDivisionError"):
        fused(*arguments(), device="toy")
    plugin.watch = lambda operands: None
    assert_is_layer(fused(*arguments(), device="toy"), arguments())


def test_out_may_be_an_input_and_an_input_may_be_a_view(plugin):
    fused, (_, w, _) = kb.fuse(lambda a: a @ (a[::-1] + 1)), arguments()
    expected = w.T @ (w.T[::-1] + 1)
    np.testing.assert_allclose(fused(kb.asarray(w, device="toy").T).numpy(), expected, rtol=1e-5)
    for a in kb.asarray(w.T, device="toy"), w.T.copy():
        assert fused(a, out=a, device="toy") is a
        np.testing.assert_allclose(np.asarray(a), expected, rtol=1e-5)


def test_an_executor_and_a_task_graph_run_a_fused_graph(plugin):
    fused, (x, w, _) = kb.fuse(lambda x, w: layer(x, w, 0.5)[0]), arguments(16)
    once = layer(x, w, 0.5)[0]
    with kb.Executor("toy") as executor:
        np.testing.assert_allclose(executor.submit(fused, x, w).result(), once, rtol=1e-4)
    graph = kb.Graph()
    graph.add("once", fused, x, w)
    graph.add("twice", fused, x, after=["once"])
    with kb.use("toy"):
        np.testing.assert_allclose(np.asarray(graph.run()["twice"]), layer(x, once, 0.5)[0], rtol=1e-3)
    assert plugin.counts["matmul"] == 6


def test_a_profile_shows_the_call_and_its_kernels_on_their_stream(plugin):
    fused, (x, w, scale) = kb.fuse(layer), arguments()
    x = kb.asarray(x, device="toy")
    fused(x, w, scale)
    with kb.profile() as profile, plugin.device.stream() as stream:
        fused(x, w, scale)
    whole, *tasks = sorted((e for e in profile.events if e.kind == "kernel"), key=lambda e: e.name != "layer")
    assert whole.name == "layer"
    assert [event.name for event in tasks if event.name != "fused_loops"] == ["matmul"] * 2
    assert len(tasks) > 2
    assert {(event.stream, event.route) for event in (whole, *tasks)} == {(stream.id, "kernel")}


def test_no_cache_keeps_an_argument_or_a_dropped_trace_alive(plugin):
    fused, (x, w, scale) = kb.fuse(lambda *args: layer(*args)), arguments()
    w = kb.asarray(w, device="toy")
    fused(x, w, scale)[0].numpy()
    plugin.device.synchronize()
    references, routes = [weakref.ref(x), weakref.ref(w)], weakref.ref(list(routing._graphs.values())[-1])
    del x, w
    assert [reference() for reference in references] == [None, None]
    fused._variants.clear()
    plugin.device.close()  # which drops the plans
    gc.collect()
    assert routes() is None
