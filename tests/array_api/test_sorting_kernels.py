"""Each way in which the CPU and the portable kernels sort and search, bit for bit."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay_array_api._sorting import host, ops
from kernelbay_array_api._sorting.lines import Sorter
from portable.variants import VARIANTS, variant
from support.array_api import REAL, assert_same, computed, dtypes, random_values, rounds

EVERY = ["bool", "float16", *REAL]
LONG = 3 * 2**16 + 5


@pytest.fixture
def cpu():
    """Three threads on any machine, so that one part of a line has none to merge with."""
    kb.configure(cpu={"threads": 3})
    yield kb.device("cpu")
    kb.configure(cpu=None)


def stable_order(x, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.lexsort((-ranks if descending else ranks, np.isnan(x)))


def check_sorts(x, device, descending):
    order = stable_order(x, descending)
    assert_same(computed("argsort", x, descending=descending, device=device), order)
    values = computed("sort", x, descending=descending, device=device)
    assert values.tobytes() == np.take_along_axis(x, order, -1).tobytes()


def odd_values(rng, shape, dtype):
    """Floats have zeros of both signs, and NaNs of both signs with different payloads."""
    x = random_values(rng, shape, dtype, special=True)
    if x.dtype.kind == "f":
        bits, nans = x.view(f"u{x.itemsize}"), np.isnan(x)
        bits[nans] |= rng.choice(np.array([0, 1, 2, 1 << 8 * x.itemsize - 1], bits.dtype), nans.sum())
    return x


@pytest.mark.parametrize("dtype", dtypes(EVERY, "float32"))
@pytest.mark.parametrize(
    "shape", [(LONG,), (2, 2**17), (1100, 16), (1000, 17), (600, 32), (4100, 33)], ids=str
)
def test_the_cpu_sorts_long_lines_and_short_ones(cpu, dtype, shape):
    rng = next(rounds())
    for descending in False, True:
        check_sorts(odd_values(rng, shape, dtype), cpu, descending)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_cpu_cuts_a_long_line_into_a_part_for_each_thread_that_it_may_use(
    configure, monkeypatch, threads
):
    configure(cpu={"threads": threads})
    parts = []
    monkeypatch.setattr(Sorter, "sort", lambda *args: parts.append(args[-1].parts))
    computed("sort", np.zeros(LONG, np.float32), device=kb.device("cpu"))
    assert parts == [threads]


@pytest.mark.parametrize("dtype", dtypes(["float32", "int32"], "float32"))
@pytest.mark.parametrize("size", [256, 257, 1024, 1025, 2**14, 2**14 + 1])
def test_the_cpu_gives_the_same_on_both_sides_of_each_size_at_which_numpy_hands_over(cpu, size, dtype):
    rng = next(rounds())
    for descending in False, True:
        check_sorts(odd_values(rng, size, dtype), cpu, descending)


@pytest.mark.parametrize("shape", [(LONG,), (400, 50)], ids=str)
def test_the_cpu_takes_lines_that_are_in_order_either_way_or_nearly(cpu, shape):
    x = odd_values(next(rounds()), shape, "float32").round(1)
    rising = np.take_along_axis(x, stable_order(x, False), -1)
    falling = np.take_along_axis(x, stable_order(x, True), -1)
    for line in rising, falling, rising[..., ::-1], np.zeros_like(x):
        check_sorts(line, cpu, descending=False)
    check_sorts(falling, cpu, descending=True)
    rotated = np.roll(np.arange(x.size, dtype=np.float32), -(-x.size // 3)).reshape(shape)
    check_sorts(rotated, cpu, descending=False)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", dtypes(EVERY, "int8"))
@pytest.mark.parametrize("shape", [(LONG,), (70, 300)], ids=str)
def test_the_cpu_counts_keys_of_a_small_range(cpu, dtype, shape):
    rng = next(rounds())
    check_sorts(random_values(rng, shape, dtype, low=-100, high=100), cpu, descending=len(shape) == 1)


@pytest.mark.slow
def test_the_cpu_narrows_the_keys_of_whole_floats_of_small_integers_and_of_bytes(cpu):
    rng = next(rounds())
    check_sorts(rng.integers(-3, 4, LONG).astype(np.float32), cpu, descending=True)
    check_sorts(random_values(rng, (70, 300), "int32", low=-100, high=100), cpu, descending=False)
    check_sorts(random_values(rng, (400, 50), "int8"), cpu, descending=True)
    check_sorts(random_values(rng, (400, 50), "int8") & -4, cpu, descending=False)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(LONG,), (3, 7000)], ids=str)
@pytest.mark.parametrize(("cluster", "by_halves"), [(4, False), (5000, True)])
def test_the_cpu_orders_keys_that_differ_only_in_the_bits_it_drops(
    cpu, monkeypatch, shape, cluster, by_halves
):
    check_sorts(odd_values(next(rounds()), shape, "int64"), cpu, descending=True)
    calls, original = [], Sorter._sort_by_halves
    monkeypatch.setattr(Sorter, "_sort_by_halves", lambda *args: calls.append(original(*args)))
    rng = next(rounds())
    centres = random_values(rng, shape[-1] // cluster, "int64") // 2
    x = rng.choice(centres, shape) + rng.integers(0, 500, shape)
    x[..., :2] = -(2**63), 2**63 - 1
    check_sorts(x, cpu, descending=False)
    assert bool(calls) == by_halves


def test_any_byte_but_zero_sorts_as_true(device):
    for size in 10, 2000:
        raw = next(rounds()).choice(np.uint8([0, 1, 2, 255]), size)
        assert_same(computed("argsort", raw.view(bool), device=device), np.argsort(raw != 0, kind="stable"))


@pytest.mark.parametrize("dtype", EVERY)
def test_the_host_version_gives_the_bits_of_the_kernels(dtype):
    x = odd_values(next(rounds()), (3, 400), dtype)
    for descending in False, True:
        call, order = ops.SORT.signature(x, descending=descending), stable_order(x, descending)
        assert_same(host.argsort(call, x), order)
        assert host.sort(call, x).tobytes() == np.take_along_axis(x, order, -1).tobytes()


@pytest.mark.parametrize("dtype", dtypes(EVERY, "float32"))
def test_the_cpu_searches_tables_of_any_length(cpu, dtype):
    rng = next(rounds())
    for length, count in (1, 257), (2, 256), (16, 1000), (17, 1000), (1000, 50_001):
        table = np.sort(odd_values(rng, length, dtype))
        values = np.where(rng.random(count) < 0.5, rng.choice(table, count), odd_values(rng, count, dtype))
        for side in "left", "right":
            found = computed("searchsorted", table, values, side=side, device=cpu)
            assert_same(found, np.searchsorted(table, values, side))
        assert_same(computed("isin", values, table, device=cpu), np.isin(values, table))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", dtypes(REAL[:8], "int8", "int32"))
def test_isin_looks_up_integers_of_a_small_range_on_the_cpu(cpu, dtype):
    rng = next(rounds())
    table = random_values(rng, 60, dtype, low=-128, high=127)
    values = np.concatenate(
        [random_values(rng, 900, dtype, low=-200, high=200), random_values(rng, 99, dtype)]
    )
    for invert in False, True:
        found = computed("isin", values, table, invert=invert, device=cpu)
        assert_same(found, np.isin(values, table, invert=invert))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "first"),
    [("wide", "kb_sort_runs"), ("usual-gpu", "kb_sort_tiles"), ("no-shared-memory", "kb_sort_runs")],
)
def test_the_portable_sort_takes_one_long_line_or_many_short_ones(name, first):
    rng = next(rounds())
    with variant(name, **VARIANTS[name]) as (device, watched):
        for turn, shape in enumerate([(5, 1), (700, 3), (9, 16), (9, 17), (3, 1024), (3, 1025), (9001,)]):
            check_sorts(odd_values(rng, shape, "float64"), device, descending=turn % 2 == 1)
        assert {first, "kb_sort_merge"} <= {launch[0] for launch in watched.launches}
