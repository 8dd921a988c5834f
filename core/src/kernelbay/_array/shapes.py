"""The attributes of an array, and the methods that only give it another shape."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from kernelbay._base.checks import one_of
from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.layout import Axes


class Shaped:
    """What an Array shares with the placeholder for one in a traced function: all that needs no data."""

    __slots__ = ()
    _spec: ArraySpec

    def _reshaped(self, shape: Axes) -> Self:
        raise NotImplementedError

    def _reshaped_as_asked(self, shape: Axes, *, copy: bool) -> Self:
        raise NotImplementedError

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
