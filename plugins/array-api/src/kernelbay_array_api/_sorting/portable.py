"""Prepares calls for the portable dialect."""

from functools import partial
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Capabilities, Launch, Runtime
from kernelbay_array_api._arguments import DType
from kernelbay_array_api._portable import ExactKernel, Kernels, source
from kernelbay_array_api._sorting.keys import flip_of, infinity_of, ones_of, word_of
from kernelbay_portable import kit


def _order(dtype: DType, *, descending: bool) -> list[np.uint64]:
    """Return the parameters that the source calls `ORDER`."""
    cap, infinity = 1 if dtype.kind == "b" else ones_of(dtype), infinity_of(dtype) if dtype.kind == "f" else 0
    return [np.uint64(bits) for bits in (cap, infinity, flip_of(dtype, descending=descending))]


def _function(runtime: Runtime, name: str, dtype: DType) -> kit.DeviceFunction:
    return kit.compile_function(runtime, source("_sorting/sort.c", WORD=word_of(dtype)), name)


class Sort(ExactKernel):
    """Sorts keys that end in a position, which makes it stable. 64-bit elements take a pass for each half."""

    def __init__(self, capabilities: Capabilities, *, indices: bool) -> None:
        super().__init__(capabilities)
        self.indices = indices

    def refuses(self, call: Call) -> str | None:
        return "it sorts lines of at most 2**32 elements" if call.inputs[0].shape[-1] > 1 << 32 else None

    def scratch(self, call: Call) -> int:
        return 8 * call.inputs[0].size * (3 if call.dtypes[0].itemsize == 8 else 2)

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        (x,) = call.inputs
        size, length, twice = x.size, x.shape[-1], x.dtype.itemsize == 8
        order = _order(x.dtype, descending=call.options["descending"])
        pack_low, pack_high = (
            _function(runtime, "pack", x.dtype).per_thread(size, size, length, np.int32(second), *order)
            for second in (False, True)
        )
        sort = kit.sort_keys(runtime, size // length, length)
        flags = np.int32(twice), np.int32(self.indices)
        unpack = _function(runtime, "unpack", x.dtype).per_thread(size, size, length, *flags)

        def launch(stream: Any, x: Any, result: Any, scratch: Any) -> None:
            first, spare, *rest = (kit.subregion(scratch, 8 * size * n, 8 * size) for n in range(2 + twice))
            pack_low(stream, x, x, first)
            sort(stream, first, spare)
            for second in rest:
                pack_high(stream, x, first, second)
                sort(stream, second, spare)
            unpack(stream, x, first, rest[0] if rest else first, result)

        return launch


class Search(ExactKernel):
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        (table, values), options = call.inputs, call.options
        part = np.empty(0, table.dtype).real.dtype
        right, found = options.get("side") == "right", not options["invert"] if "invert" in options else -1
        flags = map(np.int32, (table.dtype.itemsize // part.itemsize, right, found))
        return _function(runtime, "search", part).per_thread(
            values.size, values.size, table.size, *flags, *_order(part, descending=False)
        )


KERNELS: Kernels = {
    "array_api.sort": partial(Sort, indices=False),
    "array_api.argsort": partial(Sort, indices=True),
    "array_api.searchsorted": Search,
    "array_api.contains": Search,
}
