"""Splits the arguments of a custom op into its arrays and the rest, and joins them again."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from kernelbay._base.cached import cached_property
from kernelbay._graph.tracing import ARRAY_TYPES


class _Place(Enum):
    """Marks the places of arrays among a call's arguments. Unlike a plain object, it survives pickling."""

    ARRAY = "array"


_AS_THEY_ARE = (bool, int, float, complex, str, type(None), type, np.dtype, dict, set, frozenset, Enum)
_SIGNS_OF_DATA = ("__len__", "__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")


@dataclass(frozen=True, eq=False)
class Arguments:
    """A call's arguments but for its arrays. `1` and `1.0` differ, and what is unhashable equals nothing."""

    positional: tuple[Any, ...]
    keywords: dict[str, Any]

    @cached_property
    def _key(self) -> object:
        return _exactly(self.positional), _exactly(tuple(self.keywords.items()))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arguments) and self._key == other._key


def _is_operand(x: Any) -> bool:
    if isinstance(x, np.ndarray | np.generic):  # np.float64 is a float too
        return True
    return not isinstance(x, _AS_THEY_ARE) and any(hasattr(x, name) for name in _SIGNS_OF_DATA)


def split(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[list[Any], Arguments]:
    positional = tuple([_Place.ARRAY if _is_operand(x) else x for x in args])
    arrays = [x for x in args if _is_operand(x)]
    for name, x in keywords.items():
        if isinstance(x, (np.ndarray, ARRAY_TYPES)):
            arrays.append(x)
            keywords[name] = _Place.ARRAY
    return arrays, Arguments(positional, keywords)


def call_with(function: Callable[..., Any], arguments: Arguments, /, *arrays: Any, **more: Any) -> Any:
    following = iter(arrays)
    positional = [next(following) if x is _Place.ARRAY else x for x in arguments.positional]
    keywords = {name: next(following) if x is _Place.ARRAY else x for name, x in arguments.keywords.items()}
    return function(*positional, **keywords, **more)


def _exactly(value: Any) -> object:
    if type(value) is tuple:
        return tuple(map(_exactly, value))
    try:
        hash(value)
    except TypeError:
        return object()
    return type(value), value, repr(value) if isinstance(value, float | complex) else None  # -0.0 equals 0.0
