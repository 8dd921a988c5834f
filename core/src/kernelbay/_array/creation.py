"""The functions that make Arrays."""

import copyreg
import functools
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from kernelbay._array import bounds, sparse
from kernelbay._array.array import Array, home_for, noting_name
from kernelbay._base.context import ambient_spec, recording
from kernelbay._base.dtypes import DType, canonical
from kernelbay._contract.host import as_bytes
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.runtime import Region
from kernelbay._devices.device import Spec, spec_text
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.operands import clean, host_array, is_clean
from kernelbay._execution.small import is_at_hand
from kernelbay._registry.inventory import inventory
from kernelbay._runtime import storage
from kernelbay._runtime.session import Session

_MOST_DIMENSIONS = 32
SHARED_READ_ONLY = "it shares the memory of a read-only array. Take .copy() first."


def asarray(
    x: Any, *, dtype: npt.DTypeLike | None = None, device: Spec | None = None, copy: bool | None = None
) -> Array:
    """Return `x` as an Array on `device`: by default where it is, or on the best device.

    Host data is copied unless `copy=False`, which shares its memory or raises `ValueError`. An Array
    is copied only if it must be, or with `copy=True`. A SciPy sparse matrix stays sparse, as an object
    with `shape`, `dtype`, `device`, `to_device` and `@`.

    >>> kb.asarray([1, 2], dtype="float32", device="cpu").device.id
    'cpu:0'
    """
    if (traced := recording.get()) is not None and (isinstance(x, Symbol) or traced.makes_arrays()):
        stand_in: Array = traced.lift(x, None if dtype is None else canonical(dtype))
        return stand_in.copy() if copy else stand_in
    if sparse.is_sparse(x):
        if copy is not None and not copy and not isinstance(x, sparse.SparseArray):
            raise ValueError("copy=False, but a sparse matrix is always copied")
        matrix: Any = sparse.placed(
            sparse.csr_parts(x),
            lambda data: asarray(data, dtype=dtype, device=device, copy=copy),
            lambda index, home: asarray(index, device=home),
        )
        return cast(Array, matrix)
    wanted = None if dtype is None else canonical(dtype)
    if isinstance(x, Array):
        return _converted(x, x.dtype if wanted is None else wanted, device, copy)
    values = host_array(x, wanted)
    wanted = canonical(values.dtype) if wanted is None else wanted
    if copy is None or copy:
        home, values = _home(device, wanted), clean(values, wanted)
        array = Array._from_host(home, values)
        if not home.direct and wanted.kind in "iu":
            bounds.note_upload(array, values)
        return array

    if isinstance(x, int | float | complex | list | tuple | np.generic) or not is_clean(values, wanted):
        raise ValueError(f"copy=False needs a C-contiguous, aligned, native-endian array of {wanted}")
    spec = ambient_spec() if device is None else spec_text(device)
    matching = inventory.find_best(spec)
    sharing = [d for d in matching if d.capabilities.unified_memory and not d.capabilities.asynchronous]
    session = noting_name(home_for(sharing[0].info.id, wanted), spec) if sharing else None
    if session is None or not session.direct:
        raise ValueError(f"copy=False, but {spec} can't keep an array in the host's memory")
    region = Region(as_bytes(values), 0, values.nbytes)
    held = storage.wrap(session, region, values, None if values.flags.writeable else SHARED_READ_ONLY)
    return Array._over(held, ArraySpec(values.shape, wanted))


def _converted(x: Array, dtype: DType, device: Spec | None, copy: bool | None) -> Array:
    x._storage.region()
    result = x
    # Convert on whichever side can hold the new dtype, so that float64 can move to a device without it.
    if dtype != x.dtype and dtype in x.device.capabilities.dtypes:
        result = result.astype(dtype)
    if device is not None:
        result = result.to_device(device)
    if dtype != result.dtype:
        result = result.astype(dtype)
    if result is not x and copy is not None and not copy:
        raise ValueError("copy=False, but another dtype or device needs a copy")
    return x.copy() if copy and result is x else result


def empty(
    shape: int | Sequence[int], *, dtype: npt.DTypeLike = np.float32, device: Spec | None = None
) -> Array:
    """Return an Array whose values are whatever the memory held.

    >>> kb.empty((2, 3)).shape
    (2, 3)
    """
    lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    if min(lengths, default=0) < 0 or len(lengths) > _MOST_DIMENSIONS:
        raise ValueError(f"a shape has at most {_MOST_DIMENSIONS} lengths, none negative; got {lengths}")
    spec = ArraySpec(lengths, canonical(np.float32 if dtype is None else dtype))
    if (traced := recording.get()) is not None and traced.makes_arrays():
        return cast(Array, traced.array_type._zeros(spec))
    return Array._empty(_home(device, spec.dtype), spec)


def zeros(
    shape: int | Sequence[int], *, dtype: npt.DTypeLike = np.float32, device: Spec | None = None
) -> Array:
    """Return an Array of zeros.

    >>> kb.zeros(3, dtype="int32").numpy()
    array([0, 0, 0], dtype=int32)
    """
    array = empty(shape, dtype=dtype, device=device)
    if type(array) is not Array:  # a stand-in, which starts as zeros
        return array
    if array._operand is not None and is_at_hand(array._storage.session):
        array._operand.fill(0)
    else:
        storage.zero(array._storage)
    return array


def _home(device: Spec | None, dtype: DType) -> Session:
    spec = ambient_spec() if device is None else spec_text(device)
    return noting_name(home_for(spec, dtype), spec if device is None else device)


def _reduce(array: Array) -> tuple[Any, tuple[Any, ...]]:
    return functools.partial(asarray, device=array.device.id), (array.numpy(),)


copyreg.pickle(Array, _reduce)  # so that a pickle names only what is public
