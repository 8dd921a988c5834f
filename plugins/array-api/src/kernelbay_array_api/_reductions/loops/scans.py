"""The CPU's compiled scans. Each line is taken in order, so float64 and integers give NumPy's very bits."""

from typing import Any, NamedTuple

import numpy as np

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._reductions.host import accumulator
from kernelbay_array_api._reductions.loops.tasks import Function, Source
from kernelbay_cpu import kit


class Steps(NamedTuple):
    """The first two strides of an array of (outer, length, inner). The last is 1."""

    slab: int
    row: int


def work_dtype(result: DType) -> DType:
    """Integers are unsigned, as LLVM may assume that signed ones never overflow."""
    return np.dtype(np.uint64) if result.kind in "iu" else accumulator(result)


def _combiner(multiplies: bool) -> Function:
    return kit.inlined(lambda a, b: a * b if multiplies else a + b)


def _reader(work: DType) -> Function:
    """A loader makes 1 of any true byte, which indexing a pointer doesn't."""
    if work.kind != "c":
        return kit.loader(work, 1)
    return kit.inlined(lambda values, index: np.complex128(values[index]))


@kit.kernel
def rows(multiplies: bool, source: DType, result: DType) -> Source:
    """A task is one line, where `inner` is 1."""
    combine, read = _combiner(multiplies), _reader(work_dtype(result))

    def run(x: Any, out: Any, length: int, reading: Steps, writing: Steps, first: int, last: int) -> None:
        for line in range(first, last):
            values, results = kit.at(x, line * reading.slab), kit.at(out, line * writing.slab)
            total = read(values, 0)
            results[0] = total
            for row in range(1, length):
                total = combine(total, read(values, row * reading.row))
                results[row] = total

    return run, [kit.array(source), kit.array(result), int, Steps, Steps, int, int]


@kit.kernel
def columns(multiplies: bool, source: DType, result: DType) -> Source:
    """A task is a strip of as many lines as `scratch` is long."""
    work = work_dtype(result)
    combine, read = _combiner(multiplies), _reader(work)

    def run(
        x: Any,
        out: Any,
        length: int,
        inner: int,
        reading: Steps,
        writing: Steps,
        scratch: Any,
        first: int,
        last: int,
    ) -> None:
        strip, totals = len(scratch), kit.at(scratch, 0)
        strips = (inner + strip - 1) // strip
        slab, left = first // strips, first % strips * strip
        for _ in range(first, last):
            width = strip if left + strip < inner else inner - left
            values = kit.at(x, slab * reading.slab + left)
            results = kit.at(out, slab * writing.slab + left)
            for column in range(width):
                totals[column] = read(values, column)
                results[column] = totals[column]
            for _ in range(1, length):
                values, results = kit.at(values, reading.row), kit.at(results, writing.row)
                for column in range(width):
                    total = combine(totals[column], read(values, column))
                    totals[column], results[column] = total, total
            left += strip
            if left >= inner:
                slab, left = slab + 1, 0

    return run, [kit.array(source), kit.array(result), int, int, Steps, Steps, kit.array(work), int, int]
