"""The CPU's compiled loops for searching."""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_cpu import kit

BATCH = 256
"""The searches that take each step together, so that their reads of the table overlap."""
_SCANNED = 16
"""A table up to this long is quicker to compare with in full, which takes many values at once."""


@kit.helper
def _numbers(table: Any) -> int:
    """Return how many elements come before the NaNs."""
    least, most = 0, int(table.size)
    while least < most:
        middle = (least + most) >> 1
        least, most = (middle + 1, most) if table[middle] == table[middle] else (least, middle)
    return least


@kit.kernel
def bisect(dtype: DType, answer: str) -> Any:
    """Search a table that is not empty. The answer is "left", "right" or "found"."""
    or_equals, found = answer != "left", answer == "found"
    result = np.dtype(np.uint8 if found else np.int64)
    convert = result.type

    @kit.inlined
    def precedes(element: Any, value: Any) -> Any:
        return element <= value if or_equals else element < value

    def run(table: Any, values: Any, out: Any, invert: bool, scratch: Any, first: int, last: int) -> None:
        places, for_nan = kit.at(scratch, 0), table.size if or_equals else _numbers(table)
        for start in range(first, last, BATCH):
            count, left = min(BATCH, last - start), table.size
            wanted, target = values[start:], kit.at(out, start)
            if left <= _SCANNED:
                for i in range(count):
                    target[i] = 0
                for element in table:
                    for i in range(count):
                        if found:
                            target[i] = convert(target[i] | convert(element == wanted[i]))
                        else:
                            target[i] = convert(target[i] + precedes(element, wanted[i]))
            else:
                for i in range(count):
                    places[i] = 0
                while left > 1:
                    half = left >> 1
                    left -= half
                    # In one loop, LLVM would make a branch of this, which is mispredicted half of the time.
                    for i in range(count):
                        target[i] = convert(precedes(table[np.uint64(places[i] + half)], wanted[i]))
                    for i in range(count):
                        places[i] += half & -np.int64(target[i])
                for i in range(count):
                    element = table[np.uint64(places[i])]
                    if found:
                        target[i] = convert(element == wanted[i])
                    else:
                        target[i] = convert(places[i] + precedes(element, wanted[i]))
            for i in range(count):
                if found:
                    target[i] = convert(target[i] ^ convert(invert))
                else:
                    target[i] = convert(target[i] if wanted[i] == wanted[i] else for_nan)

    return run, [kit.array(dtype), kit.array(dtype), kit.array(result), bool, kit.array(np.int64), int, int]


@kit.kernel
def look_up(dtype: DType) -> Any:
    """Read each value's answer at its distance from `low`. The last answer is for all that are further."""
    word = dtype.type

    def run(answers: Any, values: Any, out: Any, low: Any, first: int, last: int) -> None:
        wanted, target, beyond = kit.at(values, first), kit.at(out, first), np.uint64(answers.size - 1)
        for i in range(last - first):
            target[i] = answers[min(np.uint64(word(wanted[i] - low)), beyond)]

    return run, [kit.array(np.uint8), kit.array(dtype), kit.array(np.uint8), dtype, int, int]
