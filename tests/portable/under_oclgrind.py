"""What `test_oclgrind.py` runs in a process whose OpenCL device is the simulator."""

import os
from unittest import mock

import numpy as np
import pyopencl as cl

import kernelbay as kb
from kernelbay._runtime.memory import pool
from kernelbay_opencl.runtime import OpenCLRuntime
from ops import references
from portable import nests, strided
from portable.filtering import PADS, assert_filters, assert_layouts
from portable.variants import VARIANTS, values, variant


def run(job: str, shape: str = "usual-gpu") -> None:
    pool.size_class = lambda nbytes: nbytes  # so that one element too far is out of bounds
    if "OCLGRIND_UNINITIALIZED" in os.environ:
        _fill_new_buffers()
    with variant(shape, driver="Oclgrind", **VARIANTS[shape]) as (device, _):
        globals()[job](device, np.random.default_rng(4))
        device.synchronize()


def _fill_new_buffers():
    """Unless the host has filled a buffer, Oclgrind 21.10 reports what one kernel leaves there for the next.

    So it checks only private and shared memory. The filling is NaN, which spoils any result that uses it.
    """
    allocate = OpenCLRuntime.allocate

    def filled(runtime, nbytes):
        buffer = allocate(runtime, nbytes)
        cl.enqueue_copy(runtime._allocation_queue, buffer, np.full(nbytes, 255, np.uint8))
        return buffer

    OpenCLRuntime.allocate, OpenCLRuntime.borrow = filled, lambda runtime, data: None


def elementwise(device, rng):
    for dtype in ("uint8", "float32", "complex128"):
        for first, second in ((1031,), (1031,)), ((5, 37), (37,)), ((3, 1, 4, 1), (2, 1, 5)), ((), (67,)):
            a, b = values(rng, first, dtype), values(rng, second, dtype)
            np.testing.assert_array_equal(kb.add(a, b, device=device), a + b)
    host = values(rng, 1300, np.float32)
    array = kb.asarray(host, device=device)
    array *= array
    np.testing.assert_allclose(kb.exp(array).numpy(), np.exp(host * host), rtol=1e-5)
    np.testing.assert_array_equal(kb.where(array > 1, array, 0).astype(bool).numpy(), host * host > 1)


def fused(device, rng):
    def curve(x, y, rate):
        return np.where(x > y, np.exp(-rate * x * x), np.sin(y)) + 1

    def steps(x, y, rate):
        return (x * y).astype(np.int16) - (x > y) * rate

    for function, dtype in (curve, "float32"), (steps, "uint8"):
        for first, second in ((1031,), (1031,)), ((5, 37), (5, 1)), ((3, 1, 4, 1), (2, 1, 5)):
            a, b = values(rng, first, dtype), values(rng, second, dtype)
            np.testing.assert_allclose(
                kb.fuse(function)(a, b, 2, device=device), function(a, b, 2), atol=1e-6
            )


def loops(device, rng):
    nests.check(device, rng)
    nests.check_parts(device, rng)


def copies(device, rng):
    for dtype in ("uint8", "float32", "complex128"):
        host = values(rng, (2, 37, 41), dtype)
        array = kb.asarray(host, device=device)
        for order in (0, 2, 1), (2, 1, 0), (1, 0, 2):
            np.testing.assert_array_equal(array.transpose(order).copy().numpy(), host.transpose(order))
        np.testing.assert_array_equal(array[:, ::-2, ::-1].copy().numpy(), host[:, ::-2, ::-1])
        array[1, 1::3] = host[1, 1::3] = host[0, 0]
        np.testing.assert_array_equal(array.numpy(), host)


def strides(device, rng):
    strided.check_elementwise(device, rng, [(19, 37), (70, 3), (2, 270)], "complex64")
    strided.check_maths(device, rng, [(19, 37), (3, 18)])
    strided.check_formulas(device, rng, [(2, 270)])
    strided.check_reductions(device, rng, [(2, 135, 9), (3, 20, 2)], names=["sum"])
    for dtype in "bool", "complex64":
        a, b = (strided.matrices(rng, shape, dtype, True) for shape in [(23, 19), (19, 25)])
        strided.assert_in_place(device, kb.matmul, np.matmul, [a, b], np.zeros((23, 25), dtype))


