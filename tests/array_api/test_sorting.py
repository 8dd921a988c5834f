"""Sorting, searching and sets against array-api-strict, and at the corners that the standard leaves open."""

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay_array_api._sorting import ops
from support.array_api import (
    ALL,
    INTEGERS,
    REAL,
    assert_same,
    compare,
    computed,
    dtypes,
    random_axis,
    random_shape,
    random_values,
    rounds,
)
from support.sampling import EXHAUSTIVE

UNIQUE = ["unique_values", "unique_counts", "unique_inverse", "unique_all"]
# For what is composed of ops that other tests run on every device. On PoCL each of them costs a compile.
composed = pytest.mark.parametrize("device", ["cpu", "pocl"] if EXHAUSTIVE else ["cpu"], indirect=True)


def with_ties(rng, shape, dtype, **options):
    return np.asarray(rng.choice(random_values(rng, 7, dtype, **options), shape))


@pytest.mark.parametrize("dtype", dtypes(REAL, "int64", "float32"))
def test_sort_and_argsort_agree_with_the_standard_along_any_axis(device, dtype):
    for rng in rounds():
        x = with_ties(rng, random_shape(rng, 1, 3, longest=20), dtype)
        options = {"axis": random_axis(rng, x.ndim), "descending": bool(rng.integers(2))}
        compare("sort", x, device=device, rng=rng, **options)
        compare("argsort", x, device=device, rng=rng, **options)


def test_a_descending_argsort_keeps_ties_in_order_at_the_ends_of_the_integers(device):
    unsigned, signed = np.uint32([0, 5, 0, 2**32 - 1, 5]), np.int64([-(2**63), 0, 2**63 - 1, -(2**63), 0])
    assert computed("argsort", unsigned, descending=True, device=device).tolist() == [3, 1, 4, 0, 2]
    assert computed("argsort", signed, descending=True, device=device).tolist() == [2, 1, 4, 0, 3]


@pytest.mark.parametrize(
    ("descending", "order"), [(False, [5, 1, 3, 6, 2, 0, 4]), (True, [2, 1, 3, 6, 5, 0, 4])]
)
def test_nan_comes_last_and_zeros_keep_their_order_in_both_directions(device, descending, order):
    x = np.float32([-np.nan, 0.0, np.inf, -0.0, np.nan, -np.inf, 0.0])
    assert computed("argsort", x, descending=descending, device=device).tolist() == order
    assert computed("sort", x, descending=descending, device=device).tobytes() == x[order].tobytes()


@composed
def test_complex_numbers_are_sorted_as_by_numpy(device):
    for rng in rounds(2):
        x = with_ties(rng, (3, 30), "complex64", special=True)
        assert_same(computed("argsort", x, device=device), np.argsort(x, kind="stable"))
        assert computed("sort", x, axis=0, device=device).tobytes() == np.sort(x, 0, kind="stable").tobytes()
        assert_same(computed("argsort", x, descending=True, device=device), np.argsort(-x, kind="stable"))
        assert_same(computed("isin", x[0], x[1], device=device), (x[0, :, None] == x[1]).any(1))


def test_complex_numbers_are_searched_as_by_numpy(device):
    rng = next(rounds())
    pool = random_values(rng, 60, "complex64", low=-2, high=2, special=True).round()
    table = np.sort(pool[:30])
    for side in "left", "right":
        found = computed("searchsorted", table, pool, side=side, device=device)
        assert_same(found, np.searchsorted(table, pool, side))
    found = computed(lambda xp, *x: ops.contains(*x, invert=False), table, pool, device=device)
    assert_same(found, (pool[:, None] == table).any(1))


def test_a_result_sorted_along_an_early_axis_is_an_array_of_its_own(device):
    result = xp.sort(xp.asarray([[3, 0], [1, 2]], device=device), axis=0)
    result.reshape(4)[0] = 9
    assert result.numpy().tolist() == [[9, 0], [3, 2]]


@pytest.mark.parametrize("dtype", dtypes(REAL, "int64", "float32"))
def test_searchsorted_agrees_with_the_standard(device, dtype):
    for rng in rounds():
        pool = random_values(rng, 12, dtype, special=True)
        table, values = rng.choice(pool, rng.integers(30)), np.asarray(rng.choice(pool, random_shape(rng)))
        options = {"side": str(rng.choice(["left", "right"])), "device": device, "rng": rng}
        compare("searchsorted", np.sort(table), values, **options)
        compare("searchsorted", table, values, sorter=np.argsort(table), **options)


@pytest.mark.parametrize("dtype", dtypes(INTEGERS, "int64"))
def test_isin_agrees_with_the_standard(device, dtype):
    for rng in rounds():
        pool = random_values(rng, 12, dtype)
        x1, x2 = (np.asarray(rng.choice(pool, random_shape(rng, 0, ndim))) for ndim in (4, 2))
        found = compare("isin", x1, x2, device=device, rng=rng)
        # array-api-strict ignores `invert`.
        assert_same(computed("isin", x1, x2, invert=True, device=device), np.asarray(~found))


@pytest.mark.parametrize("number", [2**70, -(2**70), 10**400], ids=["large", "negative", "huge"])
def test_an_integer_beyond_every_dtype_is_in_no_array_and_sorts_at_one_end(number):
    x = xp.asarray([-(2**63), 2**63 - 1], device="cpu")
    assert (xp.isin(x, number).tolist(), xp.isin(number, x, invert=True).item()) == ([False, False], True)
    assert xp.searchsorted(x, number).item() == (2 if number > 0 else 0)


