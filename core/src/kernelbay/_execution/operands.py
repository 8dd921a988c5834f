"""All that dispatch knows of `Array`, and how host data is made fit for a kernel."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from kernelbay._base.dtypes import DType, HostArray, canonical
from kernelbay._base.errors import NotSupportedError, OutOfMemoryError
from kernelbay._contract.host import as_bytes
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Op
from kernelbay._contract.runtime import Region, Runtime
from kernelbay._execution.small import SMALL_BYTES, array_maker, copy_of, elements, is_at_hand
from kernelbay._runtime import storage
from kernelbay._runtime.layouts import layout_of
from kernelbay._runtime.memory.spares import LARGEST_SPARE
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import BYTE, Holder, Storage
from kernelbay._runtime.views import pinned

Plan: TypeAlias = Callable[[Sequence[Any], Any], Any]
"""Runs `(operands, out)` for one signature."""

SHOWN_ON_HOST = 1 << 20
"""Inputs up to this size, such as filter weights, reach the kernel as `Region.host` too."""
_DOWNLOADED_WHOLE = 64 << 10
"""A view whose range is up to this long is picked out on the host, which needs no kernel."""


class ArrayBase(Holder):
    __slots__ = ("_operand",)
    _operand: Any
    """What a kernel is handed for this array, once one has been."""
    _public: ClassVar["type[ArrayBase]"]
    """`Array`, which is defined further down the core's layers."""

    @classmethod
    def _over(cls, held: Storage, spec: ArraySpec) -> Self:
        array = object.__new__(cls)
        array._storage, array._spec, array._operand = held, spec, None
        return array

    @classmethod
    def _empty(cls, session: Session, spec: ArraySpec) -> Self:
        if 0 < spec.nbytes <= LARGEST_SPARE and is_at_hand(session):
            array: Self = array_maker(session, cls, spec.shape, spec.dtype)()
            return array
        return cls._over(storage.allocate(session, spec.nbytes), spec)

    @classmethod
    def _from_host(cls, session: Session, values: HostArray) -> Self:
        """Upload an array that `clean` has returned."""
        if 0 < values.nbytes <= LARGEST_SPARE and is_at_hand(session):
            array: Self = copy_of(values, session, cls)
            return array
        array = cls._empty(session, ArraySpec(values.shape, values.dtype))
        storage.upload(array._storage, as_bytes(values))
        return array

    def _duplicate(self) -> Self:
        if self._storage.layout is None:
            return self._duplicated([self._storage])
        return pinned([self], self._duplicated)

    def _duplicated(self, storages: list[Storage]) -> Self:
        (held,), spec = storages, self._spec
        if 0 < spec.nbytes <= SMALL_BYTES and (values := elements(held, spec)) is not None:
            copy: Self = copy_of(values, held.allocation.session, type(self))
            return copy
        return self._over(storage.duplicate(held) if held.layout is None else self._gathered(held), spec)

    def _to_host(self) -> HostArray:
        if self._storage.layout is None:
            return self._downloaded(self._storage)
        return pinned([self], lambda held: self._downloaded(*held))

    def _downloaded(self, held: Storage) -> HostArray:
        strided = held.is_strided()
        by_numpy = not strided or self._spec.nbytes <= SMALL_BYTES
        if by_numpy and (at_hand := elements(held, self._spec)) is not None:
            return at_hand.copy()
        if strided:
            assert held.layout is not None
            if held.nbytes <= _DOWNLOADED_WHOLE:
                raw = np.empty(held.nbytes, BYTE)
                storage.download(held, raw)
                return held.layout.over(raw).copy()
            held = self._gathered(held)
        values = np.empty(self._spec.shape, self._spec.dtype)
        storage.download(held, as_bytes(values))
        return values

    def _fill(self, values: "HostArray | ArrayBase") -> None:
        """Write clean values of this array's size and dtype. The caller has called `before_write`."""
        held = self._storage
        held.check_writable()
        if isinstance(values, ArrayBase):
            self._scatter(held, (values._duplicate() if is_view(values) else values)._storage)
        elif held.is_strided():
            self._scatter(held, storage.uploaded(held.session, as_bytes(values)))
        else:
            storage.upload(held, as_bytes(values))


