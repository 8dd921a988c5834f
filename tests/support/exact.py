"""Operands on which the exact elementwise ops are hard to get right, and NumPy's answers for them."""

import numpy as np

import kernelbay as kb

ROUNDING = ("floor", "ceil", "trunc", "round")
CLASSES = ("isnan", "isinf", "isfinite")
DIVISIONS = ("floor_divide", "remainder")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert")
SHIFTS = ("bitwise_left_shift", "bitwise_right_shift")
_OF_INTEGERS = (*DIVISIONS, *BITWISE, *SHIFTS, *ROUNDING, *CLASSES, "sign")
BY_KIND = {
    "b": (*BITWISE, *ROUNDING, *CLASSES),
    "i": _OF_INTEGERS,
    "u": _OF_INTEGERS,
    "f": (*DIVISIONS, *ROUNDING, *CLASSES, "sign", "signbit", "copysign", "nextafter"),
    "c": (*CLASSES, "round"),
}
CHECKED_TOGETHER = {name for names in BY_KIND.values() for name in names} - {"remainder", "isnan"}
"""Tests that compile a kernel for each op leave these to `check_together`, and keep two of the family."""


def hard_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits, bits = np.iinfo(dtype), 8 * dtype.itemsize
        sizes = [0, 1, 2, 3, 4, 7, 9, 49, bits - 1, bits, bits + 1, limits.max // 3, limits.max, 2**62 + 3]
        sizes += [2**power + step for power in (24, 32, 49, 53, bits - 1) for step in (-1, 0, 1)]
        return np.array([n for size in sizes for n in (size, -size) if limits.min <= n <= limits.max], dtype)
    limits = np.finfo(dtype)
    whole = 2.0**limits.nmant
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 0.5 - limits.eps / 4, 2 - limits.eps, 1e15, np.inf, np.nan]
    sizes += [whole / 2 + 0.5, whole - 0.5, whole, whole + 1, 2 * whole + 2, limits.max]
    sizes += [limits.tiny, 1.5 * limits.tiny, limits.smallest_subnormal, 7 * limits.smallest_subnormal]
    sizes = np.array(sizes, limits.dtype)
    return np.concatenate([sizes, -sizes])


def of_every_size(rng, count, dtype):
    """Sorted by size in blocks, so that some vectors hold only small values and others only large ones."""
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    scales = np.repeat(rng.random(count // 64 + 1), 64)[:count]
    if dtype.kind == "f":
        return (rng.normal(size=count) * 1e10 ** (2 * scales - 1)).astype(dtype)
    values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)
    return values >> (scales * 8 * dtype.itemsize).astype(dtype)


def pairs(dtype, count=20_000):
    """Return every pair of hard values, random pairs, and dividends next to a multiple of their divisor."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(0)
    if dtype.kind == "c":
        z = np.stack(pairs(np.finfo(dtype).dtype, count), axis=1).view(dtype)[:, 0]
        return z, z[::-1].copy()
    first, second = (grid.ravel() for grid in np.meshgrid(*[hard_values(dtype)] * 2))
    a, b = of_every_size(rng, count, dtype), of_every_size(rng, count, dtype)
    with np.errstate(all="ignore"):
        multiples = a if dtype.kind == "b" else (a // b * b - rng.integers(0, 2, count).astype(dtype))
    return np.concatenate([first, a, multiples]), np.concatenate([second, b, b])


def assert_same(result, expected, operands=()):
    """Equal, with the same sign of zero."""
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if result.dtype.kind == "c":
        assert_same(result.real, expected.real, operands)
        return assert_same(result.imag, expected.imag, operands)
    right = result == expected
    if result.dtype.kind == "f":
        right = (right & (np.signbit(result) == np.signbit(expected))) | (
            np.isnan(result) & np.isnan(expected)
        )
    shown = [np.broadcast_to(x, right.shape)[~right][:5] for x in (*operands, result, expected)]
    assert right.all(), f"{np.count_nonzero(~right)} are wrong. Operands, results and answers: {shown}"
    return None


def answer(name, a, b):
    if name in ROUNDING and a.dtype.kind in "biu":
        return a
    with np.errstate(all="ignore"):
        return getattr(np, name)(*(a, b)[: getattr(kb, name).__code__.co_posonlyargcount])


def _chosen(a, b, which, names):
    """One formula holds many ops, as each kernel takes a second to compile. `which` picks one."""
    result = a
    for number, name in enumerate(names.split()):
        function = getattr(kb, name)
        value = function(*(a, b)[: function.__code__.co_posonlyargcount])
        result = kb.where(which == number, value.astype(a.dtype), result)
    return result


chosen = kb.fuse(_chosen)


def check_together(a, b, device):
    """Check every op of the operands' kind, in a single fused kernel."""
    names, counter = BY_KIND[a.dtype.kind], np.uint8 if a.dtype.kind == "b" else a.dtype.type
    for number, name in enumerate(names):
        with kb.use(device, fallback="error"), kb.profile() as profile, np.errstate(all="ignore"):
            result = chosen(a, b, counter(number), " ".join(names))
        assert [event.route for event in profile.events if event.kind == "kernel"] == ["kernel"]
        assert_same(result, answer(name, a, b).astype(a.dtype), (name, a, b))
