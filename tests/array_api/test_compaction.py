"""`nonzero`, `repeat`, and selection by a mask."""

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay_array_api._compaction import ops
from portable.variants import VARIANTS, variant
from support.array_api import (
    ALL,
    assert_same,
    compare,
    computed,
    dtypes,
    random_axis,
    random_shape,
    random_values,
    rounds,
)


def compress(xp, x, mask):
    return xp.__kernelbay_compress__(x, mask)


@pytest.mark.parametrize("dtype", dtypes(ALL, "bool", "float32"))
def test_nonzero_agrees_with_the_standard(device, dtype):
    for rng in rounds():
        x = random_values(rng, random_shape(rng, 1), dtype, special=True)
        compare("nonzero", x, device=device, rng=rng, route="device")
    compare("nonzero", random_values(rng, (29, 1, 5, 113), dtype, special=True), device=device, rng=rng)


@pytest.mark.parametrize("size", [4096, 4097, 2**14, 2**14 + 1, 300_001])
def test_a_mask_of_any_density_selects_values_and_positions(device, size):
    rng = next(rounds())
    x = random_values(rng, size, "float32", special=True)
    for density in 0, 0.01, 0.5, 0.995, 1:
        mask = ((rng.random(size) < density) * rng.choice(np.uint8([1, 2, 255]), size)).view(bool)
        assert computed(compress, x, mask, device=device).tobytes() == x[mask].tobytes()
        assert_same(computed("nonzero", mask, device=device, route="device"), mask.nonzero())


@pytest.mark.parametrize("dtype", dtypes(ALL, "uint8", "complex64"))
def test_a_mask_selects_elements_of_any_size_and_whole_rows(device, dtype):
    rng = next(rounds())
    for shape in (0,), (5000,), (5000, 3):
        x, mask = random_values(rng, shape, dtype), rng.random(shape[0]) < 0.5
        assert_same(computed(compress, x, mask, device=device, rng=rng), x[mask])


def test_a_gpu_compacts_with_a_thread_for_each_element():
    rng = next(rounds())
    x, mask = random_values(rng, 5001, "float32"), rng.random(5001) < 0.5
    with variant("usual-gpu", **VARIANTS["usual-gpu"]) as (device, watched):
        assert_same(computed(compress, x, mask, device=device), x[mask])
        assert ("compact", 20, 256) in watched.launches


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32", "complex64"))
def test_repeat_agrees_with_the_standard(device, dtype):
    for rng in rounds():
        x = random_values(rng, random_shape(rng), dtype)
        axis = random_axis(rng, x.ndim) if x.ndim and rng.random() < 0.7 else None
        counts = rng.integers(0, 4, x.size if axis is None else x.shape[axis])
        for repeats in int(rng.integers(4)), counts, np.int32([2]):
            compare("repeat", x, repeats, axis=axis, device=device, rng=rng, route="device")


@pytest.mark.parametrize(
    ("shape", "axis"), [((100_003,), 0), ((3000, 11), 1), ((3000, 11), 0), ((7, 900, 3), 1)], ids=str
)
def test_repeat_takes_large_arrays_and_counts_of_any_size(device, shape, axis):
    rng = next(rounds())
    x, counts = random_values(rng, shape, "float32"), rng.choice([0, 0, 1, 2, 8, 9], shape[axis])
    for repeats in 2, 9, counts:
        compare("repeat", x, repeats, axis=axis, device=device, rng=rng)


@pytest.mark.parametrize("size", [3, 20_000])
def test_repeat_refuses_bad_counts(device, size):
    x, counts = xp.zeros(size, dtype=xp.float32, device=device), np.ones(size, np.int64)
    with pytest.raises(ValueError, match="can't be negative"):
        xp.repeat(x, -1)
    with pytest.raises(ValueError, match="negative"):
        xp.repeat(x, np.r_[counts[1:], -1])
    with pytest.raises(ValueError, match="must fit in int64"):
        xp.repeat(x, counts << 62)
    with pytest.raises(ValueError, match="one count, or one for each"):
        xp.repeat(x, counts[1:])
    with pytest.raises(TypeError, match="must be integers, not float32"):
        xp.repeat(x, x)


def test_nonzero_refuses_an_array_without_axes():
    with pytest.raises(ValueError, match="at least one axis"):
        xp.nonzero(xp.asarray(1, device="cpu"))


def test_compaction_stays_within_its_result_if_the_mask_has_changed_since_it_was_counted(device):
    memory = kb.zeros(5000, dtype="int64", device=device)
    mask, ends = kb.asarray(np.ones(5000, bool), device=device), np.int64([100])
    ops.compact(mask, ends, block=8192, count=100, out=memory[:100])
    assert memory.numpy().tolist() == [*range(100)] + [0] * 4900
