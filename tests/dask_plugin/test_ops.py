import contextlib
import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, special

import kernelbay as kb
from kernelbay._contract.ops import CATALOG
from support.processes import json_from

MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]


@pytest.fixture(autouse=True)
def _on_the_cpu_in_this_thread():
    with dask.config.set(scheduler="synchronous"), kb.use("cpu"):
        yield


def values(*shape, dtype="d", seed=0):
    return np.random.default_rng(seed).integers(0, 9, shape).astype(dtype)


def check(lazy, expected, tolerance=1e-12):
    """Each chunk must be what the array says that it is, too."""
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (np.shape(expected), expected.dtype)
    result, *chunks = dask.compute(lazy, *lazy.to_delayed().flat)
    for index, chunk in zip(np.ndindex(*lazy.numblocks), chunks, strict=True):
        assert chunk.shape == tuple(lengths[at] for lengths, at in zip(lazy.chunks, index, strict=True))
        assert chunk.dtype == lazy.dtype
    np.testing.assert_allclose(result, expected, tolerance, tolerance)


def never_computed(x):
    def explode(chunk):
        raise AssertionError("a lazy array was computed")

    return da.from_array(x).map_blocks(explode, meta=np.empty((0,) * x.ndim, x.dtype))


def test_elementwise_ops_broadcast_and_promote_as_on_whole_arrays():
    x, row = values(9, 11, dtype="u1"), values(11, dtype="f")
    lazy = da.from_array(x, (4, 3))
    check(kb.add(lazy, 3), x + 3)
    check(kb.add(lazy, np.int16(3)), x + np.int16(3))
    check(kb.less(lazy, 300), x < 300)
    check(kb.multiply(row.tolist(), lazy), row.astype("d") * x)
    check(kb.subtract(lazy[:, :1], kb.asarray(row)), x[:, :1] - row)
    check(kb.where(lazy > 3, da.from_array(row, 5), 0.5), np.where(x > 3, row, 0.5))
    check(kb.sqrt(lazy[0, 0]), np.sqrt(x[0, 0], dtype="f"), 1e-6)
    check(kb.add(lazy[:0], row), x[:0] + row)


def test_a_fused_function_is_one_task_a_chunk_and_travels_without_its_code():
    x = values(9, 11)
    formula = kb.fuse(lambda x, row, scale: kb.relu(x - row) * (scale + 1))
    lazy = da.from_array(x, (4, 11))
    for scale in (2, 3):
        result = formula(lazy, x[0], scale=scale)
        check(pickle.loads(pickle.dumps(result)), np.maximum(x - x[0], 0) * (scale + 1))
    with kb.profile() as profile:
        result.compute()
    assert sum(event.kind == "kernel" for event in profile.events) == 3


def test_calls_that_differ_get_different_tasks_and_equal_calls_share_them():
    x = da.from_array(values(8, 8), 4)
    one, two = kb.fuse(lambda x: x + 1), kb.fuse(lambda x: x + 2)
    results = [one(x), two(x), kb.sum(x, axis=0), kb.sum(x, axis=1), kb.max(x, axis=1), kb.sin(x), kb.cos(x)]
    results += [kb.sin(x, device="opencl"), kb.convolve(x, x[:2, :2]), kb.correlate(x, x[:2, :2])]
    results += [kb.correlate(x, values(3, 3, seed=seed), cval=c) for seed in (0, 1) for c in (0, 1)]
    assert len({result.name for result in results}) == len(results)
    assert kb.correlate(x, values(3, 3)).name == kb.correlate(x, values(3, 3)).name


@pytest.mark.parametrize("mode", MODES)
def test_filters_have_the_right_halos_for_any_origin_axes_and_chunks(mode):
    rng = np.random.default_rng(MODES.index(mode))
    for shape in [(23,), (9,), (13, 11), (3, 17), (6, 7, 8), (12, 9, 3)] * 3:
        axes = tuple(sorted(rng.permutation(len(shape))[: rng.integers(1, 4)].tolist()))
        size = rng.integers(1, 9, len(axes))
        origin = [int(rng.integers(-(n // 2), (n - 1) // 2 + 1)) for n in size]
        x, weights = values(*shape), values(*size, seed=1)
        lazy = da.from_array(x, tuple(rng.integers(len(shape), 7, len(shape)).tolist()))
        name = rng.choice(["convolve", "correlate"])
        options = {"mode": mode, "origin": origin, "axes": axes, "cval": 2}
        result = getattr(kb, name)(lazy, weights, **options)
        assert result.chunks == lazy.chunks
        check(result, getattr(ndimage, name)(x, weights, **options))


def test_weights_may_be_lazy_and_are_otherwise_read_at_once():
    x, weights = values(9, 8, dtype="u1"), values(3, 3)
    expected = ndimage.convolve(x.astype("f"), weights)
    check(kb.convolve(x, da.from_array(weights, 2)), expected, 1e-6)
    result = kb.convolve(da.from_array(x, ((4, 0, 5), (0, 8))), weights)
    weights[...] = 0
    check(result, expected, 1e-6)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "argmax"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "complex128"])
def test_reductions_equal_numpys(name, dtype):
    x = values(7, 6, 5, dtype=dtype)
    if x.dtype.kind in "fc":
        x[5, 1, 2] = x[2, 4, 2] = x[2, 5, 4] = np.nan
    lazy = da.from_array(x, ((3, 0, 1, 3), (4, 2), (5,)))
    for axis, keepdims in [(None, False), (0, False), (-2, True), (2, False), ((0, 2), False), ((), True)]:
        if name != "argmax" or not isinstance(axis, tuple):
            expected = getattr(np, name)(x, axis=axis, keepdims=keepdims)
            check(getattr(kb, name)(lazy, axis=axis, keepdims=keepdims), expected, 1e-6)


def test_partial_sums_do_not_overflow_and_an_empty_sum_is_zero():
    x = np.float16([60000, 60000, -60000, -60000])
    check(kb.sum(da.from_array(x, 2)), np.float16(0))
    check(kb.matmul(da.from_array(x, 2), np.ones(4, np.float16)), np.float16(0))
    check(kb.sum(da.ones((0, 4), chunks=2), axis=0), np.zeros(4))
    check(kb.mean(da.ones((0, 4), chunks=2)), np.float64(np.nan))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7, 9), (9, 5)),
        ((9,), (9, 5)),
        ((7, 9), (9,)),
        ((9,), (9,)),
        ((5, 1, 4, 9), (3, 9, 2)),
        ((2, 0), (0, 3)),
    ],
)
@pytest.mark.parametrize("dtype", ["bool", "int8", "float64"])
def test_matmul_equals_numpys(left, right, dtype):
    a, b = values(*left, dtype=dtype), values(*right, dtype=dtype, seed=1)
    check(kb.matmul(da.from_array(a, 4), da.from_array(b, 3)), a @ b)
    check(kb.matmul(a, da.from_array(b)), a @ b)


