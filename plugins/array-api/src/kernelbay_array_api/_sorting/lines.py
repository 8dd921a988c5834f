"""Sorts lines on the CPU, by the way that suits their length and their keys.

NumPy's unstable sort is vectorised, and hard to beat on one thread. So the general way lets each thread sort
a part with it, and merges the parts. An argsort gives it unsigned keys that end in the element's position.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._sorting import loops
from kernelbay_array_api._sorting.keys import family_of, flip_of, ones_of, sign_of, word_of
from kernelbay_array_api._sorting.merging import merge
from kernelbay_array_api._sorting.specials import copy_without_specials, restore_specials

MOST_BUCKETS = 1 << 16
"""Keys in a range up to this size are counted. That covers every dtype that NumPy sorts by radix."""
_NARROW, _WIDE = np.dtype(np.uint32), np.dtype(np.uint64)
# NumPy's sort spends some 80 ns on starting a line, and ranking was quicker up to these lengths.
_RANKED_VALUES, _RANKED_INDICES = 16, 32


@cache
def _loop(kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Which loops a call needs depends on its data, so each is asked for when it is first used."""
    return kernel(*arguments)


@dataclass(frozen=True)
class Segments:
    """Whole lines for the calling thread, or the parts of one line for several threads."""

    length: int
    step: int
    count: int
    spread: Callable[..., object] | None = None

    def each(self, function: Callable[..., object], *arguments: Any) -> None:
        if self.spread is None:
            function(*arguments, self.length, self.step, 0, self.count)
        else:
            self.spread(function, *arguments, self.length, self.step)

    @property
    def parts(self) -> int:
        return 1 if self.spread is None else self.count


class _Scale(NamedTuple):
    """All keys are `low + (n << shift)`, with `n` up to `most`."""

    low: Any
    shift: int
    most: int


