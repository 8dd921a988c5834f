"""Turns what a caller passes into Arrays."""

from typing import Any

import kernelbay as kb


def array(x: Any, beside: Any = None) -> kb.Array:
    """Return `x` as an Array. Host data goes to the device of `beside`, if that is an Array."""
    if isinstance(x, kb.Array):
        return x
    return kb.asarray(x, device=beside.device if isinstance(beside, kb.Array) else None)
