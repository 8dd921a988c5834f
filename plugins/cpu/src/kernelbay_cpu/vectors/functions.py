"""The maths functions that only fused formulas and their own ops use, in the manner of `maths.py`.

The tables are least-squares fits at Chebyshev nodes, for float32 and then float64, from the constant term up.
Each adds less than a fifth of an epsilon to its function's error.
"""

import math
from collections.abc import Callable

import numpy as np

from kernelbay_cpu.vectors import powers
from kernelbay_cpu.vectors.maths import exp, log
from kernelbay_cpu.vectors.series import by_precision, fma, polynomial, power_of_two, reduce_exp
from kernelbay_cpu.vectors.values import Value

# fmt: off
# (atan(t) - t) / t³ in t², for t up to 1.
_ATAN = (
    (-0.33333144, 0.19993542, -0.14209226, 0.10658941, -0.07537398, 0.043039404, -0.0162632, 0.00289481),
    (
        -0.33333333333331744, 0.19999999999740592, -0.14285714270659622, 0.11111110662175332,
        -0.09090900986958346, 0.07692210451072974, -0.06665842958149275, 0.05877218627838732,
        -0.05238891488195573, 0.0467295479348232, -0.04090413543949446, 0.03402948064817148,
        -0.02577604009410584, 0.01692686520093707, -0.0091460087286215, 0.003834968187623307,
        -0.0011562540272347611, 0.0002212450745843972, -2.0072394565319918e-05,
    ),
)
# erf(x) / x - 1 in x², for x up to 1.
_ERF_NEAR = (
    (0.12837917, -0.37612626, 0.11283597, -0.026854329, 0.005189312, -0.0008018855, 7.8824974e-05),
    (
        0.12837916709551256, -0.37612638903183543, 0.1128379167094513, -0.026866170643256995,
        0.005223977607269946, -0.0008548325982543225, 0.00012055295112667001, -1.4924740785377576e-05,
        1.6447471190594618e-06, -1.6208829856810202e-07, 1.3721520406351094e-08, -7.798543850549947e-10,
    ),
)
# log(1 - erf(x)) in x - 1, weighted by 1 - erf(x), from 1 to where erf rounds to 1.
_ERF_FAR = (
    (-1.8496057, -2.638957, -0.8432429, -0.040973265, 0.008961318, -0.0011247804),
    (
        -1.8496055099332485, -2.6389675142347175, -0.8431072563625545, -0.041561097959751644,
        0.010033824483833973, -0.0019778968444352017, 0.0002372987695688299, 2.6344748386603523e-05,
        -2.729224055505941e-05, 9.800530127227333e-06, -2.262220370492834e-06, 3.0099914514229373e-07,
        6.233484995431315e-09, -1.3355901358594089e-08, 3.105391691187674e-09, -3.5189246393409784e-10,
        1.685510770479593e-11,
    ),
)
# fmt: on

# In either precision, 1 + x² rounds to x² above this, and to 1 below its reciprocal.
_LARGE = 2.0**28


def _at_most(x: Value, limit: float) -> Value:
    """A NaN stays."""
    return (x > limit).select(limit, x)


def _unless_tiny(x: Value, result: Value) -> Value:
    """Return `x` itself where it is so small that a function with the slope 1 rounds to it."""
    return (abs(x) < 1 / _LARGE**2).select(x, result)


def _quarter_expm1(x: Value) -> Value:
    """Return (exp(x) - 1) / 4, which is still finite where sinh(x) overflows."""
    n, p = reduce_exp(_at_most(x, by_precision(x, 89.5, 710.6)))
    scale = power_of_two(n - 2)
    return fma(scale, p, scale - 0.25)


def expm1(x: Value) -> Value:
    return _unless_tiny(x, _quarter_expm1((x < -40).select(-40, x)) * 4)


def sinh(x: Value) -> Value:
    quarter = _quarter_expm1(abs(x))
    return _unless_tiny(x, fma(quarter, 2, quarter / (quarter + 0.25) * 0.5).call("copysign", x))


def cosh(x: Value) -> Value:
    quarter = _quarter_expm1(abs(x)) + 0.25
    return fma(quarter, 2, x.like(0.125) / _at_most(quarter, _LARGE**2))  # subnormals would be slow


def log1p(x: Value) -> Value:
    rounded = x + 1
    lost = ((rounded > 0) & (x < _LARGE**2)).select((x - (rounded - 1)) / rounded, 0)
    return x.compare("==", 0).select(x, log(rounded) + lost)


def asinh(x: Value) -> Value:
    size, large = abs(x), abs(x) > _LARGE
    excess = size + size * size / (fma(size, size, 1).call("sqrt") + 1)
    return (log1p(large.select(size - 1, excess)) + large.select(x.like(math.log(2)), 0)).call("copysign", x)


def acosh(x: Value) -> Value:
    above, large = x - 1, x > _LARGE
    excess = above + large.select(0, (above * (x + 1)).call("sqrt"))
    return (x < 1).select(math.nan, log1p(excess) + large.select(x.like(math.log(2)), 0))


def atanh(x: Value) -> Value:
    return (log1p(abs(x) * 2 / (x.like(1) - abs(x))) * 0.5).call("copysign", x)


def atan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    ratio = steep.select(abs(x), abs(y)) / steep.select(abs(y), abs(x))
    ratio = abs(y).compare("==", abs(x)).select(y.compare("!=", 0).astype(x.dtype), ratio)  # 0/0 and inf/inf
    square = ratio * ratio
    angle = fma(ratio * square, polynomial(square, by_precision(x, *_ATAN)), ratio)
    angle = steep.select(x.like(math.pi / 2) - angle, angle)
    return (x.view("i") < 0).select(x.like(math.pi) - angle, angle).call("copysign", y)


def _other_side(x: Value) -> Value:
    return fma(-x, x, 1).call("sqrt")


def hypot(x: Value, y: Value) -> Value:
    steep = abs(y) > abs(x)
    larger, smaller = abs(steep.select(y, x)), abs(steep.select(x, y))
    # Scaling by this brings any number beyond its square root to where squaring it is safe.
    step = 2.0 ** (np.finfo(x.dtype).maxexp * 3 // 4)
    huge, tiny = larger > math.sqrt(step), larger < 1 / math.sqrt(step)
    scale = huge.select(1 / step, tiny.select(x.like(step), 1))
    a, b = larger * scale, smaller * scale
    result = fma(a, a, b * b).call("sqrt") * huge.select(step, tiny.select(x.like(1 / step), 1))
    return (larger.compare("==", math.inf) | smaller.compare("==", math.inf)).select(math.inf, result)


def logaddexp(x: Value, y: Value) -> Value:
    gap = x.compare("==", y).select(0, abs(x - y))  # infinities may be equal
    return (x > y).select(x, y) + log1p(exp(-gap))


def erf(x: Value) -> Value:
    size = _at_most(abs(x), by_precision(x, 4, 6))
    near = fma(size, polynomial(size * size, by_precision(x, *_ERF_NEAR)), size)
    n, p = reduce_exp(polynomial(size - 1, by_precision(x, *_ERF_FAR)))
    far = fma(-power_of_two(n), p + 1, 1)
    return (size > 1).select(far, near).call("copysign", x)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{f.__name__: f for f in (expm1, sinh, cosh, log1p, asinh, acosh, atanh, atan2, hypot, logaddexp, erf)},
    "asin": lambda x: atan2(x, _other_side(x)),
    "acos": lambda x: atan2(_other_side(x), x),
    "atan": lambda x: atan2(x, x.like(1)),
    "log2": powers.log2,
    "log10": powers.log10,
}
