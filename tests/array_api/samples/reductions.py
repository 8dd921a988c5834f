import numpy as np

from support.array_api import compare, computed, random_values


def check(device, rng):
    # Whole numbers, so that every order of additions gives the same bits.
    values = random_values(rng, (2, 3700), "int8").astype(np.float32)
    compare("cumulative_sum", values, axis=1, include_initial=True, device=device)
    compare("cumulative_sum", values.reshape(-1, 4)[:150], axis=0, device=device)
    tenths = np.full(3700, 0.1, np.float32)
    sums = computed("cumulative_sum", tenths, device=device)
    np.testing.assert_allclose(sums, tenths.cumsum(dtype=np.float64), np.finfo(np.float32).eps)
    units = rng.choice(np.complex64([1, -1, 1j]), 1900)
    compare("cumulative_prod", units, device=device)
    compare("std", values.reshape(20, 5, 74), axis=(0, 2), device=device, rtol=1e-5)
    compare("argmin", values[:, :300], axis=1, device=device, rng=rng)
    compare("any", values[:, :300] > 126, axis=1, device=device)
