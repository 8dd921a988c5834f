"""What the devices can hold, and which device and dtypes a new array gets."""

import functools
from typing import Any

import kernelbay as kb
from kernelbay.plugin import DTYPES, default_device
from kernelbay_array_api._arguments import DeviceLike, DType
from kernelbay_array_api._dtypes import isdtype
from kernelbay_array_api._public import public

MOST_DIMENSIONS = 32
_STANDARD = {dtype.name: dtype for dtype in DTYPES if dtype.name != "float16"}


def home(device: DeviceLike) -> kb.Device:
    """Return the device on which `kb.zeros` would put an array."""
    return device if isinstance(device, kb.Device) else default_device(device)


def default_dtype(kind: str, device: DeviceLike) -> DType:
    """Return the dtype that a device gives Python's numbers of one of NumPy's kinds."""
    return _defaults(home(device).capabilities.dtypes)[kind]


@functools.cache
def _defaults(held: tuple[DType, ...]) -> dict[str, DType]:
    double = _STANDARD["float64"] in held
    return {
        "b": _STANDARD["bool"],
        "i": _STANDARD["int64" if _STANDARD["int64"] in held else "int32"],
        "f": _STANDARD["float64" if double else "float32"],
        "c": _STANDARD["complex128" if double else "complex64"],
    }


class Info:
    """The standard's inspection API. Where `device` is `None`, a method answers for the default device."""

    def capabilities(self) -> dict[str, Any]:
        """Return which of the standard's optional features there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MOST_DIMENSIONS}

    def default_device(self) -> kb.Device:
        """Return the device of a new array: that of `kb.use` or `KERNELBAY_DEVICE`, or else the best."""
        return home(None)

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """Return the dtypes of Python's numbers and of indices: the widest that the device holds."""
        kinds = {"real floating": "f", "complex floating": "c", "integral": "i", "indexing": "i"}
        defaults = _defaults(home(device).capabilities.dtypes)
        return {name: defaults[kind] for name, kind in kinds.items()}

    def devices(self) -> tuple[kb.Device, ...]:
        """Return all devices, the best first."""
        return tuple(kb.devices())

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, DType]:
        """Return, by name, those of the standard's dtypes that the device holds and that are of `kind`."""
        held = home(device).capabilities.dtypes
        return {
            name: dtype
            for name, dtype in _STANDARD.items()
            if dtype in held and (kind is None or isdtype(dtype, kind))
        }


@public
def __array_namespace_info__() -> Info:
    """Return an object with `capabilities`, `default_device`, `default_dtypes`, `devices` and `dtypes`.

    >>> xp.__array_namespace_info__().default_dtypes(device="cpu")["real floating"]
    dtype('float64')
    """
    return Info()
