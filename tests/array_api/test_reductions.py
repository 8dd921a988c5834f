import itertools
import tracemalloc

import dask.array as da
import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay import testing
from kernelbay_array_api._reductions import ops
from kernelbay_array_api._reductions.cpu_launch import COMPILED_FROM
from kernelbay_array_api._reductions.loops.tasks import SCRATCH, Job
from kernelbay_array_api._reductions.loops.truth import truth
from support.array_api import (
    ALL,
    COMPLEX,
    FLOATS,
    NUMERIC,
    REAL,
    assert_same,
    compare,
    computed,
    dtypes,
    random_axes,
    random_axis,
    random_shape,
    random_values,
    rounds,
)
from support.primitives import PRIMITIVES
from support.sampling import EXHAUSTIVE

# Each function, with the dtypes that the standard gives it, and those that are compiled in every run.
FUNCTIONS = {
    "sum": (NUMERIC, "int8"),
    "prod": (NUMERIC, "float32"),
    "mean": (FLOATS + COMPLEX, "float32"),
    "var": (FLOATS, "float32"),
    "std": (FLOATS, "float32"),
    "min": (REAL, "float32"),
    "max": (REAL, "float32"),
    "argmin": (REAL, "float32"),
    "argmax": (REAL, "float32"),
    "any": (ALL, "bool"),
    "all": (ALL, "float32"),
    "count_nonzero": (ALL, "float32"),
    "cumulative_sum": (NUMERIC, "float32"),
    "cumulative_prod": (NUMERIC, "float32"),
    "diff": (NUMERIC, "float32"),
}
SAMPLED = [(name, dtype) for name, kinds in FUNCTIONS.items() for dtype in dtypes(*kinds)]
ALONG_ONE_AXIS = ("cumulative_sum", "cumulative_prod", "diff")
OF_THE_CORE = ("sum", "mean", "min", "max", "argmax", "diff")


def operand(rng, name, shape, dtype):
    """Sums and products of these values are exact in any order, and few of them decide `any` or `all`."""
    dtype, rare = np.dtype(dtype), rng.random(shape) < 1 / max((*shape, 1))
    if name in ("any", "all"):
        return np.asarray(rare == (name == "any")).astype(dtype)
    if dtype.kind in "biu":
        values = random_values(rng, shape, dtype)
        return np.asarray(values | 1) if "prod" in name else values
    if "prod" in name:
        signs = rng.choice([1, -1, 1j][: 2 + (dtype.kind == "c")], shape)
        return np.asarray(signs * np.where(rare, rng.choice([0.5, 2], shape), 1), dtype)
    values = np.asarray(np.round(random_values(rng, shape, dtype)))
    if name in ("min", "max", "argmin", "argmax", "count_nonzero"):
        values[rare & (rng.random(shape) < 0.3)] = np.nan
    return values


def compare_at_random(rng, name, dtype, device):
    shortest = name in ("min", "max", "argmin", "argmax", "var", "std", "mean")
    x = operand(rng, name, random_shape(rng, name in ALONG_ONE_AXIS, shortest=shortest), dtype)
    flag = bool(rng.integers(2))
    if name == "diff":
        options = {"axis": random_axis(rng, x.ndim), "n": int(rng.integers(1, 4))}
        options |= {"prepend": x, "append": x} if flag else {}
    elif name in ALONG_ONE_AXIS:
        options = {"axis": random_axis(rng, x.ndim), "include_initial": flag}
    else:
        axes = [None, random_axis(rng, x.ndim) if x.ndim else None, random_axes(rng, x.ndim)]
        options = {"axis": axes[rng.integers(2 if name.startswith("arg") else 3)], "keepdims": flag}
    compare(name, x, **options, device=device, rng=rng, rtol=1e-5 * (name in ("mean", "var", "std")))


@pytest.mark.parametrize(
    ("name", "dtype"), [pair for pair in SAMPLED if EXHAUSTIVE or pair[0] not in OF_THE_CORE]
)
def test_small_calls_give_the_standards_answers(name, dtype, device):
    for rng in rounds():
        compare_at_random(rng, name, dtype, device)


