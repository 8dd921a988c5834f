"""The op behind `arange` and `linspace`.

Its input has three terms: the first element, the step and the last element. They are data and not options,
so that all ranges of one length share a plan. Element `i` is `first + i * step`, with the product and the
sum each rounded, but for the first and the last, which are as given. Floats are computed in double precision.
Integers are computed as unsigned ones of the result's width, which wrap around and so are exact.
"""

from importlib import import_module
from typing import Any

import numpy as np

from kernelbay.plugin import ArraySpec, Call, Cost, Op, apply
from kernelbay_array_api._arguments import DType, HostArray

_DOUBLE = {"f": np.dtype(np.float64), "c": np.dtype(np.complex128)}


def _working_dtype(dtype: DType) -> DType:
    return _DOUBLE[dtype.kind] if dtype.kind in _DOUBLE else np.dtype(f"u{dtype.itemsize}")


def terms_of(first: Any, step: Any, last: Any, dtype: DType) -> HostArray:
    if dtype.kind in _DOUBLE:
        return np.array([first, step, last], _DOUBLE[dtype.kind])
    modulus = 1 << 8 * dtype.itemsize
    return np.array([first % modulus, step % modulus, last % modulus], _working_dtype(dtype))


def progression(terms: Any, *, length: int, dtype: DType, out: Any = None, device: Any = None) -> Any:
    return apply(RANGE, [terms], {"length": length, "dtype": dtype}, out, device)


def on_host(terms: HostArray, length: int, dtype: DType) -> HostArray:
    values = np.arange(length, dtype=terms.dtype)
    values *= terms[1]
    values += terms[0]
    if dtype.kind not in _DOUBLE:
        return values.view(dtype)
    values[:1], values[-1:] = terms[0], terms[2]
    return values.astype(dtype, copy=False)


def _signature(terms: ArraySpec, *, length: int, dtype: DType) -> Call:
    if dtype.kind == "b":
        raise TypeError("a range of bools is too short for a kernel")
    return Call("array_api.range", (ArraySpec((3,), _working_dtype(dtype)),), (ArraySpec((length,), dtype),))


RANGE = Op(
    name="array_api.range",
    function=progression,
    signature=_signature,
    typical=lambda dtype: _signature(ArraySpec((3,), dtype), length=8, dtype=dtype),
    cost=lambda call: Cost(flops=2 * call.outputs[0].size),
    host=lambda call, terms: on_host(terms, call.outputs[0].size, call.outputs[0].dtype),
    runs_on_host=True,  # nothing is downloaded, and every backend must be able to make a range
    checks=lambda: import_module(".checks", __package__).CHECKS,
)

OPS: tuple[Op, ...] = (RANGE,)
