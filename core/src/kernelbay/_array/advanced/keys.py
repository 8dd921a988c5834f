"""Reads a key by NumPy's rules, and reduces its index arrays and masks to positions along one axis."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelbay._array import namespace
from kernelbay._array.bounds import checked_bounds
from kernelbay._array.indexing import locate
from kernelbay._contract.layout import Axes
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.apply import apply
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.operands import ArrayBase
from kernelbay._runtime.layouts import Layout
from kernelbay._runtime.session import Session

ARRAYS = (ArrayBase, np.ndarray, Symbol)
_INDEX = np.dtype(np.int64)
_ALL = slice(None)


class Selection(NamedTuple):
    """A key as a view, and then a choice along neighbouring axes of that view."""

    basic: tuple[Any, ...]
    """The key with whole slices in place of the arrays."""
    order: Axes
    """The permutation of that view which puts its axes where the result has them."""
    before: Axes
    indexed: Axes
    after: Axes
    """The lengths of the permuted view's axes: those in front of the indexed ones, those, and the rest."""
    arrays: list[tuple[Any, int, Axes]]
    """Each index array or mask, the first axis of the array that it indexes, and those axes' lengths."""

    @property
    def merged(self) -> Axes:
        """The view's shape with the indexed axes as one."""
        return (*self.before, math.prod(self.indexed), *self.after)

    @property
    def mask(self) -> Any:
        """The key's only array if that is a mask, and otherwise `None`."""
        array = self.arrays[0][0]
        return array if len(self.arrays) == 1 and array.dtype.kind == "b" else None

    def window(self, own: Layout) -> tuple[int, Layout]:
        """Return where the view lies in an array, before it is permuted."""
        offset, layout = locate(own, self.basic)
        assert layout is not None
        return offset, layout

    def picked_shape(self, positions: Axes) -> Axes:
        return (*self.before, *positions, *self.after)


def split(key: Any, session: Session) -> tuple[list[Any], list[Any]]:
    """Return a key's parts, each an integer, a slice, `None`, `...` or an array, and the arrays alone."""
    parts, arrays = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if not (type(part) in (int, slice) or part is None or part is Ellipsis):
            part = integer_or_array(part, session)
            if type(part) is not int:
                arrays.append(part)
        parts.append(part)
    return parts, arrays


def integer_or_array(part: Any, session: Any) -> Any:
    array: Any
    if isinstance(part, ArrayBase):
        array, spec = part, part._spec
        other = part._storage.allocation.session
        if other is not session and spec.shape and other.id != session.id:
            raise ValueError(
                f"an array on {session.id} got an index on {other.id}. Move one with to_device()."
            )
        dtype, shape = spec.dtype, spec.shape
    elif isinstance(part, Symbol):
        return part
    else:
        array = np.asarray(part)
        if array.dtype == object and hasattr(part, "__index__"):
            return operator.index(part)
        if not array.size and not isinstance(part, np.ndarray):  # an empty list has no dtype of its own
            array = array.astype(_INDEX)
        dtype, shape = array.dtype, array.shape
    if dtype.kind not in "biu":
        what = f"an array of {dtype}" if shape or isinstance(part, ARRAYS) else type(part).__name__
        raise IndexError(
            f"an Array takes integers, slices, None, ... and integer or bool arrays as indices, not {what}"
        )
    if shape:
        return array
    return np.asarray(array) if dtype.kind == "b" else operator.index(array)


