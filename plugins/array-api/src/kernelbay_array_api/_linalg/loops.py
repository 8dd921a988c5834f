"""The compiled loops of `vecdot` and `vector_norm`, over flat operands of shape (outer, length, inner).

A fold is the sum of the `"product"` of both operands, or the `"sum"`, `"max"` or `"min"` of the first one's
magnitudes. Each loop folds blocks of the middle axis into `parts`, of shape (outer, blocks, inner). The
blocks have a fixed length, so the result doesn't depend on the number of threads.
"""

from typing import Any

import numpy as np

from kernelbay_cpu import kit

LANES = 8
ROW_BLOCK = 1024
"""With two vectors of sums, each lane adds 64 terms, which keeps float32 from drifting."""
COLUMN_BLOCK = 1024
STRIP = 1024
"""The columns whose float64 sums stay in the first cache together."""


def _steps(fold: str) -> tuple[float, Any]:
    """Return the fold of no terms, and the function that joins two folds."""
    return np.inf if fold == "min" else 0.0, {"max": kit.maximum, "min": kit.minimum}.get(fold, kit.add)


@kit.kernel
def along_rows(dtype: Any, fold: str) -> Any:
    load, spread, is_product = kit.loader(dtype, LANES), kit.broadcaster(LANES), fold == "product"
    identity, join = _steps(fold)
    start, zero = dtype.type(identity), dtype.type(0)

    def rows(a: Any, b: Any, parts: Any, length: int, inner: int, lanes: Any, first: int, last: int) -> None:
        blocks = (length + ROW_BLOCK - 1) // ROW_BLOCK
        row, block = divmod(first, blocks)
        for task in range(first, last):
            at = row * length + block * ROW_BLOCK
            end = at + min(ROW_BLOCK, length - block * ROW_BLOCK)
            total = np.float64(start)
            if end - at >= 2 * LANES:
                even = odd = spread(start)
                while at + 2 * LANES <= end:
                    x, y = load(a, at), load(a, at + LANES)
                    if is_product:
                        x, y = kit.multiply(x, load(b, at)), kit.multiply(y, load(b, at + LANES))
                    else:
                        x = kit.maximum(x, kit.subtract(spread(zero), x))
                        y = kit.maximum(y, kit.subtract(spread(zero), y))
                    even, odd = join(even, x), join(odd, y)
                    at += 2 * LANES
                kit.store(lanes, 0, join(even, odd))
                for lane in range(LANES):
                    total = join(total, np.float64(lanes[lane]))
            left, right = kit.at(a, at), kit.at(b, at)
            for i in range(end - at):
                total = join(total, np.float64(left[i] * right[i] if is_product else abs(left[i])))
            parts[task] = total if is_product else abs(total)  # the larger of -0.0 and 0.0 may be either
            block += 1
            if block == blocks:
                row, block = row + 1, 0

    return rows, [kit.array(dtype)] * 3 + [int, int, kit.array(dtype), int, int]


@kit.kernel
def along_columns(dtype: Any, fold: str) -> Any:
    (start, join), is_product = _steps(fold), fold == "product"

    def columns(
        a: Any, b: Any, parts: Any, length: int, inner: int, strip: Any, first: int, last: int
    ) -> None:
        blocks, strips = (length + COLUMN_BLOCK - 1) // COLUMN_BLOCK, (inner + STRIP - 1) // STRIP
        totals = kit.at(strip, 0)
        for task in range(first, last):
            part, column = task // strips, task % strips * STRIP
            matrix, top = part // blocks, part % blocks * COLUMN_BLOCK
            width = min(STRIP, inner - column)
            for i in range(width):
                totals[i] = start
            for row in range(top, min(top + COLUMN_BLOCK, length)):
                at = (matrix * length + row) * inner + column
                left, right = kit.at(a, at), kit.at(b, at)
                for i in range(width):
                    totals[i] = join(
                        totals[i], np.float64(left[i] * right[i] if is_product else abs(left[i]))
                    )
            results = kit.at(parts, part * inner + column)
            for i in range(width):
                results[i] = totals[i]

    return columns, [kit.array(dtype)] * 3 + [int, int, kit.array(np.float64), int, int]
