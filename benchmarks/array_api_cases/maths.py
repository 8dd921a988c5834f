import numpy as np

from array_api_cases import Case, normal


def cases():
    yield Case("log1p, 4M", lambda xp, x: xp.log1p(x), np.abs(normal(4_000_000)))
    yield Case("pow by 1.7, 4M", lambda xp, x: xp.pow(x, 1.7), np.abs(normal(4_000_000)))
    yield Case(
        "atan2, 4M", lambda xp, x, y: xp.atan2(x, y), normal(4_000_000), normal(4_000_000)[::-1].copy()
    )
    yield Case("logaddexp with 0, 2M", lambda xp, x: xp.logaddexp(x, 0.0), normal(2_000_000))
