import math

import numpy as np
import pytest

import kernelbay as kb
from kernelbay_cpu.threads import spans
from support.processes import json_from

# Each op and dtype compiles for seconds, so the rarer ones are marked slow.

# Long and short rows, wide and narrow columns, and lengths on both sides of every cut.
LAYOUTS = [
    ((1_100_003,), 0),
    ((5, 32_769), 1),
    ((1201, 1039), 1),
    ((50_001, 3), 1),
    ((3001, 47), 1),
    ((1201, 1039), 0),
    ((257, 4099), 0),
    ((400_001, 3), 0),
    ((3, 22_528, 3), 1),
    ((2, 1300, 127), 1),
    ((901, 7, 23), 1),
    ((1, 140_001), 0),
]


def sample(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype.kind == "b":
        return rng.random(shape) < 0.01
    return (rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)).astype(dtype)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("sum", "f4"),
        ("mean", "f8"),
        ("mean", "c8"),
        ("mean", "f2"),
        pytest.param("mean", "u1", marks=pytest.mark.slow),
    ],
)
def test_large_sums_and_means_are_within_a_few_roundings(op, dtype, jit):
    for shape, axis in LAYOUTS:
        x = sample(shape, dtype)
        result, numpys = getattr(kb, op)(x, axis=axis), getattr(np, op)
        exact = numpys(x, axis, np.clongdouble if dtype == "c8" else np.longdouble)
        assert result.dtype == numpys(x.flat[:1]).dtype
        limits = np.finfo(result.dtype)
        allowed = 4 * limits.eps * numpys(np.abs(x), axis, float) + limits.tiny
        assert np.all(np.abs(result - exact) <= allowed), (shape, axis)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("sum", "i1"),
        pytest.param("sum", "?", marks=pytest.mark.slow),
        pytest.param("max", "i8", marks=pytest.mark.slow),
        pytest.param("min", "u1", marks=pytest.mark.slow),
        pytest.param("max", "?", marks=pytest.mark.slow),
        ("max", "c8"),
    ],
)
def test_large_exact_reductions_equal_numpy(op, dtype, jit):
    for shape, axis in LAYOUTS:
        x = sample(shape, dtype)
        np.testing.assert_array_equal(getattr(kb, op)(x, axis=axis), getattr(np, op)(x, axis), strict=True)