@pytest.mark.parametrize("name", OF_THE_CORE)
def test_functions_of_the_cores_ops_pass_their_arguments_on(name):
    """The core's tests prove those ops on other devices."""
    for rng in rounds():
        compare_at_random(rng, name, FUNCTIONS[name][1], kb.device("cpu"))


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in OF_THE_CORE])
def test_small_calls_on_the_cpu_give_the_standards_answers_in_every_dtype(name):
    for dtype, rng in itertools.product(FUNCTIONS[name][0], rounds(3)):
        compare_at_random(rng, name, dtype, kb.device("cpu"))


LAYOUTS = [
    ((COMPILED_FROM - 1,), 0),
    ((COMPILED_FROM,), 0),
    ((270_001,), 0),
    *(((700, length), 1) for length in (3, 8, 15, 37, 64, 131)),
    ((70_001, 4), 0),
    ((5003, 55), 0),
    ((530, 2051), 0),
    ((9, 70, 37), 1),
    ((9, 70, 37), None),
    ((9, 70, 37), (0, 2)),
    ((5, 6, 7, 31), (1, 3)),
    ((70, 1, 37), 1),
]


@pytest.mark.parametrize(
    ("name", "dtype"), [pair for pair in SAMPLED if pair[0] not in (*OF_THE_CORE, "std")]
)
def test_large_calls_give_the_standards_answers_in_every_layout(name, dtype, device):
    for rng, (shape, axis) in itertools.product(rounds(1), LAYOUTS):
        if type(axis) is not int and (name in ALONG_ONE_AXIS or (name == "argmin" and axis)):
            continue
        x = operand(rng, name, shape, dtype)
        options = {"axis": axis, "include_initial" if name in ALONG_ONE_AXIS else "keepdims": len(shape) == 2}
        if name == "var":
            theirs = np.asarray(np.var(x, dtype=np.float64, **options), dtype)
        else:
            theirs = compare(name, x, **options, device=device)

        def of_transposed(xp, turned, options=options):
            return getattr(xp, name)(turned.T, **options)

        for ours in (
            computed(name, x, **options, device=device, rng=rng),
            computed(of_transposed, x.T.copy(), device=device),
        ):
            assert_same(ours, theirs, rtol=2e-6 * (name == "var"), message=f"{shape} {axis}")


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_reads_a_large_transposed_view_in_place(axis):
    x = operand(np.random.default_rng(0), "argmax", (1100, 1000), "float32")
    compare(lambda xp, x: xp.argmax(x.T, axis=axis), x, device=kb.device("cpu"))


@pytest.mark.parametrize("shape", [(50,), (400_000,), (100_000, 3)])
def test_float32_neither_drifts_nor_loses_the_spread_beside_a_large_mean(shape, device):
    rng, eps = np.random.default_rng(0), np.finfo(np.float32).eps
    far, tenths = (1e6 + rng.normal(size=shape)).astype(np.float32), np.full(shape, 0.1, np.float32)
    near_one = np.full(shape, 1 + 3 * eps, np.float32)
    for name, x in (
        ("var", far),
        ("std", far),
        ("cumulative_sum", tenths),
        ("prod", near_one),
        ("cumulative_prod", near_one),
    ):
        exact = getattr(np, name)(x.astype(np.float64), axis=0)
        np.testing.assert_allclose(computed(name, x, axis=0, device=device), exact, 8 * eps, err_msg=name)
    assert not computed("var", tenths, axis=0, device=device).any()


def test_a_float64_running_sum_of_weights_never_falls(device):
    rng = np.random.default_rng(0)
    weights = rng.random(100_000) * (rng.random(100_000) < 0.5)
    sums = compare("cumulative_sum", weights, device=device, rtol=1e-13)
    assert (np.diff(sums) >= 0).all()


