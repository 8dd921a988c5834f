"""What `kernelbay check` and calibration run."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelbay.plugin import Case, Checks
from kernelbay_array_api._arguments import DType

Rng = np.random.Generator


def _values(rng: Rng, dtype: DType, *shape: int) -> Any:
    return rng.integers(0, 2 if dtype.kind == "b" else 100, shape).astype(dtype)


def _counts(mask: Any, block: int) -> Any:
    return np.bincount(np.flatnonzero(mask) // block, minlength=-(-mask.size // block))


def _masks(rng: Rng, *sizes: int) -> Iterator[Case]:
    for size in sizes:
        yield Case((rng.random(size) < 0.5,), {"block": 32 if size < 1000 else 4096})


def _selections(rng: Rng, dtype: DType, *sizes: int) -> Iterator[Case]:
    for case in _masks(rng, *sizes):
        (mask,), block = case.args, case.options["block"]
        operands, options = (mask, _counts(mask, block).cumsum()), {"block": block, "count": int(mask.sum())}
        yield Case((*operands, _values(rng, dtype, mask.size)), options)
        if dtype == np.int64:
            yield Case(operands, options)


def _selected(mask: Any, ends: Any, *x: Any, block: int, count: int) -> Any:
    return (x[0] if x else np.arange(mask.size))[mask]


def _repetitions(rng: Rng, dtype: DType, *shape: int) -> Iterator[Case]:
    x, axis = _values(rng, dtype, *shape), len(shape) // 2
    ends = rng.integers(0, 4, shape[axis]).cumsum()
    yield Case((x,), {"axis": axis, "length": 3 * shape[axis]})
    yield Case((x, ends), {"axis": axis, "length": int(ends[-1])})


def _repeated(x: Any, *ends: Any, axis: int, length: int) -> Any:
    bounds = ends[0] if ends else np.arange(1, x.shape[axis] + 1) * (length // x.shape[axis])
    return x.take(bounds.searchsorted(np.arange(length), "right"), axis)


CHECKS = {
    "array_api.count_blocks": Checks(
        cases=lambda rng, dtype: _masks(rng, 1, 203),
        large_cases=lambda rng, dtype: _masks(rng, 300_007),
        reference=_counts,
    ),
    "array_api.compact": Checks(
        cases=lambda rng, dtype: _selections(rng, dtype, 7, 203),
        large_cases=lambda rng, dtype: _selections(rng, dtype, 300_007),
        reference=_selected,
        workloads=lambda rng, dtype, size: _selections(rng, dtype, size),
    ),
    "array_api.repeat": Checks(
        cases=lambda rng, dtype: _repetitions(rng, dtype, 2, 9, 3),
        large_cases=lambda rng, dtype: _repetitions(rng, dtype, 100_003),
        reference=_repeated,
        workloads=lambda rng, dtype, size: _repetitions(rng, dtype, max(size // 2, 1)),
    ),
}
