"""Makes xarray treat an Array as it treats an ndarray, where it asks less of the standard's arrays.

xarray offers no hook for this, so a few of its functions are wrapped before it works on an Array. Each
wrapper passes on any call without an Array as it is.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from kernelbay._execution.operands import ArrayBase

_INDEXING, _VARIABLE = "xarray.core.indexing", "xarray.core.variable"


def install() -> None:
    """Wrap the functions of xarray, which has been imported. Those that its version lacks are left out."""
    adapter = getattr(importlib.import_module(_INDEXING), "ArrayApiIndexingAdapter", None)
    variable = importlib.import_module(_VARIABLE)
    _wrap(adapter, "__getitem__", _get_view)
    _wrap(adapter, "_oindex_set", _set_outer)
    _wrap(adapter, "_vindex_get", _get_points)
    _wrap(adapter, "_vindex_set", _set_points)
    _wrap(variable.Variable, "_broadcast_indexes", _with_key_on_host)
    _wrap(variable.Variable, "reduce", _with_standard_options)
    _wrap(variable, "_as_array_or_item", _read_only_values)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    if owner is None or (original := getattr(owner, name, None)) is None:
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def _get_view(original: Any, adapter: Any, indexer: Any) -> Any:
    """With an ellipsis, a single element is a view that `+=` writes through."""
    found = original(adapter, indexer)
    is_element = isinstance(found, ArrayBase) and not found._spec.shape
    return adapter.array[(*indexer.tuple, ...)] if is_element else found


def _set_outer(original: Any, adapter: Any, indexer: Any, value: Any) -> None:
    """xarray means whole rows and columns by two lists, but passes them on, and they would pick points."""
    if isinstance(adapter.array, ArrayBase):
        array: Any = adapter.array
        array[sys.modules[_INDEXING]._outer_to_numpy_indexer(indexer, array.shape)] = value
    else:
        original(adapter, indexer, value)


def _get_points(original: Any, adapter: Any, indexer: Any) -> Any:
    if isinstance(adapter.array, ArrayBase):
        return sys.modules[_INDEXING].NumpyVIndexAdapter(adapter.array)[indexer.tuple]
    return original(adapter, indexer)


def _set_points(original: Any, adapter: Any, indexer: Any, value: Any) -> None:
    if isinstance(adapter.array, ArrayBase):
        sys.modules[_INDEXING].NumpyVIndexAdapter(adapter.array)[indexer.tuple] = value
    else:
        original(adapter, indexer, value)


def _with_key_on_host(original: Any, variable: Any, key: Any) -> Any:
    """xarray recognises masks and 0-d indices only if they are ndarrays."""
    if isinstance(key, dict):
        return original(variable, {name: _on_host(part) for name, part in key.items()})
    return original(variable, tuple(map(_on_host, key)) if isinstance(key, tuple) else _on_host(key))


def _on_host(part: Any) -> Any:
    if isinstance(part, ArrayBase):
        return part._to_host()
    wraps_array = isinstance(part, sys.modules[_VARIABLE].Variable) and isinstance(part._data, ArrayBase)
    return part.as_numpy() if wraps_array else part


def _with_standard_options(original: Any, variable: Any, func: Any, *args: Any, **options: Any) -> Any:
    """xarray hands NumPy's keywords to the standard's reductions, which don't take them."""
    if isinstance(data := variable._data, ArrayBase) and _is_xarrays(func):
        options = {name: x for name, x in options.items() if x is not None or name not in ("out", "dtype")}
        skipna = options.get("skipna")
        if "ddof" in options and not (data._spec.dtype.kind in "fc" if skipna is None else skipna):
            options["correction"] = options.pop("ddof")
    return original(variable, func, *args, **options)


def _is_xarrays(func: Any) -> bool:
    return getattr(func, "__module__", None) == "xarray.core.duck_array_ops"


def _read_only_values(original: Any, data: Any) -> Any:
    """`.values` is a copy on the host, so a write to it would be lost."""
    values = original(data)
    if isinstance(data, ArrayBase):
        values.flags.writeable = False
    return values
