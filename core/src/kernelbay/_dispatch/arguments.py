"""Brings the arguments of public ops into the form that dispatch needs."""

import operator
from typing import Any

import numpy as np

from kernelbay._base.context import recording
from kernelbay._execution.operands import ArrayBase, host_array, is_lazy


class Symbol:
    """Stands for an array or a number while a function is traced."""

    __slots__ = ()

    def _concrete(self, what: str) -> Any:
        """Return its value, or if that depends on data, raise that the function can't do `what`."""
        raise NotImplementedError


def array(x: Any) -> Any:
    """Return an operand as something with a shape and a dtype, for a function that needs to look at those."""
    if type(x) is np.ndarray or isinstance(x, ArrayBase):
        return x
    if isinstance(x, Symbol):
        return recording.get().lift(x)
    return host_array(x)


def array_or_lazy(x: Any) -> Any:
    """As `array`, for the ops that a plugin can split into the chunks of a lazy array."""
    return x if type(x) is np.ndarray or is_lazy(x) else array(x)


def integer(value: Any) -> int | None:
    return None if value is None else operator.index(value)


def integers(value: Any) -> tuple[int, ...] | None:
    """Accept `None`, one integer or several."""
    if value is None:
        return None
    return (
        (value,)
        if type(value) is int
        else tuple(map(operator.index, value if np.iterable(value) else [value]))
    )


def real(name: str, value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def word(name: str, value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r}")
    return value


def present(**optional: Any) -> tuple[tuple[str, ...], list[Any]]:
    """Return the names and the values of the optional operands that were given."""
    given = {name: value for name, value in optional.items() if value is not None}
    return tuple(given), list(given.values())
