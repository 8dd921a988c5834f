"""Kernels that take strided operands. They are prepared here directly, so that nothing can copy for them."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay.plugin import ArraySpec, Call, Step
from kernelbay_cpu import devices
from kernelbay_cpu.ops import formulas, reductions, strides
from kernelbay_cpu.ops.table import KERNELS
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads import spans

LENGTHS = [1, 2, 3, 7, 8, 31, 63, 64, 65, 127, 129, 200, 1030, 4099, 17_001]


@pytest.fixture(params=["compiled", "in one call", "in pieces"])
def run(request, monkeypatch):
    """Return `run(op, *inputs, out, **options)`, which takes that route at any size."""
    compiled, walks = request.param == "compiled", []
    runtime = CpuRuntime(devices.describe(), devices.capabilities(), {"threads": 3, "jit": compiled})
    if request.param != "in one call":
        monkeypatch.setattr(formulas, "COMPILED_FROM_BYTES", 0)
        monkeypatch.setattr("kernelbay_cpu.ops.elementwise.LEAST_PIECE_BYTES", 1 << 14)
        monkeypatch.setattr("kernelbay_cpu.ops.fused._TILE", 1 << 10)
        monkeypatch.setattr("kernelbay_cpu.ops.fused._COMPILED_FROM", 0)
        monkeypatch.setattr(reductions, "_TILE", 1 << 12)
        monkeypatch.setattr(reductions, "_OTHERS_COMPILED_FROM", 1 << 12)
    real = spans.compiled
    monkeypatch.setattr(spans, "compiled", lambda *a, **k: walks.append(a) or real(*a, **k))

    def launch(op, *operands, **options):
        *inputs, result = (ArraySpec(x.shape, x.dtype) for x in operands)
        steps = tuple(tuple(step // x.itemsize for step in x.strides) for x in operands)
        call = Call(op, tuple(inputs), (result,), options, strides=steps)
        assert KERNELS[op].takes_strides(call)
        KERNELS[op].prepare(runtime, call)(None, *operands)
        return operands[-1]

    yield launch
    runtime.close()
    assert bool(walks) == compiled


def random_shape(rng, most=60_000):
    while np.prod(shape := rng.choice(LENGTHS, rng.integers(1, 5)).tolist()) > most:
        pass
    return tuple(shape)


def random_view(rng, shape, dtype, *, broadcast=False):
    """Return a view of this shape, sliced, reversed or transposed at random, and the array behind it."""
    own = [1 if broadcast and rng.random() < 0.25 else length for length in shape]
    steps = rng.choice([1, 1, 1, 1, 1, -1, 2, -3, 3, 4], len(shape))
    margins = rng.integers(0, 2, len(shape)) * rng.integers(0, 2)
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    base = rng.integers(-50, 50, (own * abs(steps) + 2 * margins)[order], np.int8).astype(dtype)
    view = base.transpose(np.argsort(order))[tuple(slice(m, -m or None) for m in margins)]
    view = view[tuple(slice(None, None, step) for step in steps)]
    return np.broadcast_to(view, shape) if broadcast and rng.random() < 0.5 else view, base


def check(rng, run, op, meaning, dtypes, **options):
    """Compare with NumPy on contiguous copies, and see that nothing around the result is written."""
    shape = random_shape(rng)
    inputs = [random_view(rng, shape, dtype, broadcast=True)[0] for dtype in dtypes[:-1]]
    out, base = random_view(rng, shape, dtypes[-1])
    inputs[0] = np.broadcast_to(inputs[0], shape)
    if dtypes[-2] == dtypes[-1] and rng.random() < 0.3:
        inputs[-1] = out
    expected, before, old = meaning(*[x.copy() for x in inputs]), base.copy(), out.copy()
    np.testing.assert_array_equal(run(op, *inputs, out, **options), expected, strict=True)
    out[...] = old
    np.testing.assert_array_equal(base, before)


@pytest.mark.parametrize(
    ("op", "meaning", "dtypes"),
    [
        ("subtract", np.subtract, "fff"),
        ("negative", np.negative, "ff"),
        ("negative", np.negative, "dd"),
        ("less", np.less, "dd?"),
        ("where", np.where, "?hhh"),
        ("astype", np.float32, "Bf"),
    ],
)
def test_elementwise_ops_read_and_write_any_strides_in_place(op, meaning, dtypes, run):
    rng = np.random.default_rng(0)
    for _ in range(120):
        check(rng, run, op, meaning, dtypes)


def test_a_formula_reads_and_writes_any_strides_in_place(run):
    rng, single = np.random.default_rng(1), np.dtype("f")
    steps = (
        Step("constant", (), single, np.float32(0.1).tobytes()),
        Step("multiply", (0, 2), single),
        Step("add", (3, 1), single),
    )
    for _ in range(120):
        check(rng, run, "fused", lambda a, b: a * np.float32(0.1) + b, "fff", steps=steps)


@pytest.mark.parametrize(("dtype", "step"), [("f", 4), ("d", 8)])
def test_negation_is_right_at_the_strides_that_numpy_gets_wrong(dtype, step, run):
    x, out = np.arange(100 * step, dtype=dtype)[::step], np.empty(200, dtype)[::2]
    np.testing.assert_array_equal(run("negative", x, out), -x.copy())
    steps = (Step("negative", (0,), x.dtype),)
    np.testing.assert_array_equal(run("fused", x, out[::-1], steps=steps), -x.copy())


@pytest.mark.parametrize("op", ["isnan", "isinf", "isfinite", "signbit"])
def test_floats_are_classified_into_a_view_which_numpy_gets_wrong(op, configure):
    configure(cpu={"jit": False})
    x = np.resize(np.float32([1, np.nan, -np.inf, -2, 0]), 100)
    for function in getattr(kb, op), kb.fuse(lambda x: getattr(np, op)(x)):
        mask = kb.zeros(200, dtype=bool, device="cpu")
        function(x, out=mask[::2])
        np.testing.assert_array_equal(mask.numpy()[::2], getattr(np, op)(x))
        assert not mask.numpy()[1::2].any()


def test_windows_that_overlap_are_read_right(run):
    line = np.arange(40_000, dtype="f")
    for width, step in [(3, 1), (70, 2), (4099, 1), (8195, 2)]:
        windows = np.lib.stride_tricks.sliding_window_view(line, width)[:4100:683, ::step]
        np.testing.assert_array_equal(run("negative", windows, np.empty(windows.shape, "f")), -windows.copy())


@pytest.mark.parametrize(("op", "dtype"), [("sum", "f"), ("mean", "F"), ("max", "f"), ("argmax", "f")])
def test_reductions_read_any_strides_in_place(op, dtype, run):
    rng = np.random.default_rng(2)
    for _ in range(150):
        shape = tuple(rng.permutation((*random_shape(rng), 1, 1)[:3]).tolist())
        x, _ = random_view(rng, shape, dtype, broadcast=True)
        x = np.broadcast_to(x, shape)
        expected = getattr(np, op)(x.copy(), axis=1)  # sums of small integers are exact in any order
        np.testing.assert_allclose(
            run(op, x, np.empty_like(expected, order="C")), expected, 2e-7, strict=True
        )


def test_sums_of_transposed_and_reversed_arrays_do_not_drift(run):
    columns = np.full((200_000, 3), 0.1, "f")
    for x in (columns.T[..., None], columns.T[:, ::-1, None], columns[None, :, ::2], columns[None, :, :2]):
        result = run("sum", x, np.empty(x.size // 200_000, "f"))
        np.testing.assert_allclose(result, 20_000, 16 * np.finfo("f").eps)


def test_a_reduction_leaves_a_strided_result_to_the_core():
    specs = (ArraySpec((4, 5, 1), np.dtype("f")),), (ArraySpec((4,), np.dtype("f")),)
    assert not KERNELS["sum"].takes_strides(Call("sum", *specs, strides=((5, 1, 1), (2,))))


def test_rows_that_are_contiguous_need_no_buffer_and_share_a_loop_with_whole_arrays():
    tiles = strides.tiling((1498, 1498), [(1500, 1), (0, 1), (1, 0), (-1500, 1)], [4] * 4)
    assert [(each.buffered, each.single) for each in tiles.operands] == [
        *[(False, False)] * 2,
        (False, True),
        (False, False),
    ]
