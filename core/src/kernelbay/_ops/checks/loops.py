"""Cases and references for `fused_loops`.

A backend compiles a kernel for each list of steps, so there are only two lists, and other cases vary the
shapes and strides. Inexact data is positive, so that an error can be judged against the answer itself.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.checks import Case, Checks
from kernelbay._contract.kernels import ArraySpec, Step
from kernelbay._contract.layout import Axes, c_strides
from kernelbay._contract.loops import Access, LoopNest
from kernelbay._contract.ops import Op
from kernelbay._dispatch.apply import apply
from kernelbay._ops.checks.samples import ordinary, widen

_BOOL, _INDEX = np.dtype(bool), np.dtype(np.int64)


def _stencil(x: HostArray, column: HostArray, number: HostArray) -> tuple[HostArray, ...]:
    """The roll takes two nests. There are shifted, reversed, repeated and transposed accesses."""
    rolled = np.roll(x, 1, axis=1)
    return (rolled + x[::-1, ::-1]) * column + number + x.dtype.type(1), (rolled > x[::-1, ::-1]).T


def _stencil_options(x: Any) -> dict[str, Any]:
    (m, n), dtype = x.shape, x.dtype
    steps = (
        Step("add", (0, 1), dtype),
        Step("multiply", (4, 2), dtype),
        Step("add", (5, 3), dtype),
        Step("constant", (), dtype, np.ones((), dtype).tobytes()),
        Step("add", (6, 7), dtype),
        Step("greater", (0, 1), _BOOL),
    )

    def piece(first: int, width: int) -> LoopNest:
        reads = (
            Access(0, (first - 1) % n, (n, 1)),
            Access(0, m * n - 1 - first, (-n, -1)),
            Access(1, 0, (1, 0)),
            Access(2, 0, (0, 0)),
        )
        writes = (8, Access(0, first, (n, 1))), (9, Access(1, first * m, (1, m)))
        return LoopNest((m, width), 0, reads, steps, writes)

    results = ArraySpec((m, n), dtype), ArraySpec((n, m), _BOOL)
    return {"nests": (piece(1, n - 1), piece(0, 1)), "results": results}


def _statistics(x: HostArray, factors: HostArray, axes: Axes) -> tuple[HostArray, ...]:
    """Every reduction, one more that needs them, and a result at every point that needs that one."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = x.transpose(*kept, *axes).reshape(-1, factors.size)
    most, least = rows.max(axis=1, keepdims=True), rows.min(axis=1, keepdims=True)
    clipped = np.where(rows == most, least, rows).sum(axis=1, dtype=x.dtype, keepdims=True)
    moved = (rows * clipped).reshape([x.shape[axis] for axis in (*kept, *axes)])
    return (
        moved.transpose(np.argsort([*kept, *axes])),
        rows.sum(axis=1, dtype=x.dtype),
        np.full(len(rows), factors.prod(dtype=x.dtype)),
        most[:, 0] + least[:, 0],
        rows.argmax(axis=1),
        rows.argmin(axis=1),
    )


def _statistics_options(x: Any, axes: Axes) -> dict[str, Any]:
    order, dtype = [*(axis for axis in range(x.ndim) if axis not in axes), *axes], x.dtype
    shape, split = tuple(x.shape[axis] for axis in order), x.ndim - len(axes)
    each_point = Access(0, 0, tuple(c_strides(x.shape)[axis] for axis in order))
    reads = each_point, Access(1, 0, (0,) * split + c_strides(shape[split:]))
    steps = (
        Step("sum", (0,), dtype),
        Step("prod", (1,), dtype),
        Step("max", (0,), dtype),
        Step("min", (0,), dtype),
        Step("add", (4, 5), dtype),
        Step("argmax", (0,), _INDEX),
        Step("argmin", (0,), _INDEX),
        Step("equal", (0, 4), _BOOL),
        Step("where", (9, 5, 0), dtype),
        Step("sum", (10,), dtype),
        Step("multiply", (0, 11), dtype),
    )
    each_row, rows = c_strides(shape[:split]) + (0,) * len(axes), (math.prod(shape[:split]),)
    writes = (
        (12, each_point),
        *((value, Access(k, 0, each_row)) for k, value in enumerate((2, 3, 6, 7, 8), 1)),
    )
    results = ArraySpec(x.shape, dtype), *[ArraySpec(rows, dtype)] * 3, *[ArraySpec(rows, _INDEX)] * 2
    return {"nests": (LoopNest(shape, len(axes), reads, steps, writes),), "results": results}


def _values(rng: "np.random.Generator", shape: Axes, dtype: DType) -> HostArray:
    """There are few different values, so that the first of several winners must be found."""
    if dtype.kind not in "fc":
        return ordinary(rng, shape, dtype)
    real, imaginary = rng.integers(1, 40, (2, *shape)) / 100
    return np.asarray(real + 0.1j * imaginary if dtype.kind == "c" else real, dtype)


def _stencil_case(rng: "np.random.Generator", shape: Axes, dtype: DType) -> Case:
    return Case(tuple(_values(rng, each, dtype) for each in (shape, (shape[0], 1), ())))


def _statistics_case(rng: "np.random.Generator", shape: Axes, axes: Axes, dtype: DType) -> Case:
    x, length = _values(rng, shape, dtype), math.prod(shape[axis] for axis in axes)
    factors = np.ones(length, dtype)
    factors[[0, length // 2, -1]] = 3
    if dtype.kind in "iuf":  # the last point of the last row must count
        x.flat[-1] = 11
    if dtype.kind == "f" and x.size > 2 * length:
        x.flat[[1, 2, x.size // 2]] = np.nan, np.nan, np.inf
    return Case((x, factors), {"axes": axes})


def _cases(rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    yield _stencil_case(rng, (7, 67), dtype)
    yield _statistics_case(rng, (5, 131), (1,), dtype)
    if dtype == np.float32:  # another layout may take another kernel, but has no bearing on the dtype
        yield _statistics_case(rng, (5, 131), (0,), dtype)


def _large_cases(rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    yield _stencil_case(rng, (523, 541), dtype)
    yield _statistics_case(rng, (523, 541), (1,), dtype)
    if dtype.kind == "f" and dtype.itemsize > 2:
        long_rows = _statistics_case(rng, (2, 300_007), (1,), dtype)
        long_rows.args[0][0] = 0.1  # a running sum of this drifts
        yield long_rows
    if dtype == np.float32:
        for shape, axes in ((20_011, 19), (0,)), ((523, 541), (0, 1)), ((13, 7, 31, 37), (1, 3)):
            yield _statistics_case(rng, shape, axes, dtype)


def _reference(*args: HostArray, axes: Axes | None = None) -> tuple[HostArray, ...]:
    if axes is None:
        return _stencil(*map(widen, args))
    return _statistics(widen(args[0]), widen(args[1]), axes)


def checks(op: Op) -> Checks:
    def run(x: Any, *others: Any, axes: Axes | None = None, out: Any = None, device: Any = None) -> Any:
        options = _stencil_options(x) if axes is None else _statistics_options(x, axes)
        return apply(op, (x, *others), options, out, device)

    return Checks(function=run, cases=_cases, large_cases=_large_cases, reference=_reference, tolerance=32)
