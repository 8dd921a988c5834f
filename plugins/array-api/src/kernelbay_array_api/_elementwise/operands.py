"""The operands of a function of two arrays, either of which may be a Python number."""

from typing import Any, TypeAlias

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import array

Operand: TypeAlias = kb.Array | bool | int | float | complex

_NUMBERS = (bool, int, float, complex)


def is_number(x: Any) -> bool:
    """NumPy's scalars don't count. A fused function's number has the `__class__` of Python's."""
    return x.__class__ in _NUMBERS


def pair(x1: Any, x2: Any) -> tuple[Any, Any]:
    """Make sure of one Array, so that an op returns one. Python's numbers stay, as they take its dtype."""
    if isinstance(x1, ARRAY_TYPES) or isinstance(x2, ARRAY_TYPES):
        return x1, x2
    return (x1, array(x2)) if is_number(x1) else (array(x1), x2)
