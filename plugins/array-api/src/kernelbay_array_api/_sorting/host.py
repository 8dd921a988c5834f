"""The ops in NumPy, which also answers the CPU's small calls."""

from typing import Any

import numpy as np

from kernelbay.plugin import Call

_SHORT = 256
"""Up to this many floats, NumPy's stable sort is quicker than its fast one and a look for zeros and NaNs."""


def sort(call: Call, x: Any) -> Any:
    descending = call.options["descending"]
    values = _mirrored(x) if descending else x
    if x.dtype.kind != "f":
        result = np.sort(values, kind="stable" if x.itemsize < 4 else None)
    elif x.size <= _SHORT:
        result = np.sort(values, kind="stable")
    else:
        result = np.sort(values)
        # Only zeros and NaNs can be equal and yet differ, and each line has as many of them as before.
        if not np.abs(values).min() > 0:
            result[result == 0] = values[values == 0]
            result[np.isnan(result)] = values[np.isnan(values)]
    return _mirrored(result) if descending else result


def argsort(call: Call, x: Any) -> Any:
    if x.dtype.kind == "b":  # NumPy would order true elements by their bytes
        x = x.view(np.uint8) != 0
    return (_mirrored(x) if call.options["descending"] else x).argsort(kind="stable")


def searchsorted(call: Call, table: Any, values: Any) -> Any:
    return table.searchsorted(values, call.options["side"])


def contains(call: Call, table: Any, values: Any) -> Any:
    if not table.size:
        return np.full(values.shape, call.options["invert"])
    nearest = table.take(table.searchsorted(values), mode="clip")
    return nearest != values if call.options["invert"] else nearest == values


def _mirrored(x: Any) -> Any:
    """Reverse the order of all values but NaN. Unlike negation, `~` does so for every integer."""
    return -x if x.dtype.kind == "f" else ~x
