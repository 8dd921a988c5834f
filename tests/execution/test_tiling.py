import itertools
import tempfile
import threading
import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import kernelbay as kb
from kernelbay._base.lifecycle import announce_stale
from kernelbay._dispatch import host_data, planning
from kernelbay._execution import mapped, tiling
from kernelbay._placement import tiles
from kernelbay.plugin import hookimpl
from support.devices import pocl_device
from support.gates import PATIENCE
from support.processes import USUAL_MALLOC, json_from
from support.toy import FUNCTIONS, CountingRuntime, Toy, ToyKernel

KIB = 1 << 10
MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
PADS = dict(zip(MODES, ["symmetric", "reflect", "edge", "wrap", "constant"], strict=True))


def values(*shape, dtype="f", seed=0):
    return np.random.default_rng(seed).integers(0, 9, shape).astype(dtype)


def kernels_run(call):
    with kb.profile() as profile:
        result = call()
    return result, sum(event.kind == "kernel" for event in profile.events)


@pytest.fixture
def small_tiles(monkeypatch):
    """Calls of a few kilobytes count as large, on the CPU too."""
    for module in (host_data, mapped, planning, tiling):
        monkeypatch.setattr(module, "LARGE", KIB)
    monkeypatch.setattr(tiles, "_PREFERRED_BYTES", 4 * KIB)
    monkeypatch.setattr(tiles, "_MOST_REDUNDANCY", 6)
    monkeypatch.setattr(tiling, "_CACHED_ELEMENTS", 64)
    announce_stale()
    yield
    announce_stale()


@pytest.fixture
def on_disk(tmp_path):
    def store(data, name="x"):
        order = "F" if np.isfortran(data) else "C"
        file = np.memmap(tmp_path / name, data.dtype, "w+", shape=data.shape, order=order)
        file[...] = data
        return file

    return store


