"""How `kernelbay check` tests ranges, and how `kernelbay calibrate` times them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelbay.plugin import Case, Checks
from kernelbay_array_api._arguments import DType, HostArray
from kernelbay_array_api._creation.ops import terms_of


def _case(rng: np.random.Generator, dtype: DType, length: int) -> Case:
    if dtype.kind in "iu":
        first, step = int(np.iinfo(dtype).max), -1
        terms = terms_of(first, step, first + (length - 1) * step, dtype)
    else:
        start, stop = rng.normal(size=2) + (1j * rng.normal(size=2) if dtype.kind == "c" else 0)
        terms = terms_of(start, (stop - start) / (length - 1), stop, dtype)
    return Case((terms,), {"length": length, "dtype": dtype})


def _cases(rng: np.random.Generator, dtype: DType) -> Iterator[Case]:
    yield _case(rng, dtype, 2)
    yield _case(rng, dtype, 77)


def _reference(terms: HostArray, *, length: int, dtype: DType) -> Any:
    """Python's own arithmetic rounds each operation, and its integers don't wrap."""
    first, step, last = terms.tolist()
    values = [first + i * step for i in range(length - 1)] + [last]
    if dtype.kind in "iu":
        return np.array([value % (1 << 8 * dtype.itemsize) for value in values], terms.dtype).view(dtype)
    return np.array(values).astype(dtype)


CHECKS = Checks(
    cases=_cases,
    large_cases=lambda rng, dtype: iter([_case(rng, dtype, 100_003)]),
    reference=_reference,
    workloads=lambda rng, dtype, size: iter([_case(rng, dtype, max(size, 2))]),
)
