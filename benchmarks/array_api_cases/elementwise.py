"""Elementwise functions."""

import numpy as np

from array_api_cases import Case, integers, normal


def cases():
    x, n = normal(2000, 2000), integers(10**9, 2000, 2000)
    yield Case("floor, 2000x2000", lambda xp, x: xp.floor(x), x)
    yield Case("isfinite, 2000x2000 float32", lambda xp, x: xp.isfinite(x), x.astype(np.float32))
    yield Case("clip, 2000x2000", lambda xp, x: xp.clip(x, -1.0, 1.0), x)
    yield Case("remainder by a float, 2000x2000", lambda xp, x: xp.remainder(x, 0.3), x)
    yield Case("floor_divide by an integer, 2000x2000 int64", lambda xp, n: xp.floor_divide(n, 1000), n)
    yield Case("bitwise_and, 2000x2000 int64", lambda xp, n, m: xp.bitwise_and(n, m), n, n[::-1].copy())
