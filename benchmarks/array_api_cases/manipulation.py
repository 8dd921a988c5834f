from array_api_cases import Case, integers, normal


def cases():
    table, column = normal(2000, 2000), normal(1_000_000)
    yield Case("concat columns, 2x2000x2000", lambda xp, x: xp.concat([x, x], axis=1), table)
    yield Case("stack as columns, 3x1M", lambda xp, x: xp.stack([x, x, x], axis=1), column)
    yield Case("roll both axes, 2000x2000", lambda xp, x: xp.roll(x, (7, -300), axis=(0, 1)), table)
    yield Case("tile a short row, 1Mx3", lambda xp, x: xp.tile(x, (1_000_000, 1)), normal(3))
    yield Case("take rows, 2000x2000", lambda xp, x, i: xp.take(x, i, axis=0), table, integers(2000, 2000))
    for axis, lines in (1, "rows"), (0, "columns"):
        yield Case(
            f"take_along_axis in {lines}, 2000x2000",
            lambda xp, x, i, axis=axis: xp.take_along_axis(x, i, axis=axis),
            table,
            integers(2000, 2000, 2000),
        )
