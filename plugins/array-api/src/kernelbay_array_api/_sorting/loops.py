"""The CPU's compiled loops for sorting. `lines.py` chooses among them.

They see a flat array of lines of `length` elements, cut into segments of `step`. A segment is either a whole
line, or one thread's part of the only line. Each loop takes the segments from `first` up to `last`. Elements
come as unsigned words, and a loop's `dtype` says what they mean.
"""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._sorting.keys import decoder, encoder, word_of
from kernelbay_cpu import kit

BUCKET = np.dtype(np.uint16)
_INDEX, _WIDE = np.dtype(np.int64), np.dtype(np.uint64)
SEGMENTS = [int] * 4
"""The types of `length`, `step`, `first` and `last`."""
_COMPARED = 2048
"""The neighbours that are compared before `direction` sees whether it can stop."""
_MOVES = 16
"""How far an element may move, on average, before an insertion sort is given up."""


@kit.inlined
def segment(number: int, size: int, length: int, step: int) -> tuple[int, int, int]:
    """Return where a segment starts, how many elements it has, and where its line starts."""
    start = number * step
    return start, min(step, size - start), start if step == length else 0


@kit.kernel
def direction(dtype: DType) -> Any:
    """Set `seen[0]` if the keys rise anywhere within a line, and `seen[1]` if they fall."""
    word, key = word_of(dtype), encoder(dtype)

    def run(x: Any, seen: Any, flip: Any, length: int, step: int, first: int, last: int) -> None:
        rises = falls = False
        for number in range(first, last):
            start, count, line = segment(number, x.size, length, step)
            for i in range(max(start, line + 1), start + count, _COMPARED):
                before = kit.at(x, i - 1)
                for k in range(min(_COMPARED, start + count - i)):
                    a, b = key(before[k], flip), key(before[k + 1], flip)
                    rises |= a < b
                    falls |= a > b
                if rises and falls:
                    seen[0] = seen[1] = True
                    return
        if rises or falls:
            seen[0 if rises else 1] = True

    return run, [kit.array(word), kit.array(bool), word, *SEGMENTS]


@kit.kernel
def extent(dtype: DType) -> Any:
    """Find the least and the greatest key, and the bits in which keys differ."""
    word, key = word_of(dtype).type, encoder(dtype)

    def run(x: Any, found: Any, flip: Any, _: int, step: int, first: int, last: int) -> None:
        source, some = kit.at(x, first * step), key(x[0], flip)
        low, high, differing = some, some, word(0)
        for i in range(min(last * step, x.size) - first * step):
            own = key(source[i], flip)
            low, high, differing = min(low, own), max(high, own), word(differing | word(own ^ some))
        found[first, 0], found[first, 1], found[first, 2] = low, high, differing

    return run, [kit.array(word), kit.array(_WIDE, 2), word_of(dtype), *SEGMENTS]


@kit.kernel
def pack(dtype: DType, key_dtype: DType) -> Any:
    """Write each key less `low`, without its last `shift` bits, and followed by `bits` of its position."""
    word, packed, key = word_of(dtype).type, key_dtype.type, encoder(dtype)
    word_shifts, key_shifts = 8 * dtype.itemsize - 1, 8 * key_dtype.itemsize - 1

    def run(
        x: Any, keys: Any, flip: Any, low: Any, shift: int, bits: int,
        length: int, step: int, first: int, last: int,
    ) -> None:  # fmt: skip
        mask, right, left = packed((1 << bits) - 1), word(shift & word_shifts), packed(bits & key_shifts)
        together = 1 if bits else last - first
        for number in range(first, last, together):
            start, _, line = segment(number, x.size, length, step)
            source, target = kit.at(x, start), kit.at(keys, start)
            for i in range(min(together * step, x.size - start)):
                own = packed(word(key(source[i], flip) - low) >> right)
                target[i] = packed(own << left) | (packed(start - line + i) & mask)

    return run, [kit.array(word), kit.array(key_dtype), *[word_of(dtype)] * 2, int, int, *SEGMENTS]


@kit.kernel
def unpack(dtype: DType) -> Any:
    word, bits, shifts = word_of(dtype).type, decoder(dtype), 8 * dtype.itemsize - 1

    def run(
        keys: Any, out: Any, flip: Any, low: Any, shift: int, _: int, step: int, first: int, last: int
    ) -> None:
        source, target, left = kit.at(keys, first * step), kit.at(out, first * step), word(shift & shifts)
        for i in range(min(last * step, out.size) - first * step):
            target[i] = bits(word(word(word(source[i]) << left) + low), flip)

    return run, [kit.array(np.uint32), kit.array(word), *[word_of(dtype)] * 2, int, *SEGMENTS]


@kit.kernel
def settle(dtype: DType) -> Any:
    """Order the indices whose shortened keys tie by their whole keys, or set `failed` if that takes long."""
    word, key = word_of(dtype), encoder(dtype)

    def run(
        x: Any, keys: Any, indices: Any, failed: Any, flip: Any, bits: int,
        length: int, step: int, first: int, last: int,
    ) -> None:  # fmt: skip
        apart = np.uint64(1 << bits)
        for number in range(first, last):
            start, count, line = segment(number, x.size, length, step)
            values, packed, out = kit.at(x, line), kit.at(keys, line), kit.at(indices, line)
            i, stop = start - line, start - line + count
            while 0 < i < stop and packed[i] ^ packed[i - 1] < apart:  # an earlier segment has this tie
                i += 1
            while i < stop:
                begin, i = i, i + 1
                if i == length or packed[i] ^ packed[begin] >= apart:
                    continue
                highest, moves = key(values[out[begin]], flip), _MOVES * _MOVES
                while i < length and packed[i] ^ packed[begin] < apart:
                    index, place = out[i], i
                    own = key(values[index], flip)
                    if own < highest:
                        while place > begin and key(values[out[place - 1]], flip) > own:
                            out[place] = out[place - 1]
                            place -= 1
                        out[place] = index
                    highest, moves, i = max(highest, own), moves + _MOVES - (i - place), i + 1
                    if moves < 0:
                        failed[0] = True
                        return

    return run, [kit.array(word), kit.array(_WIDE), kit.array(_INDEX), kit.array(bool), word, int, *SEGMENTS]


