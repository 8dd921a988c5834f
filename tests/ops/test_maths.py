"""The maths functions' accuracy and special cases, by every route that computes them.

A compiled route runs all the functions of a dtype in one kernel, as compiling each would take minutes.
References are in `longdouble`.
"""

import functools
import math
import operator
import re
from pathlib import Path

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._contract.ops import CATALOG
from kernelbay_portable.expressions import functions
from kernelbay_portable.source import C_TYPES, make_source
from portable.variants import variant
from support.devices import pocl_device
from support.processes import json_from

UNARY = ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"]
UNARY += ["expm1", "log1p", "log2", "log10"]
BINARY = ["atan2", "hypot", "logaddexp", "pow"]
NAMES = {
    "f": [*UNARY, "erf", *BINARY],
    "c": [*UNARY, "pow", "exp", "log", "sqrt", "sin", "cos", "tanh", "abs"],
}
# "compiled" is the CPU's loop. "vectors" and "dialect" are the portable plugin's two forms, on PoCL.
REAL = [
    (route, dtype) for route in ("host", "numpy", "compiled", "vectors", "dialect") for dtype in ("f4", "f8")
]
COMPLEX = [(route, dtype) for route in ("host", "numpy", "dialect") for dtype in ("c8", "c16")]
COUNT = 2000

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(name, x, y):
    return (x, y) if name in BINARY else (x,)


@kb.fuse
def any_function(choice, x, y):
    result = x
    for number, name in enumerate(NAMES[x.dtype.kind]):
        result = kb.where(choice == number, getattr(kb, name)(*operands(name, x, y)), result)
    return result


@functools.cache
def dialect_source(dtype):
    """Return a kernel like `any_function`. Inlining would make it far slower to compile."""
    cases = []
    for number, name in enumerate(NAMES[dtype.kind]):
        value = f"{name}_{dtype.name}({', '.join(operands(name, 'x[i]', 'y[i]'))})"
        value = f"make_{dtype.name}({value}, 0)" if name == "abs" else value
        cases.append(f"if (choice == {number}) out[i] = {value};")
    return (
        "#undef KB_FUNCTION\n#define KB_FUNCTION static __attribute__((noinline))\n"
        + make_source(functions([dtype], families=["maths"]))
        + "KB_KERNEL void any_function(int choice, KB_GLOBAL T* x, KB_GLOBAL T* y, KB_GLOBAL T* out)".replace(
            " T*", f" {C_TYPES[dtype.name]}*"
        )
        + f"{{ const kb_size i = KB_GLOBAL_ID(0); {' '.join(cases)} }}"
    )


def in_the_dialect(name, x, y):
    device = pocl_device()
    kernel = device.compile(dialect_source(x.dtype), language="portable")
    out = kb.empty(x.shape, dtype=x.dtype, device=device)
    inputs = (kb.asarray(values, device=device) for values in (x, y))
    kernel(np.int32(NAMES[x.dtype.kind].index(name)), *inputs, out, size=x.size, block=1)
    return out.numpy()


@pytest.fixture
def compute(route, configure):
    """Return `compute(name, x, y)`, where a function of one argument ignores `y`."""

    def by_host(name, x, y):
        return np.asarray(CATALOG[name].host(None, *operands(name, x, y)))

    def alone(name, x, y):
        return getattr(kb, name)(*operands(name, x, y), device="cpu")

    def fused(device, name, x, y):
        size = max(x.size, 1 << 10)  # the CPU doesn't compile for fewer
        choice = np.full(size, NAMES[x.dtype.kind].index(name), x.dtype)
        arguments = choice, np.resize(x, size), np.resize(y, size)
        assert kb.explain(any_function, *arguments, device=device).candidates[0].route == "kernel"
        return any_function(*arguments, device=device)[: x.size]

    if route == "vectors":
        return functools.partial(fused, pocl_device())
    if route == "numpy":
        configure(cpu={"jit": False})
    routes = {"host": by_host, "numpy": alone, "dialect": in_the_dialect}
    return routes.get(route) or functools.partial(fused, "cpu")


def signed(rng, values):
    return values * rng.choice([-1, 1], np.shape(values))


