"""What must hold on a real card. test_on_host.py runs this file on the harness too."""

import gc
import threading

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._placement import choice
from support.building import finish_background_work

pytestmark = pytest.mark.gpu

SCALE = """
__global__ void scale(float *x, float by) {
    x[blockIdx.x * blockDim.x + threadIdx.x] *= by;
}
"""


@pytest.fixture
def gpu():
    return kb.device("cuda:0,rocm:0")


@pytest.fixture
def cupy():
    import cupy

    return cupy


def test_a_device_has_the_properties_that_cupy_reports(gpu, cupy):
    card, capabilities = cupy.cuda.runtime.getDeviceProperties(0), gpu.capabilities
    assert gpu.kind == "gpu"
    assert gpu.uid == "pci:" + cupy.cuda.Device(0).pci_bus_id.lower()
    assert gpu.total_memory == card["totalGlobalMem"]
    assert capabilities.compute_capability == (card["major"], card["minor"])
    assert capabilities.compute_units == card["multiProcessorCount"]
    assert capabilities.warp_size == card["warpSize"]
    assert 0 < gpu.memory().free <= gpu.total_memory


def test_memory_ordering_and_errors_conform(gpu):
    from kernelbay.testing import check

    report = check(gpu.id, ops=[])
    assert report.ok, report.failures


def test_every_op_conforms(gpu):
    from kernelbay.testing import check

    report = check(gpu.id)
    assert report.ok, report.failures


def test_every_op_conforms_to_scipy_in_the_image_library(gpu):
    from ndimage import sampled

    sampled.check(gpu)


