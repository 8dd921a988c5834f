"""`vecdot` and `vector_norm`, which reduce their terms as they form them, and so need no temporary array.

Kernels get inputs of shape (outer, length, inner) and of one dtype that BLAS has, and work along the middle
axis. The result has outer * inner elements in the caller's shape, and is 0 when `length` is. `vecdot`
conjugates its first input. `vector_norm` has the option `ord`, one of `ORDERS`, and any NaN wins in it.
"""

import math
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ArraySpec, Call, Checks, Cost, Op, apply
from kernelbay_array_api._arguments import DType, Shape
from kernelbay_array_api._linalg import lapack

ORDERS = (2, 1, math.inf, -math.inf)
BLAS_DTYPES = "fdFD"
"""As `dtype.char` has them."""

# A running sum of this many terms drifts by less than the ops' tolerance. Longer ones are kept in double.
_LONGEST_RUNNING_SUM = 64


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    return all(n == 1 or strides[axis] == math.prod(shape[axis + 1 :]) for axis, n in enumerate(shape))


def _around(shape: Shape, start: int, stop: int, dtype: DType) -> ArraySpec:
    if dtype.char not in BLAS_DTYPES:
        raise TypeError(f"this op takes float32, float64 and their complex dtypes, not {dtype}")
    return ArraySpec((math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:])), dtype)


def _vecdot(a: Any, b: Any, *, axis: int, out: Any = None, device: Any = None) -> Any:
    return apply(VECDOT, (a, b), {"axis": axis}, out, device)


def _vecdot_signature(a: ArraySpec, b: ArraySpec, axis: int) -> Call:
    if a.shape != b.shape:
        raise ValueError(f"this op takes operands of one shape, not {a.shape} and {b.shape}")
    axis = np.lib.array_utils.normalize_axis_index(axis, len(a.shape))
    terms = _around(a.shape, axis, axis + 1, np.promote_types(a.dtype, b.dtype))
    return Call(VECDOT.name, (terms, terms), (ArraySpec(a.shape[:axis] + a.shape[axis + 1 :], terms.dtype),))


def _sum_dtype(terms: Any) -> Any:
    return np.promote_types(terms.dtype, np.float64) if terms.shape[1] > _LONGEST_RUNNING_SUM else terms.dtype


def _dots(a: Any, b: Any) -> Any:
    if a.shape[2] == 1:
        return np.vecdot(a[..., 0], b[..., 0])
    return np.einsum("ijk,ijk->ik", a.conj(), b, dtype=_sum_dtype(a)).astype(a.dtype, copy=False)


@np.errstate(all="ignore")
def vecdot_on_host(call: Call, a: Any, b: Any) -> Any:
    return _dots(a, b)


def _composed_vecdot(call: Call, a: Any, b: Any) -> Any:
    return kb.sum((kb.conj(a) if a.dtype.kind == "c" else a) * b, axis=1)


def _vector_norm(
    x: Any, *, start: int, stop: int, ord: float, keepdims: bool = False, out: Any = None, device: Any = None
) -> Any:
    return apply(
        VECTOR_NORM, (x,), {"start": start, "stop": stop, "ord": ord, "keepdims": keepdims}, out, device
    )


def _norm_signature(x: ArraySpec, start: int, stop: int, ord: float, keepdims: bool = False) -> Call:
    """The norm is taken over the axes from `start` up to `stop`."""
    terms = _around(x.shape, start, stop, x.dtype)
    if ord not in ORDERS:
        raise ValueError(f"this op takes one of the orders {ORDERS}, not {ord!r}")
    if ord == -math.inf and not terms.shape[1]:
        raise ValueError(f"the norm of order -inf of no values is undefined: the shape is {x.shape}")
    shape = x.shape[:start] + (1,) * ((stop - start) * keepdims) + x.shape[stop:]
    return Call(VECTOR_NORM.name, (terms,), (ArraySpec(shape, np.finfo(x.dtype).dtype),), {"ord": ord})


@np.errstate(all="ignore")
def norm_on_host(call: Call, x: Any) -> Any:
    if (order := call.options["ord"]) == 2:
        if x.dtype.kind != "c":
            return np.sqrt(_dots(x, x))
        # A complex product would turn an infinite part into NaN.
        real, imaginary = (
            np.einsum("ijk,ijk->ik", part, part, dtype=_sum_dtype(part)) for part in (x.real, x.imag)
        )
        return np.sqrt((real + imaginary).astype(call.outputs[0].dtype))
    sizes = np.abs(x)
    if order == 1:
        return sizes.sum(1, _sum_dtype(sizes)).astype(sizes.dtype, copy=False)
    return sizes.max(1, initial=0) if order > 0 else sizes.min(1)


def _composed_norm(call: Call, x: Any) -> Any:
    order, sizes = call.options["ord"], kb.abs(x)
    if order == 2:
        return kb.sqrt(kb.sum(sizes * sizes, axis=1))
    return (kb.sum if order == 1 or not x.shape[1] else kb.max if order > 0 else kb.min)(sizes, axis=1)


def _checks(name: str) -> Checks:
    from kernelbay_array_api._linalg import checks

    return checks.FOLDS[name]


VECDOT: Op = Op(
    name="array_api.vecdot",
    function=_vecdot,
    signature=_vecdot_signature,
    typical=lambda dtype: _vecdot_signature(ArraySpec((2, 4), dtype), ArraySpec((2, 4), dtype), 1),
    cost=lambda call: Cost(2 * call.inputs[0].size),
    composition=_composed_vecdot,
    host=vecdot_on_host,
    checks=lambda: _checks("vecdot"),
)
VECTOR_NORM: Op = Op(
    name="array_api.vector_norm",
    function=_vector_norm,
    signature=_norm_signature,
    typical=lambda dtype: _norm_signature(ArraySpec((2, 4), dtype), 1, 2, 2),
    cost=lambda call: Cost(2 * call.inputs[0].size),
    composition=_composed_norm,
    host=norm_on_host,
    checks=lambda: _checks("vector_norm"),
)

OPS = (VECDOT, VECTOR_NORM, *lapack.OPS)
