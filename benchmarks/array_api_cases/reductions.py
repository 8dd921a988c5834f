import numpy as np

from array_api_cases import Case, integers, normal


def cases():
    table, line = normal(50_000, 100), normal(5_000_000)
    yield Case("std of columns, 50000x100", lambda xp, x: xp.std(x, axis=0), table, tolerance=1e-12)
    yield Case("var, 5M float32", lambda xp, x: xp.var(x), line.astype(np.float32), tolerance=1e-5)
    yield Case("argmin of rows, 50000x100", lambda xp, x: xp.argmin(x, axis=1), table)
    yield Case("argmin, 5M", lambda xp, x: xp.argmin(x), line)
    yield Case("argmax, 5M float32", lambda xp, x: xp.argmax(x), line.astype(np.float32))
    yield Case("any, 20M that are all false", lambda xp, x: xp.any(x), np.tile(line > 9, 4))
    yield Case("any of rows, 1250000x4", lambda xp, x: xp.any(x, axis=1), line.reshape(-1, 4) > 1)
    yield Case("cumulative_sum, 5M int64", lambda xp, x: xp.cumulative_sum(x), integers(100, 5_000_000))
    yield Case("cumulative_sum of columns, 50000x100", lambda xp, x: xp.cumulative_sum(x, axis=0), table)
    yield Case("diff, 5M", lambda xp, x: xp.diff(x), line)
    yield Case("diff of a transposed view, 50000x100", lambda xp, x: xp.diff(x.T), table)
