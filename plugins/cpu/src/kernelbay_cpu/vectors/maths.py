"""Elementary functions without branches or calls, for scalars and vectors, with the same bits for both.

Each reduces its argument to a short interval and sums a Taylor series there, cut where the next term
is below half an epsilon. All need a fused multiply-add in hardware.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from kernelbay_cpu.compiler.lazy import types
from kernelbay_cpu.compiler.source import intrinsic
from kernelbay_cpu.vectors.series import (
    LN2,
    by_precision,
    fma,
    polynomial,
    power_of_two,
    reduce_exp,
    reduce_log,
    rounding_constant,
    split,
)
from kernelbay_cpu.vectors.values import DType, Value

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")


@intrinsic
def to_bits(typing: Any, x: Any) -> Any:
    whole = types.Integer.from_bitwidth(x.bitwidth)
    return whole(x), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(whole))


@intrinsic
def from_bits(typing: Any, bits: Any) -> Any:
    real = types.float32 if bits.bitwidth == 32 else types.float64
    return real(bits), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(real)
    )


def wave_limit(dtype: DType) -> float:
    """Return the largest argument that `sin` and `cos` reduce accurately."""
    return 2.0**17 if dtype.itemsize == 4 else 2.0**40


def exp(x: Value) -> Value:
    lowest, highest = by_precision(x, -105, -746), by_precision(x, 89, 710)  # beyond, it is 0 or infinite
    x = (x < lowest).select(lowest, x)
    n, p = reduce_exp((x > highest).select(highest, x))
    first = n >> 1  # two steps reach the subnormal and the largest numbers
    return (p + 1) * power_of_two(first) * power_of_two(n - first)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0).select(small, 1) / (small + 1)


def tanh(x: Value) -> Value:
    flat = by_precision(x, 10, 20)  # beyond, it is 1
    n, p = reduce_exp((abs(x) > flat).select(flat, abs(x)) * 2)
    scale = power_of_two(n)
    grown = fma(scale, p, scale - 1)  # exp(2|x|) - 1
    return (grown / (grown + 2)).call("copysign", x)


def log(x: Value) -> Value:
    # x = 2**n * m with m near 1, and log(m) = 2 atanh(s).
    n, m = reduce_log(x)
    ln2 = split(LN2, x.dtype, 2)
    s = (m - 1) / (m + 1)
    terms = [2 / (2 * k + 1) for k in range(1, by_precision(x, 5, 10))]
    result = fma(n, ln2[0], fma(s, fma(s * s, polynomial(s * s, terms), 2), n * ln2[1]))
    result = (x < math.inf).select(result, x)
    return (x < 0).select(math.nan, x.compare("==", 0).select(-math.inf, result))


def _wave(x: Value, turns: Value, rounded: Value) -> Value:
    """Return sin(x - turns * pi), negated if `rounded` is odd."""
    for part in split(_PI, x.dtype, 3):
        x = fma(-turns, part, x)
    terms = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, by_precision(x, 7, 11))]
    result = fma(x * x * x, polynomial(x * x, terms), x)
    return (result.view("i") ^ (rounded.view("i") << (8 * x.dtype.itemsize - 1))).view("f")


def sin(x: Value) -> Value:
    rounded = fma(x, 1 / math.pi, rounding_constant(x))
    return x.compare("==", 0).select(x, _wave(x, rounded - rounding_constant(x), rounded))


def cos(x: Value) -> Value:
    rounded = fma(abs(x), 1 / math.pi, 0.5) + rounding_constant(x)
    return _wave(abs(x), rounded - rounding_constant(x) - 0.5, rounded)


def relu(x: Value) -> Value:
    return x.compare("<=", 0).select(0, x)


def functions(dtype: DType) -> dict[str, Callable[[Any], Any]]:
    """Return the functions for kernels written in Python. Each takes a scalar or a vector of `dtype`."""

    def for_kernels(function: Callable[[Value], Value]) -> Callable[[Any], Any]:
        @intrinsic
        def apply(typing: Any, x: Any) -> Any:
            return x(x), lambda context, builder, _, args: function(Value(builder, args[0], dtype)).raw

        return apply

    return {f.__name__: for_kernels(f) for f in (exp, sigmoid, tanh, log, sin, cos, relu)}