@pytest.mark.slow
def test_any_byte_but_zero_counts_as_one_true():
    mask = np.random.default_rng(0).choice(np.array([0, 2, 255], np.uint8), (700, 300))
    for axis in (0, 1):
        np.testing.assert_array_equal(kb.sum(mask.view(bool), axis=axis), np.count_nonzero(mask, axis))


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("max", "f4"), pytest.param("min", "f8", marks=pytest.mark.slow), ("argmax", "f4"), ("sum", "f4")],
)
def test_nan_and_infinities_land_where_numpy_has_them(op, dtype, jit):
    rng = np.random.default_rng(1)
    for shape, axis in LAYOUTS:
        x = rng.integers(-3, 4, shape).astype(dtype)  # exact sums, and many ties
        for odd in (np.inf, -np.inf, np.nan):
            x.flat[[-1, *rng.integers(x.size, size=max(1, x.size // shape[axis] // 4))]] = odd
            with np.errstate(invalid="ignore"):
                expected = getattr(np, op)(x, axis)
            np.testing.assert_array_equal(getattr(kb, op)(x, axis=axis), expected, strict=True)


def test_a_nan_wins_from_every_place_in_a_row_or_column():
    x = np.zeros((431, 431), np.float32)
    np.fill_diagonal(x, np.nan)
    assert np.isnan(kb.max(x, axis=0)).all()
    assert np.isnan(kb.max(x, axis=1)).all()


def test_argmax_finds_a_lone_winner_in_any_chunk():
    for place in (0, 131_071, 131_072, 499_999):
        x = np.full(500_000, -np.inf, np.float32)
        x[place] = -1e30
        assert kb.argmax(x) == place


def test_argmax_of_a_row_in_several_of_the_longest_chunks_finds_the_first_winner():
    x = np.zeros(9_000_001, np.int8)
    for place in x.size - 1, 1 << 20, (1 << 20) - 1:
        x[place] = 1
        assert kb.argmax(x, device="cpu") == place


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(3_000_001,), (1_500_000, 2), (20_000, 130)])
def test_sums_of_one_repeated_value_do_not_drift(shape, dtype, jit):
    for value in np.array([0.1, 1 / 3, 1.7, 1e4 + 0.3], dtype):
        result = kb.sum(np.full(shape, value), axis=0)
        np.testing.assert_allclose(result, float(value) * shape[0], 16 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("length", "compiled"), [(2047, False), (2048, True)])
def test_only_long_rows_of_complex_numbers_are_summed_by_the_kernel(length, compiled, monkeypatch):
    prepared, real = [], spans.compiled
    monkeypatch.setattr(spans, "compiled", lambda *a, **k: prepared.append(a) or real(*a, **k))
    x = np.full((150, length), 0.1 - 1.7j, np.complex64)
    x[-1] *= 2
    np.testing.assert_allclose(kb.sum(x, axis=1), x.sum(1, complex), 16 * np.finfo("f").eps)
    assert bool(prepared) == compiled


def test_results_have_the_same_bits_on_any_number_of_threads(jit):
    x = sample((1500, 2100), "f4")

    def results(threads):
        kb.configure(cpu={"threads": threads, "jit": jit})
        return [
            *(kb.sum(x, axis=axis) for axis in (None, 0, 1)),
            kb.sum(x.reshape(-1, 3), axis=0),
            *(kb.softmax(x, axis=axis) for axis in (0, 1)),
            kb.softmax(x.ravel()),
            kb.batch_norm(x),
            kb.batch_norm(x.reshape(100, 15, -1)),
            kb.dropout(x, seed=1),
        ]

    alone = results(1)
    for threads in (2, 7):
        for result, expected in zip(results(threads), alone, strict=True):
            assert result.tobytes() == expected.tobytes()


def test_tiny_calls_need_neither_numba_nor_a_stored_kernel():
    code = """
        x, where = np.ones((4, 3, 4, 5), np.float32), np.arange(4)
        with kb.use("cpu"):
            for op in (kb.sum, kb.mean, kb.max, kb.min, kb.argmax, kb.softmax, kb.batch_norm, kb.dropout):
                op(x)
            kb.max_pool2d(x, 2), kb.dequantize(kb.quantize(x, 0.1), 0.1), kb.roll(x, 1)
            kb.scatter(x, where, kb.gather(x, where), reduce="add"), kb.concatenate([x, x])
        report("numba" in sys.modules or "llvmlite" in sys.modules)
    """
    assert json_from(code) is False


@pytest.mark.slow
def test_elements_past_two_to_the_31_are_reached():
    shape = (2**16 + 1, 2**15)
    x = np.zeros(math.prod(shape), np.uint8)  # pages that are only read take no memory
    x[-1] = 7
    assert (kb.sum(x), kb.max(x), kb.argmax(x)) == (7, 7, x.size - 1)
    assert kb.max(x.reshape(shape), axis=0)[-1] == 7
    assert kb.gather(x, np.full(200_000, x.size - 1))[-1] == 7
    assert kb.max_pool2d(x.reshape(1, *shape), (shape[0], 2))[0, 0, -1] == 7


@pytest.mark.parametrize("shape", [(255, 5), (256, 2), (300, 16), (300, 17), (40_000, 5)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex64"])
def test_without_the_compiler_many_short_rows_give_numpys_answers(shape, dtype, configure):
    configure(cpu={"jit": False})
    x = np.random.default_rng(0).integers(-3, 100, shape).astype(dtype)
    for name in ("sum", "max", "min"):
        got, want = getattr(kb, name)(x, axis=1, device="cpu"), getattr(np, name)(x, axis=1)
        np.testing.assert_array_equal(got, want, strict=True)