def spread(rng, dtype):
    """Return normal floats of all sizes, and many near where some function is hard."""
    limits = np.finfo(dtype)
    edge = math.log(limits.max)
    parts = [
        np.exp(rng.uniform(math.log(limits.tiny) + 1, edge - 0.1, COUNT)),
        np.exp(rng.uniform(-25, 25, COUNT)),
        rng.uniform(0, 1, COUNT),
        rng.uniform(0, 7, COUNT),
        rng.uniform(0, 1.1 * edge, COUNT),
        edge + rng.uniform(-1, 1, COUNT // 10),
        1 + signed(rng, limits.eps ** rng.uniform(0, 1, COUNT)),
        np.pi / 2 * np.rint(2 ** rng.uniform(0, 30, COUNT // 10)),
    ]
    return rng.permutation(signed(rng, np.concatenate(parts))).astype(dtype)


def joined(real, imag, dtype):
    z = np.empty(np.shape(real), dtype)
    z.real, z.imag = real, imag
    return z


def reference(name, x, y):
    if name == "erf":  # the C library's, in float64
        return np.array([math.erf(value) for value in x])
    x, y = (values.astype(np.promote_types(values.dtype, np.longdouble)) for values in (x, y))
    if name == "log1p" and x.dtype.kind == "c":
        return np.where(abs(x) < 0.5, 2 * np.atanh(x / (2 + x)), np.log(joined(1 + x.real, x.imag, x.dtype)))
    if name == "pow":  # NumPy has short cuts for some exponents, but only if there is just one
        return np.pow(np.append(x, 1), np.append(y, 1))[:-1]
    return getattr(np, name)(*operands(name, x, y))


def errors(got, want, size):
    """Return errors in epsilons of `size`. A subnormal result may be 0."""
    limits, rounded = np.finfo(got.dtype), want.astype(got.dtype)
    same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    if got.dtype.kind == "c":
        same |= ~np.isfinite(got) & ~np.isfinite(rounded)
    error = np.maximum(abs(got - want) - limits.tiny, 0) / (limits.eps * size + limits.smallest_subnormal)
    return np.where(same, 0, np.nan_to_num(error, nan=np.inf))


def worst(name, got, x, y):
    want = reference(name, x, y)
    size = abs(want)
    if name == "logaddexp":  # near 0, rounding an operand would change it by far more than its own size
        size = size + sum(np.nan_to_num(abs(v) * np.exp(v - want)) for v in (x, y))
    if name == "pow" and x.dtype.kind == "c":  # it is exp(y log x)
        size = size * (1 + abs(y * np.log(x)))
    error = errors(got, want, size)
    at = error.argmax()
    return float(error[at]), x[at], y[at], got[at]


@pytest.mark.parametrize(("route", "dtype"), REAL)
def test_real_functions_stay_within_four_epsilons_over_all_floats(compute, dtype):
    rng = np.random.default_rng(0)
    x, y = spread(rng, dtype), spread(rng, dtype)
    found = {name: worst(name, compute(name, x, y), x, y) for name in NAMES["f"]}
    assert {name: case for name, case in found.items() if case[0] > 4} == {}


@pytest.mark.parametrize(("route", "dtype"), REAL)
def test_powers_stay_within_two_epsilons_up_to_where_they_overflow(compute, dtype):
    rng, edge = np.random.default_rng(1), math.log(np.finfo(dtype).max)
    x = spread(rng, dtype)
    wide = rng.uniform(-1.2 * edge, 1.1 * edge, x.size) / np.log(abs(x))
    for y in wide, np.rint(wide), rng.choice([2, 3, -1, 0.5, 4, -2.5], x.size), np.full(x.size, 3):
        y = y.astype(dtype)
        assert worst("pow", compute("pow", x, y), x, y)[0] <= 2


@pytest.mark.parametrize(
    ("route", "dtype"), [(route, dtype) for route, dtype in REAL if route in ("compiled", "dialect")]
)
def test_the_project_s_own_powers_and_logarithms_are_exact_where_a_float_holds_the_result(compute, dtype):
    limits = np.finfo(dtype)
    for base, name, exponents in (
        (2, "log2", range(limits.minexp, limits.maxexp)),
        (10, "log10", range(int(limits.nmant / math.log2(5)) + 1)),
    ):
        y, powers = np.array(exponents, dtype), np.array([base**n for n in exponents], dtype)
        np.testing.assert_array_equal(compute("pow", np.full_like(y, base), y), powers)
        np.testing.assert_array_equal(compute(name, powers, y), y)


@pytest.mark.parametrize(("route", "dtype"), REAL)
def test_real_zeros_infinities_and_nan_give_what_they_do_in_c(compute, dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.tiny, 0.5, 1, 2, 3, 2.5, 1 / limits.eps + 1, limits.max, np.inf], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array([*sizes, *-sizes, np.nan], dtype)] * 2))
    for name in NAMES["f"]:
        got, want = compute(name, x, y), reference(name, x, y).astype(dtype)
        assert worst(name, got, x, y)[0] <= 4, name
        exact = (want == 0) | ~np.isfinite(want)
        np.testing.assert_array_equal(got[exact], want[exact], name)
        np.testing.assert_array_equal(*(np.signbit(v[~np.isnan(want)]) for v in (got, want)), name)