def test_a_whole_fused_function_runs_in_generated_kernels(gpu):
    def step(x, gain, roll):
        smooth = (roll(x, 1, axis=0) + roll(x, -1, axis=1)) * gain
        centred = smooth - smooth.mean(axis=1, keepdims=True)
        return centred, (centred * centred).sum(axis=0)

    x = np.random.default_rng(0).random((9, 37), np.float32)
    with kb.use(gpu, fallback="error"), kb.profile() as profile:
        got = kb.fuse(lambda x, gain: step(x, gain, kb.roll))(x, 0.25)
    for ours, theirs in zip(got, step(x, 0.25, np.roll), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert {event.route for event in profile.events if event.name == "fused_loops"} == {"kernel"}


def test_loop_nests_agree_with_numpy_in_teams_and_in_parts(gpu):
    from portable import nests

    with kb.use(gpu, fallback="error"):
        nests.check(gpu, np.random.default_rng(0))
        nests.check_parts(gpu, np.random.default_rng(0))


@pytest.mark.parametrize("nbytes", [1, 65536, 65537, 4 << 20, (12 << 20) + 3])
def test_transfers_are_exact_on_either_side_of_a_staging_slot(gpu, nbytes):
    values = np.random.default_rng(nbytes).integers(0, 256, nbytes, np.uint8)
    sent = values.copy()
    x = kb.asarray(sent, device=gpu)
    sent[:] = 0
    np.testing.assert_array_equal(x.numpy(), values)


def test_threads_launch_one_kernel_with_their_own_arguments(gpu):
    kernel, results = gpu.compile(SCALE), {}

    def work(factor):
        with gpu.stream():
            for _ in range(20):
                x = kb.asarray(np.ones(300, np.float32), device=gpu)
                kernel(x, np.float32(factor), size=300)
                results.setdefault(factor, set()).update(x.numpy().tolist())

    threads = [threading.Thread(target=work, args=(factor,)) for factor in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {factor: {factor} for factor in range(6)}


def test_two_events_time_the_work_between_them(gpu):
    x = kb.zeros(1 << 16, device=gpu)
    with gpu.stream("high") as stream:
        start = stream.record()
        x += 1
        end = stream.record()
    end.synchronize()
    assert 0 < start.elapsed(end) < 60


def test_arrays_move_between_any_two_gpus(gpu):
    values = np.arange(1000, dtype=np.int32)
    x = kb.asarray(values, device=gpu)
    for other in [*kb.devices(gpu.backend), gpu]:
        x = x.to_device(other) + 1
        assert x.device == other
    np.testing.assert_array_equal(x.numpy(), values + len(kb.devices(gpu.backend)) + 1)


def test_subnormal_numbers_are_not_flushed(gpu):
    tiny = np.array([1e-40, -3e-42, 1e-45], np.float32)
    np.testing.assert_array_equal(kb.add(tiny, tiny, device=gpu), tiny + tiny)


def test_cupy_keeps_its_device_stream_and_pool(gpu, cupy):
    last = len(kb.devices(gpu.backend)) - 1
    with cupy.cuda.Device(last):
        stream = cupy.cuda.Stream().use()
        used = cupy.get_default_memory_pool().total_bytes()
        try:
            x = kb.asarray(np.ones(5, np.float32), device=gpu) + 1
            assert kb.from_dlpack(cupy.from_dlpack(x)[::2]).numpy().tolist() == [2, 2, 2]
            assert cupy.cuda.runtime.getDevice() == last
            assert cupy.cuda.get_current_stream() == stream
            assert cupy.get_default_memory_pool().total_bytes() == used
        finally:
            cupy.cuda.Stream.null.use()


# Sharing memory


@pytest.mark.parametrize("route", ["from_dlpack", "asarray"])
def test_cupy_sees_queued_results_without_a_copy(gpu, cupy, route):
    if route == "asarray" and gpu.backend == "rocm":
        pytest.skip("the CUDA Array Interface is for CUDA")
    with gpu.stream():
        x = kb.asarray(np.arange(6, dtype=np.float32).reshape(2, 3), device=gpu) * 2
    with cupy.cuda.Stream(non_blocking=True) as stream:
        shared = getattr(cupy, route)(x)
        assert shared.get().tolist() == [[0, 2, 4], [6, 8, 10]]
        shared.fill(0)
        stream.synchronize()
    assert not x.numpy().any()


def test_exported_memory_outlives_its_array(gpu, cupy):
    shared = cupy.from_dlpack(kb.asarray(np.full(500, 7, np.int32), device=gpu))
    gc.collect()
    others = [kb.zeros(500, dtype=np.int32, device=gpu) for _ in range(4)]
    gpu.synchronize()
    assert shared.get().tolist() == [7] * 500
    assert len(others) == 4


def test_an_adopted_array_waits_for_its_producer_and_shares_its_memory(gpu, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.asarray(np.arange(5, dtype=np.float32))
        x = kb.from_dlpack(theirs)
    assert x.device == gpu
    x += 1
    assert x.numpy().tolist() == theirs.get().tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "complex128"])
def test_an_adopted_array_may_have_any_strides(gpu, cupy, dtype):
    values = np.arange(60).reshape(3, 4, 5).astype(dtype)
    theirs = cupy.asarray(values)
    for view in (lambda a: a.T, lambda a: a[:, 1::2, 3], lambda a: a[:0], lambda a: a[1, 2, 3, ...]):
        np.testing.assert_array_equal(kb.from_dlpack(view(theirs)).numpy(), view(values), strict=True)


def test_an_adopted_array_may_be_misaligned(gpu, cupy):
    raw = np.arange(41, dtype=np.uint8)
    theirs = cupy.ndarray((10,), np.int32, cupy.asarray(raw).data + 1)
    np.testing.assert_array_equal((kb.from_dlpack(theirs) + 0).numpy(), raw[1:].view(np.int32))


def test_an_adopted_mask_whose_true_bytes_are_255_counts_each_as_one(gpu, cupy):
    clean = np.random.default_rng(0).random((6, 8)) < 0.5
    theirs = cupy.asarray(clean * np.uint8(255)).view(bool)
    mask, ones = kb.from_dlpack(theirs.T), np.ones((6, 2), np.float32)  # strided, so it is compacted
    np.testing.assert_array_equal(mask.numpy().view(np.uint8) != 0, clean.T)
    np.testing.assert_array_equal((mask @ ones).numpy(), clean.T @ ones)
    np.testing.assert_allclose(kb.rfft(mask, n=8).numpy(), np.fft.rfft(clean.T, 8), atol=1e-5)


def test_an_empty_array_can_be_exported(gpu, cupy):
    assert cupy.from_dlpack(kb.zeros((0, 3), device=gpu)).shape == (0, 3)


# Users' kernels


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (SCALE, None),
        (SCALE, "scale"),
        ('extern "C"' + SCALE, None),
        ("// __global__ void old(int) {}\n" + SCALE.replace("void", "void __launch_bounds__(64)"), None),
        ("namespace mine {" + SCALE + "}", "mine::scale"),
        ("template <class T>" + SCALE.replace("float", "T"), "scale<float>"),
        ("__global__ void other() {}" + SCALE, "scale"),
    ],
)
def test_a_kernel_is_found_however_it_is_declared(gpu, source, name):
    x = kb.asarray(np.arange(4, dtype=np.float32), device=gpu)
    gpu.compile(source, name)(x, np.float32(3), size=4)
    assert x.numpy().tolist() == [0, 3, 6, 9]


