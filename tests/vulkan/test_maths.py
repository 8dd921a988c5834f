"""The prelude's maths over the whole range, which is more than the conformance suite tries."""

import numpy as np
import pytest

import kernelbay as kb
from support.exact import check_together, pairs

UNARY = ["exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
BINARY = {"atan2": np.arctan2, "hypot": np.hypot, "copysign": np.copysign}
COUNT = 1 << 15


def arguments(dtype, rng):
    limits = np.finfo(dtype)
    edge = np.log(limits.max)
    special = [0, np.inf, np.nan, 1, 0.75, limits.max, 4 * limits.tiny, edge - 1e-3, edge + 0.5, edge + 1]
    # The floats that lie closest to a multiple of pi / 2, for their size.
    special += [16367173 * 2.0**72, 6381956970095103 * 2.0**797 if dtype == np.float64 else 1]
    parts = [
        np.exp(rng.uniform(np.log(limits.tiny) + 2, edge - 0.01, COUNT)),
        rng.uniform(0, 4, COUNT),
        rng.uniform(0, 1.1 * edge, COUNT),
        np.arange(COUNT) * np.pi / 2,
        np.repeat(special, 200),
    ]
    values = np.concatenate(parts).astype(dtype)
    return values * rng.choice([-1, 1], values.size).astype(dtype)


@pytest.mark.parametrize(("dtype", "c_type"), [(np.float32, "float"), (np.float64, "double")])
def test_each_function_is_within_4_eps_and_treats_zeros_and_infinities_as_c_does(vulkan, dtype, c_type):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    a = arguments(dtype, rng)
    b = np.concatenate([arguments(dtype, rng)[: 4 * COUNT], rng.permutation(a[4 * COUNT :])])
    calls = {f"{name}(a)": (getattr(np, name), a) for name in UNARY}
    calls |= {f"{name}(a, b)": (function, a, b) for name, function in BINARY.items()}
    lines = "".join(f"out[{row} * KB_GLOBAL_SIZE(0) + i] = {call};" for row, call in enumerate(calls))
    source = f"""KB_KERNEL void maths(KB_GLOBAL T* x, KB_GLOBAL T* y, KB_GLOBAL T* out) {{
        const kb_size i = KB_GLOBAL_ID(0); const T a = x[i], b = y[i]; {lines} }}"""
    out = kb.empty((len(calls), a.size), dtype=dtype, device=vulkan)
    kernel = vulkan.compile(source, options=[f"-DT={c_type}"])
    kernel(kb.asarray(a, device=vulkan), kb.asarray(b, device=vulkan), out, size=a.size)

    faults = {}
    for (call, (function, *operands)), got in zip(calls.items(), out.numpy(), strict=True):
        with np.errstate(all="ignore"):
            want = function(*(x.astype(np.longdouble) for x in operands))
            right = np.isfinite(want) & (np.abs(got - want) <= 4 * limits.eps * np.abs(want) + limits.tiny)
            right = (right | (got == want.astype(dtype))) & (np.signbit(got) == np.signbit(want))
        if (wrong := np.flatnonzero(~np.where(np.isnan(want), np.isnan(got), right))).size:
            faults[call] = wrong.size, a[wrong[0]], b[wrong[0]], got[wrong[0]], want[wrong[0]]
    assert faults == {}


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint16", "float32", "float64"])
def test_the_exact_ops_are_exact_on_hard_values_that_are_not_subnormal(vulkan, dtype):
    a, b = pairs(dtype, 500)
    if a.dtype.kind == "f":  # the neighbours of the smallest numbers are subnormal too
        least = 2 * np.finfo(dtype).tiny
        normal = ~(np.abs(a) < least) & ~((np.abs(b) < least) & (b != 0))
        a, b = a[normal], b[normal]
    check_together(a, b, vulkan)


@pytest.mark.parametrize("dtype", ["int32", "float32", "complex128"])
def test_a_fused_formula_divides_by_a_constant_zero_and_divides_it(vulkan, dtype):
    def formula(x):
        return x / 0, 0 / x, x / -0.0, x.real // 0.0, x * 0.0

    x = np.array([0, 2, -3] + [np.inf, np.nan] * (dtype == "float32"), dtype)
    with np.errstate(all="ignore"), kb.profile() as profile:
        for got, want in zip(kb.fuse(formula)(x, device=vulkan), formula(x), strict=True):
            np.testing.assert_array_equal(got, want)
    assert {event.route for event in profile.events if event.kind == "kernel"} == {"kernel"}
