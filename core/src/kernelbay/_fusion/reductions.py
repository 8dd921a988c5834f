"""Lowers plain reductions, and writes short ones out as elementwise steps."""

import itertools
import math

import numpy as np

from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import Call
from kernelbay._contract.layout import Axes, broadcast_strides
from kernelbay._contract.structure import Reduction
from kernelbay._fusion.builder import Builder, fill
from kernelbay._fusion.support import Support
from kernelbay._fusion.values import SHORT, Map, Reduce, Value

_STEPS: dict[np.ufunc, str] = {np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}
_OF_BOOLS: dict[np.ufunc, str] = dict.fromkeys((np.logical_or, np.maximum, np.add), "max")
_OF_BOOLS |= dict.fromkeys((np.logical_and, np.minimum, np.multiply), "min")
_PAIRWISE = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}

MOST_TERMS = 16
_MOST_COST_OF_TERMS = 128
"""A sum over a broadcast, as in distances between points, is written out if it stays within these. The loop
around it can then be vectorised, and its results need not be stored for the next reduction."""


def plain_reduction(call: Call, support: Support) -> tuple[str, DType] | None:
    """Return the step that does this call and the dtype that it works in, if a nest can do it."""
    structure, (source, *_), (result, *_) = call.structure, call.inputs, call.outputs
    if not (isinstance(structure, Reduction) and structure.plain and source.size):
        return None
    step = (_OF_BOOLS if result.dtype.kind == "b" else _STEPS).get(structure.combine)
    if step is None or len(call.outputs) > 1:
        return None
    if structure.result == "index":
        step, dtype = f"arg{step}", source.dtype
        is_one_run = len(_runs(structure.axes)) <= 1
        fits = is_one_run and step in ("argmax", "argmin") and result.dtype == np.int64
        return (step, dtype) if fits and support.has_step(step, (dtype,), result.dtype) else None
    dtype = np.dtype(np.float32) if result.dtype == np.float16 else result.dtype
    needed = [(step, (dtype,), dtype), (_PAIRWISE[step], (dtype, dtype), dtype)]
    needed += [("astype", (a,), b) for a, b in ((source.dtype, dtype), (dtype, result.dtype)) if a != b]
    needed += [("divide", (dtype, dtype), dtype)] * (structure.result == "mean")
    return (step, dtype) if all(support.has_step(*each) for each in needed) else None


def lower_reduction(builder: Builder, call: Call, step: str, dtype: DType, x: Value, shape: Axes) -> Value:
    """`shape` is that of the operand as it was given, which the declared axes refer to."""
    structure, result = call.structure, call.outputs[0]
    assert isinstance(structure, Reduction)
    count, runs = x.size // result.size, _runs(structure.axes)
    x = x if x.dtype == dtype else builder.map("astype", [x], dtype)
    if structure.result == "index" and count == 1:
        return fill(np.int64(0), result.size)
    if x.is_broadcast and result.size == 1 and step in _PAIRWISE:
        # Row by row first, so that it can share a pass with other reductions of the same pairs.
        first = next((axis for axis, n in enumerate(shape) if n > 1), 0) + 1
        runs = [(0, first), (first, len(shape))]
    for start, stop in reversed(runs):
        outer, length = math.prod(shape[:start]), math.prod(shape[start:stop])
        x = _along_middle(builder, step, x, (outer, length, x.size // outer // length))
    if structure.result == "mean":
        x = builder.map("divide", [x, fill(dtype.type(count), x.size)], dtype)
    return x if x.dtype == result.dtype else builder.map("astype", [x], result.dtype)


def lower_product(builder: Builder, call: Call, operands: list[Value], support: Support) -> Value | None:
    """Write as sums the products that matmul's own kernel would do no faster.

    They are dot products, those with a tiny matrix, and those of a matrix of pairs with a few vectors, for
    which that matrix then need not be stored.
    """
    (a, b), dtype = call.inputs, call.outputs[0].dtype
    (m, k), n = a.shape[-2:], b.shape[-1]
    is_small = m == n == 1 or max(k, min(m, n)) <= SHORT
    reduces_pairs = any(
        isinstance(x, Map) and x.is_broadcast and vectors <= SHORT < own
        for x, own, vectors in zip(operands, (m, n), (n, m), strict=True)
    )
    needed = (
        support.has_step(step, (dtype,) * n, dtype) for step, n in (("multiply", 2), ("add", 2), ("sum", 1))
    )
    if not (k and (is_small or reduces_pairs)) or dtype.char in "?e" or not all(needed):
        return None
    shape = (*call.options["batch"], m, k, n)
    own = (*a.shape, 1), (*b.shape[:-2], 1, k, n)
    factors = [
        builder.view(x, shape, 0, broadcast_strides(its, shape)) for x, its in zip(operands, own, strict=True)
    ]
    return _along_middle(
        builder, "sum", builder.map("multiply", factors, dtype), (math.prod(shape[:-2]), k, n)
    )


def _runs(axes: Axes) -> list[tuple[int, int]]:
    """Return the start and stop of each run of neighbouring axes."""
    runs = [list(run) for _, run in itertools.groupby(enumerate(axes), lambda pair: pair[1] - pair[0])]
    return [(run[0][1], run[-1][1] + 1) for run in runs]


def _along_middle(builder: Builder, step: str, x: Value, shape: Axes) -> Value:
    outer, length, inner = shape
    is_distance = x.is_broadcast and step == "sum" and inner == 1 < outer
    is_short = length <= SHORT or (
        is_distance and length <= min(MOST_TERMS, _MOST_COST_OF_TERMS / (x.cost + 1))
    )
    if not (is_short and step in _PAIRWISE):
        dtype = x.dtype if step in _PAIRWISE else np.dtype(np.int64)
        return builder.make(Reduce, [x], size=outer * inner, dtype=dtype, step=step, shape=shape)
    total, *terms = (builder.view(x, (outer, inner), at * inner, (length * inner, 1)) for at in range(length))
    for term in terms:
        total = builder.map(_PAIRWISE[step], [total, term], x.dtype)
    return total