@pytest.mark.parametrize("length", [50, 100_000])
def test_a_float64_variance_keeps_its_digits_beside_a_large_mean_or_a_first_outlier(length, device):
    noise = np.random.default_rng(0).integers(-999, 999, length) / 1024
    np.testing.assert_allclose(
        computed("var", noise + 2.0**40, device=device), noise.var(), 1e-14 if length > 50 else 1e-7
    )
    noise[0] = 1e9
    np.testing.assert_allclose(computed("var", noise, device=device), noise.var(), 1e-13)
    noise[:2] = 1.7e308, -1.7e308
    assert computed("var", noise, device=device) == np.inf


@pytest.mark.parametrize("length", [40, 70_000])
def test_special_values_spread_as_in_one_operation_after_another(length, device):
    for special in np.nan, np.inf, -np.inf:
        x = np.ones(length, np.float32)
        x[length // 2] = special
        for name in "prod", "cumulative_sum", "cumulative_prod", "var", "argmin", "all":
            with np.errstate(all="ignore"):
                assert_same(computed(name, x, device=device), np.asarray(getattr(np, name)(x)), message=name)
    zeros = np.full(length, -0.0, np.float32)
    signs = np.signbit(computed("cumulative_sum", zeros, include_initial=True, device=device))
    assert signs.tolist() == [False] + [True] * length
    assert np.signbit(computed("prod", zeros[1:], device=device))
    assert computed("count_nonzero", zeros, device=device) == 0
    assert computed("any", np.full(length, 1e-45, np.float32), device=device)


@pytest.mark.parametrize("length", [100, 70_000])
def test_a_part_of_a_product_may_overflow_without_spoiling_the_whole(length, device):
    assert computed("prod", np.arange(length, dtype=np.float32), device=device) == 0
    assert not computed("cumulative_prod", np.arange(length, dtype=np.float32), device=device).any()
    seesaw = np.resize(np.float32([2.0**100, 2.0**-100]), length)
    assert computed("prod", seesaw, device=device) == 1
    assert computed("prod", seesaw[::2], device=device) == np.inf


def test_reductions_of_no_values_give_the_identity_or_nan_or_an_error(device):
    empty = np.zeros((0, 3), np.float32)
    for name in "sum", "prod", "any", "all", "count_nonzero":
        compare(name, empty, axis=0, device=device)
    for name in "cumulative_sum", "cumulative_prod":
        compare(name, empty, axis=0, include_initial=True, device=device)
    for name in "mean", "var", "std":
        assert np.isnan(computed(name, empty, axis=0, device=device)).tolist() == [True] * 3
    for name in "min", "max", "argmin", "argmax":
        with pytest.raises(ValueError, match="of no values is undefined"):
            computed(name, empty, axis=0, device=device)


@pytest.mark.parametrize("length", [4, COMPILED_FROM])
def test_a_correction_divides_by_what_is_left_or_gives_nan(length, device):
    x = np.arange(length, dtype=np.float32)
    for correction in 1, 2.5, -1:
        compare("std", x, correction=correction, device=device, rtol=1e-6)
    for correction in length, length + 0.5:
        assert np.isnan(computed("var", x, correction=correction, device=device))


def test_a_dtype_is_as_good_as_converting_the_input_first():
    cpu, names = kb.device("cpu"), ("sum", "prod", "cumulative_sum", "cumulative_prod")
    for name, source, target in itertools.product(
        names, ("?", "i1", "u8", "f2", "f4"), ("?", "u1", "i4", "f2", "f8", "c8")
    ):
        x = np.array([1.75, 3, 100, 0 if source == "?" else 2]).astype(source)
        with np.errstate(all="ignore"):
            theirs = np.asarray(getattr(np, name)(x.astype(target), dtype=target))
        assert_same(
            computed(name, x, dtype=target, device=cpu), theirs, 1e-3, message=f"{name} {source} {target}"
        )


def test_float32_is_summed_in_float64_on_request(device):
    x = random_values(np.random.default_rng(0), (9000, 37), "float32")
    for axis in 0, 1, None:
        compare("sum", x, axis=axis, dtype=np.dtype("float64"), device=device, atol=1e-9)


def test_the_sum_over_no_axes_is_the_input_widened(device):
    x = np.int8([[127, -128]])
    assert_same(computed("sum", x, axis=(), device=device), x.astype(np.int64))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "complex64"])
