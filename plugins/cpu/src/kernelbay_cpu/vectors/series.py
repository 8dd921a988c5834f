"""The pieces from which the elementary functions are built: reductions of the argument, and polynomials."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from kernelbay_cpu.vectors.values import DType, Value

_Choice = TypeVar("_Choice")

LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068001")


def by_precision(x: Value, single: _Choice, double: _Choice) -> _Choice:
    return single if x.dtype.itemsize == 4 else double


def fma(a: Value, b: Any, c: Any) -> Value:
    return a.call("fma", b, c)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate a polynomial, given from its constant term up, in pairs (Estrin) for a shorter chain."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        odd_one = terms[len(terms) // 2 * 2 :]
        terms = [fma(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)] + odd_one
        x = x * x
    return terms[0]


def split(number: Fraction, dtype: DType, count: int) -> list[float]:
    """Return `count` floats that add up to `number`."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(dtype.type(float(number - sum(map(Fraction, parts))))))
    return parts


def rounding_constant(x: Value) -> Value:
    """Return the number whose addition rounds to a whole number, which is then in the low bits."""
    return x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)


def power_of_two(exponent: Value) -> Value:
    limits = np.finfo(f"f{exponent.dtype.itemsize}")
    return ((exponent + (limits.maxexp - 1)) << limits.nmant).view("f")


def reduce_exp(x: Value) -> tuple[Value, Value]:
    """Return n and p such that exp(x) = 2**n * (1 + p)."""
    rounder = rounding_constant(x)
    rounded = fma(x, 1 / math.log(2), rounder)
    minus_n = rounder - rounded
    for part in split(LN2, x.dtype, 2):
        x = fma(minus_n, part, x)
    terms = [1 / math.factorial(n) for n in range(2, by_precision(x, 8, 14))]
    return rounded.view("i") - rounder.view("i"), fma(x * x, polynomial(x, terms), x)


def reduce_log(x: Value) -> tuple[Value, Value]:
    """Return the floats n and m such that x = 2**n * m, with m between √½ and √2."""
    limits, rounder = np.finfo(x.dtype), rounding_constant(x)
    subnormal = x < limits.tiny
    bits = subnormal.select(x * 2.0**limits.nmant, x).view("i")
    exponent = (bits - x.like(math.sqrt(0.5)).view("i")) >> limits.nmant
    m = (bits - (exponent << limits.nmant)).view("f")
    n = (rounder.view("i") + exponent).view("f") - rounder - subnormal.select(x.like(limits.nmant), 0)
    return n, m
