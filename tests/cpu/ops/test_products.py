import math

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay._base.context import scope, within
from kernelbay._ops.products import MATMUL
from kernelbay._tools import warming
from kernelbay_cpu.background import jobs, launch
from kernelbay_cpu.compiler.source import Variant
from kernelbay_cpu.ops.products import choice, packed, thin

EPS = np.finfo(np.float32).eps


@pytest.fixture(autouse=True)
def planned(on_the_cpu, monkeypatch):
    """Calls reach the CPU as automatic ones do, and get the kernels on any processor. Lists their plans."""
    sizes = []

    def listing(name, plan):
        return lambda pool, size, *rest: (sizes.append((name, size)), plan(pool, size, *rest))[1]

    monkeypatch.setattr(choice, "has_registers", lambda runtime: True)
    monkeypatch.setattr(packed, "plan", listing("packed", packed.plan))
    monkeypatch.setattr(thin, "plan", listing("thin", thin.plan))
    token = scope.set(within("cpu", named=False))
    yield sizes
    scope.reset(token)


def check(rng, left, right, dtype=np.float32, **options):
    a, b = rng.standard_normal(left, dtype), rng.standard_normal(right, dtype)
    expected = a.astype(float) @ b
    result = kb.matmul(a, b, out=np.full(expected.shape, np.nan, dtype), **options)
    assert np.all(np.abs(result - expected) <= 16 * EPS * (np.abs(a) @ np.abs(b))), (left, right)


@pytest.mark.parametrize("small_tasks", [False, True])
def test_random_products_match_double_precision(small_tasks, planned, monkeypatch, fenced_scratch):
    if small_tasks:
        monkeypatch.setattr(packed, "_MOST_TILES", 5)
        monkeypatch.setattr(packed, "_MOST_PANELS", 2)
    rng, batches = np.random.default_rng(0), [((), ()), ((3,), ()), ((), (3,)), ((2, 2), (2, 2))]
    for turn in range(60):
        m, n = int(rng.integers(48, 130)), int(rng.integers(24, rng.choice([100, 500])))
        k, (left, right) = (
            (1 << 18) // (m * n) + int(rng.integers(1, rng.choice([9, 600]))),
            batches[turn % 4],
        )
        check(rng, (*left, m, k), (*right, k, n))
    assert len(planned) == 60


def test_a_matrix_times_a_column_matches_double_precision_with_any_remainder(planned):
    rng = np.random.default_rng(1)
    for k in range(128, 162):
        check(rng, (2000 + k, k), (k,))
    assert len(planned) == 34


def view(rng, shape, dtype, turned):
    """Return random matrices that are a slice of larger ones, as an Array's view and as NumPy's."""
    *batch, rows, columns = shape
    rows, columns = (columns, rows) if turned else (rows, columns)
    whole = rng.standard_normal((*batch, rows + 1, columns + 3), dtype)
    views = [x[..., 1:, 2:-1] for x in (kb.asarray(whole), whole)]
    return [x.mT for x in views] if turned else views


def check_views(rng, left, right, dtype=np.float32, turned=(False, False)):
    (a, host_a), (b, host_b) = map(view, (rng, rng), (left, right), (dtype, dtype), turned)
    expected = host_a.astype(float) @ host_b
    out, _ = view(rng, expected.shape, dtype, False)
    kb.matmul(a, b, out=out)
    error = np.abs(out.numpy() - expected)
    assert np.all(error <= 16 * np.finfo(dtype).eps * (np.abs(host_a) @ np.abs(host_b))), (left, right)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("turned", [False, True])
def test_a_few_rows_times_a_large_view_match_double_precision(turned, dtype, planned):
    rng, batches = np.random.default_rng(7), [((), ()), ((2,), ()), ((), (2,)), ((2, 1), (1, 2))]
    for m in (*range(1, 14), 31, 32):
        k = int(rng.integers(32, rng.choice([70, 2000])))
        n, (left, right) = (1 << 16) // k + int(rng.integers(1, 70)), batches[m % 4]
        check_views(rng, (*left, m, k), (*right, k, n), dtype, (False, turned))
    assert [(name, size.b.down == 1) for name, size in planned] == [("thin", turned)] * 15


@pytest.mark.parametrize("k", [4096, 4097, 13_001])
def test_long_sums_of_a_few_rows_or_columns_match_double_precision(k, planned):
    rng = np.random.default_rng(8)
    check_views(rng, (2, 7, k), (2, k, 70))
    check(rng, (k,), (k, 33))
    tall, column = rng.standard_normal((k, 50), np.float32), rng.standard_normal(k, np.float32)
    result = kb.asarray(tall).T @ kb.asarray(column)
    np.testing.assert_allclose(result.numpy(), tall.T.astype(float) @ column, 0, 1e-3)
    assert [name for name, _ in planned] == ["thin"] * 3


def test_a_large_view_times_a_few_contiguous_columns_matches_double_precision(planned):
    check_views(np.random.default_rng(9), (2, 701, 101), (2, 101, 9), turned=(False, True))
    assert [(name, size.m) for name, size in planned] == [("thin", 9)]


@pytest.mark.parametrize("turned", [False, True])
def test_random_views_are_packed_where_they_are(turned, planned, fenced_scratch):
    rng = np.random.default_rng(10)
    for k in (8, 9, 15, 17, 64, 255, 257, 601):
        m, n = int(rng.integers(33, 70)) + (1 << 18) // (24 * k), int(rng.integers(24, 150))
        check_views(rng, (2, 1, m, k), (1, 2, k, n), turned=(False, turned))
    assert [(name, size.b.down == 1) for name, size in planned] == [("packed", turned)] * 8


