import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay_array_api._indexing import ops
from kernelbay_array_api._indexing.cpu import COMPILED_FROM
from support.array_api import ALL, compare, dtypes, random_axis, random_shape, random_values, rounds


def operands(rng, dtype, shape):
    """Return an array, indices and an axis. Each of the other axes may be broadcast in either."""
    axis = random_axis(rng, len(shape))
    own, wanted = ([n if rng.random() < 0.75 else 1 for n in shape] for _ in range(2))
    own[axis], wanted[axis] = int(rng.integers(1, 9)), shape[axis]
    return random_values(rng, own, dtype), rng.integers(-own[axis], own[axis], wanted), axis


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32", "complex64"))
def test_taking_agrees_with_the_standard(device, dtype):
    for rng in rounds(12):
        x, indices, axis = operands(rng, dtype, random_shape(rng, 1))
        compare("take_along_axis", x, indices, axis=axis, device=device, rng=rng)
        compare("take", x, indices.ravel(), axis=axis, device=device, rng=rng)


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32", "complex64"))
def test_long_lines_agree_on_both_sides_of_the_size_that_is_compiled(device, dtype):
    for rng in rounds(4):
        for shape in (COMPILED_FROM - 1,), (COMPILED_FROM,), (41, 3, 37, 53):
            x, indices, axis = operands(rng, dtype, shape)
            compare("take_along_axis", x, indices, axis=axis, device=device)


def test_the_composition_serves_a_backend_without_the_kernel():
    for rng in rounds():
        x, indices, axis = operands(rng, "float32", random_shape(rng, 2, 2, shortest=1))
        call = ops.TAKE_ALONG_AXIS.signature(x, indices, axis=axis % 2)
        inputs = (
            kb.asarray(a).reshape(spec.shape) for a, spec in zip((x, indices), call.inputs, strict=True)
        )
        composed = ops.TAKE_ALONG_AXIS.composition(call, *inputs).reshape(call.outputs[0].shape)
        np.testing.assert_array_equal(composed.numpy(), np.take_along_axis(x, indices, axis), strict=True)


@pytest.mark.parametrize("function", [xp.take, xp.take_along_axis])
def test_indices_are_checked_and_may_be_on_the_host(device, function):
    x = xp.asarray([10, 20, 30], dtype=xp.float32, device=device)
    taken = function(x, [2, -3])
    assert (taken.device, taken.numpy().tolist()) == (device, [30, 10])
    for index in 3, -4:
        with pytest.raises(IndexError, match=f"index {index} is out of bounds for axis 0 of length 3"):
            function(x, xp.asarray([0, index], device=device))
    with pytest.raises(IndexError, match="out of bounds"):
        function(x, np.uint64([2**64 - 1]))
    with pytest.raises(TypeError, match="must be integers"):
        function(x, xp.asarray([0.0], device=device))


def test_an_index_can_not_reach_into_the_next_line_and_shapes_must_fit():
    x = xp.zeros((3, 2))
    with pytest.raises(IndexError, match="axis 1 of length 2"):
        xp.take_along_axis(x, xp.asarray([[2], [0], [0]]))
    with pytest.raises(ValueError, match="as many dimensions"):
        xp.take_along_axis(x, xp.asarray([0]))
    with pytest.raises(ValueError, match="can't be broadcast"):
        xp.take_along_axis(x, xp.asarray([[0], [0]]))
