from support.array_api import compare, random_values


def check(device, rng):
    compare("tile", random_values(rng, (3, 5), "float32"), (2, 1, 3), device=device, rng=rng)
