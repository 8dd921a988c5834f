"""Follows an index through a view, and says how the loops must change where it can't be followed."""

import operator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from kernelbay._contract.layout import Axes, c_strides

Index: TypeAlias = tuple[int, ...]
"""A flat position at each point of some loops: an offset, and then a stride for each loop."""


class Box(NamedTuple):
    starts: Axes
    shape: Axes


class Split(NamedTuple):
    """A loop must become two, of which the inner has this length."""

    axis: int
    inner: int


class Cut(NamedTuple):
    """The points before this position of a loop must be handled apart from the rest."""

    axis: int
    at: int


def span(index: Index, lengths: Axes) -> tuple[int, int]:
    """Return the lowest and the highest position."""
    low = high = index[0]
    for stride, length in zip(index[1:], lengths, strict=True):
        if stride < 0:
            low += stride * (length - 1)
        else:
            high += stride * (length - 1)
    return low, high


@lru_cache(maxsize=1024)
def unravel(index: Index, lengths: Axes, shape: Axes) -> list[Index] | Split | None:
    """Return an index for each axis of `shape`, or a split that may lead to that, or `None`."""
    places = c_strides(shape)
    along = []
    for place, extent in zip(places, shape, strict=True):
        first = index[0] // place % extent
        along.append((first, *[(index[0] + stride) // place % extent - first for stride in index[1:]]))
    # That is right for the first point and its neighbours, and stays right unless some axis overflows.
    spans = [span(each, lengths) for each in along]
    if all(low >= 0 and high < extent for (low, high), extent in zip(spans, shape, strict=True)):
        return along
    for place in places:
        for axis, (stride, length) in enumerate(zip(map(abs, index[1:]), lengths, strict=True)):
            if 0 < stride < place < stride * length and place % stride == 0 == length % (place // stride):
                return Split(axis, place // stride)
    return None


def ravel(along: list[Index], offset: int, strides: Axes) -> Index:
    """Return the flat index for an index along each axis of a strided array."""
    flat = [sum(map(operator.mul, column, strides)) for column in zip(*along, strict=True)]
    return (flat[0] + offset, *flat[1:])


def find_box(along: list[Index], lengths: Axes, boxes: tuple[Box, ...]) -> tuple[int, Index] | Cut:
    """Return the first box that the points touch and their index in it, or a cut if only some lie in it."""
    spans = [span(each, lengths) for each in along]
    for which, (starts, shape) in enumerate(boxes):
        edges = [(start, start + n) for start, n in zip(starts, shape, strict=True)]
        if any(high < start or low >= stop for (low, high), (start, stop) in zip(spans, edges, strict=True)):
            continue
        for index, (low, high), both in zip(along, spans, edges, strict=True):
            for edge in both:
                if low < edge <= high:
                    return _cut_at(edge, index, lengths)
        strides = c_strides(shape)
        return which, ravel(along, -sum(map(operator.mul, starts, strides)), strides)
    raise AssertionError("the boxes leave a gap")


def _cut_at(edge: int, index: Index, lengths: Axes) -> Cut:
    """Cut the loop with the longest stride, after the last of its positions that stays on the first side."""
    axis = max(range(len(lengths)), key=lambda at: abs(index[at + 1]))
    stride = index[axis + 1]
    low, high = span(index, (*lengths[:axis], 1, *lengths[axis + 1 :]))
    count = -((high - edge) // stride) if stride > 0 else (low - edge) // -stride + 1
    return Cut(axis, min(max(count, 1), lengths[axis] - 1))


def split_lengths(lengths: Axes, split: Split) -> Axes:
    axis, inner = split
    return (*lengths[:axis], lengths[axis] // inner, inner, *lengths[axis + 1 :])


def split_index(index: Index, split: Split) -> Index:
    at = split.axis + 1
    return (*index[:at], index[at] * split.inner, *index[at:])
