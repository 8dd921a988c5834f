"""The part of `linalg` that stays on the device."""

import math

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay.plugin import ArraySpec
from kernelbay_array_api._linalg import cpu, ops
from support.array_api import (
    ALL,
    COMPLEX,
    FLOATS,
    NUMERIC,
    compare,
    computed,
    dtypes,
    random_axes,
    random_axis,
    random_shape,
    random_values,
    rounds,
)

INEXACT = FLOATS + COMPLEX
ORDERS = [2, 1, math.inf, -math.inf]


def whole(rng, shape, dtype):
    """Return small whole numbers, whose sums of products are exact in any order."""
    values = random_values(rng, shape, dtype, low=-4, high=4)
    return values if values.dtype.kind in "biu" else np.asarray(values.round())


def broadcastable(rng, shape):
    """Return a shape that broadcasts to this one."""
    return tuple(n if rng.random() < 0.6 else 1 for n in shape[rng.integers(len(shape) + 1) :])


def test_both_namespaces_have_the_same_products():
    for name in "matmul", "matrix_transpose", "tensordot", "vecdot":
        assert getattr(xp.linalg, name) is getattr(xp, name)


@pytest.mark.parametrize("dtype", dtypes(NUMERIC, "float32"))
def test_matmul_and_tensordot_follow_the_standard(dtype, device):
    for rng in rounds(6):
        stack, (m, k, n) = random_shape(rng, 0, 2), random_shape(rng, 3, 3)
        left = (*broadcastable(rng, stack), m, k) if rng.random() < 0.7 else (k,)
        right = (*broadcastable(rng, stack), k, n) if rng.random() < 0.7 else (k,)
        compare("matmul", whole(rng, left, dtype), whole(rng, right, dtype), device=device, rng=rng)

        a = whole(rng, random_shape(rng, 0, 3), dtype)
        axes, free = random_axes(rng, a.ndim), random_shape(rng, 0, 2)
        b = whole(rng, (*free, *[a.shape[axis] for axis in axes]), dtype)
        compare("tensordot", a, b, axes=(axes, tuple(range(-len(axes), 0))), device=device, rng=rng)
        b = whole(rng, a.shape[a.ndim - len(axes) :] + free, dtype)
        compare("tensordot", a, b, axes=len(axes), device=device, rng=rng)


@pytest.mark.parametrize("dtype", dtypes(NUMERIC, "complex64"))
def test_vecdot_conjugates_its_first_operand_and_broadcasts(dtype, device):
    for rng in rounds(6):
        before, (k,), after = random_shape(rng, 0, 2), random_shape(rng, 1, 1), random_shape(rng, 0, 1)
        full, axis = (*before, k, *after), -1 - len(after)
        for other in full, (*broadcastable(rng, before), k, *after), (k, *[1] * len(after)):
            a, b = whole(rng, full, dtype), whole(rng, other, dtype)
            compare("vecdot", a, b, axis=axis, device=device, rng=rng)
            compare("vecdot", b, a, axis=axis, device=device)


def test_products_promote_mixed_dtypes_as_numpy_does():
    rng, device = np.random.default_rng(0), kb.device("cpu")
    for first, second in (
        ("complex64", "float64"),
        ("int8", "float32"),
        ("int32", "int32"),
        ("bool", "bool"),
        ("float16", "float16"),
    ):
        for shapes in ((4, 3), (4, 3)), ((4, 3), (3,)), ((3,), (4, 3)):
            a, b = whole(rng, shapes[0], first), whole(rng, shapes[1], second)
            np.testing.assert_array_equal(
                computed("vecdot", a, b, device=device), np.vecdot(a, b), strict=True
            )


@pytest.mark.parametrize("dtype", dtypes(NUMERIC, "float32"))
def test_outer_cross_and_matrix_power_follow_the_standard(dtype, device):
    for rng in rounds(4):
        a, b = (whole(rng, random_shape(rng, 1, 1), dtype) for _ in range(2))
        compare("linalg.outer", a, b, device=device, rng=rng)
        before, after = random_shape(rng, 0, 2), random_shape(rng, 0, 1)
        a, b = (whole(rng, (*stack, 3, *after), dtype) for stack in (before, broadcastable(rng, before)))
        compare("linalg.cross", a, b, axis=-1 - len(after), device=device, rng=rng)
        x = whole(rng, (*before, 2, 2), dtype)
        for n in 0, 1, 2, 5, 6:
            ours = computed("linalg.matrix_power", x, n, device=device, rng=rng, route="device")
            np.testing.assert_array_equal(ours, np.linalg.matrix_power(x, n), strict=True)


