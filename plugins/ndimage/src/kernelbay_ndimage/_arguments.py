"""Reads the arguments that many functions share, with SciPy's rules and SciPy's exception types."""

import operator
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernelbay import Device
from kernelbay.plugin import ARRAY_TYPES, DTYPES

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Spec: TypeAlias = str | Device | None

FILTER_MODES = {mode: mode for mode in ("reflect", "mirror", "nearest", "wrap", "constant")}
FILTER_MODES |= {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}

_BY_KIND = {(dtype.kind, dtype.itemsize): dtype for dtype in DTYPES if dtype != np.float16}


def is_dask(x: Any) -> bool:
    arrays = sys.modules.get("dask.array")  # whoever has a Dask array has imported it
    return arrays is not None and isinstance(x, arrays.Array)


def as_image(x: Any) -> Any:
    """Return a NumPy array, an Array or a Dask array. Nothing is downloaded or computed."""
    if type(x) is np.ndarray or isinstance(x, ARRAY_TYPES) or is_dask(x):
        return x
    if hasattr(x, "dims") and (is_dask(inner := getattr(x, "data", None)) or isinstance(inner, ARRAY_TYPES)):
        return inner  # from xarray, whose labels SciPy drops too
    return np.asarray(x)


def supported(dtype: DType) -> DType:
    """Return the dtype in the machine's byte order, if SciPy's loops take it."""
    if (found := _BY_KIND.get((dtype.kind, dtype.itemsize))) is None:
        raise RuntimeError(f"data type not supported: {dtype}. Convert to float32, float64 or an integer.")
    return found


def real(dtype: DType) -> DType:
    """As `supported`, for the functions that need an order among the values."""
    if dtype.kind == "c":
        raise TypeError("Complex type not supported")
    return supported(dtype)


def is_dtype(output: Any) -> bool:
    """Say whether `output=` names a dtype, and is not an array."""
    return isinstance(output, type | np.dtype | str)


def _callers_level() -> int:
    """Return the `stacklevel` of the nearest frame outside this library, however deep the warning arises."""
    level = 1
    while sys._getframe(level).f_globals.get("__name__", "").startswith("kernelbay_ndimage."):
        level += 1
    return level


def result_dtype(output: Any, given: DType, shape: tuple[int, ...], *, is_complex: bool = False) -> DType:
    """Check `output=` for a result of this shape, and return its dtype, which by default is the given one."""
    if output is None:
        return supported(np.promote_types(given, np.complex64) if is_complex else given)
    if not is_dtype(output):
        output = as_image(output)
        if output.shape != shape:
            raise RuntimeError(f"output shape not correct: it is {output.shape}, and must be {shape}")
        dtype = output.dtype
    else:
        dtype = np.dtype(output)
        if isinstance(output, str) and not issubclass(dtype.type, np.number):
            raise RuntimeError("output must have numeric dtype")
        if is_complex and dtype.kind != "c" and not isinstance(output, str):
            warnings.warn("promoting specified output dtype to complex", stacklevel=_callers_level())
            dtype = np.promote_types(dtype, np.complex64)
    if is_complex and dtype.kind != "c":
        raise RuntimeError("output must have complex dtype")
    return supported(dtype)


def per_axis(value: Any, count: int) -> tuple[Any, ...]:
    """Accept one value for all the axes, or one for each."""
    if isinstance(value, int | float | str) or not np.iterable(value):
        return (value,) * count
    values = tuple(np.asarray(value) if isinstance(value, ARRAY_TYPES) else value)
    if len(values) != count:
        raise RuntimeError(f"sequence argument must have length equal to input rank, which is {count}")
    return values


def checked_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Return the axes in the caller's order, counted from 0."""
    if axes is None:
        return tuple(range(ndim))
    several: Any = [axes] if np.isscalar(axes) else axes
    if not isinstance(several, Iterable):
        raise ValueError("axes must be an integer, iterable of integers, or None")
    given = [operator.index(axis) for axis in several]
    for axis in given:
        if not -ndim <= axis < ndim:
            raise ValueError(f"specified axis: {axis} is out of range")
    counted = tuple(axis % ndim for axis in given)
    if len(set(counted)) != len(counted):
        raise ValueError("axes must be unique")
    return counted


def spread(values: Sequence[Any], axes: Sequence[int], ndim: int, default: Any) -> tuple[Any, ...]:
    """Return a value for every axis, given those for `axes`."""
    given = dict(zip(axes, values, strict=True))
    return tuple(given.get(axis, default) for axis in range(ndim))


def filter_mode(mode: Any) -> str:
    """Return one of the five names that the kernels know."""
    if not isinstance(mode, str) or mode not in FILTER_MODES:
        raise RuntimeError(f"boundary mode not supported: {mode!r}. Use one of {', '.join(FILTER_MODES)}.")
    return FILTER_MODES[mode]


class Constant(NamedTuple):
    """A small array, such as a footprint, in a form that can be an option of an op."""

    shape: tuple[int, ...]
    dtype: DType
    data: bytes

    @classmethod
    def of(cls, values: HostArray) -> "Constant":
        return cls(values.shape, values.dtype, values.tobytes())

    @property
    def values(self) -> HostArray:
        """The array, read-only."""
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)

    def __repr__(self) -> str:
        return f"<{self.dtype} {self.shape}>"