def test_dtypes_that_the_standard_leaves_open_follow_numpy(dtype):
    x = random_values(np.random.default_rng(0), (4, 5), dtype, low=-3, high=3)
    for name in FUNCTIONS:
        ours = computed(name, x, axis=1, device=kb.device("cpu"))
        assert_same(ours, getattr(np, name)(x, axis=1), 1e-2, 1e-2, name)


@pytest.mark.parametrize("name", ["prod", "cumulative_sum"])
def test_long_lines_of_signed_integers_are_widened_and_wrap_around_as_numpys_do(name, device):
    compare(name, operand(np.random.default_rng(0), name, (270_001,), "int8"), device=device)


def test_complex_numbers_are_added_and_multiplied_on_the_device(device):
    rng = np.random.default_rng(0)
    for name in "cumulative_sum", "cumulative_prod", "prod":
        compare(name, operand(rng, name, (1100, 2), "complex64"), axis=0, device=device, rng=rng)


@pytest.mark.parametrize("length", [9, 9000])
def test_any_byte_but_zero_is_one_true(length, device):
    truths = np.resize(np.uint8([2, 255, 0, 1]), length)
    x = kb.asarray(truths.view(np.bool_), device=device)
    assert_same(xp.cumulative_sum(x, dtype=xp.int32).numpy(), np.cumsum(truths != 0, dtype=np.int32))
    assert xp.any(x[:2]).numpy().view(np.uint8) == 1


@pytest.mark.parametrize("axis", [0, -1, np.int64(0), (0,), 1], ids=repr)
def test_a_0_d_array_takes_the_axes_that_it_takes_in_numpy(axis):
    x, cpu = np.array(3, np.float32), kb.device("cpu")
    for name in sorted(FUNCTIONS.keys() - set(ALONG_ONE_AXIS)):
        try:
            theirs = np.asarray(getattr(np, name)(x, axis=axis))
        except (np.exceptions.AxisError, TypeError) as error:
            with pytest.raises(type(error)):
                computed(name, x, axis=axis, device=cpu)
        else:
            assert_same(computed(name, x, axis=axis, device=cpu), theirs, message=name)


@pytest.mark.parametrize("shape", [(255, 257), (256, 256), (16, 64, 64)])
def test_diff_of_a_large_transposed_array_keeps_its_order_in_memory_and_can_be_written(shape):
    values = random_values(np.random.default_rng(0), shape, "float32")
    x = kb.asarray(values, device="cpu").transpose()
    for axis, n in (0, 1), (-1, 2):
        ours, theirs = xp.diff(x, axis=axis, n=n), np.diff(values.T, n, axis)
        (ours.transpose() if values.size >= 1 << 16 else ours).reshape(-1, copy=False)
        ours[0], theirs[0] = 7, 7
        assert_same(ours.numpy(), theirs)
    assert_same(x.numpy(), values.T)


