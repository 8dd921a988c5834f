import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import threadpoolctl

import kernelbay as kb
from kernelbay.plugin import ArraySpec, Call
from kernelbay_cpu.ops import matmul
from kernelbay_cpu.threads import accelerate, blas
from kernelbay_cpu.threads.pool import Pool

SHAPES = [
    ((301, 257), (257, 403)),
    ((1, 900), (900, 2001)),
    ((2001, 900), (900,)),
    ((5, 130, 140), (140, 150)),
    ((130, 140), (5, 140, 150)),
    ((2, 1, 131, 141), (1, 1, 141, 500)),
    ((7, 1, 40, 33), (1, 19, 33, 50)),
    ((9000, 3, 4), (9000, 4, 2)),
    ((2, 37, 9001), (2, 9001, 41)),
    ((1500, 1), (1, 1100)),
    ((3, 1001, 70), (3, 70, 90)),
]


def blas_threads():
    return [x["num_threads"] for x in threadpoolctl.threadpool_info() if "numpy" in x["filepath"]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_large_products_match_double_precision(dtype):
    rng = np.random.default_rng(0)
    for shapes in SHAPES:
        a, b = (rng.normal(size=shape) * (1 + 2j if dtype == "complex64" else 1) for shape in shapes)
        a, b = (x.astype(dtype) for x in (a, b))
        wide = [x.astype(np.promote_types(dtype, np.float64)) for x in (a, b)]
        allowed = 16 * np.finfo(dtype).eps * np.matmul(*map(np.abs, wide)) + np.finfo(dtype).tiny
        assert np.all(np.abs(kb.matmul(a, b) - np.matmul(*wide)) <= allowed), shapes


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("bits", [3, 14, 64])
def test_integer_products_wrap_exactly_as_numpy_does(dtype, bits):
    rng = np.random.default_rng(bits)
    for shapes in [((130, 150), (150, 170)), ((3, 1, 40, 50), (4, 50, 60)), ((700, 900), (900,))]:
        a, b = (rng.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape) for shape in shapes)
        a, b = (x % 13 == 1 if dtype == "bool" else x.astype(dtype) for x in (a, b))
        np.testing.assert_array_equal(kb.matmul(a, b), a @ b, strict=True)


def laid_out(values, layout):
    """Return equal values that lie in memory in another way."""
    if "transposed" in layout:
        return laid_out(values.swapaxes(-1, -2), layout.replace("transposed", "")).swapaxes(-1, -2)
    *batch, rows, columns = values.shape
    spare, step = 3 * ("sliced" in layout), 2 if "stepped" in layout else 1
    view = np.zeros((*batch, rows + spare, columns * step + spare), values.dtype)[..., spare:, spare::step]
    view = view[::-1] if "reversed" in layout else view
    view[...] = values
    return view