def test_a_missing_or_ambiguous_name_lists_the_kernels(gpu):
    with pytest.raises(kb.CompileError, match="other, scale"):
        gpu.compile("__global__ void other() {}" + SCALE)
    with pytest.raises(kb.CompileError, match="found: scale"):
        gpu.compile(SCALE, "scael")


@pytest.mark.parametrize("language", ["cuda", "portable"])
def test_the_log_has_the_users_line_numbers(gpu, language):
    with pytest.raises(kb.CompileError) as caught:
        gpu.compile("\n__global__ void k(int *x) {\n  x[0] = undeclared;\n}", language=language)
    assert "kernel.cu(3)" in caught.value.log or "kernel.cu:3:" in caught.value.log


def test_arguments_are_checked_through_typedefs_and_macros(gpu):
    kernel = gpu.compile(
        "typedef long long wide;\n#define REAL float\n"
        "__global__ void k(REAL *x, wide n, float2 z) { x[0] = n + z.y; }"
    )
    x, n, z = kb.zeros(1, device=gpu), np.int64(5), np.complex64(2j)
    kernel(x, n, z, size=1)
    assert x.item() == 7
    for args in [(x, n), (x, np.int32(5), z), (x, np.float64(5), z), (x.astype("float64"), n, z), (n, n, z)]:
        with pytest.raises(TypeError):
            kernel(*args, size=1)
    with pytest.raises((TypeError, kb.LaunchError), match="8 bytes"):
        kernel(x, n, np.complex128(2j), size=1)


COUNT = """
KB_KERNEL void count(KB_GLOBAL int *hits, kb_int64 width, kb_int64 height) {
    hits[(KB_GLOBAL_ID(2) * height + KB_GLOBAL_ID(1)) * width + KB_GLOBAL_ID(0)] += EACH;
}
"""


@pytest.mark.parametrize("each", ["1", "(KB_GLOBAL_SIZE(0) == width)"])
@pytest.mark.parametrize("size", [(1,), (1000,), (10007,), (331, 37), (7, 3, 211), (2, 70_000)])
def test_exactly_size_threads_run(gpu, size, each):
    kernel = gpu.compile(COUNT.replace("EACH", each), language="portable")
    total = int(np.prod(size))
    hits = kb.zeros(total + 2048, dtype=np.int32, device=gpu)
    kernel(hits, *map(np.int64, (*size, 1)[:2]), size=size)
    np.testing.assert_array_equal(hits.numpy(), np.arange(hits.size) < total)


def test_a_grid_stride_loop_misses_nothing_at_a_prime_size(gpu):
    kernel = gpu.compile("""
        __global__ void k(int *x, int n) {
            for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) x[i]++;
        }""")
    x = kb.zeros(30_000, dtype=np.int32, device=gpu)
    kernel(x, np.int32(x.size), size=10007)
    assert (x.numpy() == 1).all()


@pytest.mark.parametrize("grid", [(2**32 + 1,), (1, 2**31)])
def test_a_grid_beyond_the_limits_is_refused_and_not_cut_short(gpu, grid):
    with pytest.raises((ValueError, kb.LaunchError), match="limit"):
        gpu.compile(SCALE)(kb.zeros(1, device=gpu), np.float32(1), grid=grid, block=1)


def test_dynamic_shared_memory_reaches_the_kernel(gpu):
    kernel = gpu.compile("""
        __global__ void flip(int *x) {
            extern __shared__ int tile[];
            tile[threadIdx.x] = x[threadIdx.x];
            __syncthreads();
            x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
        }""")
    x = kb.asarray(np.arange(100, dtype=np.int32), device=gpu)
    kernel(x, grid=1, block=100, shared_memory=400)
    assert x.numpy().tolist() == list(range(99, -1, -1))


def test_an_automatic_call_runs_on_the_cpu_until_the_card_has_opened_and_built(gpu, configure, monkeypatch):
    predict, x, used = choice.predict, np.arange(1000, dtype=np.int16), []
    times = {gpu.id: 0, "cpu:0": 0.5}
    monkeypatch.setattr(
        choice,
        "predict",
        lambda op, call, device: predict(op, call, device)._replace(compute=times.get(device.info.id, 1)),
    )
    monkeypatch.setattr(gpu._record, "wake_seconds", 0)
    gpu.close()
    configure(compile="auto", cpu={"jit": False})
    for _ in range(3):
        with kb.profile() as profile:
            assert np.array_equal(kb.negative(x), -x)
        used += [event.device for event in profile.events if event.kind == "kernel"]
        finish_background_work()
    assert used == ["cpu:0", "cpu:0", gpu.id]
