"""The CPU's loop for `take_along_axis`."""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType, HostArray
from kernelbay_cpu import kit

_Three = tuple[int, int, int]


@kit.inlined
def _position(index: int, length: int) -> int:
    return index + length if index < 0 else index


@kit.kernel
def take_lines(word: DType, parts: int) -> Any:
    def fill(
        x: HostArray,
        indices: HostArray,
        out: HostArray,
        lengths: tuple[int, int, int, int],
        x_steps: _Three,
        index_steps: _Three,
        first: int,
        last: int,
    ) -> None:
        """The tasks are (outer, strips, count). A strip has `width` of the `inner` columns."""
        length, count, inner, width = lengths
        strips = (inner + width - 1) // width
        while first < last:
            slab, start = divmod(first, count)
            outer, strip = divmod(slab, strips)
            column, places = strip * width, min(count - start, last - first)
            source = kit.at(x, (outer * x_steps[0] + column * x_steps[2]) * parts)
            wanted = kit.at(
                indices, outer * index_steps[0] + start * index_steps[1] + column * index_steps[2]
            )
            results = kit.at(out, ((outer * count + start) * inner + column) * parts)
            if inner == 1:
                for place in range(places):
                    at = _position(wanted[place], length)
                    for part in range(parts):
                        results[place * parts + part] = source[at * parts + part]
            else:
                for place in range(places):
                    for i in range(min(width, inner - column)):
                        index = _position(wanted[place * index_steps[1] + i * index_steps[2]], length)
                        at = index * x_steps[1] + i * x_steps[2]
                        for part in range(parts):
                            results[(place * inner + i) * parts + part] = source[at * parts + part]
            first += places

    arrays = kit.array(word), kit.array(np.int64), kit.array(word)
    return fill, [*arrays, (int,) * 4, (int,) * 3, (int,) * 3, int, int]