class Sorter:
    """Its methods take flat arrays, with `x` as unsigned words. `spare` is memory for the keys."""

    def __init__(self, dtype: DType, *, descending: bool, indices: bool) -> None:
        self.dtype, self.descending, self.indices = dtype, descending, indices
        self.word, self.family = word_of(dtype), family_of(dtype)
        self.flip = flip_of(dtype, descending=descending)

    def ask_for_loops(self, length: int, parts: int) -> None:
        """Have the loops that random data need compiled together, and before the first launch."""
        if lanes := self._rank_lanes(length):
            loops.pack(self.family, self.word)
            loops.rank(self.word, lanes, self.indices)
            return
        loops.direction(self.family)
        if self.indices or self.word.itemsize <= 2:
            loops.extent(self.family)
            return
        if self.dtype.kind == "f":
            copy_without_specials(self.family)
        if parts > 1:
            merge(self.dtype)

    def sort(self, x: Any, out: Any, spare: Any, segments: Segments) -> None:
        if lanes := self._rank_lanes(segments.length):
            rank = _loop(loops.rank, self.word, lanes, self.indices)
            rank(x, self._whole_keys(x, lanes), out, segments.length)
            return
        seen = np.zeros(2, bool)
        segments.each(_loop(loops.direction, self.family), x, seen, self.flip)
        rises, falls = seen.tolist()
        if self.indices and rises and falls:
            self._sort_indices(x, out, spare, segments)
        elif self.indices:
            segments.each(_loop(loops.number_in_order, self.family), x, out, self.flip, falls)
        elif falls:
            self._sort_values(x, out, spare, segments, only_falls=not rises)
        else:
            segments.each(_copy, x, out)

    def _rank_lanes(self, length: int) -> int | None:
        if length <= _RANKED_VALUES:
            return _RANKED_VALUES
        return _RANKED_INDICES if self.indices and length <= _RANKED_INDICES else None

    def _sort_values(self, x: Any, out: Any, spare: Any, segments: Segments, *, only_falls: bool) -> None:
        """Wide elements are sorted as what they are, as every pass over them costs a tenth of the sort."""
        is_float, is_wide = self.dtype.kind == "f", self.word.itemsize > 2
        mirror = self.word.type(self.descending * (sign_of(self.word) if is_float else ones_of(self.word)))
        values, other = _sides(out, spare, x.size, self.word, segments) if is_wide else (out, out)
        counts = np.zeros((segments.count if is_float else 0, 4), np.int64)
        if is_float:
            segments.each(_loop(copy_without_specials, self.family), x, values, counts, mirror)
        if only_falls:
            segments.each(_copy, x.reshape(-1, segments.length)[:, ::-1], out)
        elif is_wide:
            if not is_float:
                segments.each(_bitwise, np.bitwise_xor, x, mirror, values)
            _sort_and_merge(values.view(self.dtype), other.view(self.dtype), segments)
            if mirror:
                segments.each(_bitwise, np.bitwise_xor, out, mirror, out)
        else:
            self._sort_narrow_values(x, out, spare, segments)
        if counts[:, 2:].any():
            segments.each(_loop(restore_specials, self.family), x, out, counts)

    def _sort_narrow_values(self, x: Any, out: Any, spare: Any, segments: Segments) -> None:
        """On most processors NumPy has no vectorised sort for these. Only short lines are not counted."""
        low, shift, most = self._scale(x, segments)
        if most < min(MOST_BUCKETS, segments.step):
            _, table = self._counted(x, spare, segments, low, shift, most + 1)
            segments.each(_loop(loops.fill, self.family), table, out, self.flip, low, shift)
        else:
            keys = _as_keys(spare, x.size, _NARROW)
            segments.each(_loop(loops.pack, self.family, _NARROW), x, keys, self.flip, low, shift, 0)
            segments.each(_sort, keys)
            segments.each(_loop(loops.unpack, self.family), keys, out, self.flip, low, shift)

    def _sort_indices(self, x: Any, out: Any, spare: Any, segments: Segments) -> None:
        low, shift, most = self._scale(x, segments)
        if most < min(MOST_BUCKETS, segments.step):
            keys, table = self._counted(x, spare, segments, low, shift, most + 1)
            segments.each(_loop(loops.distribute), keys, out, table)
            return
        # A key that leaves no room for the position loses its last bits, which seldom decide the order.
        bits = (segments.length - 1).bit_length()
        needed = most.bit_length() + bits
        dtype, dropped = _WIDE if needed > 32 else _NARROW, max(needed - 64, 0)
        keys, other = _sides(spare, out, x.size, dtype, segments)
        segments.each(_loop(loops.pack, self.family, dtype), x, keys, self.flip, low, shift + dropped, bits)
        keys = _sort_and_merge(keys, other, segments)
        segments.each(_bitwise, np.bitwise_and, keys, (1 << bits) - 1, out.view(_WIDE))
        if dropped:
            failed = np.zeros(1, bool)
            segments.each(_loop(loops.settle, self.family), x, keys, out, failed, self.flip, bits)
            if failed[0]:
                self._sort_by_halves(x, out, spare, segments)

    def _sort_by_halves(self, x: Any, out: Any, spare: Any, segments: Segments) -> None:
        keys, halves = self._whole_keys(x), Sorter(_NARROW, descending=False, indices=True)
        by_low, by_high = np.empty((2, x.size // segments.length, segments.length), np.int64)
        halves.sort(keys.astype(_NARROW), by_low.ravel(), spare, segments)
        high = np.take_along_axis((keys >> 32).astype(_NARROW).reshape(by_low.shape), by_low, 1)
        halves.sort(high.ravel(), by_high.ravel(), spare, segments)
        out[:] = np.take_along_axis(by_low, by_high, 1).ravel()

    def _scale(self, x: Any, segments: Segments) -> _Scale:
        """Whole numbers that are stored as floats share their last bits, so their range is small too."""
        found = np.zeros((segments.parts, 3), _WIDE)
        found[:, 0] = ones_of(self.word)
        segments.each(_loop(loops.extent, self.family), x, found, self.flip)
        lows, highs, differing = zip(*found.tolist(), strict=True)
        shift = min(((bits & -bits).bit_length() - 1 for bits in differing if bits), default=0)
        return _Scale(self.word.type(min(lows)), shift, (max(highs) - min(lows)) >> shift)

    def _whole_keys(self, x: Any, padding: int = 0) -> Any:
        keys, pack = np.empty(x.size + padding, self.word), _loop(loops.pack, self.family, self.word)
        pack(x, keys, self.flip, self.word.type(0), 0, 0, x.size, x.size, 0, 1)
        return keys

    def _counted(
        self, x: Any, spare: Any, segments: Segments, low: Any, shift: int, buckets: int
    ) -> tuple[Any, Any]:
        """Return each element's bucket, and for each segment where its elements of each bucket go."""
        if segments.parts > 1:  # keeps the threads' counts in different cache lines
            buckets += 16
        keys, table = _as_keys(spare, x.size, loops.BUCKET), np.empty((segments.count, buckets), np.int64)
        segments.each(_loop(loops.pack, self.family, loops.BUCKET), x, keys, self.flip, low, shift, 0)
        segments.each(_loop(loops.histogram), keys, table)
        _loop(loops.accumulate)(table.reshape(-1, segments.parts, buckets))
        return keys, table


def _sides(last: Any, other: Any, count: int, dtype: DType, segments: Segments) -> tuple[Any, Any]:
    """Return the arrays between which the merges go back and forth, so that they end in the memory `last`."""
    levels = (segments.parts - 1).bit_length()
    sides = _as_keys(last, count, dtype), _as_keys(other if levels else last, count, dtype)
    return sides[::-1] if levels % 2 else sides


def _sort_and_merge(keys: Any, other: Any, segments: Segments) -> Any:
    segments.each(_sort, keys)
    for level in range((segments.parts - 1).bit_length()):
        segments.each(_loop(merge, keys.dtype), keys, other, segments.step << level)
        keys, other = other, keys
    return keys


def _as_keys(memory: Any, count: int, dtype: DType) -> Any:
    return memory.view(np.uint8)[: count * dtype.itemsize].view(dtype)


def _copy(x: Any, out: Any, length: int, step: int, first: int, last: int) -> None:
    part = np.s_[first:last] if step == length else np.s_[0, first * step : last * step]
    out.reshape(-1, length)[part] = x.reshape(-1, length)[part]


def _sort(keys: Any, length: int, step: int, first: int, last: int) -> None:
    if step == length:
        keys.reshape(-1, length)[first:last].sort()
    else:
        for part in range(first, last):
            keys[part * step : (part + 1) * step].sort()


def _bitwise(
    ufunc: np.ufunc, x: Any, bits: Any, out: Any, length: int, step: int, first: int, last: int
) -> None:
    part = slice(first * step, last * step)
    ufunc(x[part], bits, out=out[part])
