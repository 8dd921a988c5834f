"""When a fused function is traced, what it is called with, and what it returns."""

import collections
import functools
import math
import pickle
import threading

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay._ops.user import fusion

X = np.arange(12.0).reshape(3, 4)
Pair = collections.namedtuple("Pair", "low high")


def counted(function):
    """Return the function fused, and a list that grows whenever it runs."""
    runs = []
    return kb.fuse(lambda *args, **keywords: runs.append(1) or function(*args, **keywords)), runs


def centred(x):
    return x - x.mean(0)


@pytest.fixture(autouse=True)
def _without_the_compiler(configure):
    """These tests are about what is traced. Those of the generated kernels are elsewhere."""
    configure(cpu={"jit": False})


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with kb.use("cpu"):
        yield


def test_a_formula_runs_once_for_all_shapes_and_a_graph_once_for_each():
    for function, count in (lambda x: xp.exp(x) * 2, 1), (centred, 2), (lambda x: x / len(x), 2):
        fused, runs = counted(function)
        for x in X, X[:2], X + 1, kb.asarray(X):
            np.testing.assert_allclose(np.asarray(fused(x)), np.asarray(function(x)))
        assert len(runs) == count


def test_a_formula_that_was_traced_on_empty_arrays_serves_others():
    fused = kb.fuse(lambda x: x * 2 + 1)
    assert [fused(X[:0]).shape, fused(X)[0, 1]] == [(0, 4), 3]


def test_a_graph_s_numbers_change_without_a_new_trace():
    def function(x, rate, floor):
        y = x.astype(np.float32)
        y[0] = floor
        return xp.clip(y - y.mean() * rate**2, floor, None) + xp.full_like(y, rate)

    fused, runs = counted(function)
    for rate, floor in (0.5, 1), (2.0, -30), (-1.0, 3):
        np.testing.assert_allclose(fused(X, rate, floor), np.asarray(function(X, rate, floor)), strict=True)
    assert len(runs) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n, rate: x[:n] * rate,
        lambda x, n, rate: x[n] * rate,
        lambda x, n, rate: x.sum(axis=n - 1) * rate,
        lambda x, n, rate: x.reshape(n, -1) * rate,
        lambda x, n, rate: sum(x * rate for _ in range(n)),
        lambda x, n, rate: np.stack([x] * n) * rate,
        lambda x, n, rate: np.roll(x, n, 1) * np.linspace(0, n, 4) * rate,
        lambda x, n, rate: x * math.sqrt(n) * rate,
    ],
)
def test_a_number_whose_value_is_needed_has_a_trace_for_each_value(function):
    fused, runs = counted(function)
    for n, rate in (1, 0.5), (2, 0.5), (1, 3.0), (2, -1.0):
        np.testing.assert_allclose(fused(X, n, rate), function(X, n, rate), strict=True)
    assert len(runs) == 2


def test_a_branch_on_a_number_has_a_trace_for_each_outcome():
    def function(x, a):
        return x * (1 / a if a != 0 and 1 / a > 0 else -1)

    fused, runs = counted(function)
    for a in 2.0, 4.0, 0.0, -1.0, -2.0, 8.0, 0.0:
        np.testing.assert_array_equal(fused(X, a), function(X, a))
    assert len(runs) == 3


def test_an_error_that_the_function_catches_is_a_branch_on_its_numbers():
    @kb.fuse
    def function(x, a):
        try:
            return x * (1 / a)
        except ZeroDivisionError:
            return x * 0

    assert [function(X, a)[0, 1] for a in (0.0, 2.0)] == [0, 0.5]


def test_an_array_that_an_earlier_trace_has_cached_keeps_its_shape():
    table = functools.cache(lambda: xp.asarray([1.0, 2.0, 3.0, 4.0]))
    fused = kb.fuse(lambda x: x + table())
    for x in X, X.astype(np.float32):
        np.testing.assert_array_equal(fused(x), X + np.arange(1, 5), strict=True)