@kit.kernel
def number_in_order(dtype: DType) -> Any:
    """Write the indices for lines whose keys never fall, or with `reverse` for those that never rise."""
    word, key = word_of(dtype), encoder(dtype)

    def run(
        x: Any, out: Any, flip: Any, reverse: bool, length: int, step: int, first: int, last: int
    ) -> None:
        for number in range(first, last):
            start, count, line = segment(number, x.size, length, step)
            values, indices = kit.at(x, line), kit.at(out, line)
            i, stop = start - line, start - line + count
            if not reverse:
                for k in range(i, stop):
                    indices[k] = k
                continue
            while 0 < i < stop and key(values[i], flip) == key(values[i - 1], flip):
                i += 1  # an earlier segment has this tie
            own = key(values[min(i, length - 1)], flip)
            while i < stop:
                begin, tied = i, own
                while own == tied and (i := i + 1) < length:
                    own = key(values[i], flip)
                indices[length - i] = begin
                for k in range(1, i - begin):
                    indices[length - i + k] = begin + k

    return run, [kit.array(word), kit.array(_INDEX), word, bool, *SEGMENTS]


@kit.kernel
def histogram() -> Any:
    """A bucket is past the table's end only if another thread has written to the input during the sort."""

    def run(keys: Any, table: Any, length: int, step: int, first: int, last: int) -> None:
        most = table.shape[1] - 1
        for number in range(first, last):
            start, count, _ = segment(number, keys.size, length, step)
            source, counts = kit.at(keys, start), kit.at(table, number * table.shape[1])
            for bucket in range(table.shape[1]):
                counts[bucket] = 0
            for i in range(count):
                counts[min(np.int64(source[i]), most)] += 1

    return run, [kit.array(BUCKET), kit.array(_INDEX, 2), *SEGMENTS]


@kit.kernel
def accumulate() -> Any:
    """In a table of lines, parts and buckets, replace each count by its first element's place in the line."""

    def run(table: Any) -> None:
        lines, parts, buckets = table.shape
        for line in range(lines):
            total, counts = 0, kit.at(table, line * parts * buckets)
            for bucket in range(buckets):
                at = bucket
                while at < parts * buckets:
                    total, counts[at], at = total + counts[at], total, at + buckets

    return run, [kit.array(_INDEX, 3)]


@kit.kernel
def distribute() -> Any:
    def run(keys: Any, out: Any, table: Any, length: int, step: int, first: int, last: int) -> None:
        for number in range(first, last):
            start, count, line = segment(number, keys.size, length, step)
            source, target = kit.at(keys, line), kit.at(out, line)
            places = kit.at(table, number * table.shape[1])
            for i in range(start - line, start - line + count):
                bucket = min(np.int64(source[i]), table.shape[1] - 1)
                place = places[bucket]
                places[bucket], target[place] = place + 1, i

    return run, [kit.array(BUCKET), kit.array(_INDEX), kit.array(_INDEX, 2), *SEGMENTS]


@kit.kernel
def fill(dtype: DType) -> Any:
    """Write each bucket's element as often as it was counted."""
    word, bits, lanes = word_of(dtype).type, decoder(dtype), 32 // dtype.itemsize
    broadcast = kit.broadcaster(lanes)

    def run(
        table: Any, out: Any, flip: Any, low: Any, shift: int, length: int, step: int, first: int, last: int
    ) -> None:
        buckets = table.shape[1]
        for number in range(first, last):
            start, count, line = segment(number, out.size, length, step)
            places, stop = kit.at(table, number * buckets if step == length else 0), start + count
            for bucket in range(buckets):
                end = min(line + places[bucket + 1], stop) if bucket + 1 < buckets else stop
                value = bits(word(word(bucket << shift) + low), flip)
                if end <= start + lanes <= stop:  # what is written too far, the next buckets replace
                    kit.store(out, start, broadcast(value))
                else:
                    target = kit.at(out, start)
                    for k in range(end - start):
                        target[k] = value
                start = max(start, end)

    return run, [kit.array(_INDEX, 2), kit.array(word), *[word_of(dtype)] * 2, int, *SEGMENTS]


@kit.kernel
def rank(word: DType, lanes: int, indices: bool) -> Any:
    """Sort lines of up to `lanes` by counting the keys before each. It reads `lanes` keys from every line."""
    result = _INDEX if indices else word
    load, broadcast, convert = kit.loader(word, lanes), kit.broadcaster(lanes), result.type

    def run(x: Any, keys: Any, out: Any, length: int) -> None:
        present = np.uint64((1 << length) - 1)
        for line in range(0, x.size, length):
            source, own, target = kit.at(x, line), kit.at(keys, line), kit.at(out, line)
            others, earlier = load(keys, line), np.uint64(0)
            for i in range(length):
                key = broadcast(own[i])
                less, equal = kit.bitmask(kit.less(others, key)), kit.bitmask(kit.equal(others, key))
                place = kit.bit_count((less & present) | (equal & earlier))
                target[place] = convert(i) if indices else convert(source[i])
                earlier += earlier + np.uint64(1)

    return run, [kit.array(word), kit.array(word), kit.array(result), int]
