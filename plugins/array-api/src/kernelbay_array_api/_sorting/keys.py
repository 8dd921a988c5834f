"""Maps the bits of any real number to an unsigned key, so that one sort serves all dtypes.

Keys rise in the order of the sort. Both zeros have one key, and every NaN has the largest. A float is first
made a signed integer: its magnitude's bits, negated if it is negative. An integer's key is `bits ^ flip`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_cpu import kit


def word_of(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def family_of(dtype: DType) -> DType:
    """Return the dtype for which a kernel is compiled. Signed and unsigned integers differ only in `flip`."""
    return word_of(dtype) if dtype.kind == "i" else dtype


def flip_of(dtype: DType, *, descending: bool) -> Any:
    """Return the bits in which the key of an integer differs from it."""
    return word_of(dtype).type((sign_of(dtype) if dtype.kind in "if" else 0) ^ (ones_of(dtype) * descending))


def sign_of(dtype: DType) -> int:
    return 1 << (8 * dtype.itemsize - 1)


def ones_of(dtype: DType) -> int:
    return 2 * sign_of(dtype) - 1


def infinity_of(dtype: DType) -> int:
    """Return the bits of a float's infinity. A larger magnitude is a NaN."""
    return int(np.array(np.inf, dtype).view(word_of(dtype)))


# Numba widens every result to 64 bits. Casting each back to the word lets LLVM use narrow lanes.


def encoder(dtype: DType) -> Callable[..., Any]:
    """Return `key(bits, flip)` for the CPU's kernels."""
    word = word_of(dtype).type
    if dtype.kind == "b":  # any byte but 0 is true
        return kit.inlined(lambda bits, flip: word(min(bits, word(1)) ^ flip))
    if dtype.kind != "f":
        return kit.inlined(lambda bits, flip: word(bits ^ flip))
    ones, rest, infinity = word(ones_of(dtype)), word(sign_of(dtype) - 1), word(infinity_of(dtype))
    signed, top = np.dtype(f"i{dtype.itemsize}").type, 8 * dtype.itemsize - 1

    def key(bits: Any, flip: Any) -> Any:
        magnitude, negative = word(bits & rest), word(signed(bits) >> top)
        return ones if magnitude > infinity else word(word(word(magnitude ^ negative) - negative) ^ flip)

    return kit.inlined(key)


def decoder(dtype: DType) -> Callable[..., Any]:
    """Return `bits(key, flip)` for the CPU's kernels. It is wrong for -0.0 and NaN."""
    word = word_of(dtype).type
    if dtype.kind != "f":
        return kit.inlined(lambda key, flip: word(key ^ flip))
    sign = word(sign_of(dtype))

    def bits(key: Any, flip: Any) -> Any:
        number = word(key ^ flip)
        return word(sign - number) if number >= sign else number

    return kit.inlined(bits)
