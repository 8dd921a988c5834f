import numpy as np
import pytest

import kernelbay as kb
from portable.variants import GPU, values, variant


def assert_scatters(device, rng, x, indices):
    """Along axis 1. Sums must be equal to the bit, which shows their order."""
    updates = values(rng, (x.shape[0], indices.size, x.shape[2]), x.dtype)
    added, replaced = x.copy(), x.copy()
    np.add.at(added, (slice(None), indices), updates)
    places, from_end = np.unique(indices[::-1] % x.shape[1], return_index=True)
    replaced[:, places] = updates[:, ::-1][:, from_end]
    np.testing.assert_array_equal(kb.scatter(x, indices, updates, axis=1, reduce="add", device=device), added)
    np.testing.assert_array_equal(kb.scatter(x, indices, updates, axis=1, device=device), replaced)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_gather_and_scatter_match_numpy(shaped, rng, dtype):
    for shape, count in [
        *[((1, 900, 1), n) for n in (1, 64, 65, 1023, 1024, 1025, 2048, 3073, 70_001)],
        ((1, 1, 1), 9000),
        ((1, 200_000, 1), 5000),
        ((3, 40, 67), 1100),
        ((700, 5, 1), 90),
        ((2, 3, 40_000), 66),
    ]:
        x, indices = values(rng, shape, dtype), rng.integers(-shape[1], shape[1], count)
        np.testing.assert_array_equal(kb.gather(x, indices, axis=1, device=shaped), x[:, indices])
        assert_scatters(shaped, rng, x, indices)


def test_scatter_takes_indices_that_are_sorted_either_way(shaped, rng):
    for indices in np.arange(5000) // 3, np.arange(5000)[::-1] // 3:
        assert_scatters(shaped, rng, values(rng, (1, 1667, 1), np.float32), indices)


def test_the_launches_of_a_scatter_grow_with_the_logarithm_of_its_indices(rng):
    with variant("counting", **GPU) as (device, plugin):
        x = np.zeros(1000, np.float32)
        kb.scatter(x, rng.integers(1000, size=1 << 17), 1.0, reduce="add", device=device)
    assert len(plugin.blocks) == 10  # the keys, the tiles, seven merges, and the sums


def test_random_rolls_match_numpy(shaped, rng):
    for ndim in rng.integers(1, 6, 50):
        x = values(rng, rng.integers(1, (0, 90_000, 300, 40, 14, 8)[ndim], ndim), rng.choice(["f4", "c8"]))
        axes = tuple(map(int, rng.integers(ndim, size=ndim + 1)))
        shifts = tuple(map(int, rng.integers(-(10**6), 10**6, ndim + 1)))
        np.testing.assert_array_equal(kb.roll(x, shifts, axis=axes, device=shaped), np.roll(x, shifts, axes))


def test_any_number_of_arrays_can_be_joined(shaped, rng):
    for rows, widths in (3, rng.integers(0, 9, 500)), (1, [50_000, 0, 17]), (9000, [1, 3, 2]):
        parts = [values(rng, (rows, width), np.complex64) for width in widths]
        np.testing.assert_array_equal(kb.concatenate(parts, axis=1, device=shaped), np.hstack(parts))


def test_dtypes_of_one_width_and_new_shapes_compile_nothing_new(rng):
    def move(x):
        kb.gather(x, [0, 1], device=device)
        kb.scatter(x, [0, 1], x[:2], device=device)
        kb.roll(x, 1, axis=-1, device=device)
        kb.concatenate([x] * len(x), device=device)

    with variant("counting", **GPU) as (device, plugin):
        move(values(rng, 5, np.float32))
        compiled = len(plugin.sources)
        for shape, dtype in ((3, 4), np.int32), ((7, 2, 3), np.uint32), (9, np.complex64):
            move(values(rng, shape, dtype))
    assert len(plugin.sources) == compiled == 4
