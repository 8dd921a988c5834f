"""Prepares calls for the CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_array_api._cpu import NumPyIfSmall
from kernelbay_array_api._sorting import ops, search
from kernelbay_array_api._sorting.keys import word_of
from kernelbay_array_api._sorting.lines import MOST_BUCKETS, Segments, Sorter
from kernelbay_cpu import kit

# Up to these sizes NumPy alone was as quick, because the loops cost some 30 microseconds to start.
_FEW_VALUES, _FEW_INDICES, _FEW_SEARCHES = 1 << 14, 1 << 10, 1 << 8
_BLOCK, _LEAST_BLOCK = 1 << 18, 1 << 14
"""The elements of short lines that are sorted together, and the fewest that are worth a thread. Each block
spends some time in Python, which made blocks of 2**15 float32 a third slower than these."""
_LEAST_PART = MOST_BUCKETS
"""A thread gets at least this much of a line, so that elements of 1 or 2 bytes are always counted."""
_LINES_A_THREAD = 4
"""With fewer lines than this for each thread, some threads would be idle for long."""
_SORT_BYTES = 128
"""The bytes that could be copied while one element is sorted."""
_ANSWERS_AN_ELEMENT = 8
"""A table of answers for `isin` may have this many bytes for each element of the operands."""


class Sort(NumPyIfSmall):
    def __init__(self, *, indices: bool) -> None:
        super().__init__(ops.ARGSORT if indices else ops.SORT)
        self.indices = indices

    def suits_numpy(self, call: Call) -> bool:
        """The loops also keep positions and counts in 32 bits."""
        (x,) = call.inputs
        return x.size <= (_FEW_INDICES if self.indices else _FEW_VALUES) or x.shape[-1] >= 1 << 32

    def scratch(self, call: Call) -> int:
        """Only a line that threads may share needs any, and a block of short ones brings its own."""
        result = call.outputs[0]
        shared = result.shape[-1] >= 2 * _LEAST_PART and not self.suits_numpy(call)
        return result.shape[-1] * max(result.dtype.itemsize, 2) if shared else 0

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        (x,), (result,) = call.inputs, call.outputs
        length, threads = x.shape[-1], kit.thread_count(runtime)
        lines, parts = x.size // length, min(threads, length // _LEAST_PART)
        if parts < 2 or lines % threads == 0 or lines >= _LINES_A_THREAD * threads:
            parts = 1
        sorter = Sorter(x.dtype, descending=call.options["descending"], indices=self.indices)
        sorter.ask_for_loops(length, parts)
        written = result.dtype if self.indices else sorter.word

        blocks = min(lines, threads * -(-x.size // (threads * _BLOCK)), max(x.size // _LEAST_BLOCK, 1))

        def sort_blocks(x: Any, out: Any, first: int, last: int) -> None:
            spare = np.empty(-(-lines // blocks) * length * max(written.itemsize, 4), np.uint8)
            for number in range(first, last):
                start, stop = lines * number // blocks, lines * (number + 1) // blocks
                block = slice(start * length, stop * length)
                sorter.sort(x[block], out[block], spare, Segments(length, length, stop - start))

        if parts == 1:
            run = kit.threaded(runtime, sort_blocks, blocks, nbytes=_SORT_BYTES * x.size)
            return lambda stream, x, out, *_: run(x.ravel().view(sorter.word), out.ravel().view(written))

        spread = kit.threaded(runtime, _call, parts, nbytes=_SORT_BYTES * length)
        segments = Segments(length, -(-length // parts), parts, spread)

        def launch(stream: Any, x: Any, out: Any, spare: Any) -> None:
            for line, target in zip(x.reshape(-1, length), out.reshape(-1, length), strict=True):
                sorter.sort(line.view(sorter.word), target.view(written), spare, segments)

        return launch


def _call(function: Callable[..., object], *arguments: Any) -> None:
    function(*arguments)


class _Search(NumPyIfSmall):
    def suits_numpy(self, call: Call) -> bool:
        table, values = call.inputs
        return values.size <= _FEW_SEARCHES or not table.size or table.dtype.char in "eFD"

    def bisection(self, runtime: Runtime, call: Call, answer: str) -> Callable[..., None]:
        table, values = call.inputs
        nbytes = 16 * values.size * (table.size.bit_length() + 1)
        kernel = search.bisect(table.dtype, answer)
        return kit.parallel(runtime, kernel, values.size, nbytes=nbytes, scratch=(search.BATCH, np.int64))


class SearchSorted(_Search):
    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        run = self.bisection(runtime, call, call.options["side"])
        return lambda stream, table, values, out: run(table, values.ravel(), out.ravel(), False)


class Contains(_Search):
    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        (table, values), invert = call.inputs, call.options["invert"]
        bisection = self.bisection(runtime, call, "found")

        def bisect(stream: Any, table: Any, values: Any, out: Any) -> None:
            bisection(table, values.ravel(), out.ravel().view(np.uint8), invert)

        if table.dtype.kind not in "iu":
            return bisect
        word, widest = word_of(table.dtype), _ANSWERS_AN_ELEMENT * (table.size + values.size)
        look_up = kit.parallel(runtime, search.look_up(word), values.size, nbytes=16 * values.size)

        def launch(stream: Any, table: Any, values: Any, out: Any) -> None:
            if not 0 <= (span := int(table[-1]) - int(table[0])) <= widest:
                return bisect(stream, table, values, out)
            answers, words = np.full(span + 2, invert, np.uint8), table.view(word)
            answers[(words - words[0]).astype(np.intp)] = not invert
            look_up(answers, values.ravel().view(word), out.ravel().view(np.uint8), words[0])

        return launch


KERNELS: dict[str, Kernel] = {
    "array_api.sort": Sort(indices=False),
    "array_api.argsort": Sort(indices=True),
    "array_api.searchsorted": SearchSorted(ops.SEARCHSORTED),
    "array_api.contains": Contains(ops.CONTAINS),
}