def test_a_first_or_zeroth_power_is_a_new_array():
    x = xp.ones((2, 2))
    for n in 0, 1:
        xp.linalg.matrix_power(x, n)[...] = 5
    assert x.numpy().tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32"))
def test_diagonals_and_transposes_follow_the_standard(dtype, device):
    for rng in rounds():
        x, offset = whole(rng, random_shape(rng, 2), dtype), int(rng.integers(-7, 8))
        compare("matrix_transpose", x, device=device, rng=rng, route="device")
        compare("linalg.diagonal", x, offset=offset, device=device, rng=rng, route="device")
        if dtype != "bool":
            compare("linalg.trace", x, offset=offset // 2, device=device, rng=rng)


def test_a_trace_is_added_up_in_the_dtype_that_is_asked_for():
    x = np.full((2, 2), 100, np.int8)
    compare("linalg.trace", x, dtype=np.dtype("int8"), device=kb.device("cpu"))
    compare("linalg.trace", x, dtype=np.dtype("float32"), device=kb.device("cpu"))


@pytest.mark.parametrize("dtype", dtypes(INEXACT, "float32", "complex64"))
def test_vector_norm_follows_the_standard_along_any_axes(dtype, device):
    for rng in rounds():
        x = random_values(rng, random_shape(rng, shortest=1), dtype)
        for order, axis in zip(rng.permutation(ORDERS), [None, *[random_axes(rng, x.ndim)] * 3], strict=True):
            options = {"axis": axis, "ord": float(order), "keepdims": bool(rng.integers(2))}
            compare("linalg.vector_norm", x, **options, device=device, rng=rng, rtol=32 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", dtypes(INEXACT, "float32"))
def test_vector_norm_takes_any_order(dtype):
    device = kb.device("cpu")
    for rng in rounds(2):
        x = random_values(rng, random_shape(rng, 1, shortest=1), dtype)
        x.flat[0] = 0
        for order in 0, -1, 3, 0.7:
            options = {"axis": random_axis(rng, x.ndim), "ord": order, "keepdims": bool(rng.integers(2))}
            compare("linalg.vector_norm", x, **options, device=device, rtol=64 * np.finfo(dtype).eps)


def test_norms_of_integers_float16_and_no_values_are_numpys():
    device = kb.device("cpu")
    for x in np.int8([3, -4]), np.array([True, False]), np.float16([3, -4]), np.empty((2, 0), np.float32):
        for order in 2, 1, math.inf:
            ours = computed("linalg.vector_norm", x, axis=-1, ord=order, device=device)
            np.testing.assert_array_equal(ours, np.linalg.vector_norm(x, axis=-1, ord=order), strict=True)


@pytest.mark.parametrize("dtype", dtypes(INEXACT, "float32"))
@pytest.mark.parametrize("order", ["fro", 1, -1, math.inf, -math.inf, "nuc", 2, -2])
def test_matrix_norm_leaves_the_device_only_for_singular_values(order, dtype, device):
    route = "host" if order in ("nuc", 2, -2) else "kernel"
    for rng in rounds(3):
        x = random_values(rng, random_shape(rng, 2, shortest=1), dtype)
        options = {"ord": order, "keepdims": bool(rng.integers(2)), "rtol": 32 * np.finfo(dtype).eps}
        compare("linalg.matrix_norm", x, **options, device=device, rng=rng, route=route)


# Lengths around a vector, a block and a strip. The first is too small to compile.
LONG = [(1, 8191), (1, 8192), (600, 15), (500, 17), (9, 1024), (3, 4099), (1025, 9), (2, 3, 1025, 2)]


@pytest.mark.parametrize("dtype", dtypes(FLOATS, "float32"))
@pytest.mark.parametrize("order", ORDERS)
def test_long_norms_agree_with_double_precision_and_keep_nan(order, dtype, device):
    rng = np.random.default_rng(0)
    for shape in LONG:
        x = random_values(rng, shape, dtype)
        x.flat[rng.integers(x.size, size=4)] = np.nan, -np.inf, -0.0, 0.0
        stored = kb.asarray(x, device=device)
        for axis in -1, -2:
            for ours, theirs in (stored, x), (stored.mT, x.mT):
                result = xp.linalg.vector_norm(ours, axis=axis, ord=order).numpy()
                reference = np.linalg.vector_norm(theirs.astype(np.float64), axis=axis, ord=order)
                np.testing.assert_allclose(result, reference, 16 * np.finfo(dtype).eps)
                assert not np.signbit(result[~np.isnan(result)]).any()


@pytest.mark.parametrize("dtype", dtypes(INEXACT, "float32", "complex64"))
def test_long_dot_products_are_exact_on_whole_numbers(dtype, device):
    rng = np.random.default_rng(0)
    for shape in LONG:
        a, b = whole(rng, shape, dtype), whole(rng, shape, dtype)
        for axis in -1, -2:
            compare("vecdot", a, b, axis=axis, device=device)
            compare(lambda xp, a, b, axis: xp.vecdot(a.mT, b.mT, axis=axis), a, b, axis, device=device)


def test_a_long_sum_of_equal_terms_does_not_drift(device):
    x = kb.asarray(np.full((500_000, 2), 0.1, np.float32), device=device)
    for axis, terms in (0, 500_000), (None, 1_000_000):
        total = xp.linalg.vector_norm(x, axis=axis, ord=1).numpy()
        np.testing.assert_allclose(total, terms * float(np.float32(0.1)), 16 * np.finfo(np.float32).eps)


def test_large_real_calls_on_the_cpu_are_compiled_and_small_ones_are_not(monkeypatch):
    sizes, compiled = [], cpu._compiled
    monkeypatch.setattr(
        cpu, "_compiled", lambda *args: (sizes.append(args[1].inputs[0].size), compiled(*args))[1]
    )
    for size in 8191, 8192:
        x = xp.ones((1, 1, 1, 1, 1, size), dtype=xp.float32, device="cpu")
        assert xp.vecdot(x, x).item() == size
    assert sizes == [8192]


def test_a_norm_or_a_dot_product_is_one_op_without_a_temporary_array(device):
    x = kb.asarray(np.ones((2000, 300), np.float32), device=device)
    with kb.profile() as profile:
        for axis in -1, -2:
            xp.vecdot(x, x, axis=axis)
            xp.linalg.vector_norm(x, axis=axis)
        xp.linalg.matrix_norm(x[7:])
    ran = [event.name for event in profile.events if event.kind == "kernel"]
    assert ran == ["array_api.vecdot", "array_api.vector_norm"] * 2 + ["array_api.vector_norm"]


def test_the_compositions_for_other_backends_agree_with_numpy():
    rng = np.random.default_rng(0)
    x, y = (random_values(rng, (2, 5, 3), "complex128") for _ in range(2))
    a, b = kb.asarray(x), kb.asarray(y)
    np.testing.assert_allclose(ops.VECDOT.composition(None, a, b).numpy(), np.vecdot(x, y, axis=1))
    for order in ORDERS:
        call = ops.VECTOR_NORM.signature(ArraySpec(x.shape, x.dtype), 1, 2, order)
        result = ops.VECTOR_NORM.composition(call, a).numpy()
        np.testing.assert_allclose(result, np.linalg.vector_norm(x, axis=1, ord=order))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xp.vecdot(xp.ones((2, 3)), xp.ones((2, 1))), "vecdot can't combine"),
        (lambda: xp.vecdot(xp.ones((2, 3)), xp.ones((4, 3))), "vecdot can't combine"),
        (lambda: xp.vecdot(xp.ones(3), xp.ones(3), axis=-2), "out of bounds"),
        (lambda: xp.tensordot(xp.ones(3), xp.ones(3)), "can't contract 2 axes"),
        (lambda: xp.tensordot(xp.ones(3), xp.ones(3), axes=-1), "can't contract -1 axes"),
        (lambda: xp.tensordot(xp.ones((2, 3)), xp.ones((3, 2))), "can't contract axes"),
        (lambda: xp.tensordot(xp.ones((2, 2)), xp.ones((2, 2)), axes=([0, 0], [0, 1])), "repeated axis"),
        (lambda: xp.matrix_transpose(xp.ones(3)), "2 dimensions"),
        (lambda: xp.linalg.cross(xp.ones(3), xp.ones(1)), "3 elements"),
        (lambda: xp.linalg.outer(xp.ones((2, 2)), xp.ones(2)), "two vectors"),
        (lambda: xp.linalg.trace(xp.ones(3)), "trace needs a matrix"),
        (lambda: xp.linalg.matrix_power(xp.ones((2, 3)), 2), "square matrix"),
        (lambda: xp.linalg.matrix_norm(xp.ones((2, 3)), ord=3), "ord must be"),
        (lambda: xp.linalg.vector_norm(xp.ones(3), ord="fro"), "real number"),
        (lambda: xp.linalg.vector_norm(xp.ones(0), ord=-math.inf), "no values"),
    ],
)
def test_bad_arguments_are_refused_with_the_reason(call, message):
    with pytest.raises(ValueError, match=message):
        call()
