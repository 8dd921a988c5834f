"""The ops behind the public functions.

A reduction's kernel gets the input in its own shape, and the sorted `axes` as an option. A scan's kernel gets
(outer, length, inner), and works along the middle axis. No op takes float16, and only the products and the
running sum take complex numbers: the public functions convert the rest.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import kernelbay as kb
from kernelbay.plugin import AlongAxes, ArraySpec, Call, Cost, Op, Reduction, apply
from kernelbay_array_api._arguments import DType
from kernelbay_array_api._reductions import host
from kernelbay_array_api._reductions.host import HostArray

Axis: TypeAlias = int | tuple[int, ...] | None

_BOOL, _INT64, _UINT64, _FLOAT64 = map(np.dtype, ("bool", "int64", "uint64", "float64"))

HOST_VERSIONS: dict[str, host.Version] = {}
"""By the name of the op."""


def default_result(dtype: DType) -> DType:
    """Return the dtype of a sum or a product for which none was asked."""
    return dtype if dtype.kind in "fc" else _UINT64 if dtype.kind == "u" else _INT64


def converts_as_it_reads(source: DType, result: DType) -> bool:
    """Say whether the kernels can add or multiply `source` elements in `result` without a converted copy."""
    if result.kind in "iu":
        return source.kind in "biu"
    return source.char != "e" and (source == result or (result == _FLOAT64 and source.kind != "c"))


def _check_dtype(name: str, dtype: DType, kinds: str) -> None:
    if dtype.kind not in kinds or dtype.char == "e":
        raise TypeError(f"{name} does not take {dtype}. Convert it with astype().")


def _result(name: str, source: DType, dtype: DType | None, kinds: str = "biufc") -> DType:
    _check_dtype(name, source, kinds)
    result = default_result(source) if dtype is None else dtype
    if result.kind == "b" or not converts_as_it_reads(source, result):
        raise TypeError(f"{name} can't give {result} for {source}. Convert the input with astype().")
    return result


def _reduced(x: ArraySpec, axis: Axis, keepdims: bool, dtype: DType) -> tuple[dict[str, Any], ArraySpec]:
    """Return the options that all reductions have, and the result."""
    ndim = len(x.shape)
    axes = tuple(range(ndim) if axis is None else sorted(normalize_axis_tuple(axis, ndim)))
    shape = tuple([1 if at in axes else n for at, n in enumerate(x.shape) if keepdims or at not in axes])
    return {"axes": axes, "keepdims": keepdims}, ArraySpec(shape, dtype)


def _lenient(x: ArraySpec, axis: Axis) -> Axis:
    """NumPy lets the axes 0 and -1 stand for all of a 0-d array, except in a mean or a variance."""
    return None if not x.shape and axis in (0, -1) else axis


def _fold(
    name: str, x: ArraySpec, axis: Axis, keepdims: bool, dtype: DType, combine: np.ufunc, plain: bool = True
) -> Call:
    options, result = _reduced(x, _lenient(x, axis), keepdims, dtype)
    return Call(name, (x,), (result,), options, Reduction(options["axes"], combine, plain=plain))


def _sum(name: str, x: ArraySpec, axis: Axis = None, keepdims: bool = False, dtype: Any = None) -> Call:
    """The core has the sums in the usual dtypes, so here floats are always added in float64."""
    result = _result(name, x.dtype, _FLOAT64 if dtype is None and x.dtype.kind == "f" else dtype, "biuf")
    if result.kind == "f" and result != _FLOAT64:
        raise TypeError(f"{name} adds floats only in float64. Use kb.sum for {result}.")
    return _fold(name, x, axis, keepdims, result, np.add)


def _prod(name: str, x: ArraySpec, axis: Axis = None, keepdims: bool = False, dtype: Any = None) -> Call:
    """The kernels for floats keep a part of a line from overflowing, which a fused loop would not."""
    result = _result(name, x.dtype, dtype)
    return _fold(name, x, axis, keepdims, result, np.multiply, plain=result.kind in "iu")


def _of_truth(dtype: DType, combine: np.ufunc) -> Callable[..., Call]:
    def signature(name: str, x: ArraySpec, axis: Axis = None, keepdims: bool = False) -> Call:
        _check_dtype(name, x.dtype, "biuf")
        return _fold(name, x, axis, keepdims, dtype, combine, plain=dtype == _BOOL)

    return signature


def _argmin(name: str, x: ArraySpec, axis: int | None = None, keepdims: bool = False) -> Call:
    _check_dtype(name, x.dtype, "biuf")
    options, result = _reduced(x, _lenient(x, axis), keepdims, _INT64)
    if not all(x.shape[at] for at in options["axes"]):
        raise ValueError(f"argmin of no values is undefined: the shape is {x.shape}")
    return Call(name, (x,), (result,), options, Reduction(options["axes"], np.minimum, "index", plain=True))


def _var(
    name: str,
    x: ArraySpec,
    axis: Axis = None,
    keepdims: bool = False,
    correction: float = 0.0,
    root: bool = False,
) -> Call:
    """No ufunc joins two variances, so a call can be split only across the other axes."""
    _check_dtype(name, x.dtype, "biuf")
    options, result = _reduced(x, axis, keepdims, x.dtype if x.dtype.kind == "f" else _FLOAT64)
    options.update(correction=correction, root=root)
    return Call(name, (x,), (result,), options, AlongAxes(options["axes"]) if keepdims else None)


def _scan(name: str, x: ArraySpec, axis: int = 0, dtype: Any = None, include_initial: bool = False) -> Call:
    axis = normalize_axis_index(axis, len(x.shape))
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    source = ArraySpec((math.prod(before), length, math.prod(after)), x.dtype)
    result = ArraySpec((*before, length + include_initial, *after), _result(name, x.dtype, dtype))
    return Call(name, (source,), (result,), {"include_initial": include_initial}, AlongAxes((axis,)))


def _composed_sum(call: Call, x: Any) -> Any:
    return kb.sum(x.astype(call.outputs[0].dtype), axis=call.options["axes"])


def _composed_count(call: Call, x: Any) -> Any:
    return kb.sum(x != 0, axis=call.options["axes"])


def _composed_argmin(call: Call, x: Any) -> Any:
    """Subtracting from all ones reverses the order of integers, and can't overflow."""
    kind, axes = x.dtype.kind, call.options["axes"]
    turned = -x if kind == "f" else x == 0 if kind == "b" else ~x.dtype.type(0) - x
    return kb.argmax(turned, axis=axes[0] if len(axes) == 1 else None)


