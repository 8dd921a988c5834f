"""Names the arguments of a call, and finds those that only the original can take."""

import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DTYPES
from kernelbay._contract.replacements import Arguments

_PLAIN = {np.ndarray, type(None), bool, int, float, str, tuple, list, type}
_PLAIN |= {kind for dtype in DTYPES for kind in (dtype.type, type(dtype))}
_SIGNS_OF_AN_ARRAY = ("__array__", "__array_interface__", "__array_namespace__", "__cuda_array_interface__")
_KINDS = {(dtype.kind, dtype.itemsize) for dtype in DTYPES}
_OPTION_BYTES = 1024
"""An array of up to this size may be weights, which a plan depends on, and a larger one is taken for data."""


class Parameters:
    """What a replacement and its original both take."""

    def __init__(self, function: Callable[..., Any], original: Callable[..., Any]) -> None:
        ours = theirs = inspect.signature(function).parameters
        with suppress(ValueError):  # a function that is written in C may have no signature
            theirs = inspect.signature(original).parameters
        shared = takewhile(
            lambda pair: pair[0].name == pair[1].name and max(p.kind for p in pair) < pair[0].VAR_POSITIONAL,
            zip(ours.values(), theirs.values(), strict=False),
        )
        self._positional = [own.name for own, _ in shared]
        self._names = set(ours) & set(theirs)
        self._only_ours = ours.keys() - theirs.keys()
        self._is_open = all(any(p.kind == p.VAR_KEYWORD for p in each.values()) for each in (ours, theirs))
        self._defaults = {name: p.default for name, p in ours.items() if p.default is not p.empty}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | str:
        """Return the arguments by name, or the reason why only the original can take them."""
        if len(args) > len(self._positional):
            return "the replacement takes fewer arguments"
        given = dict(zip(self._positional, args))  # noqa: B905 (`strict=False` doubles the time)
        if kwargs:
            if not self._names.issuperset(kwargs):
                unknown = kwargs.keys() & self._only_ours if self._is_open else kwargs.keys() - self._names
                if unknown:
                    return f"the replacement has no argument {min(unknown)}"
            given.update(kwargs)
        if not _PLAIN.issuperset(map(type, given.values())):
            for name, value in given.items():
                kind = type(value)
                if kind not in _PLAIN and any(hasattr(kind, sign) for sign in _SIGNS_OF_AN_ARRAY):
                    return f"{name} is a {kind.__module__.partition('.')[0]} {kind.__name__}"
        return self._defaults | given


def unusual_dtype(arguments: Arguments) -> str | None:
    for name, value in arguments.items():
        if type(value) is np.ndarray and (value.dtype.kind, value.itemsize) not in _KINDS:
            return f"{name} has the dtype {value.dtype.name}"
    return None


def signature_of(value: Any) -> Hashable:
    """Return a key that is equal for arguments that can share a plan."""
    if type(value) is np.ndarray:
        return value.shape, value.dtype, value.tobytes() if value.nbytes <= _OPTION_BYTES else None
    if type(value) in (tuple, list):
        return tuple(map(signature_of, value)) if len(value) <= 16 else len(value)
    return value if type(value) in _PLAIN else id(type(value))
