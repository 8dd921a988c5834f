"""`sum`, `mean`, `max`, `min` and `argmax`, as in NumPy, and `softmax`, as in PyTorch.

Kernels get one input of shape (outer, length, inner) and work along its middle axis. A reduction's
input keeps its own dtype, and its result has outer * inner elements in the caller's shape. `length`
is 0 only for `sum`, which gives 0, and `mean`, which gives NaN. Float sums must not drift with the
length. Any NaN wins in `max`, `min` and `argmax`, and `argmax` gives the first winner.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from kernelbay._array.array import Array
from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes, merge_axes
from kernelbay._contract.ops import Cost, Op
from kernelbay._contract.structure import AlongAxes, Reduction
from kernelbay._dispatch.apply import apply
from kernelbay._dispatch.arguments import array_or_lazy, integer
from kernelbay._ops import checks
from kernelbay._ops.elementwise import exp
from kernelbay._ops.operands import around, at_least_single, common_float

_FEWEST_IN_PLACE = 1 << 15
"""Copying fewer elements than this takes about as long as the second call that reducing in place needs."""
_SHORTEST_ROW = 16
"""With shorter rows than this, the rows' results are themselves a good part of a copy."""


def sum(
    x: ArrayLike,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    """Return the sum, as `numpy.sum`, and accurate along every axis.

    >>> kb.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    return _reduce(SUM, x, axis, keepdims, out, device)


def mean(
    x: ArrayLike,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    """Return the mean, as `numpy.mean`, and accurate along every axis.

    >>> kb.mean([[1, 2], [3, 4]], axis=1)
    array([1.5, 3.5])
    """
    return _reduce(MEAN, x, axis, keepdims, out, device)


def max(
    x: ArrayLike,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    """Return the largest value or any NaN, as `numpy.max`.

    >>> kb.max([[1, 4], [3, 2]], axis=0)
    array([3, 4])
    """
    return _reduce(MAX, x, axis, keepdims, out, device)


def min(
    x: ArrayLike,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    """Return the smallest value or any NaN, as `numpy.min`.

    >>> kb.min([[1, 4], [3, 2]], axis=0)
    array([1, 2])
    """
    return _reduce(MIN, x, axis, keepdims, out, device)


def argmax(
    x: ArrayLike,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    """Return the index of the first largest value or NaN, as `numpy.argmax`.

    >>> kb.argmax([[1, 4], [3, 2]], axis=1)
    array([1, 0])
    """
    return _reduce(ARGMAX, x, integer(axis), keepdims, out, device)


def _reduce(op: Op, x: Any, axis: Any, keepdims: bool, out: Out, device: DeviceLike) -> Any:
    """Reduce each run of neighbouring axes in one call, the last run first."""
    if axis is None:
        if type(x) is Array and x._storage.is_strided() and op is not ARGMAX and not keepdims:
            x = _with_one_axis(op, x, device)
        return apply(op, (x,), {"axis": None, "keepdims": bool(keepdims)}, out, device)
    x = array_or_lazy(x)
    if type(axis) is int:  # the usual case, which needs none of the sorting below
        if not x.ndim and axis in (0, -1) and op is not MEAN:  # NumPy allows just these
            return _reduce(op, x, None, keepdims, out, device)
        axis = normalize_axis_index(axis, x.ndim)
        axis = None if x.ndim == 1 else axis if op is ARGMAX else (axis,)
        return apply(op, (x,), {"axis": axis, "keepdims": bool(keepdims)}, out, device)
    if isinstance(axis, np.integer):
        return _reduce(op, x, int(axis), keepdims, out, device)
    runs: list[Axes] = []
    for position in sorted(normalize_axis_tuple(axis, x.ndim)):
        runs.append((*runs.pop(), position) if runs and runs[-1][-1] == position - 1 else (position,))
    while len(runs) > 1:
        x = apply(op, (x,), {"axis": runs.pop(), "keepdims": bool(keepdims)}, None, device)
    axis = runs[0] if runs else ()
    options = {"axis": None if len(axis) == x.ndim else axis, "keepdims": bool(keepdims)}
    return apply(op, (x,), options, out, device)


def _with_one_axis(op: Op, x: Array, device: DeviceLike) -> Any:
    """Return what has the same reduction as all of a view, but can be read along one axis without a copy."""
    if (layout := x._storage.layout) is None or x.size < _FEWEST_IN_PLACE:
        return x
    order = sorted(range(x.ndim), key=lambda axis: -abs(layout.strides[axis]))
    shape, _ = merge_axes([x.shape[axis] for axis in order], [[layout.strides[axis] for axis in order]])
    if len(shape) == 1:
        return x.transpose(order)
    if len(shape) > 2 or shape[1] < _SHORTEST_ROW or x.dtype == np.float16:  # whose rows' sums could overflow
        return x
    return apply(op, (x.transpose(order).reshape(shape),), {"axis": (1,), "keepdims": False}, None, device)


def _composed_mean(call: Call, x: Any) -> Any:
    dtype = np.promote_types(call.outputs[0].dtype, np.float32)
    return sum(x if x.dtype == dtype else x.astype(dtype), axis=1) / x.shape[1]


def _composed_min(call: Call, x: Any) -> Any:
    if x.dtype.kind in "fc":
        return -max(-x, axis=1)
    if x.dtype.kind == "b":
        return NotImplemented
    ones = ~x.dtype.type(0)  # subtracting from this reverses the order of integers, and can't overflow
    return ones - max(ones - x, axis=1)


def _on_host(meaning: Callable[..., Any], x: HostArray) -> Any:
    """NumPy adds pairwise only along the last axis, and would drift along the middle one."""
    return meaning(np.ascontiguousarray(x.swapaxes(1, 2)), axis=2)


def _declare(
    function: Callable[..., Any],
    meaning: Callable[..., Any],
    combine: np.ufunc,
    result: Literal["value", "mean", "index"] = "value",
    composition: Callable[..., Any] | None = None,
) -> Op:
    name = function.__name__

    @functools.cache
    def result_dtype(dtype: DType) -> DType:
        return np.asarray(meaning(np.zeros(1, dtype))).dtype

    def signature(x: ArraySpec, axis: int | Axes | None, keepdims: bool = False) -> Call:
        """The axes are neighbours, in order. Other sets of axes take several calls."""
        axes = tuple(range(len(x.shape))) if axis is None else (axis,) if isinstance(axis, int) else axis
        start = axes[0] if axes else 0
        before, reduced, after = x.shape[:start], x.shape[start:][: len(axes)], x.shape[start + len(axes) :]
        if 0 in reduced and combine.identity is None:
            raise ValueError(f"{name} of no values is undefined: the shape is {x.shape}")
        source = ArraySpec((math.prod(before), math.prod(reduced), math.prod(after)), x.dtype)
        target = ArraySpec(before + (1,) * (len(axes) * keepdims) + after, result_dtype(x.dtype))
        return Call(name, (source,), (target,), structure=Reduction(axes, combine, result, plain=True))

    return Op(
        name=name,
        function=function,
        signature=signature,
        typical=lambda dtype: signature(ArraySpec((2, 4), dtype), 1),
        composition=composition,
        host=lambda call, x: _on_host(meaning, x),
        checks=lambda: checks.reductions.checks(name),
    )


SUM = _declare(sum, np.sum, np.add)
MEAN = _declare(mean, np.mean, np.add, "mean", composition=_composed_mean)
MAX = _declare(max, np.max, np.maximum)
MIN = _declare(min, np.min, np.minimum, composition=_composed_min)
ARGMAX = _declare(argmax, np.argmax, np.maximum, "index")


def softmax(x: ArrayLike, *, axis: int = -1, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `exp(x)` scaled to sum to 1 along an axis, as `torch.softmax`.

    >>> kb.softmax(np.log([1, 3]))
    array([0.25, 0.75])
    """
    return apply(SOFTMAX, (x,), {"axis": operator.index(axis)}, out, device)


def _softmax_signature(x: ArraySpec, axis: int) -> Call:
    dtype = common_float("softmax", [x])
    source = ArraySpec(around(x.shape or (1,), axis), dtype)
    structure = AlongAxes((axis % len(x.shape),) if x.shape else ())
    return Call("softmax", (source,), (ArraySpec(x.shape, dtype),), structure=structure)


def _composed_softmax(call: Call, x: Any) -> Any:
    x = at_least_single(x)
    weights = exp(x - max(x, axis=1, keepdims=True))
    return weights / sum(weights, axis=1, keepdims=True)


SOFTMAX = Op(
    name="softmax",
    function=softmax,
    signature=_softmax_signature,
    typical=lambda dtype: _softmax_signature(ArraySpec((2, 4), dtype), -1),
    cost=lambda call: Cost(24 * call.inputs[0].size),
    composition=_composed_softmax,
    checks=lambda: checks.reductions.SOFTMAX,
)
