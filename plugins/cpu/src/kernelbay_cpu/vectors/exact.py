"""The elementwise ops with exact results, on values of any real dtype that each op takes."""

import operator
from collections.abc import Callable

import numpy as np

from kernelbay_cpu.vectors import division
from kernelbay_cpu.vectors.values import BOOL, Value


def _rounding(intrinsic: str) -> Callable[[Value], Value]:
    return lambda x: x.call(intrinsic) if x.dtype.kind == "f" else x


def _size_test(sign: str, *, of_integers: bool) -> Callable[[Value], Value]:
    return lambda x: abs(x).compare(sign, np.inf) if x.dtype.kind == "f" else x.like(of_integers, BOOL)


def _sign(x: Value) -> Value:
    positive = (x > 0).select(1, x.compare("==", 0).select(0, x))
    return positive if x.dtype.kind == "u" else (x < 0).select(-1, positive)


def _nextafter(a: Value, b: Value) -> Value:
    """The bits of floats of one sign count up as their sizes do."""
    bits = a.view("i")
    stepped = ((a < b) ^ (a < 0)).select(bits + 1, bits - 1).view("f")
    moved = a.compare("==", 0).select(bits.like(1).view("f").call("copysign", b), stepped)
    return ((a < b) | (a > b)).select(moved, a.compare("==", b).select(b, a + b))


def _in_range(count: Value) -> Value:
    """LLVM leaves a shift by any other count undefined."""
    return count.astype(np.dtype(f"u{count.dtype.itemsize}")) < 8 * count.dtype.itemsize


def _right_shift(a: Value, count: Value) -> Value:
    if a.dtype.kind == "u":
        return _in_range(count).select(a >> count, 0)
    return a >> _in_range(count).select(count, 8 * a.dtype.itemsize - 1)


OPS: dict[str, Callable[..., Value]] = {
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "round": _rounding("rint"),
    "floor_divide": division.floor_divide,
    "remainder": division.remainder,
    "sign": _sign,
    "signbit": lambda x: x.view("i") < 0,
    "copysign": lambda a, b: a.call("copysign", b),
    "nextafter": _nextafter,
    "isnan": lambda x: x.compare("!=", x),
    "isinf": _size_test("==", of_integers=False),
    "isfinite": _size_test("<", of_integers=True),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_invert": lambda x: x.holding(x.builder.not_(x.raw)),
    "bitwise_left_shift": lambda a, count: _in_range(count).select(a << count, 0),
    "bitwise_right_shift": _right_shift,
}
