"""The elementwise functions. tests/ops checks the ops' kernels on hard values, in every kind of dtype."""

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from support.array_api import (
    ALL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMERIC,
    REAL,
    compare,
    random_shape,
    random_values,
    rounds,
)
from support.devices import pocl_device
from support.sampling import EXHAUSTIVE

FAMILIES = [
    (1, NUMERIC, "abs negative positive square sign round conj real isnan isinf isfinite"),
    (1, REAL, "floor ceil trunc"),
    (1, FLOATS + COMPLEX, "reciprocal sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan"),
    (1, FLOATS + COMPLEX, "sinh cosh tanh asinh acosh atanh"),
    (1, FLOATS, "signbit"),
    (1, COMPLEX, "imag"),
    (1, ["bool", *INTEGERS], "bitwise_invert"),
    (1, ["bool"], "logical_not"),
    (2, ALL, "equal not_equal"),
    (2, NUMERIC, "add subtract multiply pow"),
    (2, REAL, "less less_equal greater greater_equal maximum minimum floor_divide remainder"),
    (2, FLOATS + COMPLEX, "divide"),
    (2, FLOATS, "atan2 hypot logaddexp copysign nextafter"),
    (2, ["bool", *INTEGERS], "bitwise_and bitwise_or bitwise_xor"),
    (2, INTEGERS, "bitwise_left_shift bitwise_right_shift"),
    (2, ["bool"], "logical_and logical_or logical_xor"),
]
FUNCTIONS = {name: (count, allowed) for count, allowed, names in FAMILIES for name in names.split()}


def operand(rng, shape, dtype, name):
    """Counts and exponents may not be negative, and small floats keep the functions well conditioned."""
    if dtype in INTEGERS and name.endswith(("shift", "pow")):
        return random_values(rng, shape, dtype, low=0, high=70)
    return random_values(rng, shape, dtype, **({} if dtype in INTEGERS else {"low": -3, "high": 3}))


def check(name, dtype, device, rng):
    shape = random_shape(rng)
    operands = [operand(rng, shape, dtype, name)]
    if FUNCTIONS[name][0] == 2:
        other = operand(rng, shape[rng.integers(len(shape) + 1) :], dtype, name)
        operands.insert(rng.integers(2), other.item() if other.ndim == 0 and rng.random() < 0.7 else other)
    tolerance = 0 if dtype in ["bool", *INTEGERS] else 100 * np.finfo(dtype).eps
    route = "device" if name == "positive" else "kernel"
    compare(name, *operands, device=device, rng=rng, route=route, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_equals_the_standard_s_in_every_dtype(name):
    for rng in rounds(3):
        for dtype in FUNCTIONS[name][1]:
            check(name, dtype, kb.device("cpu"), rng)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_equals_the_standard_s_on_pocl(name):
    """The conformance suite compiles the same kernels for float32."""
    allowed = FUNCTIONS[name][1]
    for dtype in allowed if EXHAUSTIVE else ["float32" if "float32" in allowed else allowed[0]]:
        for rng in rounds(3):
            check(name, dtype, pocl_device(), rng)


def test_where_takes_numbers_on_either_side(device):
    for rng in rounds():
        shape = random_shape(rng)
        mask, x = random_values(rng, shape, "bool"), random_values(rng, shape[1:], "float32", special=True)
        for choices in (x, -x[...]), (x, 2), (-0.5, x):
            compare(
                "where", mask, *[np.asarray(c) if hasattr(c, "dtype") else c for c in choices], device=device
            )


def test_clip_equals_the_standard_s_with_numbers_arrays_and_nan():
    for rng in rounds():
        shape = random_shape(rng)
        for dtype in "float32", "uint8", "int64":
            x, one, other = (
                random_values(rng, s, dtype, special=True) for s in (shape, shape[1:], shape[1:])
            )
            low, high = np.asarray(np.minimum(one, other)), np.asarray(np.maximum(one, other))
            for bounds in (low, high), (low, None), (None, high), (2, 9), (None, 9):
                compare("clip", x, *bounds, device=kb.device("cpu"), rng=rng)


@pytest.mark.parametrize(("rows", "kernels"), [(2047, 2), (2048, 1)])
def test_a_large_clip_is_one_kernel(device, rows, kernels):
    host = np.tile(np.float32([-2, np.nan, 0.5, 3]), (rows, 1))
    x = xp.asarray(host, device=device)
    with kb.profile() as profile:
        result = xp.clip(x, min=-1, max=np.float64(1))
    assert [event.route for event in profile.events if event.kind == "kernel"] == ["kernel"] * kernels
    np.testing.assert_array_equal(result.numpy(), np.clip(host, -1, 1), strict=True)


def test_clip_keeps_the_dtype_unless_a_bound_is_of_a_higher_kind_or_leaves_no_value_in_range():
    x = xp.asarray(np.uint8([0, 5, 200]), device="cpu")
    for bounds, answer in [
        ((-5, 300), np.uint8([0, 5, 200])),
        ((xp.asarray([1, 1, 1], device="cpu"), 9), np.uint8([1, 5, 9])),
        ((0.5, None), np.float64([0.5, 5, 200])),
        ((), np.uint8([0, 5, 200])),
        ((np.int8(-5), 300), np.uint8([0, 5, 200])),
        ((None, np.int8(-1)), np.int16([-1, -1, -1])),
        ((np.int16(300), None), np.int16([300, 300, 300])),
    ]:
        np.testing.assert_array_equal(xp.clip(x, *bounds).numpy(), answer, strict=True)
    xp.clip(x)[0] = 1
    assert x[0].item() == 0


def test_host_data_gives_arrays_and_numbers_stay_weak():
    host = np.float32([1, 2])
    with kb.use("cpu"):
        x = xp.asarray(host)
        results = [xp.add(2, host), xp.pow(host, x), xp.pow(2, host), xp.floor(host), xp.clip(host, 0, 1)]
        results += [xp.where(host > 1, host, 0), xp.remainder(host, x), xp.reciprocal(host)]
    assert {(type(result), result.dtype) for result in results} == {(kb.Array, host.dtype)}


def test_logic_takes_any_dtype_as_numpy_s_does():
    x = xp.asarray([0, 2, np.nan], device="cpu")
    assert xp.logical_and(x, 1).numpy().tolist() == [False, True, True]
    assert xp.logical_xor(x, x).numpy().tolist() == [False] * 3
    assert xp.logical_not(x).numpy().tolist() == [True, False, False]


def test_the_power_of_a_half_is_no_square_root_and_negative_powers_of_integers_raise():
    result = xp.pow(xp.asarray([-np.inf, -0.0], device="cpu"), 0.5).numpy()
    assert (result.tolist(), np.signbit(result).any()) == ([np.inf, 0], False)
    n = xp.asarray([1, -1], device="cpu")
    with pytest.raises(ValueError, match="negative"):
        xp.pow(n, n)
