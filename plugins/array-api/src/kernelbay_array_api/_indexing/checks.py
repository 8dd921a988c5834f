"""How `kernelbay check` tests `take_along_axis`, and how `kernelbay calibrate` times it."""

import math
from collections.abc import Iterator

import numpy as np

from kernelbay.plugin import Case, Checks
from kernelbay_array_api._arguments import DType, Shape


def _case(rng: np.random.Generator, dtype: DType, shape: Shape, index_shape: Shape, axis: int) -> Case:
    x = rng.integers(0, 2 if dtype.kind == "b" else 100, shape).astype(dtype)
    indices = rng.integers(-shape[axis], shape[axis], index_shape)
    return Case((x * dtype.type(1 + 2j) if dtype.kind == "c" else x, indices), {"axis": axis})


def _cases(rng: np.random.Generator, dtype: DType) -> Iterator[Case]:
    yield _case(rng, dtype, (5, 7), (5, 9), 1)
    yield _case(rng, dtype, (1, 6, 3), (4, 2, 1), 1)
    yield _case(rng, dtype, (6, 1), (2, 5), 0)


def _large_cases(rng: np.random.Generator, dtype: DType) -> Iterator[Case]:
    yield _case(rng, dtype, (301, 333), (301, 290), 1)
    yield _case(rng, dtype, (3, 101, 333), (1, 90, 333), 1)


def _workloads(rng: np.random.Generator, dtype: DType, size: int) -> Iterator[Case]:
    shape = (max(math.isqrt(size), 1),) * 2
    yield _case(rng, dtype, shape, shape, 1)


CHECKS = Checks(cases=_cases, large_cases=_large_cases, reference=np.take_along_axis, workloads=_workloads)
