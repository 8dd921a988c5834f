"""The CPU's loops that keep -0.0 and NaN out of a sort of floats, and put them back. See `loops.py`."""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._sorting.keys import infinity_of, sign_of, word_of
from kernelbay_array_api._sorting.loops import SEGMENTS, segment
from kernelbay_cpu import kit


@kit.kernel
def copy_without_specials(dtype: DType) -> Any:
    """Copy floats with `mirror` for their sign, but with one zero for both and with infinity for NaN.

    NumPy's sort may lose a zero's sign and a NaN's payload. For `restore_specials`, this counts each
    segment's elements that come before the zeros, its zeros, its NaNs and its negative zeros.
    """
    word, tally = word_of(dtype).type, np.uint32
    sign, rest, infinity = word(sign_of(dtype)), word(sign_of(dtype) - 1), word(infinity_of(dtype))

    def run(
        x: Any, out: Any, counts: Any, mirror: Any, length: int, step: int, first: int, last: int
    ) -> None:
        for number in range(first, last):
            start, count, _ = segment(number, x.size, length, step)
            source, target = kit.at(x, start), kit.at(out, start)
            before = zeros = nans = negative_zeros = tally(0)
            for i in range(count):
                bits = source[i]
                is_zero, is_nan = word(bits & rest) == 0, word(bits & rest) > infinity
                target[i] = plain = infinity if is_nan else mirror if is_zero else word(bits ^ mirror)
                before, zeros = tally(before + tally(plain > sign)), tally(zeros + tally(is_zero))
                nans, negative_zeros = (
                    tally(nans + tally(is_nan)),
                    tally(negative_zeros + tally(bits == sign)),
                )
            counts[number, 0], counts[number, 1] = before, zeros
            counts[number, 2], counts[number, 3] = nans, negative_zeros

    return run, [kit.array(word), kit.array(word), kit.array(np.int64, 2), word_of(dtype), *SEGMENTS]


@kit.kernel
def restore_specials(dtype: DType) -> Any:
    """Put the zeros and the NaNs into the sorted result as they were, and in their order."""
    word = word_of(dtype).type
    sign, rest, infinity = word(sign_of(dtype)), word(sign_of(dtype) - 1), word(infinity_of(dtype))
    load, each, one = kit.loader(word, 64), kit.broadcaster(64), np.uint64(1)

    @kit.inlined
    def find(source: Any, count: int) -> tuple[Any, Any]:
        """Return a bit for each zero, and one for each NaN, among the next 64 of `count` elements."""
        if count >= 64:
            v = load(source, 0)
            zeros = kit.bitmask(kit.equal(v, each(word(0)))) | kit.bitmask(kit.equal(v, each(sign)))
            positive = kit.bitmask(kit.less(each(infinity), v)) & kit.bitmask(kit.less(v, each(sign)))
            return zeros, positive | kit.bitmask(kit.less(each(word(sign | infinity)), v))
        zeros = nans = np.uint64(0)
        for i in range(count):
            zeros |= np.uint64(word(source[i] & rest) == 0) << np.uint64(i)
            nans |= np.uint64(word(source[i] & rest) > infinity) << np.uint64(i)
        return zeros, nans

    @kit.inlined
    def copy(source: Any, chosen: Any, out: Any, place: int, stop: int) -> int:
        while chosen and place < stop:
            out[place] = source[kit.trailing_zeros(chosen)]
            chosen, place = chosen & (chosen - one), place + 1
        return place

    def run(x: Any, out: Any, counts: Any, length: int, step: int, first: int, last: int) -> None:
        for number in range(first, last):
            start, count, line = segment(number, x.size, length, step)
            zeros, nans = line, line + length
            for other in range(number, number + 1) if step == length else range(len(counts)):
                zeros += counts[other, 0] + (counts[other, 1] if other < number else 0)
                nans -= counts[other, 2] if other >= number else 0
            zeros_stop, nans_stop = zeros + counts[number, 1], nans + counts[number, 2]
            for i in range(start, start + count, 64):
                if zeros == zeros_stop and nans == nans_stop:
                    break
                are_zeros, are_nans = find(kit.at(x, i), start + count - i)
                zeros = copy(kit.at(x, i), are_zeros, kit.at(out, 0), zeros, zeros_stop)
                nans = copy(kit.at(x, i), are_nans, kit.at(out, 0), nans, nans_stop)

    return run, [kit.array(word), kit.array(word), kit.array(np.int64, 2), *SEGMENTS]
