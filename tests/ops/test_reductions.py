import math

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._contract.ops import CATALOG

nan, inf = np.nan, np.inf


def test_big_endian_values_are_summed_as_numbers(device):
    assert kb.sum(np.array([1.5, -2, 4], ">f4"), device=device) == 3.5


def test_an_empty_sum_is_zero_and_an_empty_mean_is_nan(device):
    assert kb.sum(np.zeros(0, "f"), device=device) == 0
    np.testing.assert_array_equal(kb.mean(np.zeros((0, 2), "f"), axis=0, device=device), [nan, nan])


@pytest.mark.parametrize("op", [kb.max, kb.min, kb.argmax])
def test_no_values_have_no_extreme(op, device):
    with pytest.raises(ValueError, match="no values"):
        op(np.zeros((0, 3), "f"), axis=0, device=device)
    assert op(np.zeros((0, 3), "f"), axis=1, device=device).shape == (0,)


def test_nan_wins_and_an_infinity_is_a_value_like_any_other(device):
    assert np.isnan(kb.max(np.float32([2, nan, 7]), device=device))
    assert np.isnan(kb.min(np.float32([2, nan, 7]), device=device))
    assert kb.max(np.float32([-inf, -inf]), device=device) == -inf
    assert kb.min(np.float32([inf, inf]), device=device) == inf


@pytest.mark.parametrize(("values", "first"), [([1, 7, 7], 1), ([inf, nan, 9, nan], 1), ([-inf, -inf], 0)])
def test_argmax_gives_the_first_winner(values, first, device):
    assert kb.argmax(np.float32(values), device=device) == first


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, -1, np.int64(1), (), (1, 2), (3, 0), (0, -2), (0, 1, 2, 3)], ids=str)
def test_any_set_of_axes_reduces_as_in_numpy(axis, keepdims, device):
    x = np.random.default_rng(0).integers(-9, 9, (2, 4, 8, 16)).astype("f").transpose(1, 0, 3, 2)
    for name in ("sum", "mean", "max"):
        result = getattr(kb, name)(x, axis=axis, keepdims=keepdims, device=device)
        np.testing.assert_array_equal(result, getattr(np, name)(x, axis, keepdims=keepdims), strict=True)


def test_small_integers_are_summed_in_64_bits(device):
    np.testing.assert_array_equal(
        kb.sum(np.full(1000, 255, np.uint8), device=device), np.uint64(255_000), strict=True
    )


def test_a_float32_sum_does_not_stall_at_two_to_the_24(device):
    x = np.ones((100_001, 2), "f")
    x[0] = 2**24
    np.testing.assert_allclose(kb.sum(x, axis=0, device=device), 2**24 + 100_000, 16 * np.finfo("f").eps)


def test_softmax_ignores_an_offset_and_gives_masked_places_nothing(device):
    x = np.float32([[1e30, 1e30, -inf], [-1e30, -inf, -1e30], [-inf, -inf, -inf], [0, inf, 0]])
    expected = np.float32([[0.5, 0.5, 0], [0.5, 0, 0.5], [nan] * 3, [nan] * 3])
    np.testing.assert_array_equal(kb.softmax(x, device=device), expected, strict=True)


def test_softmax_may_overwrite_its_input(device):
    x = kb.asarray(np.log(np.float32([[1, 3], [2, 2]])), device=device)
    assert kb.softmax(x, out=x) is x
    np.testing.assert_allclose(x.numpy(), [[0.25, 0.75], [0.5, 0.5]], 1e-6)


@pytest.mark.parametrize(
    ("op", "dtype", "axis", "error"),
    [
        (kb.sum, "f", 2, np.exceptions.AxisError),
        (kb.max, "f", -3, np.exceptions.AxisError),
        (kb.mean, "f", (0, -2), ValueError),
        (kb.min, "f", 1.0, TypeError),
        (kb.argmax, "f", (0, 1), TypeError),
        (kb.softmax, "f", 2, np.exceptions.AxisError),
        (kb.softmax, "f", None, TypeError),
        (kb.softmax, "F", 0, TypeError),
    ],
)
def test_a_bad_axis_or_dtype_is_refused(op, dtype, axis, error, device):
    with pytest.raises(error):
        op(np.ones((2, 3), dtype), axis=axis, device=device)


@pytest.mark.parametrize("name", ["sum", "max", "min", "argmax"])
def test_a_scalar_can_be_reduced_along_its_last_axis_as_in_numpy(name, device):
    x = np.float32(3)
    assert getattr(kb, name)(x, axis=-1, device=device) == getattr(np, name)(x, axis=-1)
    with pytest.raises(np.exceptions.AxisError):
        getattr(kb, name)(x, axis=1, device=device)


def test_the_reference_of_softmax_does_not_drift_along_a_long_outer_axis():
    x = np.full((50_000, 2), np.log(0.1))
    x[0] = 0
    weights = np.exp(x)
    got = CATALOG["softmax"].checks().reference(x, axis=0)
    np.testing.assert_allclose(got, weights / math.fsum(weights[:, 0]), rtol=8 * np.finfo(float).eps)
