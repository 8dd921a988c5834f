from support.array_api import compare, random_values


def check(device, rng):
    x = random_values(rng, (1, 7, 9), "complex64")
    compare("take_along_axis", x, rng.integers(-7, 7, (5, 11, 1)), axis=1, device=device)
    compare("take_along_axis", x, rng.integers(-9, 9, (1, 7, 40)), device=device)