def strided_call(*operands):
    a, b, out = (ArraySpec(x.shape, x.dtype) for x in operands)
    strides = tuple(tuple(step // x.itemsize for step in x.strides) for x in operands)
    return Call("matmul", (a, b), (out,), {"batch": out.shape[:-2]}, strides=strides)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128", "int32"])
def test_transposed_and_sliced_matrices_are_multiplied_where_they_are(dtype):
    rng, layouts = np.random.default_rng(4), ["", "transposed", "sliced", "transposed sliced reversed"]
    runtime = SimpleNamespace(pool=Pool(3), capabilities=kb.device("cpu").capabilities)
    sizes = [(5, 6, 7), (1, 700, 500), (500, 700, 1), (210, 70, 90), (9, 1, 8), (5, 4500, 6), (1030, 50, 6)]
    for (m, k, n), batch in itertools.product(sizes, [(1, 1), (3, 1), (3, 3)]):
        a, b = rng.integers(-2, 3, (batch[0], m, k)), rng.integers(-2, 3, (batch[1], k, n))
        expected = a.astype(float) @ b
        for chosen in rng.choice(layouts, (4, 3)):
            values = a.astype(dtype), b.astype(dtype), np.ones(expected.shape, dtype)
            operands = list(map(laid_out, values, chosen))
            call = strided_call(*operands)
            assert matmul.takes_strides(call)
            matmul.prepare(runtime, call)(None, *operands)
            np.testing.assert_array_equal(operands[2], expected, f"{m, k, n} {batch} {chosen}")
    runtime.pool.close()


@pytest.mark.parametrize("wrap", [np.asarray, kb.asarray])
def test_a_product_of_views_gets_the_views_themselves(wrap, monkeypatch):
    seen, multiply = [], matmul.multiply
    monkeypatch.setattr(
        matmul, "multiply", lambda a, b, out: (seen.append((a.strides, b.strides)), multiply(a, b, out))
    )
    x = np.random.default_rng(5).integers(-9, 9, (300, 400)).astype(np.float32)
    whole = wrap(x)
    np.testing.assert_array_equal(np.asarray(kb.matmul(whole.T, whole[:, 7:250])), x.T @ x[:, 7:250])
    assert set(seen) == {((4, 1600), (1600, 4))}


@pytest.fixture
def blas_calls(monkeypatch):
    """Return a function that multiplies on three threads, and gives the operands of each piece."""
    pieces, multiply = [], matmul.multiply
    runtime = SimpleNamespace(pool=Pool(3), capabilities=kb.device("cpu").capabilities)
    monkeypatch.setattr(matmul, "multiply", lambda a, b, out: (pieces.append((a, b)), multiply(a, b, out)))

    def run(a, b):
        pieces.clear()
        results = [laid_out(np.ones((len(a), b.shape[1]), a.dtype), layout) for layout in ("", "sliced")]
        for out in results:
            matmul.prepare(runtime, strided_call(a, b, out))(None, a, b, out)
        np.testing.assert_array_equal(*results)
        wide = [x.astype(np.promote_types(x.dtype, np.float64)) for x in (a, b)]
        allowed = 16 * np.finfo(a.dtype).eps * np.matmul(*map(np.abs, wide))
        assert np.all(np.abs(results[0] - np.matmul(*wide)) <= allowed)
        return pieces[: len(pieces) // 2]

    yield run
    runtime.pool.close()


def normal(shape, dtype):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_threads_share_a_long_sum_with_a_small_result(dtype, blas_calls):
    tall, vector = normal((100_001, 15), dtype), normal((800_003, 1), dtype)
    for a, b in (tall.T, tall), (tall.T, vector[:100_001]), (vector.T, vector), (tall.T, tall[:, 2:9]):
        pieces = blas_calls(a, b)
        assert len(pieces) == 3
        assert sum(len(right) for _, right in pieces) == len(b)


@pytest.mark.parametrize(("k", "shared"), [(3071, False), (3072, True)])
def test_a_sum_too_short_for_each_thread_is_left_whole(k, shared, blas_calls):
    pieces = blas_calls(normal((60, k), "float64"), normal((k, 70), "float64"))
    assert [len(right) for _, right in pieces] == [k // 3 if shared else k] * 3


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(("k", "mirrored"), [(255, False), (256, True)])
def test_a_matrix_times_its_own_transpose_computes_one_triangle(k, mirrored, dtype, blas_calls):
    def results(a, b):
        return sum(len(left) * right.shape[1] for left, right in blas_calls(a, b))

    both = normal((2, 301, k), dtype)
    for x in both[0], both[0].T.copy().T:
        assert (results(x, x.T) < 0.7 * 301**2) == mirrored
    assert results(both[0], both[1].T) == 301**2


@pytest.mark.parametrize("position", range(3))
def test_a_matrix_that_blas_cannot_read_is_left_to_be_copied(position):
    square = np.ones((6, 6))
    for odd in (
        laid_out(square, "stepped"),
        laid_out(square, "reversed"),
        np.broadcast_to(square[0], (6, 6)),
    ):
        assert not matmul.takes_strides(strided_call(*[odd if n == position else square for n in range(3)]))


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_a_long_sum_does_not_drift(m, n):
    k, eps = 3_000_001, np.finfo(np.float32).eps
    a, b = np.random.default_rng(3).random((m, k), np.float32), np.ones((k, n), np.float32)
    np.testing.assert_allclose(kb.matmul(a, b), a.astype(float) @ b, 16 * eps)
    a.fill(0.1)  # equal terms all round one way
    np.testing.assert_allclose(kb.matmul(a, b), k * float(a[0, 0]), 16 * eps)


def test_the_error_of_a_wide_product_stops_growing_with_its_length():
    def error(k):
        result = kb.matmul(np.full((20, k), 0.1, np.float32), np.ones((k, 20), np.float32))
        return np.abs(result / (k * np.float64(np.float32(0.1))) - 1).max()

    assert error(100 * 4096) <= error(4096) + 2 * np.finfo(np.float32).eps


@pytest.mark.parametrize("side", [9, 15, 20, 31, 40])
def test_a_wide_product_rounds_no_worse_than_a_running_sum_of_1024_terms(side):
    term = np.float32(0.1)
    running = np.abs(np.full(1024, term).cumsum() / (np.arange(1, 1025) * np.float64(term)) - 1).max()
    for k in (2000, 4096, 9000, 100 * 4096):
        result = kb.matmul(np.full((side, k), term), np.ones((k, side), np.float32))
        np.testing.assert_allclose(result, k * np.float64(term), running + 2 * np.finfo(np.float32).eps)


def test_nan_and_infinity_reach_only_their_rows_and_columns():
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 301, 301)).astype(np.float32)
    a[300, 5], b[7, 0], b[9, 300] = np.nan, np.inf, -np.inf
    with np.errstate(all="ignore"):
        expected = a.astype(float) @ b
    np.testing.assert_allclose(kb.matmul(a, b), expected, 0, 1e-3)


def test_blas_has_one_thread_inside_and_the_users_count_afterwards():
    seen, pool = [], Pool(2)
    with threadpoolctl.threadpool_limits(3, "blas"):
        blas.run(pool, lambda _: seen.extend(blas_threads()), range(4))
        assert set(seen) == {1}
        assert blas_threads() == [3]
        with pytest.raises(ZeroDivisionError):
            blas.run(pool, lambda piece: 1 / piece, [1, 0])
        assert blas_threads() == [3]
    pool.close()


@pytest.fixture
def on_accelerate(monkeypatch):
    """Make NumPy seem built on Accelerate, which has the functions that the test adds to this library."""
    library = SimpleNamespace()
    monkeypatch.setattr(
        np, "show_config", lambda mode: {"Build Dependencies": {"blas": {"name": "accelerate"}}}
    )
    monkeypatch.setattr(accelerate, "ctypes", SimpleNamespace(CDLL=lambda path: library))
    monkeypatch.setattr(blas, "_libraries", blas._libraries.__wrapped__)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    return library


def test_accelerate_has_one_thread_inside_each_piece_and_its_own_choice_afterwards(on_accelerate):
    models, seen, pool, together = {}, [], Pool(2), threading.Barrier(2, timeout=60)
    on_accelerate.BLASGetThreading = lambda: models.get(threading.get_ident(), 0)
    on_accelerate.BLASSetThreading = lambda model: models.update({threading.get_ident(): model})
    blas.run(pool, lambda _: (together.wait(), seen.append(on_accelerate.BLASGetThreading())), range(2))
    pool.close()
    assert (seen, list(models.values())) == ([1, 1], [0, 0])


@pytest.mark.parametrize(("variable", "uses_pool"), [("", False), ("1", True)])
def test_an_accelerate_that_cannot_be_limited_is_left_the_cores(
    variable, uses_pool, on_accelerate, monkeypatch
):
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", variable)
    by_pool, by_caller = [], []
    blas.run(SimpleNamespace(run=lambda task, pieces: by_pool.extend(pieces)), by_caller.append, [1, 2])
    assert (by_pool if uses_pool else by_caller) == by_pool + by_caller == [1, 2]


def test_many_calling_threads_agree_and_leave_blas_as_it_was():
    a = np.random.default_rng(2).normal(size=(200, 200)).astype(np.complex64)
    before, expected = blas_threads(), kb.matmul(a, a)
    with ThreadPoolExecutor(6) as callers:
        for result in callers.map(lambda _: kb.matmul(a, a, device="cpu"), range(60)):
            np.testing.assert_array_equal(result, expected)
        assert blas_threads() == before
        with threadpoolctl.threadpool_limits(5, "blas"):  # no caller has kept control of the count
            assert blas_threads() == [5]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_product_gets_the_users_count():
    children = []

    def fork(_):
        children.append(os.fork())
        if not children[0]:
            os._exit(blas_threads() != [3])

    with threadpoolctl.threadpool_limits(3, "blas"):
        blas.run(Pool(1), fork, [0])
    assert os.waitpid(children[0], 0)[1] == 0