@pytest.mark.parametrize(("route", "dtype"), COMPLEX)
def test_complex_functions_stay_within_eight_epsilons_of_the_result_s_size(compute, dtype):
    rng, part = np.random.default_rng(2), np.finfo(dtype).dtype
    real, imag = spread(rng, part), spread(rng, part)
    imag[::7] *= 0  # on the branch cuts, the sign of a zero chooses the side
    real[3::7] *= 0
    real[5::49] = signed(rng, np.ones_like(real[5::49]))
    x = joined(real, imag, dtype)
    found = {name: worst(name, compute(name, x, x), x, x) for name in NAMES["c"] if name != "pow"}
    x, y = (joined(*rng.normal(0, 3, (2, COUNT)), dtype) for _ in range(2))
    y[::2] = np.rint(y[::2].real)
    found["pow"] = worst("pow", compute("pow", x, y), x, y)
    assert {name: case for name, case in found.items() if case[0] > 8} == {}


def special_cases():
    """Yield a name, an argument, the result, and for each of its parts whether the sign counts."""
    angles = {"pi": math.pi, "pi/2": math.pi / 2, "pi/4": math.pi / 4, "3pi/4": 0.75 * math.pi}
    text = Path(__file__).with_name("complex_special_cases.txt").read_text()
    for name, cases in re.findall(r"\[(\w+)\]([^[]*)", text):
        for case in cases.split(","):
            words = case.replace("=", " ").split()
            a, b, c, d = (float(angles.get(word.lstrip("?"), word.lstrip("?"))) for word in words)
            counts = tuple(word[0] != "?" for word in words[2:])
            for b_, d_ in (b, d), (-b, -d):  # each function commutes with conjugation
                yield name, (a, b_), (c, d_), counts
                if name in ("asinh", "atanh", "sinh", "tanh"):  # as f(z) = -i fh(iz)
                    yield name[:-1], (b_, -a), (d_, -c), counts[::-1]
                if name == "cosh":
                    yield "cos", (b_, -a), (c, d_), counts


@pytest.mark.parametrize(("route", "dtype"), COMPLEX)
def test_complex_zeros_infinities_and_nan_give_what_the_array_api_standard_says(compute, dtype):
    def agrees(got, want, sign_counts):
        same_sign = math.isnan(want) or not sign_counts or np.signbit(got) == np.signbit(want)
        return same_sign and np.isclose(abs(got), abs(want), rtol=1e-6, atol=0, equal_nan=True)

    cases, wrong = list(special_cases()), []
    assert len(cases) > 400
    x = np.array([complex(*argument) for _, argument, _, _ in cases], dtype)
    results = {name: compute(name, x, x) for name in {case[0] for case in cases}}
    for at, (name, _, want, counts) in enumerate(cases):
        got = results[name][at]
        if not all(map(agrees, (got.real, got.imag), want, counts)):
            wrong.append((name, x[at], got))
    assert wrong == []


def whole_power(base, exponent, dtype):
    if exponent < 0:
        return base ** (-exponent % 2) if abs(base) == 1 else 0
    lowest, span = np.iinfo(dtype).min, 1 << 8 * dtype.itemsize
    return (pow(base, exponent, span) - lowest) % span + lowest


@pytest.mark.parametrize(
    ("spec", "name"),
    [("cpu", name) for name in ("int8", "uint16", "int32", "int64", "uint64")]
    + [("pocl", "int8"), ("pocl", "uint64")],
)
def test_powers_of_integers_wrap_and_those_with_negative_exponents_truncate(spec, name):
    dtype, limits = np.dtype(name), np.iinfo(name)
    numbers = [*range(-9, 10), 31, 32, 63, 64, 65, limits.max - 1, limits.max, limits.min, limits.min + 1]
    numbers = [number for number in numbers if number >= limits.min]
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array(numbers, dtype)] * 2))
    want = np.array([whole_power(int(a), int(b), dtype) for a, b in zip(x, y, strict=True)], dtype)
    device = pocl_device() if spec == "pocl" else spec
    np.testing.assert_array_equal(CATALOG["pow"].host(None, x, y), want, strict=True)
    for size in x.size, 5000:  # the CPU compiles only the second
        got = kb.pow(np.resize(x, size), np.resize(y, size), device=device)
        np.testing.assert_array_equal(got, np.resize(want, size), strict=True)


