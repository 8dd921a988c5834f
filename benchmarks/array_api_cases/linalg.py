from array_api_cases import Case, normal


def cases():
    table = normal(100_000, 50)
    yield Case("X.T @ X, 100000x50", lambda xp, x: x.T @ x, table, tolerance=1e-12)
    yield Case("X @ v, 100000x50", lambda xp, x, v: x @ v, table, normal(50), tolerance=1e-12)
    yield Case("X.T @ v, 100000x50", lambda xp, x, v: x.T @ v, table, normal(100_000), tolerance=1e-12)