def _composed_var(call: Call, x: Any) -> Any:
    """The second mean takes out what rounding left of the first."""
    axes, dtype = call.options["axes"], call.outputs[0].dtype
    offsets = x if x.dtype == dtype else x.astype(dtype)
    for _ in range(2):
        offsets = offsets - kb.mean(offsets, axis=axes, keepdims=True)
    variance = kb.sum(offsets * offsets, axis=axes) / host.divisor(call)
    return kb.sqrt(variance) if call.options["root"] else variance


def _declare(
    short_name: str,
    describe: Callable[..., Call],
    version: host.Version,
    composition: Callable[..., Any] | None = None,
    flops: int = 1,
) -> Op:
    name = f"array_api.{short_name}"
    HOST_VERSIONS[name] = version

    def function(x: Any, /, *, out: Any = None, device: Any = None, **options: Any) -> Any:
        return apply(op, (x,), options, out, device)

    def on_host(call: Call, x: HostArray) -> HostArray:
        out = np.empty(call.outputs[0].shape, call.outputs[0].dtype)
        if out.size:
            version(call, x, out)
        return out

    op: Op = Op(
        name=name,
        function=function,
        signature=lambda x, **options: describe(name, x, **options),
        typical=lambda dtype: describe(name, ArraySpec((2, 4), dtype), axis=1),
        cost=lambda call: Cost(flops * call.inputs[0].size),
        composition=composition,
        host=on_host,
        checks=lambda: import_module(".checks", __package__).CHECKS[name],
    )
    return op


SUM = _declare("sum", _sum, host.total, _composed_sum)
PROD = _declare("prod", _prod, host.product)
VAR = _declare("var", _var, host.variance, _composed_var, flops=5)
ARGMIN = _declare("argmin", _argmin, host.argmin, _composed_argmin)
COUNT_NONZERO = _declare("count_nonzero", _of_truth(_INT64, np.add), host.count_nonzero, _composed_count)
ANY = _declare(
    "any", _of_truth(_BOOL, np.logical_or), host.any_true, lambda call, x: _composed_count(call, x) != 0
)
ALL = _declare(
    "all", _of_truth(_BOOL, np.logical_and), host.all_true, lambda call, x: _composed_count(call, x == 0) == 0
)
CUMULATIVE_SUM = _declare("cumulative_sum", _scan, host.running_total)
CUMULATIVE_PROD = _declare("cumulative_prod", _scan, host.running_product)

OPS: tuple[Op, ...] = (SUM, PROD, VAR, ARGMIN, COUNT_NONZERO, ANY, ALL, CUMULATIVE_SUM, CUMULATIVE_PROD)
