"""Keeps NumPy's functions from calling an Array's methods, so that `np.sum(x)` gives NumPy's own types."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kernelbay._execution.operands import ArrayBase

_CALLING_METHODS = frozenset(
    {np.sum, np.prod, np.mean, np.std, np.var, np.min, np.amin, np.max, np.amax, np.any, np.all}
    | {np.argmin, np.argmax, np.argsort, np.nonzero, np.cumsum, np.cumprod}
    | {np.clip, np.round, np.around, np.real, np.imag, np.squeeze, np.swapaxes}
)
"""The functions that prefer a method or attribute of their first argument. `np.transpose` is one too, but it
gives a view of the Array."""


class _WithoutMethods:
    """An Array that NumPy can only read. With an ndarray, some 0-d results would be scalars instead."""

    def __init__(self, array: Any) -> None:
        self.__array__ = array.__array__


def _hidden(value: Any) -> Any:
    return _WithoutMethods(value) if isinstance(value, ArrayBase) else value


def _downloaded(value: Any, found: list[ArrayBase]) -> Any:
    if isinstance(value, ArrayBase):
        found.append(value)
        return value._to_host()
    return type(value)(_downloaded(item, found) for item in value) if type(value) in (list, tuple) else value


def _array_function(
    array: ArrayBase, function: Any, types: Collection[type], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    if (implementation := getattr(function, "_implementation", None)) is None:  # as with `like=array`
        return NotImplemented
    if len(types) > 1 and any(map(_overrides_numpy, types)):
        # Dask and its like decline a call with a type that they don't know, so they are asked again without.
        found: list[ArrayBase] = []
        on_host = _downloaded(tuple(args), found)
        options = {name: x if name == "out" else _downloaded(x, found) for name, x in kwargs.items()}
        if found:
            return function(*on_host, **options)
    if function not in _CALLING_METHODS:
        return implementation(*args, **kwargs)
    if args:
        return implementation(_hidden(args[0]), *args[1:], **kwargs)
    return implementation(**{name: _hidden(x) if name in ("a", "val") else x for name, x in kwargs.items()})


def _overrides_numpy(kind: Any) -> bool:
    return kind.__array_function__ not in (_array_function, np.ndarray.__array_function__)


class ArrayFunction:
    """`__array_function__` for the class, where NumPy looks for it, but not for its instances.

    Dask and xarray look at the instance, and would conclude that NumPy's functions give Arrays.
    """

    def __get__(self, array: object, owner: type | None = None) -> Callable[..., Any]:
        if array is not None:
            raise AttributeError("NumPy's functions read an Array on the host. Use x.__array_namespace__().")
        return _array_function
