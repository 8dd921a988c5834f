"""Elementwise ops on the bits of integers and bools."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._dispatch.apply import apply
from kernelbay._ops.elementwise import equal, maximum, minimum, not_equal
from kernelbay._ops.elementwise_rules import declare


def _on_masks(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a composition that serves bools only."""
    return lambda *inputs: function(*inputs) if inputs[0].dtype.kind == "b" else NotImplemented


def bitwise_and(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 & x2`, as `numpy.bitwise_and`.

    >>> kb.bitwise_and([5, 6], 3)
    array([1, 2])
    """
    return apply(BITWISE_AND, (x1, x2), {}, out, device)


BITWISE_AND = declare(bitwise_and, np.bitwise_and, composition=_on_masks(minimum))


def bitwise_or(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 | x2`, as `numpy.bitwise_or`.

    >>> kb.bitwise_or([4, 6], 1)
    array([5, 7])
    """
    return apply(BITWISE_OR, (x1, x2), {}, out, device)


BITWISE_OR = declare(bitwise_or, np.bitwise_or, composition=_on_masks(maximum))


def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 ^ x2`, as `numpy.bitwise_xor`.

    >>> kb.bitwise_xor([5, 6], 3)
    array([6, 5])
    """
    return apply(BITWISE_XOR, (x1, x2), {}, out, device)


BITWISE_XOR = declare(bitwise_xor, np.bitwise_xor, composition=_on_masks(not_equal))


def bitwise_invert(x: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `~x`, as `numpy.bitwise_invert`.

    >>> kb.bitwise_invert([0, 5])
    array([-1, -6])
    """
    return apply(BITWISE_INVERT, (x,), {}, out, device)


BITWISE_INVERT = declare(bitwise_invert, np.invert, composition=_on_masks(lambda x: equal(x, False)))


def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `x1 << x2`, as `numpy.left_shift`. A count outside the dtype's width shifts every bit out.

    >>> kb.bitwise_left_shift(1, [3, 64])
    array([8, 0])
    """
    return apply(BITWISE_LEFT_SHIFT, (x1, x2), {}, out, device)


BITWISE_LEFT_SHIFT = declare(bitwise_left_shift, np.left_shift)


def bitwise_right_shift(
    x1: ArrayLike, x2: ArrayLike, /, *, out: Out = None, device: DeviceLike = None
) -> Any:
    """Return `x1 >> x2`, as `numpy.right_shift`. A count outside the dtype's width leaves only the sign.

    >>> kb.bitwise_right_shift(-8, [1, 64])
    array([-4, -1])
    """
    return apply(BITWISE_RIGHT_SHIFT, (x1, x2), {}, out, device)


BITWISE_RIGHT_SHIFT = declare(bitwise_right_shift, np.right_shift)