def test_softmax_and_transforms_work_along_an_unchunked_axis_and_say_how_to_get_one():
    x = values(7, 10, 6)
    lazy = da.from_array(x, (3, -1, -1))
    check(kb.softmax(lazy, axis=1), special.softmax(x, axis=1))
    for name in ("fft", "ifft", "rfft", "irfft"):
        check(getattr(kb, name)(lazy, n=7, axis=1, norm="ortho"), getattr(np.fft, name)(x, 7, 1, "ortho"))
        check(getattr(kb, name + "n")(lazy, axes=(2, 1)), getattr(np.fft, name + "n")(x, axes=(2, 1)))
    for function in (kb.softmax, kb.fft):
        with pytest.raises(kb.NotSupportedError, match=r"rechunk\(\{0: -1\}\)"):
            function(lazy, axis=0)


@pytest.mark.parametrize("name", [name for name, op in CATALOG.items() if op.function])
def test_no_op_computes_a_lazy_array_behind_the_users_back(name):
    function, lazy = kb.op(name), []
    for case in list(
        CATALOG[name]
        .checks()
        .cases(np.random.default_rng(0), np.dtype("i1" if "deq" in name or "bit" in name else "f"))
    )[:3]:
        for position, x in enumerate(case.args):
            if isinstance(x, np.ndarray | list):
                swapped = never_computed(x) if isinstance(x, np.ndarray) else list(map(never_computed, x))
                with contextlib.suppress(kb.NotSupportedError):
                    lazy.append(
                        function(*case.args[:position], swapped, *case.args[position + 1 :], **case.options)
                    )
    assert all(isinstance(result, da.Array) for result in lazy)


def test_what_cannot_be_done_lazily_is_refused_when_the_graph_is_built():
    x = never_computed(values(4, 4))
    for call in (lambda: kb.roll(x, 1), lambda: kb.asarray(x), lambda: kb.custom_op(lambda a: a)(x)):
        with pytest.raises(kb.NotSupportedError, match=r"lazy dask Array.*compute\(\)"):
            call()
    with pytest.raises(kb.NotSupportedError, match="out="):
        kb.add(x, 1, out=np.empty((4, 4)))
    with pytest.raises(kb.NotSupportedError, match="one chunk"):
        kb.explain(kb.add, x, 1)
    with pytest.raises(ValueError, match=r"shape.*compute_chunk_sizes"):
        kb.sin(x[x > 0])
    with pytest.raises(ValueError, match="origin"):
        kb.correlate(x, np.ones((3, 3)), origin=2)


def test_an_op_that_cannot_be_split_is_named():
    x = never_computed(values(4, 4))
    for name, args in {"roll": (x, 1), "concatenate": ([x, x],), "gather": (np.ones(3), x)}.items():
        with pytest.raises(kb.NotSupportedError, match=f"^{name} got a lazy dask Array"):
            getattr(kb, name)(*args)


def test_the_spec_and_fallback_of_the_graphs_building_hold_when_it_runs(toy):
    x = da.ones(8, chunks=4)
    later = kb.add(x, 1, device="toy")  # which doesn't exist yet
    plugin = toy()
    with kb.use("toy", fallback="allow"):
        allowed = kb.sin(kb.negative(x))
    assert plugin.counts["open"] == 0
    assert later.compute()[0] == 2
    assert allowed.compute()[0] == pytest.approx(np.sin(-1))
    assert plugin.counts["launch"] == 4
    with pytest.raises(kb.NotSupportedError, match="toy:0"):
        kb.sin(x, device="toy").compute()


def test_without_the_plugin_a_lazy_array_is_an_error():
    code = """
    import dask.array as da
    try:
        kb.add(da.ones(3), 1)
    except kb.NotSupportedError as error:
        report(str(error))
    """
    assert "plugin for dask" in json_from(code, KERNELBAY_DISABLE="dask,opencl,cuda,portable")


def test_probing_the_plugin_imports_no_dask():
    assert not json_from("import kernelbay_dask.plugin\nreport('dask' in sys.modules)")


def test_an_operator_between_an_array_and_a_lazy_one_is_lazy():
    x = values(4, 6)
    here, lazy = kb.asarray(x[0]), da.from_array(x, chunks=3)
    check(here - lazy, x[0] - x)
    check(here < lazy, x[0] < x)