def test_threads_may_trace_and_call_one_function_at_once():
    inside, got = threading.Barrier(2, timeout=60), {}
    fused = kb.fuse(lambda x, n: (inside.wait(), x[:n].sum())[1])
    threads = [
        threading.Thread(target=lambda n=n: got.update({n: fused(X, n, device="cpu")})) for n in (1, 2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert got == {1: X[:1].sum(), 2: X[:2].sum()}


def test_a_number_that_is_hashed_is_passed_as_it_is():
    fused, runs = counted(lambda x, key, rate: x * {1: 10, 2: 20}[key] * rate)
    assert [fused(X, key, rate)[0, 1] for key, rate in [(1, 1.0), (2, 1.0), (1, 2.0)]] == [10, 20, 20]
    assert len(runs) == 3  # the first run stopped at the look-up


def test_zeros_of_both_signs_are_different_values():
    fused = kb.fuse(lambda x, a: x * math.copysign(1, a))
    assert [fused(X, a)[0, 1] for a in (0.0, -0.0)] == [1, -1]


def test_traces_are_bounded_and_too_many_values_are_reported(monkeypatch):
    monkeypatch.setattr(fusion, "_TRACES_KEPT", 3)
    monkeypatch.setattr(fusion, "_VARIANTS_KEPT", 2)
    fused = kb.fuse(lambda x, a: x[:1] * math.sqrt(a))
    for n in range(1, 6):
        fused(np.ones(n), 1.0)
    with pytest.warns(RuntimeWarning, match=r"(?s)traced for 2 values.*math.sqrt\(a\)"):
        fused(np.ones(5), 4.0)
    assert fused(np.ones(5), 9.0) == 3
    assert [len(variants) for variants in fused._variants.values()] == [1, 1, 2]


def test_results_keep_their_structure_and_share_no_memory():
    def function(x):
        y = x + 1
        return {"same": [x, x.T, y, y], "ends": Pair(y.min(), y[-1]), "rest": (None, 2)}

    x = X.copy()
    got = kb.fuse(function)(x)
    assert (type(got["same"]), type(got["ends"]), got["rest"][0], got["rest"][1]) == (list, Pair, None, 2)
    arrays = [x, *got["same"], *got["ends"]]
    assert {type(each) for each in arrays} == {np.ndarray, np.float64}
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])
    for each, expected in zip(arrays, [X, X, X.T, X + 1, X + 1, 1, X[-1] + 1], strict=True):
        np.testing.assert_array_equal(each, expected)


def test_arrays_in_give_arrays_out_even_if_only_their_shape_is_used():
    got = kb.fuse(lambda x: (x, xp.ones_like(x)))(array := kb.asarray(X))
    got[0][...] = got[1]
    assert (array.tolist(), got[0].tolist()) == (X.tolist(), np.ones((3, 4)).tolist())
    assert isinstance(kb.fuse(lambda x: xp.ones_like(x))(array), kb.Array)


def test_out_takes_a_graph_s_one_result_and_may_be_its_input():
    for x in X.copy(), kb.asarray(X):
        assert kb.fuse(lambda x: x[::-1] + x.sum())(x, out=x) is x
        np.testing.assert_array_equal(np.asarray(x), X[::-1] + X.sum())
    with pytest.raises(TypeError, match="out= needs a function that returns one array"):
        kb.fuse(lambda x: (x, x))(X, out=X.copy())


def test_arguments_may_be_in_tuples_lists_and_dicts():
    def function(model, state, *, shape):
        u, v = state
        for weights, bias in model["layers"]:
            u = u @ weights + bias * model["gain"]
        return (u + v * state.high).reshape(shape)

    fused, runs = counted(function)
    for gain in 1.0, 2.0:
        model = {"layers": [(np.eye(4) * gain, np.ones(4))] * 2, "gain": gain}
        expected = function(model, Pair(X, -X), shape=(2, 6))
        np.testing.assert_array_equal(fused(model, Pair(X, -X), shape=(2, 6)), expected, strict=True)
    assert len(runs) == 1


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda x, ends: x * ends.high + ends.low, Pair(0.5, 2)),
        (lambda x, ends: x * ends.high + ends.low, Pair(X, -X)),
        (lambda x, axes: x.sum(axes) if axes else x, (0,)),
        (lambda x, axes: x.sum(axes) if axes else x, ()),
        (lambda x, both: x * both[0] + both[1], [0.5, X]),
    ],
)
def test_a_sequence_stays_one_if_the_function_needs_that(function, argument):
    x = X.astype(np.float32)
    np.testing.assert_array_equal(kb.fuse(function)(x, argument), function(x, argument), strict=True)


def test_an_argument_needs_only_to_convert_to_an_array():
    class Table:
        dtype = X.dtype

        def __array__(self, dtype=None, copy=None):
            return X

    np.testing.assert_array_equal(kb.fuse(lambda x: x + 1)(Table()), X + 1)
    for other in np.float32, len, collections.OrderedDict(a=1):
        with pytest.raises(TypeError, match=f"type {type(other).__name__} is not supported.*takes arrays"):
            kb.fuse(lambda x, y: x)(X, other)


