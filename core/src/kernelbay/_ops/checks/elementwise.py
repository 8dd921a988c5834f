"""Cases and references for the elementwise ops."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.checks import Case, Checks
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.ops import Op, Operand
from kernelbay._ops.checks.samples import bulk, extreme, ordinary, widen


def _cases(arity: int) -> Callable[["np.random.Generator", DType], Iterator[Case]]:
    def cases(rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
        layouts: list[list[tuple[int, ...]]] = [[(1,)] * 3, [(1031,)] * 3, [()] * 3, [(0, 3), (3,), (1, 3)]]
        if arity > 1:
            layouts += [[(5, 37), (37,), (5, 1)], [(3, 1, 4, 1), (2, 1, 5), ()], [(), (67,), (67,)]]
        for shapes in layouts:
            yield Case(tuple(ordinary(rng, shape, dtype) for shape in shapes[:arity]))
        values = extreme(dtype)
        pairs = [grid.copy() for grid in np.meshgrid(values, values)]
        yield Case((values,) if arity == 1 else (pairs[0] != 0, *pairs)[-arity:])
        if arity > 1:
            number = True if dtype.kind == "b" else 3
            yield Case((*(ordinary(rng, (41,), dtype) for _ in range(arity - 1)), number))

    return cases


def checks(op: Op, arity: int, meaning: Callable[..., Any], tolerance: float) -> Checks:
    def workloads(rng: "np.random.Generator", dtype: DType, size: int) -> Iterator[Case]:
        values = [bulk(rng, (size,), dtype) for _ in range(min(arity, 2))]
        yield Case((values[0] > 1, *values) if arity == 3 else tuple(values))

    def reference(*args: Any) -> HostArray:
        call = op.signature(
            *(ArraySpec(np.shape(a), a.dtype) if hasattr(a, "dtype") else _weak(a) for a in args)
        )
        inputs = (np.asarray(a).astype(spec.dtype) for a, spec in zip(args, call.inputs, strict=True))
        # An exact op needs no more precision, and `nextafter` would mean something else with it.
        return np.asarray(meaning(*(map(widen, inputs) if tolerance else inputs)))

    return Checks(
        cases=_cases(arity),
        large_cases=partial(_large_cases, arity),
        workloads=workloads if _takes_floats(op) else None,
        reference=reference,
        tolerance=tolerance,
    )


def _takes_floats(op: Op) -> bool:
    """Workloads are floats, so an op on bits has none."""
    try:
        op.typical(np.dtype(np.float32))
    except TypeError:
        return False
    return True


def _large_cases(arity: int, rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    # Values come from a small case. So many fresh ones would land next to a complex pole or zero.
    _, pool, *_ = _cases(arity)(rng, dtype)
    size = 1_100_000 // min(dtype.itemsize, 4) + 3  # narrow dtypes need more values to be worth compiling
    layouts: list[list[tuple[int, ...]]] = [[(size,)] * 3]
    if arity > 1:
        layouts += [[(size // 3, 3), (3,), (size // 3, 1)], [(59, size // 59), (59, 1), (1, size // 59)]]
    for shapes in layouts:
        yield Case(tuple(np.asarray(rng.choice(x, own)) for x, own in zip(pool.args, shapes, strict=False)))


def _weak(number: Any) -> Operand:
    return ArraySpec((), np.dtype(bool)) if isinstance(number, bool) else type(number)
