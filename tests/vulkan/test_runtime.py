import gc
import itertools
import os
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import kernelbay as kb
from support.devices import StandIn
from support.interrupts import interrupted_everywhere
from vulkan.variants import variant


def fails(*args, **options):
    raise RuntimeError("failed with error: -2147467259 (SLANG_FAIL)")


@pytest.mark.parametrize("nbytes", [(4 << 20) - 1, 4 << 20, (8 << 20) + 3])
def test_transfers_and_zeros_of_several_pieces_keep_to_their_range(vulkan, nbytes):
    data = np.random.default_rng(0).bytes(nbytes)  # read-only, which slangpy refuses
    with vulkan.alloc(nbytes + 8) as buffer:
        buffer.write(b"\7" * (nbytes + 8))
        buffer.write(data, 3)
        assert buffer.read() == b"\7" * 3 + data + b"\7" * 5
        assert buffer.read(nbytes, 3) == data
        vulkan._open().runtime.zero(None, buffer.view(3, nbytes)._storage.region())
        assert buffer.read() == b"\7" * 3 + bytes(nbytes) + b"\7" * 5


def test_a_long_chain_of_launches_keeps_its_order_and_is_timed(vulkan):
    x, stream = kb.zeros(1000, device=vulkan), vulkan.stream()
    with stream:
        start = stream.record()
        for _ in range(1500):
            x += 1
        end = stream.record()
    assert (x.numpy() == 1500).all()
    end.synchronize()
    assert 0 < start.elapsed(end) < 600


def test_work_for_a_busy_device_is_submitted_in_batches_and_none_is_lost(vulkan, monkeypatch):
    x = kb.zeros(8, device=vulkan) + 1
    x += 1
    vulkan.synchronize()
    queue = vulkan._open().runtime._queue
    real, before = queue._gpu, queue._submitted
    with monkeypatch.context() as patch:
        patch.setattr(queue, "_gpu", StandIn(real=real, is_submit_finished=lambda number: number < before))
        for _ in range(200):
            x += 1
        assert queue._submitted - before == 3
    assert (x.numpy() == 202).all()


def test_a_wait_lets_other_threads_run_and_ends_at_ctrl_c(vulkan, monkeypatch):
    x, polled = kb.asarray([1, 2], device=vulkan), threading.Event()
    vulkan.synchronize()
    queue = vulkan._open().runtime._queue
    before = queue._submitted

    def is_finished(number):
        if number > before:
            polled.set()
        return number <= before

    other = threading.Thread(target=lambda: polled.wait(60) and os.kill(os.getpid(), signal.SIGINT))
    with monkeypatch.context() as patch:
        patch.setattr(queue, "_gpu", StandIn(real=queue._gpu, is_submit_finished=is_finished))
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            other.start()
            x.numpy()
    other.join()
    assert x.numpy().tolist() == [1, 2]


def test_ctrl_c_at_any_point_of_the_queue_loses_no_earlier_work(vulkan, monkeypatch):
    runtime, values = vulkan._open().runtime, itertools.count(1)
    queue, busy = runtime._queue, [False]
    fill = runtime.program("KB_KERNEL void k(KB_GLOBAL int* x, int v) { x[0] = v; }", None, "portable")
    first, second = (kb.zeros(1, dtype=np.int32, device=vulkan) for _ in range(2))
    regions, expected = [each._storage.region() for each in (first, second)], []
    is_done = queue.is_done
    monkeypatch.setattr(queue, "is_done", lambda number: not busy[0] and is_done(number))

    def gather():
        vulkan.synchronize()
        expected[:], busy[0] = [next(values)], True
        fill.launch(None, [regions[0], np.int32(expected[0])], (1,))
        busy[0] = False

    for _ in interrupted_everywhere(lambda: fill.launch(None, [regions[1], np.int32(0)], (1,)), gather):
        assert first.numpy().tolist() == expected


def test_memory_runs_out_at_the_heaps_size_and_comes_back_when_it_is_freed():
    with variant(memoryHeaps=(64 << 20,) * 32) as (device, _):
        held = device.alloc(40 << 20)
        with pytest.raises(kb.OutOfMemoryError):
            device.alloc(40 << 20)
        held.free()
        assert device.alloc(50 << 20, zero=True).read(4) == bytes(4)


def test_an_allocation_that_the_driver_refuses_is_out_of_memory(vulkan, monkeypatch):
    runtime = vulkan._open().runtime
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "_gpu", StandIn(real=runtime._gpu, create_buffer=fails))
        with pytest.raises(kb.OutOfMemoryError, match="vulkan:0"):
            vulkan.alloc(123 << 20)
    assert kb.zeros(2, device=vulkan).numpy().tolist() == [0, 0]


@pytest.mark.parametrize("call", ["submit_command_buffer", "is_submit_finished"])
def test_a_lost_device_raises_and_stays_closed(call):
    with variant() as (device, plugin):
        x = kb.asarray([1, 2], device=device)
        device.synchronize()
        plugin.runtime._queue._gpu = StandIn(real=plugin.runtime._gpu, **{call: fails})
        for _ in range(2):
            with pytest.raises(kb.DeviceClosedError, match="has lost variant:0"):
                x.numpy()
    gc.collect()


def test_the_validation_layer_finds_only_the_feature_that_slangpy_cannot_enable(script):
    layers = Path(shutil.which("spirv-val")).parents[1] / "share" / "vulkan" / "explicit_layer.d"
    code = """
        device = kb.device("vulkan")
        x = kb.zeros(1001, dtype=np.int8, device=device) + kb.asarray(np.ones(1001, np.int8), device=device)
        assert kb.sum(x.copy()).numpy() == 1001
        device.close()
    """
    result = script(code, VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation", VK_LAYER_PATH=layers)
    lines = (result.stdout + result.stderr).splitlines()
    found = [after for line, after in itertools.pairwise(lines) if line.startswith("Validation ")]
    assert found
    assert [line for line in found if "Capability FloatControls2 was declared" not in line] == []
