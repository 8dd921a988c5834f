from support.exact import check_together, pairs


def check(device, rng):
    for dtype in "int32", "float32":
        a, b = pairs(dtype, 64)
        some = rng.choice(a.size, 150)
        check_together(a[some], b[some], device)
