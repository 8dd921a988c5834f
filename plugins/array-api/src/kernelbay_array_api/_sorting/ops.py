"""A stable sort along the last axis, and two searches in a sorted table.

All of them order NaN last, also when descending, and take -0.0 to equal 0.0.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from kernelbay.plugin import AlongAxes, ArraySpec, Call, Checks, Cost, Op, apply
from kernelbay_array_api._sorting import host

_BOOL, _INDEX = np.dtype(bool), np.dtype(np.int64)


def sort(x: Any, *, descending: bool, out: Any = None, device: Any = None) -> Any:
    return apply(SORT, (x,), {"descending": descending}, out, device)


def argsort(x: Any, *, descending: bool, out: Any = None, device: Any = None) -> Any:
    return apply(ARGSORT, (x,), {"descending": descending}, out, device)


def searchsorted(table: Any, values: Any, *, side: str, out: Any = None, device: Any = None) -> Any:
    return apply(SEARCHSORTED, (table, values), {"side": side}, out, device)


def contains(table: Any, values: Any, *, invert: bool, out: Any = None, device: Any = None) -> Any:
    """Say of each value whether it equals an element of the sorted table."""
    return apply(CONTAINS, (table, values), {"invert": invert}, out, device)


def _sort_call(name: str, result: Any, x: ArraySpec, *, descending: bool) -> Call:
    if x.dtype.kind == "c":
        raise TypeError(f"{name} takes real numbers, not {x.dtype}")
    output = x if result is None else ArraySpec(x.shape, result)
    return Call(name, (x,), (output,), {"descending": descending})


def _search_call(name: str, result: Any, table: ArraySpec, values: ArraySpec, **options: Any) -> Call:
    if len(table.shape) != 1:
        raise ValueError(f"the sorted array must have one axis, but has the shape {table.shape}")
    if options.get("side", "left") not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {options['side']!r}")
    dtype = np.result_type(table.dtype, values.dtype)
    inputs = ArraySpec(table.shape, dtype), ArraySpec(values.shape, dtype)
    return Call(name, inputs, (ArraySpec(values.shape, result),), options)


def _checks(name: str) -> Callable[[], Checks]:
    return lambda: import_module(".checks", __package__).CHECKS[name]


def _sort_op(name: str, function: Callable[..., Any], on_host: Callable[..., Any], result: Any) -> Op:
    signature = partial(_sort_call, name, result)
    return Op(
        name=name,
        function=function,
        signature=signature,
        typical=lambda dtype: signature(ArraySpec((8,), dtype), descending=False),
        cost=lambda call: Cost(4 * call.inputs[0].size * call.inputs[0].shape[-1].bit_length()),
        structure=AlongAxes((-1,)),
        host=on_host,
        checks=_checks(name),
    )


def _search_op(
    name: str, function: Callable[..., Any], on_host: Callable[..., Any], result: Any, **options: Any
) -> Op:
    signature = partial(_search_call, name, result)
    return Op(
        name=name,
        function=function,
        signature=signature,
        typical=lambda dtype: signature(ArraySpec((8,), dtype), ArraySpec((4,), dtype), **options),
        cost=lambda call: Cost(8 * call.inputs[1].size * (call.inputs[0].size.bit_length() + 1)),
        host=on_host,
        checks=_checks(name),
    )


SORT = _sort_op("array_api.sort", sort, host.sort, None)
ARGSORT = _sort_op("array_api.argsort", argsort, host.argsort, _INDEX)
SEARCHSORTED = _search_op("array_api.searchsorted", searchsorted, host.searchsorted, _INDEX, side="left")
CONTAINS = _search_op("array_api.contains", contains, host.contains, _BOOL, invert=False)
OPS: tuple[Op, ...] = (SORT, ARGSORT, SEARCHSORTED, CONTAINS)
