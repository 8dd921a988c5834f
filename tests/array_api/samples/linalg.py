import math

from support.array_api import compare, random_values


def check(device, rng):
    """One kernel serves float32 and complex64. An axis of 70 takes two passes."""
    for dtype in "float32", "complex64":
        a, b = (random_values(rng, (2, 70, 3), dtype, low=1, high=2) for _ in range(2))
        compare("vecdot", a, b, axis=-2, device=device, rtol=1e-5)
        for order in 2, 1, math.inf, -math.inf:
            compare("linalg.vector_norm", a, axis=(1, 2), ord=order, device=device, rtol=1e-5)
    compare(lambda xp, x: xp.vecdot(x[1, ...], x[0, ...]), a, device=device, rtol=1e-5)
    compare("linalg.svdvals", a, device=device, route="host", rtol=1e-5)
