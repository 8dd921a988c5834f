"""The operands of a function of two arrays, either of which may be a Python number."""

from typing import Any, TypeAlias

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import array

Operand: TypeAlias = kb.Array | bool | int | float | complex

NUMBERS = (bool, int, float, complex)


def pair(x1: Any, x2: Any) -> tuple[Any, Any]:
    """Make sure of one Array, so that an op returns one. Python's numbers stay, as they take its dtype."""
    if isinstance(x1, ARRAY_TYPES) or isinstance(x2, ARRAY_TYPES):
        return x1, x2
    return (x1, array(x2)) if type(x1) in NUMBERS else (array(x1), x2)