def test_isin_finds_either_zero_and_no_nan(device):
    x1, x2 = np.float32([0.0, -0.0, np.nan, 1]), np.float32([np.nan, -0.0])
    assert computed("isin", x1, x2, device=device).tolist() == [True, True, False, False]


@composed
def test_isin_compares_signed_with_unsigned_64_bit_integers_exactly(device):
    signed, unsigned = np.int64([-1, 2**62 + 1, 2**62]), np.uint64([2**64 - 1, 2**62])
    assert computed("isin", signed, unsigned, device=device).tolist() == [False, False, True]
    assert computed("isin", unsigned, signed, device=device).tolist() == [False, True]


def test_a_python_number_takes_the_arrays_dtype_and_device(device):
    assert computed("searchsorted", np.float32([0.1]), 0.1, side="right", device=device) == 1


@composed
def test_a_python_integer_takes_the_arrays_dtype_only_if_it_fits(device):
    assert computed("searchsorted", np.int32([1, 2]), 2**40, device=device) == 2
    assert computed("isin", np.uint32([2**32 - 1]), -1, device=device).tolist() == [False]
    assert computed("isin", 2, np.int32([1, 2]), device=device).tolist() is True


def ascending(name, x):
    """NumPy's `unique_*` promise no order, so this is its `unique`, which keeps the first of equal zeros."""
    values, indices, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
    rest = {"counts": (counts,), "inverse": (inverse,), "all": (indices, inverse, counts), "values": ()}
    return values, *rest[name.removeprefix("unique_")]


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32"))
def test_the_unique_functions_give_ascending_values_and_count_each_nan(device, dtype):
    rng = next(rounds())
    for shape in (), (0, 3), (4, 9), (4096,), (17, 241):
        x = with_ties(rng, shape, dtype, special=True)
        for name in UNIQUE:
            result = computed(name, x, device=device, rng=rng, route="device")
            parts = (result,) if name == "unique_values" else tuple(result)
            assert_same(parts, ascending(name, x))
            assert parts[0].tobytes() == ascending(name, x)[0].tobytes()


@pytest.mark.slow
@composed
@pytest.mark.parametrize("dtype", ["int64", "complex64"])
def test_the_unique_functions_take_other_kinds_of_number(device, dtype):
    x = with_ties(next(rounds()), 5000, dtype, special=True)
    assert_same(tuple(computed("unique_all", x, device=device)), ascending("unique_all", x))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64"])
def test_labels_in_a_narrow_range_are_counted_and_not_sorted_at_either_end_of_their_dtype(dtype):
    rng, limits = next(rounds()), np.iinfo(dtype)
    for ends in (0, 3), (limits.min, limits.min + 200), (limits.max - 200, limits.max):
        labels = rng.integers(*ends, 9, dtype, endpoint=True)
        x = rng.choice(labels, (17, 241))
        on_cpu = xp.asarray(x, device="cpu")
        for name in "unique_values", "unique_counts", "unique_inverse":
            with kb.profile() as profile:
                result = getattr(xp, name)(on_cpu)
            assert "array_api.sort" not in {event.name for event in profile.events}
            parts = (result,) if name == "unique_values" else result
            assert_same(tuple(part.numpy() for part in parts), ascending(name, x))


@pytest.mark.parametrize("rare", [None, -1, 2, 5])
@pytest.mark.parametrize("most_copied", [6999, 7000])
def test_a_label_that_a_sample_misses_is_found_below_between_and_above_the_others(
    rare, most_copied, monkeypatch
):
    monkeypatch.setattr("kernelbay_array_api._sorting.labels._MOST", most_copied)
    x = np.resize([0, 1, 3, 4] if rare == 2 else [0, 1, 2, 3, 4], 7000)
    x[1] = x[1] if rare is None else rare
    assert_same(computed("unique_values", x, device=kb.device("cpu"), route="device"), np.unique(x))


def test_integers_in_a_range_wider_than_their_number_are_sorted():
    for most, is_sorted in (4999, False), (5000, True):
        x = np.arange(5000) % 2 * most
        with kb.profile() as profile:
            assert xp.unique_values(xp.asarray(x, device="cpu")).tolist() == [0, most]
        assert ("array_api.sort" in {event.name for event in profile.events}) == is_sorted


def test_the_unique_functions_agree_with_the_standard(device):
    x = with_ties(next(rounds()), (50, 100), "float32")
    for name in UNIQUE:
        compare(name, x, device=device)


def test_bad_arguments_are_refused():
    x = xp.asarray([1, 2, 3], device="cpu")
    with pytest.raises(np.exceptions.AxisError):
        xp.sort(x, axis=1)
    with pytest.raises(np.exceptions.AxisError):
        xp.argsort(x[0])
    with pytest.raises(ValueError, match="side must be 'left' or 'right', not 'up'"):
        xp.searchsorted(x, x, side="up")
    with pytest.raises(ValueError, match="must have one axis"):
        xp.searchsorted(x.reshape(3, 1), x)
    with pytest.raises(ValueError, match="sorter must have the shape of x1"):
        xp.searchsorted(x, x, sorter=x[1:])
    with pytest.raises(IndexError):
        xp.searchsorted(x, x, sorter=x)
    assert isinstance(xp.sort([2, 1]), kb.Array)
