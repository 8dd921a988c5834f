"""Basic indexing, as an offset and strides."""

import math
import operator
from typing import Any

import numpy as np

from kernelbay._contract.layout import Axes, spreads
from kernelbay._runtime.layouts import Layout, layout_of, rows_of

_INTEGERS = (int, np.integer)


def locate(own: Layout, key: Any) -> tuple[int, Layout | None]:
    """Return the bytes from the lowest element of `own` to the lowest that `key` picks, and their layout.

    A key with any other part than integers, slices, `None` and `...` has no layout. It may also raise
    `IndexError` before that part is reached, as a mask does not stand for exactly one axis.
    """
    spec = own.spec
    if type(key) is slice and spec.shape:  # the commonest keys need no loop
        start, stop, step = key.indices(spec.shape[0])
        layout, offset = rows_of(own, len(range(start, stop, step)), step), start * own.byte_strides[0]
    elif type(key) is int and spec.shape and 0 <= key < spec.shape[0]:
        layout, offset = rows_of(own, None, 0), key * own.byte_strides[0]
    elif key is None:
        layout, offset = layout_of((1, *spec.shape), (0, *own.strides), spec.dtype), 0
    elif (picked := window(spec.shape, own.strides, key)) is None:
        return 0, None
    else:
        shape, first, strides = picked
        layout, offset = layout_of(shape, strides, spec.dtype), first * spec.dtype.itemsize
    return own.lead + offset - layout.lead, layout


def window(shape: Axes, strides: Axes, key: Any) -> tuple[Axes, int, Axes] | None:
    """Return the shape, offset and strides that `key` picks, or `None` if it is not a basic key."""
    parts = key if isinstance(key, tuple) else (key,)
    lengths: Axes = ()
    steps: Axes = ()
    offset = axis = 0
    for part in parts:
        if part is None:
            lengths += (1,)
            steps += (0,)
            continue
        if part is Ellipsis:
            end = axis + _axes_left_out(shape, parts)
            lengths += shape[axis:end]
            steps += strides[axis:end]
            axis = end
            continue
        if axis == len(shape):
            _axes_left_out(shape, parts)  # raises
        length, stride = shape[axis], strides[axis]
        if type(part) is slice:
            start, stop, step = part.indices(length)
            lengths += (stop - start if step == 1 and stop > start else len(range(start, stop, step)),)
            steps += (stride * step,)
            offset += stride * start
        elif type(part) is int:
            offset += stride * (part if 0 <= part < length else _position(part, axis, length))
        elif isinstance(part, _INTEGERS) and type(part) is not bool:
            offset += stride * _position(operator.index(part), axis, length)
        else:
            return None
        axis += 1
    return lengths + shape[axis:], offset, steps + strides[axis:]


def _axes_left_out(shape: Axes, parts: tuple[Any, ...]) -> int:
    used, gaps = len(parts), 0
    for part in parts:
        used -= part is None or part is Ellipsis
        gaps += part is Ellipsis
    if gaps > 1:
        raise IndexError("an index can have only one ellipsis")
    if used > len(shape):
        raise IndexError(f"{used} indices are too many for an array of {len(shape)} dimensions")
    return len(shape) - used


def _position(index: int, axis: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for axis {axis} of length {length}")
    return index % length


def element_at(index: tuple[Any, ...], shape: Axes) -> Axes:
    """Return the place on each axis for the arguments of `item`."""
    places = tuple(map(operator.index, index[0] if isinstance(index[0], tuple) else index))
    if len(places) == 1:
        if not -(size := math.prod(shape)) <= places[0] < size:
            raise IndexError(f"index {places[0]} is out of bounds for an array of {size} elements")
        return tuple(map(int, np.unravel_index(places[0] % size, shape)))
    if len(places) != len(shape):
        raise ValueError(f"item takes one flat index or {len(shape)} indices, not {len(places)}")
    return places


def is_basic(key: Any) -> bool:
    """Say whether `locate` can read all the parts of a key."""
    for part in key if isinstance(key, tuple) else (key,):
        if not (type(part) in (slice, int) or part is None or part is Ellipsis):
            return False
    return True


def check_assignable(values: Axes, part: Axes) -> None:
    """Raise unless values of one shape can be assigned to another. NumPy ignores leading axes of length 1."""
    shape = values
    while len(shape) > len(part) and shape[0] == 1:
        shape = shape[1:]
    if shape != part and not spreads(shape, part):
        raise ValueError(f"can't assign values of shape {values} to a part of shape {part}")
