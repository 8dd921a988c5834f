from array_api_cases import Case, normal


def cases():
    def case(name, function, *inputs):
        return Case(name, function, *inputs, tolerance=1e-10)

    table = normal(100_000, 50)
    yield case("X.T @ X, 100000x50", lambda xp, x: xp.matmul(x.T, x), table)
    yield case("X @ v, 100000x50", lambda xp, x, v: xp.matmul(x, v), table, normal(50))
    yield case("X.T @ v, 100000x50", lambda xp, x, v: xp.matmul(x.T, v), table, normal(100_000))
    yield case("vecdot of rows, 100000x50", lambda xp, x, y: xp.vecdot(x, y), table, table[::-1].copy())
    yield case("vector_norm of columns, 100000x50", lambda xp, x: xp.linalg.vector_norm(x, axis=0), table)
    yield case("solve, 800x800", lambda xp, a, b: xp.linalg.solve(a, b), normal(800, 800), normal(800, 10))
