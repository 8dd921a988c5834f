"""Index arrays, masks and the methods of an Array."""

import numpy as np

from array_api_cases import Case, integers, normal


def zero_where(x, mask):
    x[mask] = 0
    return x


def cases():
    values, table = normal(4_000_000), normal(200_000, 20)
    yield Case("x[mask], half of 4M", lambda xp, x, mask: x[mask], values, values > 0)
    yield Case("x[mask], 1% of 4M", lambda xp, x, mask: x[mask], values, values > 2.33)
    yield Case("x[indices], 4M of 4M", lambda xp, x, i: x[i], values, integers(values.size, values.size))
    yield Case("X[rows, :], 200000x20", lambda xp, x, i: x[i, :], table, integers(len(table), len(table)))
    yield Case(
        "X[mask], 200000x20", lambda xp, x, mask: x[mask], table, np.ascontiguousarray(table[:, 0] > 0)
    )
    yield Case("X[:, columns], 200000x20", lambda xp, x, i: x[:, i], table, integers(20, 5))
    yield Case("x[mask] = 0, half of 4M", lambda xp, x, mask: zero_where(x, mask), values.copy(), values > 0)