def test_a_sequence_of_like_arrays_is_one_array_only_to_a_formula():
    doubled, runs = counted(lambda x: x * 2)
    for rows in [X[0], X[1]], (X[0], X[1]), ((0.0, 1.0, 2.0, 3.0), (4.0, 5.0, 6.0, 7.0)):
        np.testing.assert_array_equal(doubled(rows), X[:2] * 2)
    assert len(runs) == 1
    swapped = kb.fuse(lambda pair: (pair[1], pair[0]))((X.astype(np.int8), kb.asarray(X)))
    assert [(type(x), x.dtype) for x in swapped] == [(kb.Array, np.float64), (kb.Array, np.int8)]
    assert kb.fuse(centred)([1, 2, 6]).tolist() == [-2, -1, 3]


@pytest.mark.parametrize("make", [np.array, kb.asarray])
@pytest.mark.parametrize("rows", [3, 5000])
def test_a_captured_array_keeps_the_values_that_it_had_when_traced(make, rows):
    weights = make(values := np.arange(rows * 4.0).reshape(rows, 4))
    fused = kb.fuse(lambda x: (x @ weights.T, x + weights[-1], kb.sum(weights * x[0])))
    for _ in range(2):
        expected = X @ values.T, X + values[-1], np.sum(values * X[0])
        for got, wanted in zip(fused(X), expected, strict=True):
            assert type(got) is type(wanted)
            np.testing.assert_array_equal(got, wanted)
        weights[...] = 0


def test_captured_arrays_are_neither_copied_nor_uploaded(toy):
    device = toy(lazy=True).device
    weights = kb.asarray(np.ones((300, 300), np.float32), device=device)
    fused, before = kb.fuse(lambda x: x * weights + weights.T), device.memory().in_use
    x = kb.asarray(np.ones(300, np.float32), device=device)
    fused(x).numpy()
    with kb.profile() as profile:
        got = fused(x)
    assert not [event for event in profile.events if event.kind == "upload"]
    assert (got.numpy() == 2).all()
    del got
    assert device.memory().in_use - before < weights.nbytes


def test_a_captured_array_can_be_indexed_by_data_but_not_written():
    table = kb.asarray(X)
    np.testing.assert_array_equal(kb.fuse(lambda rows: table[rows])([2, -3]), X[[2, 0]])
    with pytest.raises(TypeError, match="change an array from outside"):
        kb.fuse(lambda rows: table.__setitem__(rows, 0))([0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: x[i + 0],
        lambda x, i: x[i[1:], i[:1]],
        lambda x, i: xp.take(x, i.astype(np.int32), axis=0),
        lambda x, i: xp.take_along_axis(x, i[:, None] * 1, axis=0),
        lambda x, i: kb.scatter(x, i - 0, 1.0),
    ],
)
def test_indices_are_checked_at_each_call(function):
    fused = kb.fuse(function)
    for make in np.array, kb.asarray:
        expected = np.asarray(function(X, np.array([2, -3])))
        np.testing.assert_array_equal(np.asarray(fused(X, make([2, -3]))), expected)
        for bad in 3, -4, 1 << 30:
            out = np.zeros_like(expected)
            with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0 of length 3"):
                fused(X, make([0, bad]), out=out)
            assert not out.any()


def test_known_indices_are_checked_when_traced():
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        kb.fuse(lambda x: xp.take(x, xp.arange(4), axis=0))(X)


def test_a_function_that_looks_at_the_device_is_traced_for_each(toy):
    seen, other = [], toy().device
    fused = kb.fuse(lambda x: seen.append(x.device.id) or x + x)
    for device in "cpu", other, "cpu", other:
        fused(X.astype(np.float32), device=device)
    assert seen == ["cpu:0", other.id]


def test_new_arrays_take_the_default_dtype_of_the_call_s_device(toy):
    narrow = toy(dtypes=(np.dtype(np.float32),)).device
    fused, x = kb.fuse(lambda x: x + xp.ones(4)), X.astype(np.float32)
    assert [fused(x, device=each).dtype for each in ("cpu", narrow, "cpu")] == ["f8", "f4", "f8"]


def test_a_graph_pickles_as_its_function():
    fused = kb.fuse(centred)
    fused(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fused))(X), centred(X))


def test_a_dask_array_is_refused_unless_the_function_is_a_formula():
    import dask.array as da

    lazy, fused = da.from_array(X, chunks=2), kb.fuse(centred)
    for _ in range(2):  # and again once there is a trace for that shape
        with pytest.raises(kb.NotSupportedError, match=r"centred .*chunks"):
            fused(lazy)
        fused(X)
    np.testing.assert_array_equal(kb.fuse(lambda x: x * x + 1)(lazy).compute(), X**2 + 1)
