"""An array that lives on a device."""

import contextlib
import functools
from types import ModuleType
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from kernelbay._array import copying, export, namespace
from kernelbay._array.conversions import Conversions
from kernelbay._array.indexing import check_assignable, is_basic, locate
from kernelbay._array.methods import Methods
from kernelbay._array.numpy_functions import ArrayFunction
from kernelbay._array.operators import Operators
from kernelbay._base.bounded import remember
from kernelbay._base.compiles import stand_ins_allowed
from kernelbay._base.dtypes import DType, canonical
from kernelbay._base.errors import KernelbayError, NotSupportedError
from kernelbay._base.lifecycle import when_stale
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.layout import Axes, reshaped_strides
from kernelbay._contract.ops import CATALOG
from kernelbay._devices.buffer import Buffer
from kernelbay._devices.device import Device, Spec, spec_text
from kernelbay._devices.stream import Stream
from kernelbay._dispatch.apply import apply
from kernelbay._execution.operands import ArrayBase, clean, host_array, is_view
from kernelbay._registry import specs
from kernelbay._registry.inventory import inventory
from kernelbay._runtime import sessions, storage, views
from kernelbay._runtime.layouts import Layout, layout_of, transposed
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import Storage

_RESHAPED = "reshaping this view had to copy it. Assign with x[key] = ..., or take .copy() first."
_NO_BYTES = "the buffer of a view that is not contiguous is a copy. Assign with x[key] = ... instead."
_NO_IMAGINARY = "a real array has no imaginary part. Convert it with astype() first."
_HOMES_KEPT = 256
_homes: dict[tuple[str, DType], Session] = {}
_new, _new_tuple, _register = object.__new__, tuple.__new__, views.register


