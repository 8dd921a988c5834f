import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from support.array_api import (
    ALL,
    compare,
    dtypes,
    random_axes,
    random_axis,
    random_shape,
    random_values,
    rounds,
)


def narrowed(rng, shape):
    """Return a shape that broadcasts to this one."""
    return tuple(n if rng.random() < 0.5 else 1 for n in shape[rng.integers(len(shape) + 1) :])


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32"))
def test_the_functions_that_give_views_agree_with_the_standard(device, dtype):
    for rng in rounds(12):
        shape = random_shape(rng)
        x, ndim = random_values(rng, shape, dtype), len(shape)
        options = {"device": device, "rng": rng, "route": "device"}
        part, other = (random_values(rng, narrowed(rng, shape), dtype) for _ in range(2))
        compare("broadcast_to", part, shape, **options)
        compare("broadcast_arrays", part, other, **options)
        compare("broadcast_shapes", part.shape, other.shape, **options)
        compare("expand_dims", x, random_axis(rng, ndim + 1), **options)
        compare("expand_dims", x, (-1, int(rng.integers(ndim + 1))), **options)
        compare("flip", x, **options)
        compare("flip", x, axis=random_axes(rng, ndim), **options)
        moved = random_axes(rng, ndim)
        compare("moveaxis", x, moved, tuple(rng.permutation(ndim)[: len(moved)].tolist()), **options)
        compare("permute_dims", x, tuple(rng.permutation(ndim).tolist()), **options)
        for copy in None, True:
            compare("reshape", x, shape[::-1], copy=copy, **options)
        compare("reshape", x, (-1,), **options)
        compare("squeeze", x, tuple(a for a in random_axes(rng, ndim) if shape[a] == 1), **options)
        if ndim:
            compare("unstack", x, axis=random_axis(rng, ndim), **options)


@pytest.mark.parametrize("dtype", dtypes(ALL, "bool", "float32"))
def test_the_functions_that_move_elements_agree_with_the_standard(device, dtype):
    for rng in rounds():
        shape, options = random_shape(rng, 1, 3), {"device": device, "rng": rng}
        parts = [random_values(rng, shape, dtype) for _ in range(rng.integers(1, 4))]
        x, axis, axes = parts[0], random_axis(rng, len(shape)), random_axes(rng, len(shape))
        compare("stack", parts, axis=random_axis(rng, len(shape) + 1), **options)
        compare("concat", (*parts, np.delete(x, slice(1), axis)), axis=axis, **options)
        compare("concat", parts, axis=None, **options)
        compare("roll", x, int(rng.integers(-9, 9)), **options)
        if axes:
            compare("roll", x, tuple(rng.integers(-9, 9, len(axes)).tolist()), axis=axes, **options)
        compare("tile", x, random_shape(rng, longest=3), route="device", **options)


def test_a_large_tiling_runs_a_kernel(device):
    compare("tile", random_values(np.random.default_rng(0), (30, 50), "float32"), (2, 9, 11), device=device)


VIEWS = {
    "expand_dims": lambda x: xp.expand_dims(x, axis=1),
    "flip": xp.flip,
    "moveaxis": lambda x: xp.moveaxis(x, 0, -1),
    "permute_dims": lambda x: xp.permute_dims(x, (2, 0, 1)),
    "reshape": lambda x: xp.reshape(x, (6, -1)),
    "squeeze": lambda x: xp.squeeze(x, axis=1),
    "unstack": lambda x: xp.unstack(x, axis=1)[0],
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_write_to_a_view_reaches_its_base(name):
    x = xp.zeros((2, 1, 3))
    VIEWS[name](x)[...] = 1
    assert x.numpy().all()


def test_reshape_copies_when_it_must_or_is_asked_and_the_copy_can_be_written(device):
    x = xp.zeros((2, 3), device=device)
    for copy in xp.reshape(x.T, (6,)), xp.reshape(x, (6,), copy=True):
        copy[0] = 1
    assert not x.numpy().any()
    xp.reshape(x[:, ::2], (2, 1, 2), copy=False)[...] = 1
    assert x.numpy().tolist() == [[1, 0, 1], [1, 0, 1]]
    with pytest.raises(ValueError, match="copy=False"):
        xp.reshape(x.T, (6,), copy=False)


def test_a_broadcast_takes_no_memory_and_can_not_be_written(device):
    row = xp.arange(4, device=device)
    spread = xp.broadcast_to(row, (2**40, 4))
    assert spread[2**39 : 2**39 + 2, ::-1].numpy().tolist() == [[3, 2, 1, 0]] * 2
    for target in spread, spread[0], spread.T:
        with pytest.raises(ValueError, match="it is a broadcast"):
            target[0] = 1


def test_a_broadcast_keeps_its_values_when_its_base_is_written(device):
    row = xp.arange(3, device=device)
    spread = xp.broadcast_to(row[::-1], (2, 3))
    row[0] = 9
    assert spread.numpy().tolist() == [[2, 1, 0]] * 2


@pytest.mark.parametrize("side", [5, 300])
def test_kernels_that_take_strides_read_a_broadcast(device, side):
    def uses(xp, row, column):
        a, b = xp.broadcast_arrays(row, column)
        return a + b, xp.sum(a, axis=0), xp.sum(b), a @ b, xp.concat([a, b]), xp.reshape(b, (-1,))

    rng = np.random.default_rng(side)
    row, column = (rng.integers(-5, 5, shape).astype("float32") for shape in [side, (side, 1)])
    compare(uses, row, column, device=device)


def test_host_data_joins_the_arrays_beside_it(device):
    x = xp.ones(2, dtype=xp.float32, device=device)
    for result in xp.concat([np.float32([3]), x]), xp.stack([np.float32([3, 4]), x]):
        assert (result.device, result.dtype) == (device, xp.float32)
    assert xp.broadcast_arrays([[1], [2]], x)[0].device == device


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.broadcast_to(x, (3,)), ValueError, "can't be broadcast"),
        (lambda x: xp.broadcast_to(x, (-1, 2, 3)), ValueError, "can't be broadcast"),
        (lambda x: xp.broadcast_arrays(x, x.T), ValueError, "broadcast"),
        (lambda x: xp.expand_dims(x, axis=3), IndexError, "out of bounds"),
        (lambda x: xp.expand_dims(x, axis=(0, -4)), ValueError, "repeated axis"),
        (lambda x: xp.moveaxis(x, (0, 1), 0), ValueError, "2 axes to move"),
        (lambda x: xp.reshape(x, (4,)), ValueError, "can't reshape"),
        (lambda x: xp.squeeze(x, axis=0), ValueError, "length 1"),
        (lambda x: xp.stack([x, x.T]), ValueError, "one shape"),
        (lambda x: xp.stack([]), ValueError, "at least one"),
        (lambda x: xp.tile(x, (-1,)), ValueError, "negative"),
        (lambda x: xp.unstack(x[0, 0]), IndexError, "out of bounds"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(kb.zeros((2, 3)))