def test_diff_takes_single_numbers_at_the_ends_and_never_returns_its_input():
    values = np.arange(6).reshape(2, 3) ** 2
    x = kb.asarray(values, device="cpu")
    assert_same(
        xp.diff(x, axis=0, prepend=0, append=0.5).numpy(), np.diff(values, axis=0, prepend=0, append=0.5)
    )
    xp.diff(x, n=0)[...] = 0
    assert_same(x.numpy(), values)
    assert xp.diff(x, n=10**9).shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.var(x, axis=2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: xp.prod(x, axis=(0, -2)), ValueError, "repeated axis"),
        (lambda x: xp.any(x, axis=1.0), TypeError, "integer"),
        (lambda x: xp.argmin(x, axis=(0, 1)), TypeError, "integer"),
        (lambda x: xp.cumulative_sum(x), ValueError, "cumulative_sum needs an axis"),
        (lambda x: xp.sum(x, dtype=str), TypeError, "not supported"),
        (lambda x: xp.diff(x, n=-1), ValueError, "at least 0"),
        (lambda x: xp.diff(x[0, 0]), np.exceptions.AxisError, "out of bounds"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(kb.zeros((2, 3), device="cpu"))


def test_the_number_of_threads_changes_no_bit():
    values = random_values(np.random.default_rng(0), (1500, 700), "float32", low=0.99, high=1.01)

    def results(threads):
        kb.configure(cpu={"threads": threads})
        x = kb.asarray(values, device="cpu")
        calls = itertools.product((xp.var, xp.prod, xp.cumulative_sum), (0, 1))
        return [y.numpy().tobytes() for y in (xp.var(x), *(f(x, axis=axis) for f, axis in calls))]

    try:
        assert results(1) == results(3)
    finally:
        kb.configure(cpu={"threads": None})


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_the_cpu_makes_no_temporary_of_the_inputs_size(axis):
    x = kb.zeros((1000, 1000), dtype=np.float32, device="cpu").T
    for call in lambda: xp.var(x, axis=axis), lambda: xp.sum(x, axis=axis, dtype=xp.float64):
        call()
        tracemalloc.start()
        try:
            with kb.profile() as profile:
                call()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < x.nbytes / 4
        assert sum(event.kind == "kernel" for event in profile.events) == 1


@pytest.mark.parametrize("inner", [1, 5])
def test_once_a_piece_has_settled_any_the_later_pieces_are_not_read(inner):
    x, partials = np.zeros(400 * inner, np.uint8), np.empty(4 * inner, np.uint8)
    x[100 * inner : 101 * inner] = 1
    job = Job(400, inner, 0, inner, 100, 4, inner, partials.size, 1.0, False)
    kernel = truth(x.dtype, False, True, inner == 1)
    kernel(x, partials, np.zeros(inner, np.uint8), job, np.empty(*SCRATCH), 0, 4)
    assert partials.reshape(4, inner).tolist() == [[0] * inner] + [[1] * inner] * 3


def test_each_op_is_split_into_chunks_only_as_its_structure_allows():
    x = random_values(np.random.default_rng(0), (6, 8), "float64", low=0, high=2).round()
    chunks = da.from_array(x, (4, 3))
    for name in "sum", "prod", "argmin", "count_nonzero", "any", "all":
        ours = getattr(ops, name.upper()).function(chunks, axis=1, device="cpu")
        assert_same(ours.compute(scheduler="synchronous"), getattr(np, name)(x, axis=1))
    lines = chunks.rechunk((4, 8))
    variance = ops.VAR.function(lines, axis=1, keepdims=True, device="cpu")
    assert_same(variance.compute(scheduler="synchronous"), x.var(1, keepdims=True), 1e-14)
    sums = ops.CUMULATIVE_SUM.function(lines, axis=1, include_initial=True, device="cpu")
    assert_same(sums.compute(scheduler="synchronous"), np.cumulative_sum(x, axis=1, include_initial=True))


@pytest.mark.parametrize("op", [op for op in ops.OPS if op.composition], ids=lambda op: op.name)
def test_a_backend_without_the_dialect_composes_the_op_within_its_tolerance(toy, op):
    more = {"equal": np.equal, "not_equal": np.not_equal}
    more["argmax"] = lambda x, out: np.copyto(out, x.argmax(1).reshape(out.shape))
    plugin = toy(functions=PRIMITIVES | more)
    report = testing.check("toy", ops=[op.name], dtypes=["bool", "int8", "float32"], quick=True)
    assert report.ok, report
    assert report._counts["toy:0", op.name]["passed"] > 10
    assert plugin.counts["launch"]


def test_a_device_without_float64_takes_floats_and_refuses_the_variance_of_integers(toy):
    device = toy(functions=PRIMITIVES, dtypes=("bool", "int32", "float32")).device
    x = kb.asarray(np.int32([1, 5]), device=device)
    assert xp.std(x.astype(np.float32)).item() == 2
    with pytest.raises(kb.NotSupportedError, match="can't hold its float64 result"):
        xp.std(x)
