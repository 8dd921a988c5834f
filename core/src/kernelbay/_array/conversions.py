"""An Array's values on the host: as an ndarray, as Python's numbers and lists, and as text."""

from typing import Any

import numpy as np
import numpy.typing as npt

from kernelbay._array.indexing import element_at
from kernelbay._array.shapes import Shaped
from kernelbay._base.dtypes import HostArray
from kernelbay._base.errors import KernelbayError
from kernelbay._execution.operands import ArrayBase

_SHOWN_ELEMENTS = 1000


class Conversions(Shaped, ArrayBase):
    __slots__ = ()

    def numpy(self) -> HostArray:
        """Wait for the values, and return a copy of them on the host."""
        return self._to_host()

    def to_numpy(self) -> HostArray:
        """The same as `numpy`, under the name that Matplotlib and xarray look for."""
        return self._to_host()

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        return self._to_host().tolist()

    def item(self, *index: Any) -> Any:
        """Return an element as a Python number: the only one, or the one at a flat or a full index."""
        if index:
            return self[element_at(index, self.shape)].item()
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one number")
        return self._to_host().item()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError(
                "reading an Array on the host makes a copy. np.from_dlpack(x) shares CPU memory."
            )
        return np.asarray(self._to_host(), dtype)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth of an array of shape {self.shape} is ambiguous. Use any() or all().")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        # NumPy tries this on any index, and takes the Array as an array of indices or a mask if it fails.
        if self._spec.shape or self._spec.dtype.kind not in "iu":
            raise TypeError(
                f"only a 0-d Array of integers is an integer, not one of {self.dtype} with shape {self.shape}"
            )
        index: int = self._to_host().item()
        return index

    def __round__(self, ndigits: int | None = None) -> Any:
        if self.shape:
            raise TypeError(f"an array of shape {self.shape} is not one number. Use x.round().")
        x: Any = self
        return round(self.item()) if ndigits is None else x.round(ndigits)

    def __format__(self, spec: str) -> str:
        if self.shape and spec:
            raise TypeError(
                f"an array of shape {self.shape} is not one number, so it takes no format {spec!r}"
            )
        return str(self) if self.shape else format(self._to_host()[()], spec)

    def _number(self) -> Any:
        if self.size != 1:
            raise TypeError(f"an array of shape {self.shape} is not one number")
        return self.item()

    def __repr__(self) -> str:
        where = f"shape={self.shape}, dtype={self.dtype}, device={self._storage.session.id!r}"
        if self.size > _SHOWN_ELEMENTS:
            return f"Array({where})"
        try:
            return f"Array({np.array2string(self._to_host(), separator=', ', prefix='Array(')}, {where})"
        except (KernelbayError, ValueError):
            return f"Array(<unreadable>, {where})"
