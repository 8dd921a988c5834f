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
        lengths: _Three,
        x_steps: _Three,
        index_steps: _Three,
        first: int,
        last: int,
    ) -> None:
        """Fill the result's elements from `first` up to `last`, a run along its last axis at a time."""
        length, count, inner = lengths
        while first < last:
            row, column = divmod(first, inner)
            outer, place = divmod(row, count)
            source = kit.at(x, (outer * x_steps[0] + column * x_steps[2]) * parts)
            wanted = kit.at(
                indices, outer * index_steps[0] + place * index_steps[1] + column * index_steps[2]
            )
            results = kit.at(out, first * parts)
            if inner == 1:
                run = min(count - place, last - first)
                for i in range(run):
                    at = _position(wanted[i], length)
                    for part in range(parts):
                        results[i * parts + part] = source[at * parts + part]
            else:
                run = min(inner - column, last - first)
                for i in range(run):
                    at = _position(wanted[i * index_steps[2]], length) * x_steps[1] + i * x_steps[2]
                    for part in range(parts):
                        results[i * parts + part] = source[at * parts + part]
            first += run

    three = (int, int, int)
    return fill, [kit.array(word), kit.array(np.int64), kit.array(word), three, three, three, int, int]