class Array(Methods, Conversions, Operators):
    """An array on a device. Ops on it return Arrays, and may return before they have run.

    Make one with `asarray`, `empty`, `zeros` or `from_dlpack`. Indexing and transposing give views. A write
    to a view goes to its base, but a view keeps its values when they are written through another array.

    >>> (kb.asarray([1, 2, 3])[1:] * 2).numpy()
    array([4, 6])
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("make an Array with kb.asarray, kb.empty, kb.zeros or kb.from_dlpack")

    @property
    def nbytes(self) -> int:
        return self._spec.nbytes

    @property
    def device(self) -> Device:
        return Device(self._storage.allocation.session.record, True)

    @property
    def buffer(self) -> Buffer:
        """The array's own memory, or a read-only copy for a view that is not contiguous."""
        held = self._storage
        if held.layout is None:
            return Buffer(held)
        if held.layout.contiguous:
            return Buffer._taken_from(self, held)
        return Buffer(self._read_only_copy(_NO_BYTES))

    # To other devices

    def to_device(self, spec: Spec, *, stream: Stream | None = None) -> Self:
        """Return a copy on the best match of `spec`, or this array if its device matches.

        With a `stream` of either device, that device's part of the copy is queued on it.
        """
        if stream is not None:
            if not isinstance(stream, Stream):
                raise TypeError(f"stream must be a kb.Stream or None, not {type(stream).__name__}")
            with stream:
                return self.to_device(spec)
        text = spec_text(spec)
        self._storage.region()
        record = self._storage.session.record
        if specs.matches(specs.terms(text)[0], record) and specs.select(text, [record]):
            noting_name(self._storage.session, spec)
            return self
        session = noting_name(home_for(text, self.dtype), spec)
        if session is self._storage.session:
            return self
        moved = self._empty(session, self._spec)
        storage.copy(moved._storage, (self._duplicate() if is_view(self) else self)._storage)
        return moved

    # Copies and views

    def copy(self) -> Self:
        """Return a writable copy on the same device."""
        return self._duplicate()

    def astype(self, dtype: npt.DTypeLike, *, copy: bool = True) -> Self:
        """Return a writable copy, converted as NumPy's `astype` does.

        With `copy=False`, an array that has the dtype already is returned as it is.
        """
        dtype = canonical(dtype)
        if not copy and dtype == self.dtype:
            return self
        converted: Self = (
            self.copy() if dtype == self.dtype else apply(CATALOG["astype"], (self,), {"dtype": dtype})
        )
        return converted

    @property
    def real(self) -> Self:
        """A view of the real parts. A real array is its own."""
        return self._part(0) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Self:
        """A view of the imaginary parts, or read-only zeros for a real array."""
        if self.dtype.kind == "c":
            return self._part(1)
        self._storage.region()  # raises if freed or closed
        zeros = storage.allocate(self._storage.session, self.nbytes)
        storage.zero(zeros)
        return self._over(zeros._replace(read_only=_NO_IMAGINARY), self._spec)

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag[...] = value

    def _part(self, index: int) -> Self:
        held, spec = self._storage, self._spec
        dtype = np.finfo(spec.dtype).dtype
        strides = tuple(2 * step for step in (held.layout or layout_of(spec.shape, None, spec.dtype)).strides)
        view = self._view(held, held.offset + index * dtype.itemsize, layout_of(spec.shape, strides, dtype))
        return self._part(index) if view is None else view

    def _contiguous(self) -> Self:
        return self._duplicate() if self._storage.is_strided() else self

    def _read_only_copy(self, why: str) -> Storage:
        return self._duplicate()._storage._replace(read_only=self._storage.read_only or why)

    def _gathered(self, held: Storage) -> Storage:
        return copying.gather(held)

    def _scatter(self, target: Storage, values: Storage) -> None:
        if target.layout is not None and not target.layout.contiguous:
            copying.scatter(
                target, values._replace(layout=layout_of(target.layout.spec.shape, None, self.dtype))
            )
        else:
            storage.copy(target, values)

    def _reshaped(self, shape: Axes) -> Self:
        held, dtype = self._storage, self._spec.dtype
        if (layout := held.layout) is None:
            return self._over(held, ArraySpec(shape, dtype))
        if (strides := reshaped_strides(layout.spec.shape, layout.strides, shape)) is None:
            return self._over(self._read_only_copy(_RESHAPED), ArraySpec(shape, dtype))
        view = self._view(held, held.offset, layout_of(shape, strides, dtype))
        return self._reshaped(shape) if view is None else view

    def _reshaped_as_asked(self, shape: Axes, *, copy: bool) -> Self:
        if copy:
            return self._duplicate()._reshaped(shape)
        layout = self._storage.layout
        if layout is not None and reshaped_strides(layout.spec.shape, layout.strides, shape) is None:
            raise ValueError(
                f"copy=False, but this view of shape {self.shape} needs a copy to become {shape}"
            )
        return self._reshaped(shape)

    def _permuted(self, order: Axes) -> Self:
        held, spec = self._storage, self._spec
        strides = (held.layout or layout_of(spec.shape, None, spec.dtype)).strides
        shape, strides = (tuple(values[axis] for axis in order) for values in (spec.shape, strides))
        view = self._view(held, held.offset, layout_of(shape, strides, spec.dtype))
        return self._permuted(order) if view is None else view

    @property
    def T(self) -> Self:
        held, spec = self._storage, self._spec
        view = self._view(
            held, held.offset, transposed(held.layout or layout_of(spec.shape, None, spec.dtype))
        )
        return self.T if view is None else view

    def __getitem__(self, key: Any) -> Self:
        held, spec = self._storage, self._spec
        own = held.layout or layout_of(spec.shape, None, spec.dtype)
        try:
            offset, layout = locate(own, key)
        except IndexError:
            if is_basic(key):
                raise
            layout = None
        if layout is None:
            selected: Self = _reading().select(self, key)
            return selected
        view = self._view(held, held.offset + offset, layout)
        if view is None:
            return self[key]
        if not layout.spec.shape and key is not ... and not (isinstance(key, tuple) and ... in key):
            # SciPy ends many functions with `result[()]`, and then assigns to that through a mask.
            return view._as_element() if spec.shape else view.copy()
        return view

    def _as_element(self) -> Self:
        with views.detaching:  # or this could undo another thread's detaching
            self._storage = self._storage._replace(read_only=views.ELEMENT)
        return self

    def _view(self, held: Storage, offset: int, layout: Layout) -> Self | None:
        """Return a view of `held`, or `None` if another thread has just detached this array from that."""
        if not layout.nbytes:
            held.region()  # raises if freed or closed
            return self._over(
                storage.allocate(held.session, 0)._replace(read_only=held.read_only), layout.spec
            )
        view = _new(type(self))
        view._storage = _new_tuple(Storage, (held.allocation, offset, layout.nbytes, held.read_only, layout))
        view._spec, view._operand = layout.spec, None
        return view if _register(view, self, held) else None

    def __setitem__(self, key: Any, value: Any) -> None:
        held, dtype = self._storage, self._spec.dtype
        held.check_writable()
        try:
            offset, layout = locate(held.layout or layout_of(self._spec.shape, None, dtype), key)
        except IndexError:
            if is_basic(key):
                raise
            layout = None
        if layout is None:
            _writing().assign(self, key, value)
            return
        target = _new_tuple(Storage, (held.allocation, held.offset + offset, layout.nbytes, None, layout))
        if not isinstance(value, ArrayBase):
            value = clean(host_array(value, dtype), dtype)
        elif value._storage == target:  # the last step of `x[key] += y`
            return
        elif value._spec.dtype != dtype:
            value = apply(CATALOG["astype"], (value,), {"dtype": dtype})
        if value.shape != layout.spec.shape:
            check_assignable(value.shape, layout.spec.shape)
        if not layout.nbytes:
            return
        views.before_write(self, target)
        if isinstance(value, ArrayBase):
            views.pinned([value], _assign, value._spec, target)
        else:
            copying.scatter(target, value)

    # Python's protocols

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).numpy().any())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    # Other array libraries

    # A property, so that without the plugin other libraries find no attribute, and read host data.
    __array_namespace__ = property(namespace.method, doc=namespace.array_namespace.__doc__)

    __array_function__ = ArrayFunction()

    def __dlpack_device__(self) -> tuple[int, int]:
        return export.dlpack_device(self)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return export.capsule(self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    @property
    def __cuda_array_interface__(self) -> Any:
        return export.cuda_array_interface(self)


ArrayBase._public = Array


@functools.cache
def _reading() -> ModuleType:
    """Most programs have no index array and need not import this, and an `import` in each call is slow."""
    from kernelbay._array.advanced import reading

    return reading


@functools.cache
def _writing() -> ModuleType:
    from kernelbay._array.advanced import writing

    return writing


def noting_name(session: Session, spec: Spec) -> Session:
    """Return the session of an Array that `spec` placed, and note whether that named the device."""
    if session.named or specs.is_automatic(str(spec)):
        return session
    # Code for the array API standard passes `device=x.device` everywhere, though its user has named nothing.
    if not (isinstance(spec, Device) and spec._of_array and stand_ins_allowed.get()):
        session.note_named()
    return session


def _assign(storages: list[Storage], spec: ArraySpec, target: Storage) -> None:
    (source,) = storages
    layout = source.layout or layout_of(spec.shape, None, spec.dtype)
    copying.scatter(target, Storage(source.allocation, source.offset, source.nbytes, None, layout))


def home_for(spec: str, dtype: DType) -> Session:
    """Open the first device of `spec` that can hold `dtype`."""
    homes = _homes
    if (session := homes.get((spec, dtype))) is None or session.driver.closed is not None:
        session = remember(homes, (spec, dtype), _open_home(spec, dtype), _HOMES_KEPT)
    return session


@when_stale
def _forget_homes() -> None:
    global _homes
    _homes = {}


def _open_home(spec: str, dtype: DType) -> Session:
    if (host := inventory.host_named_before_discovery(spec)) and dtype in host.capabilities.dtypes:
        with contextlib.suppress(KernelbayError):  # discovery says what is wrong with the plugin
            return sessions.open_device(host)
    matching = inventory.find(spec)
    able = [device for device in matching if dtype in device.capabilities.dtypes]
    if not able:
        others = [device.info.id for device in inventory.devices() if dtype in device.capabilities.dtypes]
        raise NotSupportedError(
            f"{', '.join(device.info.id for device in matching)} can't hold {dtype}. Pass another dtype"
            + (f", or use {', '.join(others)}." if others else ".")
        )
    return sessions.open_device(next((device for device in able if not sessions.unusable(device)), able[0]))
