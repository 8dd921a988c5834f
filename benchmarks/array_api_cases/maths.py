import numpy as np

from array_api_cases import Case, normal


def cases():
    x, y = normal(4_000_000), normal(4_000_000, seed=1)
    yield Case("log1p, 4M", lambda xp, x: xp.log1p(x), np.abs(x), tolerance=1e-14)
    yield Case("pow by 1.7, 4M", lambda xp, x: xp.pow(x, 1.7), np.abs(x), tolerance=1e-14)
    yield Case("atan2, 4M", lambda xp, x, y: xp.atan2(x, y), x, y, tolerance=1e-14)
    yield Case("logaddexp with 0, 4M", lambda xp, x: xp.logaddexp(x, 0.0), x, tolerance=1e-14)