@pytest.mark.parametrize("mode", MODES)
def test_tiles_have_the_right_halos_for_every_mode_origin_and_axes(device, mode, small_tiles, on_disk):
    rng, launches = np.random.default_rng(MODES.index(mode)), 0
    for shape in [(3001,), (61, 67), (4, 700), (17, 19, 16), (40, 37, 3), (3, 15, 2, 31)] * 2:
        axes = tuple(sorted(rng.permutation(len(shape))[: rng.integers(1, 4)].tolist()))
        size = rng.integers(1, 8, len(axes))
        weights, x = values(*size, seed=1), values(*shape)
        origin = [int(rng.integers(-(n // 2), (n - 1) // 2 + 1)) for n in size]
        name, options = rng.choice(["convolve", "correlate"]), {"origin": origin, "axes": axes, "cval": 2}
        file, function = on_disk(x), getattr(kb, name)
        result, count = kernels_run(lambda: function(file, weights, mode=mode, device=device, **options))  # noqa: B023
        np.testing.assert_allclose(result, getattr(ndimage, name)(x, weights, mode=mode, **options), 1e-5)
        launches += count
    assert launches > 50


@pytest.mark.parametrize("mode", MODES)
def test_a_filter_may_be_longer_than_a_tile_and_than_an_axis(mode, configure):
    x, weights = values(3, 900), values(11, 101)
    configure(pool_limit=16 * KIB)
    result, count = kernels_run(lambda: kb.correlate(x, weights, mode=mode, origin=(5, -50), device="opencl"))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(10, 0), (0, 100)], PADS[mode]), (11, 101))
    np.testing.assert_allclose(result, np.einsum("ijkl,kl", windows, weights), 1e-5)
    assert count > 3


@pytest.mark.parametrize(
    "traits",
    [{"info": {"total_memory": 32 * KIB}}, {"max_buffer_size": 8 * KIB}, {"room": 32 * KIB}],
    ids=["total", "largest buffer", "less than the driver says"],
)
@pytest.mark.parametrize("lazy", [False, True])
def test_broadcast_operands_go_through_a_small_device_in_tiles(toy, traits, lazy):
    plugin = toy(lazy=lazy, **traits)
    x = values(7, 23, 51)
    for other in (values(51), values(7, 1, 1), values(23, 1, dtype=">i2"), np.float32(2), 3, x[::-1]):
        np.testing.assert_array_equal(kb.subtract(x, other, device="toy"), x - other, strict=True)
    assert plugin.counts["launch"] > 20
    assert plugin.device.memory().in_use == 0


def test_tiles_leave_room_for_the_arrays_that_are_on_the_device(toy, configure):
    plugin, x = toy(), values(2000)
    configure(pool_limit=32 * KIB)
    assert kernels_run(lambda: kb.add(x, x, device="toy"))[1] == 1
    held = plugin.device.alloc(24 * KIB)
    np.testing.assert_array_equal(kb.add(x, x, device="toy"), x + x)
    rest = plugin.device.alloc(7 * KIB)
    with pytest.raises(kb.OutOfMemoryError, match="toy:0 has no room for even the smallest tile of add"):
        kb.add(x, x, device="toy")
    assert plugin.device.memory().in_use == held.nbytes + rest.nbytes


def test_a_kernels_scratch_counts_towards_what_fits(toy):
    class Greedy(ToyKernel):
        def scratch(self, call):
            return 10 * call.nbytes

    class Plugin(Toy):
        @hookimpl
        def kernelbay_kernel(self, device, op):
            mine = device.backend == "toy" and op == "negative"
            return Greedy(self, lambda x, out, scratch: np.negative(x, out)) if mine else None

    plugin, x = toy(kind=Plugin, info={"total_memory": 64 * KIB}), values(4000)
    assert "in tiles" in str(kb.explain(kb.negative, x, device="toy"))
    np.testing.assert_array_equal(kb.negative(x, device="toy"), -x)
    assert plugin.counts["launch"] > 5


def test_a_fused_function_is_tiled_with_or_without_a_kernel_of_its_own(any_device, small_tiles, on_disk):
    formula = kb.fuse(lambda x, row, factor: (x - row) * factor + x)
    x, row = values(90, 50), values(50)
    result, count = kernels_run(lambda: formula(on_disk(x), row, 3, device=any_device))
    np.testing.assert_array_equal(result, (x - row) * 3 + x, strict=True)
    assert count > 5


def test_the_next_tile_is_uploaded_while_one_is_computed(toy):
    uploads, second_uploaded = itertools.count(1), threading.Event()

    class Watched(CountingRuntime):
        def upload(self, stream, target, data):
            super().upload(stream, target, data)
            if next(uploads) == 2:
                second_uploaded.set()

    def negative(x, out):
        assert second_uploaded.wait(PATIENCE), "the second upload waits for the first kernel"
        np.negative(x, out)

    plugin = toy(functions={"negative": negative}, runtime=Watched, info={"total_memory": 32 * KIB})
    np.testing.assert_array_equal(kb.negative(values(20_000), device="toy"), -values(20_000))
    assert plugin.counts["launch"] > 2


@pytest.mark.parametrize("source", ["f", ">f4", "u1", "F"])
def test_files_may_have_any_layout_byte_order_or_dtype(device, source, small_tiles, on_disk):
    x = np.asfortranarray(values(70, 45)) if source == "F" else values(70, 45, dtype=source)
    expected = ndimage.convolve(x.astype("f"), values(3, 4))
    empty = np.zeros((70, 45))
    outs = [on_disk(data, name) for name, data in [("a", empty.astype(">f8")), ("b", empty.copy("F"))]]
    for out in [*outs, on_disk(np.zeros((140, 45), "f"), "c")[::-2]]:
        assert kb.convolve(on_disk(x), values(3, 4), out=out, device=device) is out
        np.testing.assert_allclose(out, expected, 1e-5)
    larger = np.zeros((2, 70, 45), "f")
    np.testing.assert_array_equal(kb.add(on_disk(x), 1, out=larger, device=device), [x + 1, x + 1])


def test_out_may_overlap_an_input(device, small_tiles, on_disk):
    x, weights = values(64, 64), values(5, 3)
    file = on_disk(x)
    np.testing.assert_array_equal(kb.add(file, file, out=file, device=device), 2 * x)
    np.testing.assert_array_equal(kb.add(file, 1, out=file.T, device=device), 2 * x + 1)
    file = on_disk(x)
    np.testing.assert_array_equal(kb.add(file[:-1], file[0], out=file[1:], device=device), x[:-1] + x[0])
    file = on_disk(x)
    kb.correlate(file, weights, mode="wrap", out=file, device=device)
    np.testing.assert_allclose(file, ndimage.correlate(x, weights, mode="wrap"), 1e-5)


@pytest.mark.parametrize("shape", [(8, 8), (64, 64)])
def test_out_may_be_another_map_of_the_inputs_file(device, shape, small_tiles, on_disk, tmp_path):
    x, weights = values(*shape), values(3, 3)
    out = on_disk(x)
    kb.correlate(np.memmap(out.filename, "f", "r", shape=shape), weights, out=out, device=device)
    np.testing.assert_allclose(out, ndimage.correlate(x, weights), 1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


@pytest.mark.parametrize("view", [np.asarray, np.asanyarray])
@pytest.mark.parametrize("opened", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_another_map_is_noticed_behind_a_plain_view_and_in_a_nameless_file(device, small_tiles, opened, view):
    x = values(5000)
    with opened() as file, opened() as unrelated:
        first, second, third = (np.memmap(f, "f", "w+", shape=x.shape) for f in (file, file, unrelated))
        first[:] = x
        if opened is tempfile.NamedTemporaryFile:  # files without names are taken to be the same
            assert mapped.apart_from(third, [first])[0] is first
        kb.add(view(first)[:-9], 1, out=view(second)[9:], device=device)
        np.testing.assert_array_equal(second[9:], x[:-9] + 1)


def test_a_failure_in_a_tile_is_raised_and_frees_the_device(toy):
    def negative(x, out):
        if x.max() > 50:
            raise ArithmeticError("a planted fault")
        np.negative(x, out)

    plugin, x = toy(functions={"negative": negative}, info={"total_memory": 32 * KIB}), values(20_000)
    x[9000] = 99
    with pytest.raises(kb.LaunchError, match="planted"):
        kb.negative(x, device="toy")
    assert plugin.device.memory().in_use == 0
    plugin.device.synchronize()


def test_automatic_placement_weighs_a_device_that_needs_tiles_and_explain_agrees(toy, modest_cpu):
    functions = FUNCTIONS | dict.fromkeys(["correlate", "softmax"], lambda *arrays: arrays[-1].fill(7))
    plugin = toy(functions=functions, estimated_flops=1e14, info={"total_memory": 1 << 20})
    image = values(1024, 1024)
    heavy = kb.explain(kb.correlate, image, np.ones((99, 99)))
    assert heavy.device == plugin.device
    assert "runs on toy:0, in tiles" in str(heavy)
    assert heavy.candidates[0].transfer_seconds > 0
    assert (kb.correlate(image, np.ones((99, 99))) == 7).all()
    assert kb.explain(kb.add, image, image).device != plugin.device
    for explanation in (kb.explain(kb.softmax, image), kb.explain(kb.correlate, image, np.ones((300, 300)))):
        assert [c.rejected for c in explanation.candidates if c.device == plugin.device] == ["it has no room"]


def test_the_cpu_converts_a_large_input_a_tile_at_a_time():
    x, out = np.ones((4096, 4096), ">f4", order="F"), np.empty((4096, 4096), np.float64)
    kb.negative(x, out=out, device="cpu")
    tracemalloc.start()
    try:
        kb.negative(x, out=out, device="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (out == -1).all()
    assert peak < x.nbytes * 0.6


GIGABYTE = """
import threading, time
from scipy import ndimage

def private_memory():
    lines = open("/proc/self/status").read().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("RssAnon"))

def watch():
    while True:
        samples.append(private_memory())
        time.sleep(0.002)

folder, spec, in_place = sys.argv[1], sys.argv[2], sys.argv[3] == "True"
shape, rng = (512, 512, 1024), np.random.default_rng(0)
plane, weights = rng.random(shape[1:], np.float32), rng.random((3, 5, 3), np.float32)
planes = lambda depths: np.array([np.roll(plane, (z, 3 * z), (0, 1)) + z for z in depths])
x = np.memmap(f"{folder}/x", ">f4", "w+", shape=shape)
out = x if in_place else np.memmap(f"{folder}/out", "f", "w+", shape=shape)
for z in range(shape[0]):
    x[z] = planes([z])
kb.configure(pool_limit=64 << 20)
kb.correlate(x[:4], weights, mode="wrap", device=spec)  # the compiler's memory is not the subject
samples = [private_memory()]
threading.Thread(target=watch, daemon=True).start()
kb.correlate(x, weights, mode="wrap", out=out, device=spec)
growth, error = max(samples) - samples[0], 0
# Each plane is the one before, shifted and raised. So is its result, except where the depth wraps around.
by_scipy = lambda z: ndimage.correlate(planes(np.arange(z - 1, z + 2) % shape[0]), weights, mode="wrap")[1]
second = by_scipy(1)
for z in range(shape[0]):
    shifted = np.roll(second, (z - 1, 3 * (z - 1)), (0, 1)) + (z - 1) * weights.sum()
    error = np.maximum(error, abs(out[z] / (shifted if 0 < z < shape[0] - 1 else by_scipy(z)) - 1).max())
report([x.nbytes, growth, kb.device(spec).memory().peak, float(error)])
"""


@pytest.mark.slow
@pytest.mark.parametrize("on_cpu", [False, True], ids=["pocl", "cpu, in place"])
def test_a_gigabyte_on_disk_goes_through_64_mebibytes(on_cpu, tmp_path):
    try:
        device = "cpu" if on_cpu else pocl_device()
        size, growth, peak, error = json_from(GIGABYTE, tmp_path, device, on_cpu, **USUAL_MALLOC)
    finally:
        for path in tmp_path.iterdir():
            path.unlink()
    assert size == 1 << 30
    assert error < 1e-5
    assert peak <= 64 << 20
    assert growth < 160 << 20
