"""Shapes and basic indexing, as an offset and strides."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from kernelbay._base.checks import one_of
from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.layout import Axes, spreads
from kernelbay._runtime.layouts import Layout, layout_of, rows_of


def locate(own: Layout, key: Any) -> tuple[int, Layout]:
    """Return the bytes from the lowest element of `own` to the lowest that `key` picks, and their layout."""
    spec = own.spec
    if type(key) is slice and spec.shape:  # the commonest keys need no loop
        start, stop, step = key.indices(spec.shape[0])
        layout, offset = rows_of(own, len(range(start, stop, step)), step), start * own.byte_strides[0]
    elif type(key) is int and spec.shape and 0 <= key < spec.shape[0]:
        layout, offset = rows_of(own, None, 0), key * own.byte_strides[0]
    elif key is None:
        layout, offset = layout_of((1, *spec.shape), (0, *own.strides), spec.dtype), 0
    else:
        shape, first, strides = window(spec.shape, own.strides, key)
        layout, offset = layout_of(shape, strides, spec.dtype), first * spec.dtype.itemsize
    return own.lead + offset - layout.lead, layout


def window(shape: Axes, strides: Axes, key: Any) -> tuple[Axes, int, Axes]:
    """Return the shape, offset and strides that `key` picks."""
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
        else:
            offset += stride * (
                part if type(part) is int and 0 <= part < length else _position(part, axis, length)
            )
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


def _position(part: Any, axis: int, length: int) -> int:
    if isinstance(part, bool) or not isinstance(part, int | np.integer):
        raise IndexError(
            "a composition takes integers, slices, None and ... as indices. "
            "Use kb.gather and kb.scatter for an array of indices, and kb.where for a mask."
        )
    index = operator.index(part)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for axis {axis} of length {length}")
    return index % length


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


class Shaped:
    """What an Array shares with the stand-in for one in a composition: all that needs no data."""

    __slots__ = ()
    _spec: ArraySpec

    def _reshaped(self, shape: Axes) -> Self:
        raise NotImplementedError

    def _reshaped_as_asked(self, shape: Axes, *, copy: bool) -> Self:
        """A stand-in can't be written, so it makes no difference whether it is copied."""
        return self._reshaped(shape)

    def _permuted(self, order: Axes) -> Self:
        raise NotImplementedError

    def _contiguous(self) -> Self:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Self:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spec.shape

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def ndim(self) -> int:
        return len(self._spec.shape)

    @property
    def size(self) -> int:
        return self._spec.size

    @property
    def itemsize(self) -> int:
        return self._spec.dtype.itemsize

    def reshape(self, *shape: int | Sequence[int], copy: bool | None = None) -> Self:
        """Return the same memory in another shape. One length may be -1.

        A view whose strides can't give that shape gives a read-only copy, or with `copy=False` raises
        `ValueError`. `copy=True` always gives a writable copy.
        """
        lengths = _integers(shape)
        known = math.prod(n for n in lengths if n != -1)
        settled = lengths
        if lengths.count(-1) == 1 and known > 0:
            settled = tuple(self.size // known if n == -1 else n for n in lengths)
        if min(settled, default=0) < 0 or math.prod(settled) != self.size:
            raise ValueError(f"can't reshape an array of shape {self.shape} to {lengths}")
        return self._reshaped(settled) if copy is None else self._reshaped_as_asked(settled, copy=copy)

    def ravel(self, order: str = "C") -> Self:
        """Return the elements along one axis: the same memory if they lie in that order, and else a copy."""
        return self._in_order(order)._contiguous()._reshaped((self.size,))

    def flatten(self, order: str = "C") -> Self:
        """Return a copy of the elements along one axis."""
        return self._in_order(order)._reshaped_as_asked((self.size,), copy=True)

    def _in_order(self, order: str) -> Self:
        return self if one_of("order", order, "CF") == "C" else self.T

    def squeeze(self, axis: int | Sequence[int] | None = None) -> Self:
        """Return the same memory without axes of length 1, by default without any."""
        shape = self.shape
        if axis is None or (not shape and type(axis) is int and axis in (0, -1)):
            return self._reshaped(tuple(n for n in shape if n != 1))
        dropped = np.lib.array_utils.normalize_axis_tuple(_integers((axis,)), len(shape))
        if any(shape[at] != 1 for at in dropped):
            raise ValueError(
                f"can't squeeze axis {axis} of an array of shape {shape}, as its length is not 1"
            )
        return self._reshaped(tuple(n for at, n in enumerate(shape) if at not in dropped))

    def swapaxes(self, axis1: int, axis2: int, /) -> Self:
        """Return a view with two axes exchanged."""
        order = list(range(self.ndim))
        first, second = (np.lib.array_utils.normalize_axis_index(axis, self.ndim) for axis in (axis1, axis2))
        order[first], order[second] = second, first
        return self._permuted(tuple(order))

    def transpose(self, *axes: int | Sequence[int] | None) -> Self:
        """Return a view with the axes permuted, by default reversed."""
        order = tuple(reversed(range(self.ndim))) if not axes or axes[0] is None else _integers(axes)
        order = np.lib.array_utils.normalize_axis_tuple(order, self.ndim, "axes")
        if len(order) != self.ndim:
            raise ValueError(f"axes {order} are no permutation of an array of {self.ndim} dimensions")
        return self._permuted(order)

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped, which transposes each matrix of a stack."""
        if (ndim := self.ndim) < 2:
            raise ValueError(f"mT needs at least 2 dimensions, but the array has shape {self.shape}")
        return self._permuted((*range(ndim - 2), ndim - 1, ndim - 2))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))


def _integers(values: tuple[Any, ...]) -> tuple[int, ...]:
    """Accept `f(2, 3)` and `f((2, 3))` alike."""
    return tuple(map(operator.index, values[0] if len(values) == 1 and np.iterable(values[0]) else values))
