"""Division that rounds down, and its remainder, with NumPy's answers for every pair of operands.

Processors have no vector instruction for either, and trap on some integers, so all of it is done in floats.
LLVM moves what depends only on a single divisor, such as its reciprocal, out of the loop.
"""

import numpy as np

from kernelbay_cpu.vectors.branches import where
from kernelbay_cpu.vectors.values import DType, Value

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_SIGNED, _UNSIGNED = np.dtype(np.int64), np.dtype(np.uint64)
# Under this size, two roundings in float64 can't carry a quotient across a whole number.
_MODEST = 1 << 49


def floor_divide(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        return _of_integers(a, b, remainder=False)
    rest = _fmod(a, b)
    near = (a - rest) / b
    near = _crosses_zero(rest, b).select(near - 1, near)
    whole = near.call("floor")
    whole = (near - whole > 0.5).select(whole + 1, whole)
    zero = a.like(0).call("copysign", (a.view("i") ^ b.view("i")).view("f"))
    by_zero = a * b.like(np.inf).call("copysign", b)
    return b.compare("==", 0).select(by_zero, near.compare("==", 0).select(zero, whole))


def remainder(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        return _of_integers(a, b, remainder=True)
    rest = _fmod(a, b)
    return _crosses_zero(rest, b).select(rest + b, rest).call("copysign", b)


def _crosses_zero(rest: Value, b: Value) -> Value:
    return rest.compare("!=", 0) & ((rest < 0) ^ (b < 0))


def _fmod(a: Value, b: Value) -> Value:
    """A quotient that a float can count is right or 1 too high, and `fma` leaves its remainder exactly."""
    size, step = abs(a), abs(b)
    count = (size / step).call("trunc")
    rest = (-count).call("fma", step, size)
    rest = (size < step).select(size, (rest < 0).select(rest + step, rest)).call("copysign", a)
    huge = (count > 2.0 ** np.finfo(a.dtype).nmant) & (size < np.inf) & (step > 0)
    return where(huge, lambda: a.holding(a.builder.frem(a.raw, b.raw)), rest, rare=True)


def _of_integers(a: Value, b: Value, *, remainder: bool) -> Value:
    if a.dtype.itemsize < 8:
        real = _SINGLE if a.dtype.itemsize < 4 else _DOUBLE
        count = _to_integer(_quotient(a.astype(real), b.astype(real)), a.dtype)
        result = a - count * b if remainder else count
    else:
        x, y = _to_double(a), _to_double(b)
        count = _quotient(x, y)
        bias = _MODEST if a.dtype.kind == "i" else 0
        large = ((a + bias) | (b + bias)).astype(_UNSIGNED) > _MODEST + bias - 1
        usual = _to_integer(x - count * y if remainder else count, a.dtype)
        result = where(large, lambda: _of_large(a, b)[remainder], usual, rare=True)
    return b.compare("==", 0).select(0, result)


def _quotient(a: Value, b: Value) -> Value:
    """Adding a half keeps the quotient of two whole numbers further from a whole number than its error."""
    return ((a + b.like(0.5).call("copysign", b)) * (b.like(1) / b)).call("floor")


def _shifter(x: Value, real: DType) -> Value:
    """Return the float that, added to a smaller whole number, leaves that number in the sum's low bits."""
    return x.like(1.5 * 2.0 ** np.finfo(real).nmant, real)


def _to_integer(whole: Value, dtype: DType) -> Value:
    """Unlike a conversion, this wraps around, and AVX2 has it for 64 bits."""
    shifter = _shifter(whole, whole.dtype)
    return ((whole + shifter).view("i") - shifter.view("i")).astype(dtype)


def _to_double(modest: Value) -> Value:
    shifter = _shifter(modest, _DOUBLE)
    return (modest.astype(_SIGNED) + shifter.view("i")).view("f") - shifter


def _of_large(a: Value, b: Value) -> tuple[Value, Value]:
    """Return the quotient and the remainder of any 64-bit integers, by long division in two digits."""
    size, step = abs(a).astype(_UNSIGNED), abs(b).astype(_UNSIGNED)
    # Four roundings can't make up for this factor, so no digit is too high.
    inverse = step.like(1 - 2.0**-50, _DOUBLE) / step.astype(_DOUBLE)
    high = _to_integer((size.astype(_DOUBLE) * (inverse * 2.0**-13)).call("floor"), _UNSIGNED) << 13
    rest = size - high * step
    low = _to_integer((rest.astype(_DOUBLE) * inverse).call("floor"), _UNSIGNED)
    count, rest = high + low, rest - low * step
    short = rest.compare(">=", step)
    count, rest = short.select(count + 1, count), short.select(rest - step, rest)
    if a.dtype.kind == "u":
        return count, rest
    negative = (a ^ b) < 0
    rounded = negative & rest.compare("!=", 0)
    count, rest = rounded.select(count + 1, count), rounded.select(step - rest, rest)
    return negative.select(-count, count).astype(a.dtype), (b < 0).select(-rest, rest).astype(a.dtype)
