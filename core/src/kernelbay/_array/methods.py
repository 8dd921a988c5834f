"""The methods of an ndarray that compute something.

Those that the core has ops for use them, and the others use the array API namespace.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from kernelbay._array import namespace
from kernelbay._array.shapes import Shaped
from kernelbay._base.compiles import allow_stand_ins
from kernelbay._base.context import recording
from kernelbay._base.dtypes import canonical
from kernelbay._base.errors import NotSupportedError
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.operands import ArrayBase, clean, host_array

Axis: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = npt.DTypeLike | None

_LARGEST_EXACT_POWER = 22
"""Of ten in float64. Beyond it, NumPy's rounding depends on the order in which it multiplies."""


class Methods(Shaped):
    """Each has the arguments and the result of the ndarray's method, but gives a 0-d Array for a scalar."""

    __slots__ = ()

    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        """Return the sum."""
        if initial is not None or where is not True:
            options = {"dtype": dtype, "keepdims": keepdims, "initial": initial, "where": where}
            return _on_host(self, "sum", out, axis=axis, **options)
        return into(out, _reduced("sum", self, axis, keepdims, dtype))

    def prod(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        """Return the product."""
        if initial is not None or where is not True:
            options = {"dtype": dtype, "keepdims": keepdims, "initial": initial, "where": where}
            return _on_host(self, "prod", out, axis=axis, **options)
        return into(out, _xp("prod").prod(self, axis=_of_0d(self, axis), dtype=dtype, keepdims=keepdims))

    def mean(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        """Return the mean."""
        if where is not True or not _suits_statistics(self, dtype):
            return _on_host(self, "mean", out, axis=axis, dtype=dtype, keepdims=keepdims, where=where)
        return into(out, _reduced("mean", self, axis, keepdims, dtype))

    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        """Return the variance, with `ddof` taken from the count that divides it."""
        return _spread("var", self, axis, dtype, out, ddof, keepdims, where)

    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        """Return the standard deviation, which is the square root of `var`."""
        return _spread("std", self, axis, dtype, out, ddof, keepdims, where)

    def min(
        self,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        """Return the smallest value or any NaN."""
        if initial is not None or where is not True or self.dtype.kind == "c":
            return _on_host(self, "min", out, axis=axis, keepdims=keepdims, initial=initial, where=where)
        return into(out, _reduced("min", self, axis, keepdims))

    def max(
        self,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        """Return the largest value or any NaN."""
        if initial is not None or where is not True or self.dtype.kind == "c":
            return _on_host(self, "max", out, axis=axis, keepdims=keepdims, initial=initial, where=where)
        return into(out, _reduced("max", self, axis, keepdims))

    def argmin(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
        """Return the index of the first smallest value or NaN."""
        if self.dtype.kind == "c":
            return _on_host(self, "argmin", out, axis=axis, keepdims=keepdims)
        return into(out, _xp("argmin").argmin(self, axis=_of_0d(self, axis), keepdims=keepdims))

    def argmax(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
        """Return the index of the first largest value or NaN."""
        if self.dtype.kind == "c":
            return _on_host(self, "argmax", out, axis=axis, keepdims=keepdims)
        return into(out, _reduced("argmax", self, axis, keepdims))

    def any(self, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
        """Return whether any element is not zero."""
        if where is not True:
            return _on_host(self, "any", out, axis=axis, keepdims=keepdims, where=where)
        return into(out, _xp("any").any(self, axis=_of_0d(self, axis), keepdims=keepdims))

    def all(self, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
        """Return whether no element is zero."""
        if where is not True:
            return _on_host(self, "all", out, axis=axis, keepdims=keepdims, where=where)
        return into(out, _xp("all").all(self, axis=_of_0d(self, axis), keepdims=keepdims))

    def cumsum(self, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Any:
        """Return the running sums along an axis, by default of the flattened array."""
        x, axis = _along(self, axis)
        return into(out, _xp("cumsum").cumulative_sum(x, axis=axis, dtype=dtype))

    def cumprod(self, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Any:
        """Return the running products along an axis, by default of the flattened array."""
        x, axis = _along(self, axis)
        return into(out, _xp("cumprod").cumulative_prod(x, axis=axis, dtype=dtype))

    def argsort(self, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
        """Return the indices that sort the array. The sort is stable, whichever `kind` is asked for."""
        np.empty(0).argsort(kind=kind, stable=stable)  # type: ignore[arg-type]  # checks the two
        if self.dtype.kind == "c":
            return _on_host(self, "argsort", None, axis=axis, stable=True)
        x, axis = _along(self, axis)
        return _xp("argsort").argsort(x, axis=axis)

    def nonzero(self) -> tuple[Any, ...]:
        """Return the indices of the elements that are not zero, as an Array for each axis."""
        return tuple(_xp("nonzero").nonzero(self))

    @allow_stand_ins
    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """Return the values limited to a range. `None` leaves that side open."""
        x: Any = self
        if x.dtype.kind in "iu":  # NumPy ignores a bound that the dtype can't reach
            min = None if type(min) is int and min <= np.iinfo(x.dtype).min else min
            max = None if type(max) is int and max >= np.iinfo(x.dtype).max else max
        if x.dtype.kind == "c":
            return _on_host(self, "clip", out, min=min, max=max)
        if min is None and max is None:
            return into(out, x.astype(x.dtype))
        if min is None or max is None:
            return _run("maximum", x, min, out=out) if max is None else _run("minimum", x, max, out=out)
        numbers = type(min) in (int, float) and type(max) in (int, float)
        if numbers and isinstance(x, ArrayBase) and (xp := namespace.find()) is not None:
            return into(out, xp.clip(x, min, max))  # which takes one pass
        return _run("minimum", _run("maximum", x, min), max, out=out)

    @allow_stand_ins
    def round(self, decimals: int = 0, out: Any = None) -> Any:
        """Return the values rounded to a number of decimals, with halves going to the even neighbour."""
        x: Any = self
        kind, decimals = x.dtype.kind, operator.index(decimals)
        if kind in "iu" and decimals >= 0:
            return into(out, x.astype(x.dtype))
        if not can_round(kind, decimals):
            return _on_host(self, "round", out, decimals=decimals)
        return into(out, rounded(x, decimals))

    @allow_stand_ins
    def conj(self) -> Any:
        """Return the complex conjugate. A real array is its own."""
        return _run("conj", self) if self.dtype.kind == "c" else self

    @allow_stand_ins
    def dot(self, other: Any, /, out: Any = None) -> Any:
        """Return the sums of products over this array's last axis and the other's last but one."""
        x: Any = self
        y = other if isinstance(other, Shaped) else host_array(other)
        if not (x.ndim and y.ndim):
            return into(out, x * y)
        if y.ndim <= 2:
            return into(out, x @ y)
        stacked = y.transpose(y.ndim - 2, *range(y.ndim - 2), y.ndim - 1)
        columns = stacked.reshape(y.shape[-2], int(np.prod(stacked.shape[1:])))
        return into(out, (x @ columns).reshape(x.shape[:-1] + stacked.shape[1:]))


def can_round(kind: str, decimals: int) -> bool:
    """Say whether `rounded` gives NumPy's result for a kind of dtype."""
    return abs(decimals) <= _LARGEST_EXACT_POWER if kind == "f" else kind == "c" and not decimals


def rounded(x: Any, decimals: int) -> Any:
    """Round floats in NumPy's steps, so that the results are the same."""
    if not decimals:
        return _run("round", x)
    scale = 10.0 ** abs(decimals)
    return _run("round", x * scale) / scale if decimals > 0 else _run("round", x / scale) * scale


def _xp(method: str) -> Any:
    return namespace.find() or namespace.needed_by(f"Array.{method}", NotSupportedError)


def _run(op: str, *operands: Any, **options: Any) -> Any:
    function = CATALOG[op].function
    assert function is not None
    return function(*operands, **options)


@allow_stand_ins
def _reduced(op: str, x: Any, axis: Axis, keepdims: bool, dtype: DTypeLike = None) -> Any:
    if dtype is None:
        return _run(op, x, axis=axis, keepdims=keepdims)
    # A sum of narrow integers is made in 64 bits, and wraps to the same value.
    return _run(op, x.astype(dtype, copy=False), axis=axis, keepdims=keepdims).astype(dtype, copy=False)


def _suits_statistics(x: Any, dtype: DTypeLike) -> bool:
    """Say whether working in `dtype` is the same as converting to it first."""
    return dtype is None or (canonical(dtype).kind == "f" and x.dtype.kind != "c")


@allow_stand_ins
def _spread(
    name: str, x: Any, axis: Axis, dtype: DTypeLike, out: Any, ddof: float, keepdims: bool, where: Any
) -> Any:
    if where is not True or not _suits_statistics(x, dtype):
        return _on_host(x, name, out, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, where=where)
    function = _xp(name).var if name == "var" else _xp(name).std
    x = x if dtype is None else x.astype(dtype, copy=False)
    return into(out, function(x, axis=axis, correction=ddof, keepdims=keepdims))


def _of_0d(x: Any, axis: Any) -> Any:
    """NumPy lets a reduction of a 0-d array name one axis, which the standard does not."""
    return None if not x.ndim and type(axis) is int and axis in (0, -1) else axis


def _along(x: Any, axis: int | None) -> tuple[Any, int]:
    return (x.reshape(-1) if axis is None or not x.ndim else x), (0 if axis is None else axis)


def _on_host(x: Any, method: str, out: Any, **options: Any) -> Any:
    """Let NumPy answer the rare arguments that no op takes."""
    if isinstance(x, Symbol):
        what = f"call {method} with this dtype or these options, which only NumPy takes. Do that outside"
        return into(out, recording.get().lift(getattr(x._concrete(what), method)(**options)))
    given = {name: np.asarray(y) if isinstance(y, ArrayBase) else y for name, y in options.items()}
    given = {name: y for name, y in given.items() if y is not None or name != "initial"}
    values = np.asarray(getattr(np.asarray(x), method)(**given))
    session, dtype = x._storage.session, canonical(values.dtype)
    if dtype not in session.record.capabilities.dtypes:
        raise NotSupportedError(f"{method} gives {dtype}, which {session.id} can't hold. Use astype().")
    return into(out, x._from_host(session, clean(values, dtype)))


def into(out: Any, result: Any) -> Any:
    if out is None:
        return result
    if isinstance(result, Symbol):
        return cast(Any, result)._delivered("a method", out)
    if not isinstance(out, ArrayBase | np.ndarray):
        raise TypeError(f"out must be a NumPy array or a kernelbay Array, not {type(out).__name__}")
    target: Any = out
    if target.shape != result.shape:
        raise ValueError(f"the result has the shape {result.shape}, but out has {target.shape}")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"the result is {result.dtype}, which can't be cast to out's {target.dtype}")
    target[...] = result
    return out