def test_one_negative_exponent_is_refused_where_the_result_would_be_an_integer():
    for base in 2, [2], np.uint8([2]), kb.asarray([2], device="cpu"):
        for exponent in -1, np.int8(-1):
            with pytest.raises(ValueError, match=r"negative integer power -1. Write the exponent as -1.0"):
                kb.pow(base, exponent)
    assert kb.pow([2], -1.0) == kb.pow([2.0], -1) == kb.pow(np.uint64([2]), np.int64(-1)) == 0.5


@pytest.mark.parametrize("power", [kb.pow, operator.pow])
def test_a_fused_function_refuses_a_negative_number_as_exponent_and_truncates_for_an_array(power, configure):
    configure(cpu={"jit": False})
    fused, x = kb.fuse(lambda x, n: power(x, n)), np.array([1, 2, -1])
    assert fused(x, 3, device="cpu").tolist() == [1, 8, -1]
    with pytest.raises(ValueError, match="negative integer power"):
        fused(x, -3, device="cpu")
    for exponent in np.int64(-3), np.full(3, -3):
        assert fused(x, exponent, device="cpu").tolist() == [1, 0, -1]


def test_a_fused_function_s_own_numbers_are_checked_as_what_they_are_in_each_call(configure):
    configure(cpu={"jit": False})
    with pytest.raises(ValueError, match="negative integer power"):
        kb.fuse(lambda x, n: x + kb.pow(n, -1))([1], 2)
    fused = kb.fuse(lambda x, n: x ** (2**n - 1))
    assert [fused([4], n, device="cpu").tolist() for n in (2, -1)] == [[64], [0.5]]


@pytest.mark.parametrize("dtype", ["f2", "f8"])
@pytest.mark.parametrize("exponent", [0.5, 2, 3, -1, 1.5])
def test_a_broadcast_exponent_gives_what_an_array_of_it_does_in_place_too(exponent, dtype):
    row = np.array([-0.0, 0, -np.inf, np.inf, np.nan, -2, 4, 0.25], dtype)
    for length in row.size, 4000, 200_000:
        x = np.resize(row, (2, length))
        want = np.resize(reference("pow", row, np.full_like(row, exponent)).astype(dtype), x.shape)
        for y in exponent, np.full((2, 1), exponent, dtype):
            got = x.copy()
            kb.pow(got, y, out=got, device="cpu")
            np.testing.assert_array_equal(got, want)
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("name", ["expm1", "log1p", "tan", "tanh"])
def test_the_mended_complex_loops_work_in_place_and_in_pieces(name):
    row = np.array([1e-20 + 1e-20j, 0.3 - 2j, -3 + 1j, complex(np.inf, 2), complex(2, np.inf)])
    z = np.resize(row, 150_000)
    getattr(kb, name)(z, out=z, device="cpu")
    np.testing.assert_allclose(z, np.resize(CATALOG[name].host(None, row), z.size), rtol=1e-14)


def test_a_backend_that_withholds_exp_gets_no_kernel_that_needs_its_maths():
    with variant("inexact", withheld={"float64": ["exp"]}) as (device, _):
        assert [name for name in NAMES["f"] if not device.supports(name, "float32")] == []
        assert [name for name in NAMES["f"] if device.supports(name, "float64")] == []
        with pytest.raises(kb.NotSupportedError, match="withholds exp"), kb.use(device, fallback="error"):
            kb.fuse(lambda x: kb.erf(x) + 1)(np.ones(3))


def test_an_op_that_a_program_has_named_erf_is_still_found_by_that_name():
    program = """
        @kb.custom_op
        def erf(x):
            return x + 1

        fused = kb.fuse(lambda x: kb.erf(x))
        report([kb.op("erf")([0.0]).tolist(), kb.erf([0.0]).tolist(), fused([0.0]).tolist()])
    """
    assert json_from(program, KERNELBAY_DISABLE="cuda,opencl,dask") == [[1], [0], [0]]
