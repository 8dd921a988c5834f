"""Takes apart and rebuilds the tuples, lists and dicts among a fused function's arguments and results."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_NUMBERS = (bool, int, float, complex)
_LONGEST_TUPLE_OF_NUMBERS = 32
"""As many as a shape has. A longer one is an array's data."""

Structure = tuple[type, tuple[Any, ...] | None, tuple[Any, ...]] | None
"""A container's type, its keys and its items' structures, or `None` for a leaf."""


def is_container(x: Any) -> bool:
    """A list of numbers is not one, but an array's data."""
    if not (type(x) in (list, tuple) or (isinstance(x, tuple) and hasattr(x, "_fields"))):
        return type(x) is dict
    if type(x) is not list and len(x) <= _LONGEST_TUPLE_OF_NUMBERS:
        return True
    # Looking at every item of a long list would take longer than converting it.
    return not all(map(_starts_with_a_number, x[:_LONGEST_TUPLE_OF_NUMBERS]))


def _starts_with_a_number(x: Any) -> bool:
    while type(x) in (list, tuple) and x:
        x = x[0]
    return type(x) in (list, tuple, range, *_NUMBERS) or isinstance(x, np.generic)


def flatten(x: Any, leaves: list[Any]) -> Structure:
    """Append the leaves of `x` to `leaves`."""
    if type(x) is np.ndarray or not is_container(x):
        leaves.append(x)
        return None
    if type(x) is dict:
        return dict, tuple(x), tuple([flatten(item, leaves) for item in x.values()])
    return type(x), None, tuple([flatten(item, leaves) for item in x])


def rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [rebuild(part, leaves) for part in parts]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return kind(items) if kind in (list, tuple) else kind(*items)
