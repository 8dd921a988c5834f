"""The functions that make an Array of data that exists already."""

import itertools
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import DeviceLike, DType, HostArray, as_dtype
from kernelbay_array_api._inspection import MOST_DIMENSIONS, default_dtype, home
from kernelbay_array_api._manipulation import stack
from kernelbay_array_api._public import public

_NUMBERS = frozenset({bool, int, float, complex})
_SEQUENCES = (list, tuple, range)
_DLPACK_HOST = 1
_ASSIGNED_FROM_BYTES = 1 << 20
"""From this size the core spreads an assignment over the CPU's threads, which it never does for an upload."""


@public
def asarray(
    obj: Any, /, *, dtype: Any = None, device: DeviceLike = None, copy: bool | None = None
) -> kb.Array:
    """Return `obj` as an Array on `device`: by default where it is, or else on the default device.

    Host data is copied unless `copy=False`, which shares its memory or raises `ValueError`. An Array is
    copied only if it must be, or with `copy=True`. Python's numbers get the device's default dtypes.

    >>> xp.asarray([[1, 2], [3, 4]], dtype=xp.float32, device="cpu").device.id
    'cpu:0'
    """
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(obj, ARRAY_TYPES):
        if dtype is not None and dtype != obj.dtype:
            _check_keeps_imaginary_parts(obj.dtype, dtype)
        elif not copy and (device is None or device == obj.device):
            return obj
    elif copy is None or copy:
        if type(obj) is np.ndarray:
            return _from_numpy(obj if dtype is None else obj.astype(dtype, copy=False), device)
        if type(obj) in _NUMBERS or isinstance(obj, _SEQUENCES):
            return _from_python(obj, dtype, device)
    result = kb.asarray(obj, dtype=dtype, device=device, copy=copy)
    if not isinstance(result, ARRAY_TYPES):
        raise TypeError("the standard has no sparse arrays. Use toarray(), or kb.asarray to keep it sparse.")
    return result


def _from_numpy(values: HostArray, device: DeviceLike) -> kb.Array:
    """Copy in one pass, Fortran-ordered data too, which NumPy would first transpose on one thread."""
    if values.nbytes < _ASSIGNED_FROM_BYTES:
        return kb.asarray(values, device=device)
    result = kb.empty(values.shape, dtype=values.dtype, device=device)
    if values.flags.c_contiguous or not values.flags.f_contiguous:
        result[...] = values
    else:
        result.T[...] = values.T
    return result


def _from_python(obj: Any, dtype: DType | None, device: DeviceLike) -> kb.Array:
    """Convert a number, or nested sequences that may hold Arrays and NumPy's arrays and scalars too."""
    typed = [] if type(obj) in _NUMBERS else _typed_items(obj)
    if any(isinstance(item, ARRAY_TYPES) and not isinstance(item, kb.Array) for item in typed):
        return kb.asarray(obj, dtype=dtype)  # in a fused function, where this stacks them
    if arrays := [item for item in typed if isinstance(item, ARRAY_TYPES)]:
        if device is None and len(places := {x.device.id for x in arrays}) > 1:
            raise ValueError(
                f"asarray got arrays on {' and '.join(sorted(places))}. Choose one with device=."
            )
        if all(isinstance(x, ARRAY_TYPES) and x.ndim and x.device == arrays[0].device for x in obj):
            return asarray(stack(obj), dtype=dtype, device=device)
        device = arrays[0].device if device is None else device
    values = np.asarray(obj, dtype)
    if dtype is None and values.dtype.kind in "ifc":
        held = home(device).capabilities.dtypes
        # Only Python's numbers adapt to the device. Data that has a dtype keeps its precision.
        if values.dtype not in held and all(np.asarray(item).dtype in held for item in typed):
            values = np.asarray(obj, default_dtype(values.dtype.kind, device))
    return kb.asarray(values, device=device)


def _typed_items(sequence: Any) -> list[Any]:
    """Return what nested sequences hold besides Python's numbers. A level of only those takes no loop."""
    found: list[Any] = []
    level = [sequence]
    for _ in range(MOST_DIMENSIONS):  # a list may hold itself
        if set(map(type, itertools.chain.from_iterable(level))) <= _NUMBERS:
            break
        items = list(itertools.chain.from_iterable(level))
        level = [item for item in items if isinstance(item, _SEQUENCES)]
        found += [item for item in items if type(item) not in _NUMBERS and not isinstance(item, _SEQUENCES)]
    return found


def _check_keeps_imaginary_parts(before: DType, after: DType) -> None:
    if before.kind == "c" and after.kind not in "cb":
        raise TypeError(f"converting {before} to {after} would lose the imaginary parts. Use real() first.")


@public
def astype(x: kb.Array, dtype: Any, /, *, copy: bool = True, device: DeviceLike = None) -> kb.Array:
    """Return `x` converted as in NumPy. With `copy=False`, that is `x` itself if nothing has to change.

    >>> xp.astype(xp.asarray([1.9, -1.9]), xp.int8).numpy()
    array([ 1, -1], dtype=int8)
    """
    return asarray(x, dtype=as_dtype(dtype), device=device, copy=True if copy else None)


@public
def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> kb.Array:
    """Return an Array over the memory of another library's array, or a copy of it.

    It is a copy with `copy=True`, on another device, or if `x` is not C-contiguous.

    >>> xp.from_dlpack(np.arange(3)).numpy()
    array([0, 1, 2])
    """
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{type(x).__name__} has no __dlpack__. Use asarray for host data.")
    if isinstance(x, ARRAY_TYPES):  # which may be on a device that has no DLPack
        return kb.asarray(x, device=device, copy=copy)
    if copy is not None and not copy and not _is_contiguous(x):
        raise ValueError("copy=False, but an array that is not C-contiguous needs a copy")
    return kb.asarray(kb.from_dlpack(x), device=device, copy=copy)


def _is_contiguous(x: Any) -> bool:
    if x.__dlpack_device__()[0] == _DLPACK_HOST:
        return bool(np.from_dlpack(x).flags.c_contiguous)
    return getattr(x, "__cuda_array_interface__", {}).get("strides") is None