def test_the_heads_of_attention_need_no_copies(planned):
    x = np.random.default_rng(11).integers(-3, 4, (2, 40, 6, 32)).astype(np.float32)
    ours, theirs = kb.asarray(x).transpose(0, 2, 1, 3), x.transpose(0, 2, 1, 3)
    np.testing.assert_array_equal((ours @ ours.mT).numpy(), theirs @ theirs.mT)
    assert [(name, size.a.down, size.b.across) for name, size in planned] == [("packed", 192, 192)]


@pytest.mark.parametrize(
    ("left", "right", "kernel"),
    [
        ((64, 64), (64, 64), None),
        ((64, 65), (65, 64), "packed"),
        ((23, 600), (600, 24), None),
        ((24, 600), (600, 24), "packed"),
        ((48, 300), (300, 23), None),
        ((48, 4096), (4096, 24), "packed"),
        ((48, 4097), (4097, 24), None),
        ((600, 1), (1, 600), None),
        ((600, 2), (2, 600), "packed"),
        ((32, 256), (256, 256), "thin"),
        ((33, 256), (256, 256), "packed"),
        ((3, 11, 256), (256, 256), "packed"),
        ((256,), (256, 255), None),
        ((3000, 31), (31,), None),
        ((3000, 32), (32,), "thin"),
        ((3000,), (3000, 31), None),
        ((9, 8192), (8192,), "thin"),
        ((9, 8193), (8193,), None),
        ((2, 3000, 128), (2, 128, 1), "thin"),
        ((40, 64, 64), (40, 64, 64), None),
        ((2, 1, 70, 70), (1, 3, 70, 70), "packed"),
    ],
)
def test_only_the_shapes_that_gain_are_compiled(left, right, kernel, planned):
    check(np.random.default_rng(2), left, right)
    assert [name for name, _ in planned] == ([kernel] if kernel else [])


def test_a_named_device_and_large_matrices_of_float64_stay_with_blas(planned):
    check(np.random.default_rng(3), (200, 200), (200, 200), device="cpu")
    check(np.random.default_rng(3), (2, 300), (300, 300), device="cpu")
    check(np.random.default_rng(3), (200, 200), (200, 200), np.float64)
    assert not planned


def test_the_array_api_gets_the_kernels_on_a_named_device(planned):
    with kb.use("cpu"):
        a, b = xp.ones((2, 300), dtype=xp.float32), xp.ones((300, 300), dtype=xp.float32)
        assert np.all((a @ b).numpy() == 300)
        assert not planned
        assert np.all(xp.matmul(a, b).numpy() == 300)
    assert planned


@pytest.mark.parametrize(("m", "k", "n"), [(501, 777, 1), (501, 777, 203), (9, 777, 503), (2, 9001, 203)])
def test_the_bits_do_not_depend_on_the_threads(m, k, n, planned):
    rng, results = np.random.default_rng(4), set()
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    for threads in (1, 2, 7):
        kb.configure(cpu={"threads": threads})
        results.add(kb.matmul(a, b).tobytes())
    assert (len(results), len(planned)) == (1, 3)


@pytest.mark.parametrize("n", [1, 37])
def test_nan_and_infinity_reach_only_their_rows_and_columns(n, planned):
    rng = np.random.default_rng(5)
    a, b = rng.random((1001, 301), np.float32), rng.random((301, n), np.float32)
    a[1000, 5], a[3, 280], a[7, 300] = np.nan, np.inf, -np.inf
    b[280, 25:26] = np.inf
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(kb.matmul(a, b), a.astype(float) @ b, 1e-5)
    assert planned


@pytest.mark.parametrize(("n", "terms"), [(1, 4096 // 8), (24, 256)])
def test_equal_terms_drift_little_further_than_one_part_of_their_sum(n, terms, planned):
    term = np.float32(0.1)
    running = np.abs(np.full(terms, term).cumsum() / (np.arange(1, terms + 1) * np.float64(term)) - 1).max()
    result = kb.matmul(np.full((70, 4096), term), np.ones((4096, n), np.float32))
    np.testing.assert_allclose(result, 4096 * np.float64(term), running + 4 * EPS)
    assert planned


def test_blas_stands_in_and_one_large_product_asks_for_no_compile(configure, monkeypatch):
    submitted, rng = [], np.random.default_rng(6)
    monkeypatch.setattr(Variant, "load", lambda self: None)
    monkeypatch.setattr(Variant, "compile", None)
    monkeypatch.setattr(jobs, "submit", lambda variant: (submitted.append(variant.name), "queued")[1])
    monkeypatch.setattr(launch, "_POLL_SECONDS", 0)
    monkeypatch.setitem(launch._PATIENCE, "queued", math.inf)
    configure(compile="auto")
    for load_seconds in (math.inf, 0):
        monkeypatch.setattr(launch, "_LOAD_SECONDS", load_seconds)
        with kb.profile() as profile:
            check(rng, (400, 400), (400, 400))
        assert [event.route for event in profile.events if event.name == "matmul"] == ["stand-in"]
        assert any("matmul" in name for name in submitted) == (load_seconds == 0)


def test_warming_compiles_the_kernel(planned):
    assert warming.warm(kb.device("cpu"), [MATMUL], [np.dtype("f")]) == (1, [])
    assert planned
