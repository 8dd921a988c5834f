"""Cases and references for the reductions and `softmax`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.checks import Case, Checks
from kernelbay._ops.checks.samples import bulk, ordinary, precise, side, sizes, spoiled, widen


def _cases(name: str, rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    for shape, axis in [((), None), ((1,), 0), ((9001,), None), ((3, 1500), 1), ((1500, 3), 0), ((0, 4), 1)]:
        yield Case((ordinary(rng, shape, dtype),), {"axis": axis})
    for axis in range(3):
        yield Case((spoiled(rng, (5, 37, 18), dtype),), {"axis": axis, "keepdims": axis == 1})
    if name != "argmax":
        yield Case((ordinary(rng, (4, 5, 6), dtype),), {"axis": (0, 2)})
    if name in ("sum", "mean"):
        yield Case((np.zeros((0, 3), dtype),), {"axis": 0})
    if dtype.kind == "f":
        yield Case((np.full(70, -np.inf, dtype),))
        yield Case((np.full((20_000, 2), 0.1, dtype),), {"axis": 0})


def _large_cases(name: str, rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    line = ordinary(rng, (1_100_009,), dtype)
    if name not in ("sum", "mean"):  # put the winner near the end, which a faulty kernel may not read
        line = np.sort(line)[:: -1 if name == "min" else 1].copy()
    yield Case((line,))
    for shape in (4099, 73, 1), (1, 73, 4099), (17, 17_669, 1), (3, 20_011, 5):
        yield Case(((spoiled if dtype.kind == "f" else ordinary)(rng, shape, dtype),), {"axis": 1})


def _workloads(rng: "np.random.Generator", dtype: DType, size: int) -> Iterator[Case]:
    for axis in (0, 1):
        yield Case((bulk(rng, (side(size),) * 2, dtype),), {"axis": axis})


def checks(name: str) -> Checks:
    adds = name in ("sum", "mean")

    def reference(x: HostArray, **options: Any) -> HostArray:
        values = precise(x) if name == "mean" else widen(x)
        if not adds:
            return np.asarray(getattr(np, name)(values, **options))
        # NumPy adds rows one after another, so even a float64 reference needs more digits.
        wide = np.promote_types(values.dtype, np.longdouble) if values.dtype.kind in "fc" else None
        total = np.asarray(values.sum(dtype=wide, **options))
        if name == "mean":
            total = np.asarray(total / np.ones(x.shape).sum(**options))
        return total if wide is None else total.astype(values.dtype)

    return Checks(
        cases=lambda rng, dtype: _cases(name, rng, dtype),
        large_cases=partial(_large_cases, name),
        workloads=_workloads,
        reference=reference,
        tolerance=16 if adds else 0,
        magnitude=(lambda x, **options: reference(sizes(x), **options)) if adds else None,
    )


def _softmax_cases(rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    for shape, axis in [((1,), 0), ((5001,), -1), ((7, 300), 1), ((300, 7), 0), ((3, 0), 1)]:
        yield Case((ordinary(rng, shape, dtype),), {"axis": axis})
    if dtype.kind == "f":
        for axis in range(3):
            yield Case((spoiled(rng, (5, 37, 18), dtype),), {"axis": axis})
        yield Case((np.array([[-np.inf] * 3, [1e4, 1e4 + 8, -1e4], [-1e4, -1e4, -np.inf]], dtype),))
        yield Case((rng.uniform(-40, 40, (3, 200)).astype(dtype),))


def _large_softmax_cases(rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    for axis, shape in enumerate([(73, 4099), (4099, 73)]):
        yield Case((ordinary(rng, shape, dtype),), {"axis": axis})
    if dtype.kind == "f":
        for long in (13, 20_011, 1), (2, 140_009, 1), (1, 50_021, 5):
            x = ordinary(rng, long, dtype)
            x[:, ::211] += 20  # a few values make up the sum, so that a plain running sum does not drift
            yield Case((x,), {"axis": 1})


def _softmax(x: HostArray, axis: int = -1) -> HostArray:
    weights = np.exp(precise(x) - precise(x).max(axis, keepdims=True, initial=-np.inf))
    # NumPy adds rows one after another, which in float64 drifts by more than the tolerance on a long axis.
    return np.asarray(weights / weights.sum(axis, np.longdouble, keepdims=True).astype(weights.dtype))


def _softmax_magnitude(x: HostArray, axis: int = -1) -> HostArray:
    """A distance `d` below the largest value is rounded, which moves its weight by up to `d / 2` epsilons."""
    distance = precise(x).max(axis, keepdims=True, initial=-np.inf) - precise(x)
    return np.asarray(_softmax(x, axis) * (1 + sizes(distance) / 64))


SOFTMAX = Checks(
    cases=_softmax_cases,
    large_cases=_large_softmax_cases,
    workloads=_workloads,
    reference=_softmax,
    tolerance=32,
    magnitude=_softmax_magnitude,
)
