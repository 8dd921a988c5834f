"""The CPU's compiled loops. They move elements as unsigned words, and read a mask 64 bytes at a time."""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_cpu import kit

_BYTE, _INDEX = np.dtype(np.uint8), np.dtype(np.int64)
_load_bytes, _broadcast_byte = kit.loader(_BYTE, 64), kit.broadcaster(64)
_COPIES = 8
"""One store writes this many copies of an element, so that a small count needs no loop."""


@kit.inlined
def _true_bits(mask: Any, start: int, stop: int) -> Any:
    """Return a bit for each of the next 64 elements, but none from `stop` on."""
    if start + 64 <= stop:
        return kit.bitmask(kit.less(_broadcast_byte(np.uint8(0)), _load_bytes(mask, start)))
    bits = np.uint64(0)
    for i in range(stop - start):
        bits |= np.uint64(mask[start + i] != 0) << np.uint64(i)
    return bits


@kit.kernel
def count_blocks() -> Any:
    def run(mask: Any, counts: Any, block: int, first: int, last: int) -> None:
        for number in range(first, last):
            total, stop = 0, min((number + 1) * block, mask.size)
            for start in range(number * block, stop, 64):
                total += int(np.int64(kit.bit_count(_true_bits(mask, start, stop))))
            counts[number] = total

    return run, [kit.array(_BYTE), kit.array(_INDEX), int, int, int]


@kit.kernel
def compact(dtype: DType, positions: bool) -> Any:
    word = dtype.type

    def run(mask: Any, ends: Any, x: Any, out: Any, block: int, first: int, last: int) -> None:
        done, stop = max(ends[first - 1], 0) if first else 0, min(last * block, mask.size)
        for start in range(first * block, stop, 64):
            bits = _true_bits(mask, start, stop)
            count = min(np.int64(kit.bit_count(bits)), out.size - done)
            source, target = kit.at(x, 0 if positions else start), kit.at(out, done)
            if count == 64:
                for k in range(64):
                    target[k] = word(start + k) if positions else source[k]
            else:
                for k in range(count):
                    i = np.int64(kit.trailing_zeros(bits))
                    target[k] = word(start + i) if positions else source[i]
                    bits &= bits - np.uint64(1)
            done += count

    return run, [kit.array(_BYTE), kit.array(_INDEX), kit.array(dtype), kit.array(dtype), int, int, int]


@kit.kernel
def repeat(dtype: DType) -> Any:
    """A task is one slice of the result. `x` has rows of `own` slices, and the result rows of `length`."""
    broadcast = kit.broadcaster(_COPIES)

    def run(x: Any, ends: Any, out: Any, own: int, length: int, inner: int, first: int, last: int) -> None:
        each, row_start = length // own, first - first % length
        i, most = (0, own - 1) if ends.size else ((first - row_start) // each, 0)
        while i < most:
            middle = (i + most) >> 1
            i, most = (middle + 1, most) if ends[middle] <= first - row_start else (i, middle)
        done, source, bounds = first, kit.at(x, first // length * own * inner), kit.at(ends, 0)
        while done < last:
            # The usual case has a loop of its own, which is short enough to stay in registers.
            stop = min(last - _COPIES, row_start + length) if inner == 1 else 0
            while done < stop and i < own - 1:
                end = row_start + (bounds[i] if ends.size else (i + 1) * each)
                if np.uint64(end - done) > _COPIES:
                    break
                kit.store(out, done, broadcast(source[i]))
                done, i = end, i + 1
            end = length if i == own - 1 else min(bounds[i], length) if ends.size else (i + 1) * each
            count = max(min(row_start + end, last) - done, 0)
            target = kit.at(out, done * inner)
            if inner > 1:
                for copy in range(count):
                    for k in range(inner):
                        target[copy * inner + k] = source[i * inner + k]
            else:
                value = source[i]
                for k in range(count):
                    target[k] = value
            done, i = done + count, i + 1
            if i == own:
                i, row_start, source = 0, row_start + length, kit.at(source, own * inner)

    return run, [kit.array(dtype), kit.array(_INDEX), kit.array(dtype), int, int, int, int, int]
