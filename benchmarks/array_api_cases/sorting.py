import numpy as np

from array_api_cases import Case, integers, normal


def cases():
    line, labels = normal(2_000_000), integers(1000, 2_000_000)
    yield Case("sort, 2M", lambda xp, x: xp.sort(x), line)
    yield Case("sort, 2M of 5 values", lambda xp, x: xp.sort(x), line[labels % 5].astype(np.float32))
    yield Case("sort rows, 2000x1000", lambda xp, x: xp.sort(x, axis=1), normal(2000, 1000))
    yield Case("stable argsort, 1M", lambda xp, x: xp.argsort(x, stable=True), normal(1_000_000))
    yield Case(
        "searchsorted, 1M in 10k",
        lambda xp, *x: xp.searchsorted(*x),
        np.sort(line[:10_000]),
        line[::2].copy(),
    )
    yield Case("unique_counts, 2M of 1000 values", lambda xp, x: tuple(xp.unique_counts(x)), labels)
    yield Case("nonzero, 2M", lambda xp, x: xp.nonzero(x), line > 0)
    yield Case("repeat by counts, 2M", lambda xp, *x: xp.repeat(*x), line, labels % 4)
