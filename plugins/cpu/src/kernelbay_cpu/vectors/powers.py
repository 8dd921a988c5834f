"""Powers, and logarithms to the bases 2 and 10, in the manner of `maths.py`.

They carry a logarithm as the sum of two floats. A power needs that, as it magnifies the logarithm's error
hundreds of times. It also makes a result exact where it can be, as for `10 ** 3` and `log10(1000)`.
"""

import math
from fractions import Fraction

from kernelbay_cpu.vectors.branches import any_lane, where
from kernelbay_cpu.vectors.series import (
    LN2,
    by_precision,
    fma,
    polynomial,
    power_of_two,
    reduce_log,
    rounding_constant,
    split,
)
from kernelbay_cpu.vectors.values import Value

_LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603332790")
# This has so few bits that its product with any exponent is exact.
_SHORT_LN2 = Fraction(45426, 65536)


def _two_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """Return a rounded sum, and what the rounding lost."""
    total = larger + smaller
    return total, larger - total + smaller


def _long_log(x: Value) -> tuple[Value, Value]:
    """Return log(x) and what its rounding lost. The second is meaningless unless the first is finite."""
    # log(m) = 2s + 2s³/3 + 2s⁵/5 + ..., where the first two terms need more than one float each.
    n, m = reduce_log(x)
    total, total_lost = m + 1, m - (m + 1 - 1)
    reciprocal = x.like(1) / total
    s = (m - 1) * reciprocal
    s_lost = fma(-s, total_lost, fma(-s, total, m - 1)) * reciprocal
    square = s * s
    cube = square * s
    cube_lost = fma(fma(s, s, -square), s, fma(square, s, -cube))
    factor, factor_lost = split(Fraction(2, 3), x.dtype, 2)
    high = fma(cube, factor, s + s)
    low = fma(cube, factor, s + s - high) + fma(cube_lost, factor, cube * factor_lost)
    low = fma(s_lost + s_lost, fma(square, square, square) + 1, low)
    terms = [2 / (2 * k + 1) for k in range(2, by_precision(x, 6, 12))]
    low = fma(cube * square, polynomial(square, terms), low)
    high, lost = _two_sum(n * float(_SHORT_LN2), high)
    high, low = _two_sum(high, fma(n, float(LN2 - _SHORT_LN2), lost + low))
    special = (x < 0).select(math.nan, x.compare("==", 0).select(-math.inf, x))
    return ((x > 0) & (x < math.inf)).select(high, special), low


def _log_to_base(x: Value, log_of_base: Fraction) -> Value:
    (high, low), (factor, factor_lost) = _long_log(x), split(1 / log_of_base, x.dtype, 2)
    return (abs(high) < math.inf).select(fma(high, factor, fma(low, factor, high * factor_lost)), high)


def log2(x: Value) -> Value:
    return _log_to_base(x, LN2)


def log10(x: Value) -> Value:
    return _log_to_base(x, _LN10)


def _long_exp(high: Value, low: Value) -> Value:
    limit, rounder = by_precision(high, 105, 746), rounding_constant(high)  # beyond, it is 0 or infinite
    beyond = abs(high) > limit
    high, low = beyond.select(high.like(limit).call("copysign", high), high), beyond.select(0, low)
    rounded, ln2 = fma(high, 1 / math.log(2), rounder), split(LN2, high.dtype, 2)
    r, r_lost = _two_sum(fma(rounder - rounded, ln2[0], high), fma(rounder - rounded, ln2[1], low))
    start, lost = _two_sum(r.like(1), r)
    terms = [1 / math.factorial(k) for k in range(2, by_precision(r, 9, 14))]
    result = start + fma(r * r, polynomial(r, terms), fma(r_lost, start, lost))
    n = rounded.view("i") - rounder.view("i")
    return result * power_of_two(n >> 1) * power_of_two(n - (n >> 1))


def _is_fraction(x: Value) -> Value:
    return x.call("floor").compare("!=", x)


def _general_power(x: Value, y: Value) -> Value:
    high, low = _long_log(abs(x))
    product = y * high
    result = _long_exp(product, fma(y, low, fma(y, high, -product)))
    result = (y.compare("==", 0) | abs(x).compare("==", 1)).select(1, result)

    def of_negative() -> Value:
        of_whole = _is_fraction(y * 0.5).select(-result, result)
        return _is_fraction(y).select(((x < 0) & (x > -math.inf)).select(math.nan, result), of_whole)

    return where(x.view("i") < 0, of_negative, result)


def _real_power(x: Value, y: Value) -> Value:
    """The commonest exponents have short cuts. Each lane's result depends only on its own operands."""
    square, cube, inverse, root = (y.compare("==", exponent) for exponent in (2, 3, -1, 0.5))
    result = x * x * cube.select(x, 1)
    result = where(inverse, lambda: x.like(1) / x, result)
    result = where(root, lambda: x.compare("==", -math.inf).select(-x, abs(x.call("sqrt"))), result)
    return where((square | cube | inverse | root) ^ True, lambda: _general_power(x, y), result)


def _integer_power(x: Value, y: Value) -> Value:
    """Square repeatedly. With a negative exponent, only 1 and -1 don't truncate to 0."""
    builder, negative = x.builder, y < 0
    first = (negative & abs(x).compare("!=", 1)).select(0, x.like(1)), x, negative.select(y & 1, y)
    entry, body, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    result, square, bits = state = [x.holding(builder.phi(x.raw.type)) for _ in first]
    following = (bits & 1).compare("!=", 0).select(result * square, result), square * square, bits >> 1
    for phi, start, later in zip(state, first, following, strict=True):
        phi.raw.add_incoming(start.raw, entry)
        phi.raw.add_incoming(later.raw, body)
    builder.cbranch(any_lane(following[2].compare("!=", 0)), body, done)
    builder.position_at_end(done)
    return following[0]


def power(x: Value, y: Value) -> Value:
    return _real_power(x, y) if x.dtype.kind == "f" else _integer_power(x, y)
