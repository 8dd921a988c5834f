"""Cases and references for formulas made with `kb.fuse`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.checks import Case, Checks
from kernelbay._contract.ops import Op
from kernelbay._dispatch.apply import apply
from kernelbay._graph.functions import trace_formula
from kernelbay._ops.checks.samples import extreme, ordinary, sizes, widen

# These run on NumPy arrays for the reference, and are fused for the device.


def _arithmetic(x: Any, y: Any, factor: Any) -> Any:
    total = x + y
    return total * total + x * factor


def _choice(x: Any, y: Any) -> Any:
    chosen = (x > y) & ~(y == 1) | (x != x)
    return np.where(chosen, np.maximum(x, x.dtype.type(1)), np.minimum(x, y))


def _curve(x: Any, y: Any) -> Any:
    wave = np.sin(x) * np.cos(y) + np.log(1.5 + np.tanh(y))
    return np.where(x < y, wave, np.exp(-np.sqrt(abs(x))) / 3)


def _conversions(x: Any, y: Any) -> Any:
    return abs(x).astype(np.float32) * 0.5 - (y != 0).astype(np.int8) + x.real.astype(np.int16)


def _cases(rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    def values(*shapes: tuple[int, ...]) -> tuple[HostArray, ...]:
        return tuple(ordinary(rng, shape, dtype) for shape in shapes)

    number = True if dtype.kind == "b" else 3
    for shapes in [(1031,), (1031,)], [(5, 37), (5, 1)], [(), ()], [(0, 3), (3,)]:
        yield Case((*values(*shapes), number), {"function": _arithmetic})
    yield Case(tuple(grid.copy() for grid in np.meshgrid(*[extreme(dtype)] * 2)), {"function": _choice})
    yield Case(values((131,), (131,)), {"function": _conversions})
    if dtype.kind == "f":
        yield Case(values((7, 67), (67,)), {"function": _curve})


def _large_cases(rng: "np.random.Generator", dtype: DType) -> Iterator[Case]:
    x, y = (ordinary(rng, (523, 541), dtype) for _ in range(2))
    yield Case((x, y, True if dtype.kind == "b" else 3), {"function": _arithmetic})
    yield Case((x, y[0]), {"function": _curve if dtype.kind == "f" else _choice})


def _reference(*args: Any, function: Callable[..., Any] = lambda x: x + x) -> HostArray:
    return widen(np.asarray(function(*(widen(x) if isinstance(x, np.ndarray) else x for x in args))))


def _magnitude(x: HostArray, y: HostArray, *numbers: Any, function: Callable[..., Any]) -> HostArray:
    if function is _choice:
        return np.zeros(())
    return np.asarray(np.square(1 + sizes(x) + sizes(y)))


def checks(op: Op) -> Checks:
    def run(*args: Any, function: Callable[..., Any], out: Any = None, device: Any = None) -> Any:
        trace = trace_formula(function, function.__name__, args)
        return apply(op, trace.inputs(list(args)), trace.options, out, device)

    return Checks(
        function=run,
        cases=_cases,
        large_cases=_large_cases,
        reference=_reference,
        tolerance=8,
        magnitude=_magnitude,
    )
