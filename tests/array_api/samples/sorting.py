import numpy as np

from support.array_api import compare, computed, random_values


def check(device, rng):
    compare("sort", random_values(rng, (5, 7), "int64"), descending=True, device=device)
    compare("argsort", random_values(rng, 1100, "float32").round(), device=device)
    table, values = np.sort(random_values(rng, 9, "float32")), random_values(rng, 20, "float32")
    compare("searchsorted", table, values, device=device)
    mask = rng.random(70) < 0.5
    assert computed("nonzero", mask, device=device)[0].tolist() == mask.nonzero()[0].tolist()
    compare("repeat", random_values(rng, (2, 5, 3), "int64"), rng.integers(0, 3, 5), axis=1, device=device)
