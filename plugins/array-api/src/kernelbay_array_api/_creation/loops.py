"""The CPU's loops for ranges."""

from typing import Any

import numpy as np

from kernelbay_array_api._arguments import DType, HostArray
from kernelbay_cpu import kit


@kit.kernel
def integer_range(word: DType) -> Any:
    def fill(terms: HostArray, out: HostArray, first: int, last: int) -> None:
        start, step, results = np.uint64(terms[0]), np.uint64(terms[1]), kit.at(out, first)
        for i in range(last - first):
            results[i] = start + np.uint64(first + i) * step

    return fill, [kit.array(word), kit.array(word), int, int]


@kit.kernel
def float_range(real: DType, parts: int) -> Any:
    """A complex number has two `parts`, each with a range of its own."""

    def fill(terms: HostArray, out: HostArray, first: int, last: int) -> None:
        results = kit.at(out, first * parts)
        for part in range(parts):
            start, step = terms[part], terms[parts + part]
            for i in range(last - first):
                results[i * parts + part] = start + (first + i) * step
            if first == 0:
                out[part] = start
            if last * parts == len(out):
                out[len(out) - parts + part] = terms[2 * parts + part]

    return fill, [kit.array(np.float64), kit.array(real), int, int]