def filters(device, rng):
    for mode in PADS:
        assert_filters(device, kb.convolve, values(rng, (9, 35), "f4"), rng.normal(size=(3, 2)), mode, 1.0)
    # Large enough for a tile that touches no border.
    image = values(rng, (133, 67), np.float32)
    assert_filters(device, kb.correlate, image, rng.normal(size=(3, 3)), "reflect")
    assert_filters(device, kb.correlate, image, np.outer(rng.random(5), rng.random(5)), "wrap")
    # The largest chunk, whole and factored, and then several.
    small = values(rng, (3, 5), np.float32)
    for size in (16, 33), (17, 34):
        assert_filters(device, kb.convolve, small, rng.normal(size=size) * (rng.random(size) < 0.1), "mirror")
        assert_filters(device, kb.convolve, small, np.ones(size), "mirror")
    assert_layouts(device, rng, [((6200,), (3,)), ((3, 4, 5), (2, 2, 3)), ((5, 6, 3), (3, 13, 1))])
    for dtype in ("uint8", "float64", "complex64"):
        assert_layouts(device, rng, [((7, 40), (3, 3))], dtype)
    assert_filters(device, kb.convolve, values(rng, (5, 9), "c8"), values(rng, (3, 2), "c8"), "constant")


def folds(device, rng):
    for shape in (1, 16_500, 1), (2, 135, 33), (70, 3, 1), (1, 18, 1030):
        x = values(rng, shape, np.float32)
        np.testing.assert_array_equal(kb.argmax(x, axis=1, device=device), x.argmax(1))
        weights = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        np.testing.assert_allclose(kb.softmax(x, axis=1, device=device), weights, rtol=1e-5)
    for dtype in ("uint8", "complex128"):
        x = values(rng, (140, 35), dtype)
        np.testing.assert_allclose(kb.sum(x, axis=0, device=device), x.sum(0))
        np.testing.assert_array_equal(kb.min(x, axis=1, device=device), x.min(1))
        np.testing.assert_array_equal(kb.argmax(x, axis=0, device=device), x.argmax(0))
    assert kb.sum(np.zeros(0, np.uint8), device=device) == 0


def layers(device, rng):
    for shape in (3, 5, 70), (150, 33, 1):
        x, scale = values(rng, shape, np.float32), np.full(shape[1], 0.25, np.float32)
        normal = (x - x.mean((0, 2), keepdims=True)) / x.std((0, 2), keepdims=True)
        np.testing.assert_allclose(kb.batch_norm(x, bias=scale, device=device), normal + 0.25, atol=1e-4)
        got = kb.batch_norm(x, mean=scale, var=scale, eps=0, device=device)
        np.testing.assert_allclose(got, 2 * (x - 0.25), rtol=1e-6)
        levels = kb.quantize(x, scale, axis=1, device=device)
        np.testing.assert_array_equal(kb.dequantize(levels, 0.25, device=device), np.rint(x * 4) / 4)
    for size in range(1027, 1031):
        assert set(kb.dropout(np.ones(size, np.float32), seed=size, device=device)) == {0, 2}
    ramp = np.arange(2 * 9 * 11, dtype=np.int16).reshape(2, 9, 11)
    got = kb.max_pool2d(-ramp, 2, stride=1, padding=1, device=device)
    np.testing.assert_array_equal(got, -np.pad(ramp, [(0, 0), (1, 0), (1, 0)], "edge"))


def movement(device, rng):
    for dtype, shape, count in ("f4", (1, 90, 1), 2100), ("c16", (2, 9, 3), 70), ("u1", (3, 4, 35), 6):
        x, indices = values(rng, shape, dtype), rng.integers(-shape[1], shape[1], count)
        taken = kb.gather(x, indices, axis=1, device=device)
        np.testing.assert_array_equal(taken, x[:, indices])
        np.testing.assert_array_equal(kb.scatter(x, indices, taken, axis=1, device=device), x)
        got = kb.scatter(x, indices, taken, axis=1, reduce="add", device=device)
        np.add.at(x, (slice(None), indices), taken)
        np.testing.assert_array_equal(got, x)
        np.testing.assert_array_equal(kb.roll(x, 2, axis=(0, 1, 2), device=device), np.roll(x, 2, (0, 1, 2)))
        np.testing.assert_array_equal(
            kb.concatenate([x, taken], axis=1, device=device), np.hstack([x, taken])
        )


