"""The functions that ask about dtypes."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import DType, as_dtype
from kernelbay_array_api._public import public

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating-point dtype as Python numbers, which keep the dtype of what they meet."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's older name for `smallest_normal`, which SciPy and scikit-learn still use."""
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    return x.dtype if isinstance(x, (ARRAY_TYPES, np.ndarray, np.generic)) else as_dtype(x)


@public
def can_cast(from_: Any, to: Any, /) -> bool:
    """Say whether a dtype, or that of an array, is promoted to `to` when the two meet.

    For an array, its device must also hold `to`.

    >>> xp.can_cast(xp.int8, xp.int16), xp.can_cast(xp.int8, xp.uint64)
    (True, False)
    """
    to = as_dtype(to)
    if isinstance(from_, ARRAY_TYPES) and to not in from_.device.capabilities.dtypes:
        return False
    return np.can_cast(_dtype_of(from_), to)


@public
def finfo(type: Any, /) -> FloatInfo:
    """Return `bits`, `eps`, `max`, `min`, `smallest_normal` and `dtype` of a floating-point dtype or array.

    >>> xp.finfo(xp.complex64).eps == 2**-23
    True
    """
    return _float_info(_dtype_of(type))


@functools.cache
def _float_info(dtype: DType) -> FloatInfo:
    info = np.finfo(dtype)
    limits = info.eps, info.max, info.min, info.smallest_normal
    eps, most, least, smallest_normal = map(float, limits)
    return FloatInfo(info.bits, eps, most, least, smallest_normal, info.dtype)


@public
def iinfo(type: Any, /) -> IntegerInfo:
    """Return `bits`, `max`, `min` and `dtype` of an integer dtype or array.

    >>> xp.iinfo(xp.int8).max
    127
    """
    return _integer_info(_dtype_of(type))


@functools.cache
def _integer_info(dtype: DType) -> IntegerInfo:
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


@public
def isdtype(dtype: Any, kind: Any) -> bool:
    """Say whether `dtype` is `kind`: a dtype, a name such as "integral", or any in a tuple of those.

    >>> xp.isdtype(xp.float32, ("integral", "real floating"))
    True
    """
    if dtype is None:  # which NumPy would read as float64
        raise TypeError("a dtype is needed, not None")
    own = np.dtype(dtype)  # callers ask about strings and objects too
    found = False
    for one in kind if isinstance(kind, tuple) else (kind,):
        if not isinstance(one, str):
            found |= own == as_dtype(one)
        elif one in _KINDS:
            found |= own.kind in _KINDS[one]
        else:
            raise ValueError(f"{one!r} is no kind of dtype. The kinds are: {', '.join(map(repr, _KINDS))}.")
    return found


@public
def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype to which arrays, dtypes and Python numbers are promoted together.

    >>> xp.result_type(xp.int8, xp.uint8, 1)
    dtype('int16')
    """
    return np.result_type(*[x.dtype if isinstance(x, ARRAY_TYPES) else x for x in arrays_and_dtypes])