def is_view(x: Any) -> bool:
    return isinstance(x, ArrayBase) and x._storage.layout is not None


def operand_maker(runtime: Runtime, call: Call, position: int) -> Callable[[Region], Any]:
    """Return a function that gives what a kernel is handed for an input, or for a result after those."""
    spec, operand = (*call.inputs, *call.outputs)[position], runtime.operand
    if (
        call.strides is None
        or (layout := layout_of(spec.shape, call.strides[position], spec.dtype)).contiguous
    ):
        return lambda region: operand(region, spec)
    flat = ArraySpec((layout.nbytes // spec.dtype.itemsize,), spec.dtype)

    def strided(region: Region) -> Any:
        elements = operand(region, flat)
        return layout.over(elements) if isinstance(elements, np.ndarray) else elements

    return strided


_ORDINARY = (np.ndarray, np.generic, int, float, list, ArrayBase)


def is_lazy(data: Any) -> bool:
    """Say whether reading `data` would run a whole computation. With `chunks=None` it has none pending."""
    if isinstance(data, _ORDINARY):
        return False
    return callable(getattr(type(data), "compute", None)) and getattr(data, "chunks", ()) is not None


def host_array(data: Any, dtype: "DType | None" = None) -> HostArray:
    """Return any host data as a plain ndarray of a supported dtype, without copying if it is one."""
    if type(data) is np.ndarray:
        canonical(data.dtype)
        return data
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(data, masked.MaskedArray):
        raise TypeError("masked arrays are not supported, as the mask would be lost. Use x.filled(value).")
    if type(data).__module__.startswith("scipy.sparse") or type(data).__name__ == "SparseArray":
        raise TypeError("only sparse_matmul takes a sparse matrix. Use toarray() for a dense copy.")
    if not isinstance(data, _ORDINARY):
        data = _readable(data)
    # Python numbers go straight to `dtype`, so that one out of its range is an OverflowError.
    values = np.asarray(data, dtype if isinstance(data, int | float | complex | list | tuple) else None)
    canonical(values.dtype)
    return values


def _readable(data: Any) -> Any:
    if is_lazy(data):
        raise NotSupportedError(
            f"{_called()} got a lazy {type(data).__module__.partition('.')[0]} {type(data).__name__}, but "
            "can't be split into chunks. Call it on each chunk yourself, or call compute() first."
        )
    if getattr(data, "requires_grad", False) is True:
        raise TypeError("this tensor requires grad, and Kernelbay computes no gradients. Pass x.detach().")
    return memoryview(data) if isinstance(data, bytes) else data  # which NumPy would take for a string


def _called() -> str:
    """Return the public function that is running. Passing its name down would slow every call."""
    import inspect

    frame, name = inspect.currentframe(), "_"
    while frame is not None and frame.f_globals.get("__name__", "").startswith("kernelbay._"):
        name, frame = frame.f_code.co_name, frame.f_back
    return "This call" if name.startswith("_") else name


def is_clean(values: HostArray, dtype: DType) -> bool:
    return values.dtype == dtype and values.flags.c_contiguous and values.flags.aligned


def clean(data: Any, dtype: DType) -> HostArray:
    """Return `data` as a C-contiguous, aligned array of `dtype`."""
    values = np.asarray(data, dtype, order="C")
    return values if values.flags.aligned else values.copy()


def allocate_on_host(op: Op, spec: ArraySpec) -> HostArray:
    try:
        return np.empty(spec.shape, spec.dtype)
    except MemoryError as error:
        raise OutOfMemoryError(
            f"The host has no room for {op.name}'s {spec.nbytes:,} bytes of results. Work in smaller "
            "pieces, or pass an np.memmap as out=."
        ) from error