def products(device, rng):
    # Ragged tiles; parts; teams; and single threads.
    for dtype, m, k, n in (
        ("f4", 67, 19, 9),
        ("f4", 3, 530, 9),
        ("f4", 3, 300, 1),
        ("c16", 23, 5, 25),
        ("u1", 3, 4, 35),
    ):
        references.assert_matmul(device, values(rng, (m, k), dtype), values(rng, (k, n), dtype))
    references.assert_matmul(device, values(rng, (2, 1, 2, 3), "f4"), values(rng, (3, 3, 2), "f4"))
    x, bias = values(rng, (1, 4, 7, 11), "f4"), values(rng, 16, "f4")
    references.assert_conv2d(device, x, values(rng, (16, 2, 3, 2), "f4"), bias, padding=(1, 2), groups=2)
    options = {"stride": (2, 3), "padding": (4, 5), "dilation": (3, 2), "groups": 4}
    references.assert_conv2d(device, x, values(rng, (4, 1, 2, 3), "f4"), **options)
    for counts, width in ([0, 3, 2100, 0, 40], 1), ([1030, 0, 2], 17), ([0, 0], 2):
        references.assert_sparse(device, references.csr(rng, counts, 9), values(rng, (9, width), "f4"))


def transforms(device, rng):
    for n in 1, 420, 37, 2048:
        references.assert_transform(device, "ifft", values(rng, n, "c8"))
    x = values(rng, (300, 3), "f4")
    references.assert_transform(device, "rfft", x, axis=0)
    references.assert_transform(device, "rfft", x[:8].T, n=8)
    references.assert_transform(device, "irfftn", values(rng, (7, 4), "c16"), s=(5, 9), axes=(0, 1))


def recurrent(device, rng):
    for name, shape in ("lstm", (3, 7, 2, 9)), ("gru", (2, 1, 3, 35)), ("rnn", (0, 2, 1, 3)):
        references.assert_recurs(device, name, *references.layer(rng, name, *shape), reverse=True)
    with mock.patch("kernelbay_portable.ops.recurrent._RESIDENT_BYTES", 0):  # a launch for each step
        for sliced in False, True:
            if not sliced or (device.capabilities.local_memory and device.capabilities.vector_width == 1):
                with mock.patch("kernelbay_portable.ops.recurrent._slices_sums", return_value=sliced):
                    name, hidden = ("gru", 35) if sliced else ("rnn", 67)
                    references.assert_recurs(device, name, *references.layer(rng, name, 2, 5, 1, hidden))


def ndimage(device, rng):
    from ndimage import sampled  # the other jobs need neither SciPy nor the library

    sampled.check(device)


def random_functions(device, rng):
    from fusion.on_devices import check_random_functions

    check_random_functions(device)


def array_api(device, rng):
    from array_api import sampled

    sampled.check(device)


_PLANTED = """
KB_KERNEL void planted(KB_GLOBAL float* out) {
    KB_SHARED float tile[32];
    const kb_size i = KB_LOCAL_ID(0);
    tile[i] = i;
    BARRIER;
    out[i + BEYOND] = tile[31 - i];
}
"""


def _plant(device, barrier, beyond):
    kernel = device.compile(
        _PLANTED, language="portable", options=[f"-DBARRIER={barrier}", f"-DBEYOND={beyond}"]
    )
    kernel(kb.zeros(32, device=device), grid=1, block=32)


def sound(device, rng):
    _plant(device, "KB_BARRIER()", 0)


def race(device, rng):
    _plant(device, "", 0)


def uninitialised(device, rng):
    kernel = device.compile(
        _PLANTED.replace("tile[i] = i;", ""), language="portable", options=["-DBARRIER=", "-DBEYOND=0"]
    )
    kernel(kb.zeros(32, device=device), grid=1, block=32)


def overrun(device, rng):
    _plant(device, "KB_BARRIER()", 1)
