"""How `kernelbay check` tests the reductions and scans.

They have no workloads to calibrate, because they always run where their operand is.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from kernelbay.plugin import Case, Checks, Op
from kernelbay_array_api._arguments import DType, Shape
from kernelbay_array_api._reductions import ops
from kernelbay_array_api._reductions.host import HostArray

Sampler: TypeAlias = Callable[[np.random.Generator, Shape, DType], HostArray]

_SMALL: list[tuple[Shape, int]] = [((1,), 0), ((3, 600), 1), ((150, 3), 0), ((5, 21, 18), 1), ((9, 4), 1)]
_LARGE: list[tuple[Shape, int]] = [((200_003,), 0), ((1500, 73), 1), ((1500, 73), 0)]


def _ordinary(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    if dtype.kind in "biu":
        return rng.integers(*{"b": (0, 2), "u": (0, 200), "i": (-100, 100)}[dtype.kind], shape).astype(dtype)
    values = rng.normal(size=(2, *shape))
    return np.asarray(values[0] + 1j * values[1] if dtype.kind == "c" else values[0], dtype)


def _factors(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    """Odd integers never wrap to 0. Floats are mostly 1 or -1, so that a long product rounds few times."""
    values = _ordinary(rng, shape, dtype)
    if dtype.kind in "iu":
        return np.asarray(values | dtype.type(1))
    rare = rng.random(shape) < 16 / max(*shape, 16)
    return ~rare | values if dtype.kind == "b" else np.where(rare, 1 + values / 8, np.sign(values.real))


def _far_from_zero(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    values = _ordinary(rng, shape, dtype)
    return values + 1000 if dtype.kind == "f" else values


def _with_nan(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    values = _ordinary(rng, shape, dtype)
    return np.where(rng.random(shape) < 0.5 / max(*shape, 1), np.nan, values) if dtype.kind == "f" else values


def _mostly(truth: bool, rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    exceptions = rng.random(shape) < 1 / max(*shape, 1)
    return np.where(exceptions != truth, _factors(rng, shape, dtype) if dtype.kind != "b" else True, False)


def _precise(x: HostArray) -> HostArray:
    return x.astype(np.promote_types(x.dtype, np.longdouble)) if x.dtype.kind in "fc" else x


def _rounded(values: Any) -> HostArray:
    result = np.asarray(values)
    return result.astype({"f": np.float64, "c": np.complex128}.get(result.dtype.kind, result.dtype))


def _variance(x: HostArray, *, root: bool = False, correction: float = 0, **options: Any) -> HostArray:
    offsets = x.astype(np.longdouble)
    count = np.ones(x.shape).sum(options["axis"], keepdims=True)
    offsets = offsets - offsets.sum(options["axis"], keepdims=True) / count
    squares = np.asarray((offsets * offsets).sum(**options))
    variance = squares / np.where(count > correction, count - correction, np.nan).reshape(squares.shape)
    return np.asarray(np.sqrt(variance) if root else variance)


def _checks(op: Op, sample: Sampler, meaning: Callable[..., Any], tolerance: int = 0) -> tuple[str, Checks]:
    scans, adds = op in (ops.CUMULATIVE_SUM, ops.CUMULATIVE_PROD), op in (ops.SUM, ops.CUMULATIVE_SUM)
    flag = "include_initial" if scans else "keepdims"

    def cases(layouts: list[tuple[Shape, int]], rng: np.random.Generator, dtype: DType) -> Iterator[Case]:
        for number, (shape, axis) in enumerate(layouts):
            yield Case((sample(rng, shape, dtype),), {"axis": axis, flag: bool(number % 2)})

    def small_cases(rng: np.random.Generator, dtype: DType) -> Iterator[Case]:
        yield from cases(_SMALL, rng, dtype)
        if not scans:
            yield Case((sample(rng, (4, 5, 6), dtype),), {"axis": None if op is ops.ARGMIN else (0, 2)})
        if op is not ops.ARGMIN:
            yield Case((np.zeros((0, 3), dtype),), {"axis": 0, flag: True})
        if op is ops.VAR:
            yield Case((sample(rng, (7, 40), dtype),), {"axis": 1, "correction": 1.0, "root": True})

    def reference(x: HostArray, **options: Any) -> HostArray:
        return _rounded(meaning(_precise(x), **options))

    return op.name, Checks(
        cases=small_cases,
        large_cases=partial(cases, _LARGE),
        reference=reference,
        tolerance=tolerance,
        magnitude=(lambda x, **options: reference(np.abs(x), **options)) if adds else None,
    )


CHECKS = dict(
    [
        _checks(ops.SUM, _ordinary, np.sum, 32),
        _checks(ops.PROD, _factors, np.prod, 64),
        _checks(ops.VAR, _far_from_zero, _variance, 64),
        _checks(ops.ARGMIN, _with_nan, np.argmin),
        _checks(ops.COUNT_NONZERO, partial(_mostly, True), np.count_nonzero),
        _checks(ops.ANY, partial(_mostly, False), np.any),
        _checks(ops.ALL, partial(_mostly, True), np.all),
        _checks(ops.CUMULATIVE_SUM, _ordinary, np.cumulative_sum, 32),
        _checks(ops.CUMULATIVE_PROD, _factors, np.cumulative_prod, 64),
    ]
)
