"""The CPU's merge of the parts of a line that threads have sorted."""

from typing import Any

from kernelbay_array_api._arguments import DType
from kernelbay_cpu import kit

_MERGED = 512
"""The results between two bisections."""


@kit.helper
def _split(a: Any, a_count: int, b: Any, b_count: int, total: int) -> int:
    """Return how many of the first `total` merged keys come from `a`."""
    least, most = max(total - b_count, 0), min(total, a_count)
    while least < most:
        middle = (least + most) >> 1
        if a[middle] <= b[total - middle - 1]:
            least = middle + 1
        else:
            most = middle
    return least


@kit.inlined
def _take_least(a: Any, b: Any, out: Any, taken: int, position: int) -> int:
    left, right = a[taken], b[position - taken]
    out[position] = left if left < right else right
    return taken + int(left <= right)


@kit.kernel
def merge(dtype: DType) -> Any:
    """Merge pairs of sorted runs of `width` numbers. A task writes `step` results, which divides `width`."""

    def run(keys: Any, merged: Any, width: int, length: int, step: int, first: int, last: int) -> None:
        for number in range(first, last):
            start, count = number * step, min(step, length - number * step)
            pair = start - start % (2 * width)
            a_count = min(width, length - pair)
            b_count = min(width, length - pair - a_count)
            i = pair + _split(
                kit.at(keys, pair), a_count, kit.at(keys, pair + a_count), b_count, start - pair
            )
            j = start + pair + a_count - i
            for done in range(start, start + count, 4 * _MERGED):
                total = min(4 * _MERGED, start + count - done)
                a, b, out = kit.at(keys, i), kit.at(keys, j), kit.at(merged, done)
                a_left, b_left = pair + a_count - i, pair + a_count + b_count - j
                taken = _split(a, a_left, b, b_left, total)
                if taken == 0 or taken == total:
                    source = a if taken else b
                    for k in range(total):
                        out[k] = source[k]
                elif total == 4 * _MERGED and taken < a_left and total - taken < b_left:
                    # A step of a merge waits for the one before it, so four merges take turns.
                    i0, i1 = 0, _split(a, taken, b, total - taken, _MERGED)
                    i2 = _split(a, taken, b, total - taken, 2 * _MERGED)
                    i3 = _split(a, taken, b, total - taken, 3 * _MERGED)
                    for k in range(_MERGED):
                        i0 = _take_least(a, b, out, i0, k)
                        i1 = _take_least(a, b, out, i1, k + _MERGED)
                        i2 = _take_least(a, b, out, i2, k + 2 * _MERGED)
                        i3 = _take_least(a, b, out, i3, k + 3 * _MERGED)
                else:
                    i0 = 0
                    for k in range(total):
                        from_a = k - i0 == b_left or (i0 < a_left and a[i0] <= b[k - i0])
                        out[k] = a[i0] if from_a else b[k - i0]
                        i0 += int(from_a)
                i, j = i + taken, j + total - taken

    return run, [kit.array(dtype), kit.array(dtype), int, int, int, int, int]
