"""The elementwise ops, a line each. A new op needs nothing else in this plugin.

A line has the op's types, as NumPy's ufuncs write them, and a C expression for each kind of dtype that it
takes; the core converts the other kinds. The operands are `a`, `b` and `c`, and a bool is 0 or 1.

- `T` is the main dtype, `R` its real part and `B` is bool.
- `U` is an unsigned type in which integers wrap around, as signed overflow is undefined in C. It has at
  least 32 bits, because C would promote a narrower type to a signed int.
- `F(op)` calls an op from an earlier line, or from `kernels/functions/`.
- `BITS` is the width of `R`. Floats have `EPSILON`, `LEAST_NORMAL` and `LARGEST`. Only a family has these.
- An expression for floats must also compile for OpenCL vectors, and use only the dialect's functions.
"""

from collections.abc import Mapping
from typing import NamedTuple

IN_FILE = ""
"""Stands for a function that is written out in `kernels/functions/`."""


class Operation(NamedTuple):
    inputs: str
    result: str
    code: Mapping[str, str]
    """By the dtype's kind."""
    needs_vectors: bool
    """Whether it calls a maths function that a CPU's compiler would not vectorise."""
    family: str = ""
    """A family's functions, and its file in `kernels/functions/`, go only into the sources that need them.
    So they add nothing to the time that the common ops take to compile."""


def _op(types: str, *, needs_vectors: bool = False, **code: str) -> Operation:
    inputs, result = types.split("->")
    by_kind = {kind: expression for kinds, expression in code.items() for kind in kinds}
    return Operation(inputs, result, by_kind, needs_vectors)


def _family(name: str, **operations: Operation) -> dict[str, Operation]:
    return {op: operation._replace(family=name) for op, operation in operations.items()}


OPERATIONS = {
    "add": _op("TT->T", b="a | b", iu="(U)a + (U)b", f="a + b", c=IN_FILE),
    "subtract": _op("TT->T", iu="(U)a - (U)b", f="a - b", c=IN_FILE),
    "multiply": _op("TT->T", b="a & b", iu="(U)a * (U)b", f="a * b", c=IN_FILE),
    "divide": _op("TT->T", f="a / b", c=IN_FILE),
    "negative": _op("T->T", iu="(U)0 - (U)a", f="-a", c=IN_FILE),
    "abs": _op("T->R", bu="a", i="a > 0 ? a : F(negative)(a)", f="fabs(a)", c=IN_FILE),
    # A NaN on either side wins, unlike with fmax and fmin.
    "maximum": _op("TT->T", biuf="(a > b) | (a != a) ? a : b", c=IN_FILE),
    "minimum": _op("TT->T", biuf="(a < b) | (a != a) ? a : b", c=IN_FILE),
    "relu": _op("T->T", iuf="F(maximum)(a, (T)0)"),
    "equal": _op("TT->B", biuf="a == b", c=IN_FILE),
    "not_equal": _op("TT->B", biuf="a != b", c=IN_FILE),
    "less": _op("TT->B", biuf="a < b", c=IN_FILE),
    "less_equal": _op("TT->B", biuf="a <= b", c=IN_FILE),
    "greater": _op("TT->B", biuf="a > b", c="F(less)(b, a)"),
    "greater_equal": _op("TT->B", biuf="a >= b", c="F(less_equal)(b, a)"),
    "where": _op("BTT->T", biuf="a ? b : c", c=IN_FILE),
    "real": _op("T->R", biuf="a", c="a.re"),
    "imag": _op("T->R", biuf="0", c="a.im"),
    "conj": _op("T->T", iuf="a", c="F(make)(a.re, -a.im)"),
    "sqrt": _op("T->T", f="sqrt(a)", c=IN_FILE),
    "exp": _op("T->T", f="exp(a)", c=IN_FILE, needs_vectors=True),
    "log": _op("T->T", f="log(a)", c=IN_FILE, needs_vectors=True),
    "tanh": _op("T->T", f="tanh(a)", c=IN_FILE, needs_vectors=True),
    "sin": _op("T->T", fc=IN_FILE, needs_vectors=True),
    "cos": _op("T->T", fc=IN_FILE, needs_vectors=True),
    "sigmoid": _op("T->T", fc=IN_FILE, needs_vectors=True),
}
OPERATIONS |= _family(
    "exact",
    floor=_op("T->T", biu="a", f=IN_FILE),
    ceil=_op("T->T", biu="a", f="-F(floor)(-a)"),
    trunc=_op("T->T", biu="a", f="copysign(F(floor)(fabs(a)), a)"),
    round=_op("T->T", biu="a", f="F(nearest)(a)", c="F(make)(F(nearest)(a.re), F(nearest)(a.im))"),
    floor_divide=_op("TT->T", u="b ? a / b : 0", fi=IN_FILE, needs_vectors=True),
    remainder=_op("TT->T", u="b ? a % b : 0", fi=IN_FILE, needs_vectors=True),
    sign=_op("T->T", u="a > 0", fi="a > (T)0 ? (T)1 : a < (T)0 ? (T)-1 : a == (T)0 ? (T)0 : a", c=IN_FILE),
    signbit=_op("T->B", f="copysign((T)1, a) < (T)0"),
    copysign=_op("TT->T", f="copysign(a, b)"),
    nextafter=_op("TT->T", f=IN_FILE),
    isnan=_op("T->B", biu="0", f="a != a", c="F(has_nan)(a)"),
    isinf=_op("T->B", biu="0", f="fabs(a) == (T)INFINITY", c="isinf(a.re) || isinf(a.im)"),
    isfinite=_op("T->B", biu="1", f="fabs(a) < (T)INFINITY", c="!F(has_nan)(a) && !F(isinf)(a)"),
    bitwise_and=_op("TT->T", biu="a & b"),
    bitwise_or=_op("TT->T", biu="a | b"),
    bitwise_xor=_op("TT->T", biu="a ^ b"),
    bitwise_invert=_op("T->T", b="a ^ 1", iu="~a"),
    # C leaves a shift by the width or more undefined.
    bitwise_left_shift=_op("TT->T", iu="(U)b < BITS ? (U)a << (U)b : 0"),
    bitwise_right_shift=_op("TT->T", i="a >> ((U)b < BITS ? b : BITS - 1)", u="b < BITS ? a >> b : 0"),
)
OPERATIONS |= _family(
    "maths",
    **dict.fromkeys(
        (
            *("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
            *("expm1", "log1p", "log2", "log10"),
        ),
        _op("T->T", fc=IN_FILE, needs_vectors=True),
    ),
    **dict.fromkeys(("atan2", "hypot", "logaddexp"), _op("TT->T", f=IN_FILE, needs_vectors=True)),
    pow=_op("TT->T", iufc=IN_FILE, needs_vectors=True),
    erf=_op("T->T", f=IN_FILE, needs_vectors=True),
)
LONG_FAMILIES = {
    "maths": {
        **dict.fromkeys("biu", ("integer.h",)),
        "f": ("powers.h", "real.h"),
        "vectors": ("powers.h", "vectors.cl"),
        "c": ("complex.h",),
    }
}
"""The families whose ops take so long to compile that they share no source, and their files for each kind."""
