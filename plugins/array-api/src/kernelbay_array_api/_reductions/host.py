"""The ops in NumPy. These answer small calls on the CPU too, so each takes as few steps as it can."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kernelbay.plugin import Call
from kernelbay_array_api._arguments import DType

HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Version: TypeAlias = Callable[[Call, HostArray, HostArray], object]
"""`version(call, x, out)` fills the result, and warns of nothing."""

_quietly = np.errstate(all="ignore")
_FLOAT64, _COMPLEX128 = np.dtype(np.float64), np.dtype(np.complex128)


def accumulator(dtype: DType) -> DType:
    """Return the dtype in which the CPU adds or multiplies results of `dtype`."""
    return _FLOAT64 if dtype.kind == "f" else _COMPLEX128 if dtype.kind == "c" else dtype


def divisor(call: Call) -> float:
    """Return what a variance's sum of squares is divided by, which is NaN if there are too few values."""
    count = math.prod(map(call.inputs[0].shape.__getitem__, call.options["axes"]))
    freedom: float = count - call.options["correction"]
    return freedom if count and freedom > 0 else math.nan


def _folding(ufunc: np.ufunc) -> Version:
    @_quietly
    def fold(call: Call, x: HostArray, out: HostArray) -> None:
        options = call.options
        out[...] = ufunc.reduce(x, options["axes"], accumulator(out.dtype), keepdims=options["keepdims"])

    return fold


total, product = _folding(np.add), _folding(np.multiply)


@_quietly  # a signalling NaN warns when it becomes a bool
def any_true(call: Call, x: HostArray, out: HostArray) -> None:
    np.logical_or.reduce(x, call.options["axes"], bool, out, keepdims=call.options["keepdims"])


@_quietly
def all_true(call: Call, x: HostArray, out: HostArray) -> None:
    np.logical_and.reduce(x, call.options["axes"], bool, out, keepdims=call.options["keepdims"])


@_quietly
def count_nonzero(call: Call, x: HostArray, out: HostArray) -> None:
    if out.size == 1:
        out[...] = np.count_nonzero(x)
    else:
        np.add.reduce(x != 0, call.options["axes"], out.dtype, out, keepdims=call.options["keepdims"])


def argmin(call: Call, x: HostArray, out: HostArray) -> None:
    axes = call.options["axes"]
    x.argmin(axes[0] if len(axes) == 1 else None, out, keepdims=call.options["keepdims"])


@_quietly
def variance(call: Call, x: HostArray, out: HostArray) -> None:
    """Measuring from each line's first value makes the variance of equal values exactly 0."""
    if not x.size:
        out[...] = np.nan
        return
    axes = call.options["axes"]
    first = x[tuple([slice(1) if axis in axes else slice(None) for axis in range(x.ndim)])]
    offsets = np.asarray(np.subtract(x, first, dtype=_FLOAT64))
    centres = first + np.add.reduce(offsets, axes, keepdims=True) / (x.size // out.size)
    np.square(np.subtract(x, centres, offsets), offsets)
    values = np.add.reduce(offsets, axes, keepdims=call.options["keepdims"]) / divisor(call)
    out[...] = np.sqrt(values) if call.options["root"] else values


def _scanning(ufunc: np.ufunc) -> Version:
    @_quietly
    def scan(call: Call, x: HostArray, out: HostArray) -> None:
        out = out.reshape(x.shape[0], -1, x.shape[2])
        if call.options["include_initial"]:
            out[:, 0] = ufunc.identity
            out = out[:, 1:]
        if (wide := accumulator(out.dtype)) == out.dtype:
            ufunc.accumulate(x, 1, wide, out)
        else:
            out[...] = ufunc.accumulate(x, 1, wide)

    return scan


running_total, running_product = _scanning(np.add), _scanning(np.multiply)