def resolve(parts: Sequence[Any], shape: Axes) -> Selection:
    """Work out which axes the arrays among `parts` index. There must be at least one."""
    spare = len(shape) - sum(map(_axes_used, parts))
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index can have only one ellipsis")
    if spare < 0:
        raise IndexError(f"{len(shape) - spare} indices are too many for an array of {len(shape)} dimensions")
    basic: list[Any] = []
    arrays: list[tuple[Any, int, Axes]] = []
    lengths: list[int] = []  # of the view's axes
    indexed: list[int] = []
    places: list[int] = []  # of the arrays and integers in the key
    axis = front = 0
    for place, part in enumerate(parts):
        used = spare if part is Ellipsis else _axes_used(part)
        covered = shape[axis : axis + used]
        if type(part) is int or isinstance(part, ARRAYS):
            front = front if places else len(lengths)
            places.append(place)
        if isinstance(part, ARRAYS):
            array: Any = part
            if not used:  # a 0-d mask adds an axis, and keeps or drops its one element
                array, covered = array.reshape(1), (1,)
            elif array.dtype.kind == "b" and array.shape != covered:
                _check_mask(array.shape, covered, axis)
            basic += [_ALL] * used or [None]
            arrays.append((array, axis, covered))
            indexed += range(len(lengths), len(lengths) + len(covered))
            lengths += covered
        else:
            basic.append(part)
            if type(part) is slice:
                lengths.append(len(range(*part.indices(covered[0]))))
            elif type(part) is not int:
                lengths += [1] if part is None else covered
        axis += used
    lengths += shape[axis:]
    if places[-1] - places[0] >= len(places):  # with anything between the arrays, their axes come first
        front = 0
    others = [at for at in range(len(lengths)) if at not in indexed]
    groups = others[:front], indexed, others[front:]
    before, chosen, after = (tuple(lengths[at] for at in group) for group in groups)
    return Selection(tuple(basic), (*groups[0], *indexed, *groups[2]), before, chosen, after, arrays)


def _axes_used(part: Any) -> int:
    if isinstance(part, ARRAYS):
        array: Any = part
        return int(array.ndim) if array.dtype.kind == "b" else 1
    return int(part is not None and part is not Ellipsis)


def _check_mask(shape: Axes, covered: Axes, axis: int) -> None:
    if any(n and n != length for n, length in zip(shape, covered, strict=True)):  # NumPy lets an empty one by
        raise IndexError(
            f"a mask of shape {shape} does not match the lengths {covered} of the axes from {axis} on"
        )


def positions(selection: Selection, session: Any) -> Any:
    """Return the places that are picked along the merged axis. They are in range, but may be negative."""
    arrays = [(_numbered(array, session), axis, lengths) for array, axis, lengths in selection.arrays]
    shape = broadcast_shape([array.shape for array, _, _ in arrays])
    if not math.prod(shape):
        return np.empty(shape, _INDEX)
    flat: Any = None
    for (array, axis, lengths), (given, _, _) in zip(arrays, selection.arrays, strict=True):
        length = math.prod(lengths)
        wraps = given.dtype.kind != "b" and _check(array, length, axis)
        if len(arrays) == 1:
            return array
        array = array if array.dtype == _INDEX else array.astype(_INDEX)
        if wraps and isinstance(array, np.ndarray):
            array = array % length
        elif wraps:
            array = apply(CATALOG["where"], (array < 0, array + length, array), {})
        flat = array if flat is None else flat * length + array
    return flat


def broadcast_shape(shapes: Sequence[Axes]) -> Axes:
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"index arrays of the shapes {', '.join(map(str, shapes))} can't be broadcast together"
        ) from None


def _check(indices: Any, length: int, axis: int) -> bool:
    """Raise for an index that is out of range, and say whether any may be negative."""
    least, most = checked_bounds(indices, length, axis)
    return bool(indices.dtype.kind == "i" and (least < 0 or most == 0))  # (0, 0) also stands for unknown


def _numbered(array: Any, session: Session) -> Any:
    """Return an index array as it is, and a mask as the flat positions of its true elements."""
    if isinstance(array, ArrayBase) and _INDEX not in session.record.capabilities.dtypes:
        array = array._to_host()
    if array.dtype.kind != "b":
        return array
    if isinstance(array, np.ndarray) or not array.size or (xp := namespace.find()) is None:
        return np.flatnonzero(np.asarray(array))
    return xp.nonzero(array.reshape(-1))[0]
